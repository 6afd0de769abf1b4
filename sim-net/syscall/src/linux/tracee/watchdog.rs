//! Interrupts a thread that has run for a while without a system call.
//!
//! This is the only use of real time. An interruption changes nothing that a program can see: it
//! only lets the supervisor look for a spin.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{io, thread};

use super::ptrace::Tid;

const TICK: Duration = Duration::from_millis(10);
/// The interruptions of one turn come at doubling intervals, up to this many ticks.
const LONGEST_INTERVAL: u32 = 1024;

/// Its thread ends when it is dropped.
pub(super) struct Watchdog(Arc<Mutex<Option<Turn>>>);

struct Turn {
    process: Tid,
    thread: Tid,
    ticks: u32,
    next_interruption: u32,
}

fn lock(turn: &Mutex<Option<Turn>>) -> MutexGuard<'_, Option<Turn>> {
    turn.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Watchdog {
    pub(super) fn start() -> io::Result<Watchdog> {
        let turn = Arc::new(Mutex::new(None));
        let watched = Arc::downgrade(&turn);
        thread::Builder::new().name("sim-syscall watchdog".into()).spawn(move || {
            while watched.upgrade().inspect(|turn| tick(&mut lock(turn))).is_some() {
                thread::sleep(TICK);
            }
        })?;
        Ok(Watchdog(turn))
    }

    /// Watches `thread` while `turn` runs.
    pub(super) fn watch<T>(&self, process: Tid, thread: Tid, turn: impl FnOnce() -> T) -> T {
        *lock(&self.0) = Some(Turn { process, thread, ticks: 0, next_interruption: 2 });
        let result = turn();
        *lock(&self.0) = None;
        result
    }

    /// Stops the count while `look` runs.
    pub(super) fn pause<T>(&self, look: impl FnOnce() -> T) -> T {
        let turn = lock(&self.0).take();
        let result = look();
        *lock(&self.0) = turn;
        result
    }
}

fn tick(turn: &mut Option<Turn>) {
    let Some(turn) = turn else { return };
    turn.ticks += 1;
    if turn.ticks == turn.next_interruption {
        turn.next_interruption += turn.ticks.min(LONGEST_INTERVAL);
        turn.thread.send(turn.process, libc::SIGSTOP);
    }
}
