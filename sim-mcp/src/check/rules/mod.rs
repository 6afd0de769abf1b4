//! The rules of the specification.

use super::Rule;

pub(super) static GROUPS: &[&[Rule]] = &[];
