//! Snapshots a program after its start-up, so that later runs can skip the start-up.
//!
//! Start-up lasts until the program first needs the run: its input, its output or the network. Until
//! then it meets no choice point, and its entropy does not depend on the seed. So the machine's
//! state at that point follows from its [`Start`] alone, and later runs continue from a copy.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, Weak};

use sim_posix::File;

use super::Outcome;
use super::files::Layer;
use super::machine::{Machine, Start};
use crate::Binary;
use crate::binary::StartUp;
use crate::launch::Launch;

/// How many snapshots each of our threads keeps. Each holds stopped processes.
const MOST_SNAPSHOTS: usize = 6;

thread_local! {
    /// The one that was used longest ago comes first.
    static SNAPSHOTS: RefCell<Vec<Snapshot>> = const { RefCell::new(Vec::new()) };
}

struct Snapshot {
    /// Identifies the `Binary`. Another one with the same command line may have been made after the
    /// files changed.
    binary: Weak<Launch>,
    start: Start,
    machine: Machine,
    layer: Layer,
}

/// A machine at the end of its start-up, with these standard streams.
pub(super) fn started(binary: &Binary, start: Start, streams: [Rc<File>; 3]) -> Outcome<Machine> {
    // Use a snapshot only while no file has changed: a restarted program must see what it wrote
    // before.
    let is_copied = binary.start_up == StartUp::Copied && Layer::current().borrow().is_unchanged();
    let copy = if is_copied { restore(binary, &start, &streams)? } else { None };
    let mut machine = match copy {
        Some(machine) => machine,
        None => {
            let mut machine = Machine::new(&start, streams, binary.start_up == StartUp::Seeded)?;
            machine.run_start_up()?;
            if is_copied {
                save(binary, start, &machine)?;
            }
            machine
        }
    };
    machine.join_run();
    Ok(machine)
}

fn restore(binary: &Binary, start: &Start, streams: &[Rc<File>; 3]) -> Outcome<Option<Machine>> {
    SNAPSHOTS.with_borrow_mut(|snapshots| {
        snapshots.retain(|snapshot| snapshot.binary.strong_count() > 0);
        let fits = |snapshot: &Snapshot| {
            snapshot.binary.as_ptr() == Arc::as_ptr(&binary.launch)
                && snapshot.start == *start
                && snapshot.machine.start_up_holds()
        };
        let Some(index) = snapshots.iter().position(fits) else { return Ok(None) };
        let snapshot = snapshots.remove(index);
        let machine = snapshot.machine.copy(streams, Layer::current())?;
        Layer::current().borrow_mut().restore(&snapshot.layer);
        snapshots.push(snapshot);
        Ok(machine)
    })
}

fn save(binary: &Binary, start: Start, machine: &Machine) -> Outcome<()> {
    // The snapshot outlives this run, so it must not hold the run's streams.
    let placeholders = std::array::from_fn(|_| File::counter(0, false));
    let layer = Layer::current().borrow().save();
    if let Some(machine) = machine.copy(&placeholders, Rc::new(layer.clone().into()))? {
        SNAPSHOTS.with_borrow_mut(|snapshots| {
            snapshots.drain(..(snapshots.len() + 1).saturating_sub(MOST_SNAPSHOTS));
            snapshots.push(Snapshot {
                binary: Arc::downgrade(&binary.launch),
                start,
                machine,
                layer,
            });
        });
    }
    Ok(())
}
