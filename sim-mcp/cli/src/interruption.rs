//! Ctrl-C and SIGTERM, which end a sweep promptly and with its reports.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

use crate::error::Error;

/// How long the runs in progress get to end by themselves.
const GRACE: Duration = Duration::from_millis(750);
const POLL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct Interruption {
    flag: Arc<AtomicBool>,
    /// The exit status that a shell gives for the signal that came, or 0.
    status: Arc<AtomicUsize>,
    /// Once set, another signal ends the process at once. Wrappers such as `timeout` and `npx` send
    /// one signal twice, so the second must not do that from the start.
    is_overdue: Arc<AtomicBool>,
}

impl Interruption {
    pub(crate) fn catch() -> Result<Interruption, Error> {
        let this = Interruption::default();
        for signal in [SIGINT, SIGTERM] {
            let status = 128 + signal;
            flag::register_conditional_shutdown(signal, status, this.is_overdue.clone())
                .and_then(|_| flag::register_usize(signal, this.status.clone(), status as usize))
                .and_then(|_| flag::register(signal, this.flag.clone()))
                .map_err(|error| Error::unsupported(error).at("cannot handle Ctrl-C"))?;
        }
        Ok(this)
    }

    /// The flag that the signals set.
    pub(crate) fn flag(&self) -> Arc<AtomicBool> {
        self.flag.clone()
    }

    /// The exit status, if a signal has come.
    pub(crate) fn status(&self) -> Option<u8> {
        Some(self.status.load(Ordering::SeqCst) as u8).filter(|status| *status != 0)
    }

    /// Returns what `work` returns. If a signal comes and `work` does not end soon after, as when a
    /// program is slow to start or is stuck, another thread calls `report` and ends the process.
    pub(crate) fn limit<T>(&self, work: impl FnOnce() -> T, report: impl FnOnce() + Send) -> T {
        let (working, ended) = mpsc::channel::<()>();
        thread::scope(|scope| {
            scope.spawn(move || {
                let goes_on = |time| ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout);
                while self.status().is_none() && goes_on(POLL) {}
                if let Some(status) = self.status().filter(|_| goes_on(GRACE)) {
                    self.is_overdue.store(true, Ordering::SeqCst);
                    report();
                    sim_core::ext::exit(status.into());
                }
            });
            let _working = working;
            work()
        })
    }
}

impl Drop for Interruption {
    /// Once the sweep is over, a signal ends the process at once.
    fn drop(&mut self) {
        self.is_overdue.store(true, Ordering::SeqCst);
    }
}
