//! The clocks that std reads, and waiting on them.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::{Context, Poll};
use std::time::Duration;

use sim_core::ext;
use sim_core::time::Instant;
use sim_net::wall_clock;

use super::host::Host;
use crate::platform::role::Role;

/// An uptime of some days, so that programs can subtract from an `Instant`.
const MONOTONIC_START: Duration = Duration::from_secs(1_000_000);
/// A longer timeout is treated as no timeout.
const LONGEST_WAIT: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

thread_local! {
    /// Keeps the clock from going back to zero once the run is over.
    static LATEST: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    static WALL_START: Cell<Duration> = const { Cell::new(wall_clock::DEFAULT_START) };
    static WAIT: Cell<Wait> = const { Cell::new(Wait { deadline: None, on_peer: false }) };
}

/// What a system call that has just returned `Pending` waits for.
#[derive(Clone, Copy, Default)]
pub(super) struct Wait {
    pub(super) deadline: Option<Instant>,
    /// Whether the call waits for another node, which cannot run during this node's turn.
    pub(super) on_peer: bool,
}

impl Wait {
    pub(super) fn take() -> Wait {
        WAIT.take()
    }
}

/// What the wall clock or the monotonic clock shows the caller.
pub(crate) fn read(wall: bool) -> Duration {
    let reading = match Role::current() {
        Role::Hosted(baton) => baton.clocks(),
        _ => Reading::now(),
    };
    if wall { reading.wall } else { reading.monotonic }
}

/// What the two clocks show.
#[derive(Clone, Copy, Default)]
pub(super) struct Reading {
    wall: Duration,
    monotonic: Duration,
}

impl Reading {
    pub(super) fn now() -> Reading {
        let elapsed = elapsed();
        Reading { wall: WALL_START.get() + elapsed, monotonic: MONOTONIC_START + elapsed }
    }
}

fn elapsed() -> Duration {
    if let Some(now) = ext::try_now() {
        LATEST.set(now.since_start());
    }
    if ext::is_reachable() {
        WALL_START.set(wall_clock::start());
    }
    let ahead = Host::try_current().map(|host| host.busy_until().since_start());
    LATEST.get().max(ahead.unwrap_or_default())
}

/// Waits until `poll` is ready, or returns `None` after `timeout`.
pub(super) async fn wait<T>(
    timeout: Option<Duration>,
    on_peer: bool,
    mut poll: impl FnMut(&mut Context<'_>) -> Poll<T>,
) -> Option<T> {
    let timeout = timeout.filter(|timeout| *timeout < LONGEST_WAIT);
    let deadline = timeout.map(|timeout| Host::current().now() + timeout);
    poll_fn(|context| match poll(context) {
        Poll::Ready(value) => Poll::Ready(Some(value)),
        Poll::Pending if deadline.is_some_and(|at| at <= Host::current().now()) => {
            Poll::Ready(None)
        }
        Poll::Pending => {
            WAIT.set(Wait { deadline, on_peer });
            Poll::Pending
        }
    })
    .await
}

pub(crate) async fn sleep(duration: Duration) {
    wait(Some(duration), false, |_| Poll::<()>::Pending).await;
}
