use std::collections::VecDeque;
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use super::Scratch;
use super::fork_server::{Fork, ForkServer};
use super::process::{self, Life, Outputs, RealProcess};
use crate::guest::Options;
use crate::launch::{Language, Launch};

/// A program whose arguments differ in every run would otherwise leave a server behind for each.
const MOST_SERVERS: usize = 8;

type Slot = Arc<OnceLock<Option<Arc<ForkServer>>>>;

/// Starts real processes, from a fork server where it can. The most recently used is last.
#[derive(Default)]
pub(crate) struct Pool(Mutex<VecDeque<(Launch, Slot)>>);

impl Pool {
    pub(crate) fn start(
        &self,
        launch: &Launch,
        options: Options,
        scratch: &Scratch,
    ) -> io::Result<RealProcess> {
        // A fork server has no scratch folder, so it could not read what its command line names.
        let needs_scratch = launch.mentions(scratch.fixed()) || launch.mentions(scratch.real());
        let forks = launch.language == Language::Python && !options.cold_start && !needs_scratch;
        RealProcess::new(options.watchdog, |channel, outputs| {
            let fork = || self.fork(launch, options.watchdog, &channel, outputs, scratch);
            match forks.then(fork).flatten() {
                Some(fork) => Ok(Life::Forked(fork)),
                None => process::spawn(launch, channel, outputs, Some(scratch)).map(Life::Cold),
            }
        })
    }

    fn fork(
        &self,
        launch: &Launch,
        watchdog: Duration,
        channel: &UnixStream,
        outputs: &Outputs,
        scratch: &Scratch,
    ) -> Option<Fork> {
        let slot = self.slot(launch);
        let server = slot.get_or_init(|| ForkServer::start(launch, watchdog).ok().map(Arc::new));
        let fork = server.clone()?.fork(channel, outputs, scratch);
        if fork.is_err() {
            // A file that it had read has changed. The next start makes a new server.
            self.slots().retain(|(_, known)| !Arc::ptr_eq(known, &slot));
        }
        fork.ok()
    }

    fn slots(&self) -> MutexGuard<'_, VecDeque<(Launch, Slot)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn slot(&self, launch: &Launch) -> Slot {
        let mut slots = self.slots();
        let known = slots.iter().position(|(known, _)| known == launch);
        let entry = known.and_then(|position| slots.remove(position));
        let (launch, slot) = entry.unwrap_or_else(|| (launch.clone(), Slot::default()));
        if slots.len() == MOST_SERVERS {
            slots.pop_front();
        }
        slots.push_back((launch, slot.clone()));
        slot
    }
}
