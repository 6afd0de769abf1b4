//! Kills a process between two changes to its files, as a crash may.

use std::cell::Cell;

use sim_core::time::Instant;
use sim_core::{Node, ext};

/// How many changes may still happen, if a kill is planned.
#[derive(Default)]
struct Countdown(Cell<Option<u32>>);

/// Lets this many changes to files happen in the run, and kills the process that attempts the next.
/// `None` withdraws that. Only hosts that [announce changes](survives_file_change) take part.
pub fn kill_after_file_changes(changes: Option<u32>) {
    ext::local::<Countdown>().0.set(changes);
}

/// A host calls this before the current process changes a file. If it returns false, the process is
/// about to be killed, and the host must hold the change back.
pub fn survives_file_change() -> bool {
    let countdown = ext::local::<Countdown>();
    let Some(left) = countdown.0.get() else { return true };
    countdown.0.set(Some(left.saturating_sub(1)));
    if left == 0 {
        let node = Node::current();
        ext::cover("faults", "kill-between-file-changes");
        ext::call_at(Instant::now(), move || {
            if node.is_up() {
                node.crash();
            }
        });
    }
    left > 0
}
