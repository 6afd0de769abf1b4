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

/// Limits the fork servers. A program whose arguments differ in every run would otherwise leave one
/// behind per run.
const MOST_SERVERS: usize = 8;

type Slot = Arc<OnceLock<Option<Arc<ForkServer>>>>;

/// Starts real processes, from a fork server where it can. Holds the servers, least recently used
/// first.
#[derive(Default)]
pub(crate) struct Pool(Mutex<VecDeque<(Launch, Slot)>>);

impl Pool {
    pub(crate) fn start(
        &self,
        launch: &Launch,
        pid: u32,
        options: Options,
        scratch: &Scratch,
    ) -> io::Result<RealProcess> {
        // A fork server has no scratch folder, so it could not read what its command line names.
        let needs_scratch = launch.mentions(scratch.fixed()) || launch.mentions(scratch.real());
        let forks = launch.language == Language::Python && !options.cold_start && !needs_scratch;
        let own = launch.clone().with_shim_variable("SIM_GUEST_PID", pid.into());
        RealProcess::new(options.watchdog, |channel, outputs| {
            let fork = || self.fork([launch, &own], options.watchdog, &channel, outputs, scratch);
            match forks.then(fork).flatten() {
                Some(fork) => Ok(Life::Forked(fork)),
                None => process::spawn(&own, channel, outputs, Some(scratch)).map(Life::Cold),
            }
        })
    }

    /// Forks from the server for `shared`, or from one for `own` if start-up depends on the process
    /// id. `own` is `shared` plus that id.
    fn fork(
        &self,
        [shared, own]: [&Launch; 2],
        watchdog: Duration,
        channel: &UnixStream,
        outputs: &Outputs,
        scratch: &Scratch,
    ) -> Option<Fork> {
        let start = || ForkServer::start(own, watchdog).ok().map(Arc::new);
        let mut slot = self.slot(shared);
        if slot.get_or_init(start).as_ref()?.only_for.as_ref().is_some_and(|other| other != own) {
            slot = self.slot(own);
        }
        let fork = slot.get_or_init(start).clone()?.fork(channel, outputs, scratch);
        if fork.is_err() {
            // The server refuses to fork if a file that it read has changed. Drop it, so that the
            // next start makes a new one.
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
