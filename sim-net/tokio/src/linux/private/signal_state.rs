//! The statics in which tokio keeps its signal handlers and their listeners.
//!
//! Shared, they would pass one node's signal to the listeners of every node, and tokio would install
//! a handler only for the first program that asks. They are made on first use, so a process gets its
//! own by starting with the values that they had before that.

use std::hint::black_box;

use tokio::runtime::Builder;
use tokio::signal::unix::{SignalKind, signal};

use crate::platform::statics::{self, Word};

/// Nothing sends this signal, and by default it is ignored.
const PROBE: i32 = libc::SIGURG;

/// The words that change when a first runtime listens for a signal, but not with every runtime.
///
/// Returns `None` if tokio has been used already, or if the allocator keeps its state in statics,
/// since its words could not be told from tokio's.
///
/// # Safety
///
/// As for [`Layout::find`](super::Layout::find).
pub(super) unsafe fn find() -> Option<Vec<Word>> {
    let allocate = || (0..24).for_each(|bits| _ = black_box(vec![0_u8; 1 << bits].leak()));
    if !statics::changed_by(allocate).is_empty() {
        return None;
    }
    // What a runtime makes on first use for other purposes stays shared.
    Builder::new_current_thread().enable_time().build().ok()?.block_on(async {});
    black_box(std::collections::HashSet::<u8>::new());

    let mut words = statics::changed_by(|| _ = installs_handler());
    let counters = statics::changed_by(|| _ = installs_handler());
    words.retain(|word| counters.iter().all(|counter| counter.0 != word.0));
    // SAFETY: the caller allows for damage.
    words.clone().iter_mut().for_each(|word| unsafe { statics::exchange(word) });
    installs_handler().then_some(words)
}

/// Listens for the probe on a new runtime, and says whether tokio installed a handler for that.
fn installs_handler() -> bool {
    if let Ok(runtime) = Builder::new_current_thread().enable_all().build() {
        runtime.block_on(async { drop(signal(SignalKind::from_raw(PROBE))) });
    }
    // SAFETY: the default action needs no handler.
    unsafe { libc::signal(PROBE, libc::SIG_DFL) != libc::SIG_DFL }
}
