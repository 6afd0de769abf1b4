//! How a woken task gets into the ready queue, also from another thread.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use crate::Finding;
use crate::schedule::{Ready, Runnable};
use crate::world::{self, World};

/// Tasks that were woken from another thread. They wait here for their run's thread, the only one
/// that may poll or drop them.
static FOREIGN: Mutex<Vec<Runnable>> = Mutex::new(Vec::new());
static ANY_FOREIGN: AtomicBool = AtomicBool::new(false);

pub(crate) fn schedule(runnable: Runnable) {
    let mut runnable = Some(runnable);
    world::try_with(|world| {
        if let Some(runnable) = runnable.take_if(|runnable| runnable.metadata().run == world.id) {
            enqueue(world, runnable);
        }
    });
    if let Some(runnable) = runnable {
        let mut foreign = FOREIGN.lock().unwrap_or_else(PoisonError::into_inner);
        foreign.push(runnable);
        ANY_FOREIGN.store(true, Ordering::Release);
    }
}

#[inline]
pub(crate) fn enqueue(world: &mut World, runnable: Runnable) {
    let task = &mut world.tasks[runnable.metadata().slot()];
    task.turns += 1;
    let defer = world.chooser.deferral(task, &world.nodes);
    world.ready.push(Ready { runnable, defer, passed: 0 });
}

/// Queues the tasks that other threads have woken.
#[inline]
pub(crate) fn collect_foreign(world: &mut World) {
    if ANY_FOREIGN.load(Ordering::Acquire) {
        collect(world);
    }
}

#[cold]
fn collect(world: &mut World) {
    let mut foreign = FOREIGN.lock().unwrap_or_else(PoisonError::into_inner);
    let run = world.id;
    for runnable in foreign.extract_if(.., |runnable| runnable.metadata().run == run) {
        if !world.foreign_wakes_allowed && !world.stopping {
            let task = world.tasks[runnable.metadata().slot()].describe(&world.nodes);
            world.findings.push(Finding::unsupported(format!(
                "a thread outside the simulation woke {task}; no seed controls that thread, so \
                 do its work in a task, or run the code under #[sim_tokio::test]"
            )));
            world.stopping = true;
        }
        enqueue(world, runnable);
    }
    ANY_FOREIGN.store(!foreign.is_empty(), Ordering::Release);
}
