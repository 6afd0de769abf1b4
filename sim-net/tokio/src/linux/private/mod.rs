//! The statics of std, tokio and the C library that each simulated process has to itself.
//!
//! A process's own values are exchanged with the real ones for the length of each of its turns.
//! Most of those statics are private to their crates. So before a sweep, a throwaway process finds
//! them by experiment, and checks that exchanging them has the intended effect.

mod arguments;
pub(super) mod environment;
mod signal_state;
mod std_streams;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::OnceLock;

use serde::{Deserialize, Serialize};
use sim_net::process::{Process, inherited_variables};

use super::statics::{self, Word};
use std_streams::StdStreams;

static LAYOUT: OnceLock<Layout> = OnceLock::new();

/// What the experiments have found.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Layout {
    arguments: Option<arguments::Places>,
    signal_state: Option<Vec<Word>>,
    std_streams_fit: bool,
}

impl Layout {
    /// # Safety
    ///
    /// The experiments may damage any static. The process must have no other thread, and must exit
    /// once it has handed on the result.
    pub(super) unsafe fn find() -> Layout {
        // SAFETY: as promised.
        unsafe {
            Layout {
                arguments: arguments::find(),
                signal_state: signal_state::find(),
                std_streams_fit: std_streams::fit(),
            }
        }
    }

    /// Makes this the layout of the run's process.
    pub(super) fn adopt(&self) {
        LAYOUT.get_or_init(|| self.clone());
    }

    fn get() -> &'static Layout {
        LAYOUT.get().expect("adopted before the simulation thread starts")
    }
}

/// Whether each simulated process has its own copy of tokio's signal state, so that a signal
/// reaches only that process's listeners.
pub(super) fn has_signal_state() -> bool {
    Layout::get().signal_state.is_some()
}

/// One simulated process's values of those statics.
pub(crate) struct Private {
    words: RefCell<Vec<Word>>,
    streams: Option<StdStreams>,
    inherited: BTreeMap<String, String>,
}

impl Private {
    /// For a runtime that is no process, and so has the test's arguments and standard streams.
    pub(super) fn of_runtime() -> Private {
        Private::new([], None, false, &BTreeMap::new())
    }

    /// Returns `None` if this version of std is laid out in a way that we do not know.
    pub(super) fn of_process(name: &str, process: &Process) -> Option<Private> {
        let layout = Layout::get();
        let arguments = layout.arguments?.words(name, &process.args);
        // SAFETY: it is called only if the streams fit.
        let streams = layout.std_streams_fit.then(|| unsafe { StdStreams::new() })?;
        Some(Private::new(arguments, Some(streams), process.env_clear, &process.env))
    }

    fn new(
        words: impl IntoIterator<Item = Word>,
        streams: Option<StdStreams>,
        env_clear: bool,
        env: &BTreeMap<String, String>,
    ) -> Private {
        let inherited = if env_clear { BTreeMap::new() } else { inherited_variables() };
        let signal_state = Layout::get().signal_state.iter().flatten().copied();
        let words =
            words.into_iter().chain(signal_state).chain([environment::word(&inherited, env)]);
        Private { words: RefCell::new(words.collect()), streams, inherited }
    }

    /// The variables that the process got from the test's own environment.
    pub(super) fn inherited(&self) -> &BTreeMap<String, String> {
        &self.inherited
    }

    /// Call this as a turn of the process begins, and again as it ends.
    pub(super) fn exchange(&self) {
        // SAFETY: each group of words has passed its experiment, and is exchanged as a whole. Every
        // thread of a node waits in a system call, and goes on only in its own process's turn.
        self.words.borrow_mut().iter_mut().for_each(|word| unsafe { statics::exchange(word) });
        self.streams.iter().for_each(StdStreams::exchange);
    }

    /// What std has buffered for standard output. Call this between the process's turns.
    pub(super) fn unfinished_line(&self) -> Vec<u8> {
        self.streams.as_ref().map(StdStreams::unfinished_line).unwrap_or_default()
    }
}

/// The address of a list of C strings that ends with null, as `argv` does. It is never freed.
fn leak_list(texts: impl IntoIterator<Item = String>) -> usize {
    let pointers = texts.into_iter().map(|text| (text + "\0").leak().as_ptr());
    Vec::from_iter(pointers.chain([std::ptr::null()])).leak().as_ptr() as usize
}
