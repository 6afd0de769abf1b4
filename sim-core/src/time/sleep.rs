use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use super::{Action, Instant, TimerId};
use crate::world;

/// Waits until `duration` has passed.
#[track_caller]
pub fn sleep(duration: Duration) -> Sleep {
    sleep_until(Instant::now() + duration)
}

/// Waits until `deadline`.
pub fn sleep_until(deadline: Instant) -> Sleep {
    Sleep { deadline, timer: None }
}

/// The future of [`sleep`] and [`sleep_until`]. Dropping it cancels the timer.
#[derive(Debug)]
#[must_use = "futures do nothing unless awaited"]
pub struct Sleep {
    deadline: Instant,
    timer: Option<TimerId>,
}

impl Sleep {
    /// When the sleep ends.
    pub fn deadline(&self) -> Instant {
        self.deadline
    }

    /// Moves the deadline, even after it has passed.
    pub fn reset(&mut self, deadline: Instant) {
        self.deadline = deadline;
        // A task that is waiting must wake at the new deadline without being polled first.
        if let Some(action) = self.cancel() {
            self.timer = Some(self.arm(action));
        }
    }

    fn arm(&self, action: Action) -> TimerId {
        world::with(|world| {
            let timer = world.timers.insert(self.deadline, action);
            world.chooser.timer_set(self.deadline, Some(timer));
            timer
        })
    }

    fn cancel(&mut self) -> Option<Action> {
        let timer = self.timer.take()?;
        world::try_with(|world| {
            let action = world.timers.cancel(timer)?;
            world.chooser.timer_cancelled(timer);
            Some(action)
        })?
    }
}

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<()> {
        let waker = context.waker();
        if self.deadline <= Instant::now() {
            // A long loop of sleeps that are over before they begin must give up its turn, or it
            // would stop the simulation.
            if self.timer.take().is_some() || !crate::executor::should_yield() {
                return Poll::Ready(());
            }
            waker.wake_by_ref();
            return Poll::Pending;
        }
        let unchanged = self.timer.is_some_and(|timer| {
            world::with(|world| {
                matches!(world.timers.get_mut(timer), Some(Action::Wake(old)) if old.will_wake(waker))
            })
        });
        if !unchanged {
            self.cancel();
            self.timer = Some(self.arm(Action::Wake(waker.clone())));
        }
        Poll::Pending
    }
}

impl Drop for Sleep {
    fn drop(&mut self) {
        self.cancel();
    }
}
