//! What one run exercised.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

/// The group under which `sometimes` assertions are counted.
pub(crate) const SOMETIMES: &str = "sometimes";
/// The group under which excuses are counted.
pub(crate) const EXCUSED: &str = "excused";

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Coverage {
    /// Group, name, and whether it held.
    pub(crate) items: Vec<(Cow<'static, str>, Cow<'static, str>, bool)>,
    /// A hash of the order in which messages arrived.
    pub(crate) order: Option<u64>,
}

impl Coverage {
    pub(crate) fn add(&mut self, group: &'static str, name: Cow<'static, str>, held: bool) {
        if self.items.len() == self.items.capacity() && self.items.len() >= 256 {
            self.compact();
            self.items.reserve(self.items.len());
        }
        self.items.push((group.into(), name, held));
    }

    fn compact(&mut self) {
        self.items.sort_unstable();
        self.items.dedup();
    }

    pub(crate) fn finish(mut self) -> Self {
        self.compact();
        self
    }
}
