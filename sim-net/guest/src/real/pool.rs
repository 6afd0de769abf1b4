use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use super::fork_server::ForkServer;
use super::process::{self, Life, RealProcess};
use crate::guest::Options;
use crate::launch::{Language, Launch};

/// A program whose arguments differ in every run would otherwise leave a server behind for each.
const MOST_SERVERS: usize = 8;

type Slot = Arc<OnceLock<Option<Arc<ForkServer>>>>;

/// Starts real processes, from a fork server where it can. The most recently used is last.
#[derive(Default)]
pub(crate) struct Pool(Mutex<VecDeque<(Launch, Slot)>>);

impl Pool {
    pub(crate) fn start(&self, launch: &Launch, options: Options) -> io::Result<RealProcess> {
        let forks = launch.language == Language::Python && !options.cold_start;
        let server = forks.then(|| self.server(launch, options.watchdog)).flatten();
        RealProcess::new(options.watchdog, |channel, log| match server {
            Some(server) => server.fork(&channel, log).map(Life::Forked),
            None => process::spawn(launch, channel, log, false).map(Life::Cold),
        })
    }

    fn server(&self, launch: &Launch, watchdog: Duration) -> Option<Arc<ForkServer>> {
        let slot = self.slot(launch);
        slot.get_or_init(|| ForkServer::start(launch, watchdog).ok().map(Arc::new)).clone()
    }

    fn slot(&self, launch: &Launch) -> Slot {
        let mut slots = self.0.lock().unwrap_or_else(PoisonError::into_inner);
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
