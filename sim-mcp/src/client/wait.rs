//! Deadlines, back-off and one-shot flags.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::{Either, Shared, select};
use sim_core::time::{Instant, sleep};

use super::Error;

const FIRST_DELAY: Duration = Duration::from_millis(100);
const LONGEST_DELAY: Duration = Duration::from_secs(30);
const CATCH_UP_SLEEP: Duration = Duration::from_micros(1);
/// The most sleeps in [`catch_up`]. On a real clock every sleep ends late, so it needs a limit.
const CATCH_UP_LIMIT: usize = 4;

/// How long to wait before trying again after `retries` earlier retries.
pub(crate) fn back_off(retries: u32) -> Duration {
    FIRST_DELAY.saturating_mul(2_u32.saturating_pow(retries)).min(LONGEST_DELAY)
}

/// The output of `work`, unless `stop` finishes first. A tie goes to `work`.
pub(crate) async fn until<T>(stop: impl Future, work: impl Future<Output = T>) -> Option<T> {
    match select(pin!(work), pin!(stop)).await {
        Either::Left((output, _)) => Some(output),
        Either::Right(_) => None,
    }
}

/// A timeout that spans all the steps of an operation.
#[derive(Clone, Copy)]
pub(crate) struct Deadline {
    started: Instant,
    timeout: Option<Duration>,
}

impl Deadline {
    pub(crate) fn after(timeout: Option<Duration>) -> Self {
        Self { started: Instant::now(), timeout }
    }

    pub(crate) async fn bound<T>(self, work: impl Future<Output = T>) -> Result<T, Error> {
        let Some(timeout) = self.timeout else { return Ok(work.await) };
        let expiry = async {
            sleep(timeout.saturating_sub(self.started.elapsed())).await;
            catch_up().await;
        };
        until(expiry, work).await.ok_or(Error::Timeout(timeout))
    }
}

/// Lets the node process pending input before a timeout fires. After a stall, a due timer would
/// otherwise beat a response or a read error that arrived long before. A sleep that ends on time
/// shows that the node has nothing left to process.
async fn catch_up() {
    for _ in 0..CATCH_UP_LIMIT {
        let started = Instant::now();
        sleep(CATCH_UP_SLEEP).await;
        if started.elapsed() <= CATCH_UP_SLEEP {
            return;
        }
    }
}

/// Something that happens once, and that any number of tasks can wait for.
pub(crate) struct Flag {
    lowered: Cell<Option<oneshot::Sender<()>>>,
    raised: Cell<bool>,
    waiting: Shared<oneshot::Receiver<()>>,
}

impl Default for Flag {
    fn default() -> Self {
        let (sender, receiver) = oneshot::channel();
        Self { lowered: Some(sender).into(), raised: false.into(), waiting: receiver.shared() }
    }
}

impl Flag {
    pub(crate) fn raise(&self) {
        self.raised.set(true);
        self.lowered.take();
    }

    pub(crate) fn is_raised(&self) -> bool {
        self.raised.get()
    }

    /// Finishes when the flag is raised or dropped.
    pub(crate) fn wait(&self) -> impl Future<Output = ()> + use<> {
        self.waiting.clone().map(drop)
    }

    /// Runs `work`, and does not poll it again once the flag is raised.
    pub(crate) async fn unless<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        match select(self.wait(), pin!(work)).await {
            Either::Left(_) => None,
            Either::Right((output, _)) => Some(output),
        }
    }
}
