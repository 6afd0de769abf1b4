//! Ends the process while runs are in progress, without leaving their files behind.

use std::sync::{Mutex, MutexGuard, PoisonError};

use slab::Slab;

type CleanUp = Box<dyn FnOnce() + Send>;

static CLEAN_UPS: Mutex<Slab<CleanUp>> = Mutex::new(Slab::new());

fn clean_ups() -> MutexGuard<'static, Slab<CleanUp>> {
    CLEAN_UPS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The guard of [`on_exit`].
#[derive(Debug)]
#[must_use = "the clean-up is forgotten when this is dropped"]
pub struct ExitGuard(usize);

/// Registers `clean_up` to be called by [`exit`], until the guard is dropped. Use it for a
/// destructor that exiting would skip, such as that of a temporary folder. `clean_up` must not call
/// `on_exit`.
pub fn on_exit(clean_up: impl FnOnce() + Send + 'static) -> ExitGuard {
    ExitGuard(clean_ups().insert(Box::new(clean_up)))
}

impl Drop for ExitGuard {
    fn drop(&mut self) {
        let unused = clean_ups().remove(self.0);
        drop(unused);
    }
}

/// Calls every clean-up of [`on_exit`], and ends the process. Any thread may call this.
pub fn exit(status: i32) -> ! {
    // The lock stays held, so a run on another thread blocks when it next registers a clean-up.
    let mut clean_ups = clean_ups();
    clean_ups.drain().for_each(|clean_up| clean_up());
    std::process::exit(status)
}
