//! Small programs with known bugs.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use sim_core::choice::Kind;
use sim_core::{Failure, Finding, Summary, spawn, yield_now};

pub(crate) static DELAY: Kind = Kind::timing("delay");
pub(crate) static CUT: Kind = Kind::fault("cut");

pub(crate) fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A log that tasks share.
#[derive(Clone, Default)]
pub(crate) struct Log(Rc<RefCell<Vec<String>>>);

impl Log {
    pub(crate) fn push(&self, entry: impl ToString) {
        self.0.borrow_mut().push(entry.to_string());
    }

    pub(crate) fn text(&self) -> String {
        self.0.borrow().join(" ")
    }

    /// Logs `entry` when dropped.
    pub(crate) fn on_drop(&self, entry: &'static str) -> impl Sized + use<> {
        let log = self.clone();
        OnDrop(move || log.push(entry))
    }
}

pub(crate) struct OnDrop<F: FnMut()>(pub(crate) F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        self.0();
    }
}

/// Passes in the calm run, where the second deposit starts after the first has ended.
pub(crate) async fn lost_update() {
    let balance = Rc::new(Cell::new(0));
    let deposit = |wait: u32| {
        let balance = balance.clone();
        spawn(async move {
            for _ in 0..wait {
                yield_now().await;
            }
            let before = balance.get();
            yield_now().await;
            balance.set(before + 1);
        })
    };
    for task in [deposit(0), deposit(3)] {
        task.await.unwrap();
    }
    assert_eq!(balance.get(), 2);
}

/// Fails if the link `target` is cut.
pub(crate) fn fail_if_cut(target: &str) {
    if CUT.happens(|| target.to_owned()) {
        Finding::error("lost", "a message was lost").with_party(target).report();
    }
}

#[track_caller]
pub(crate) fn only_failure(summary: &Summary) -> &Failure {
    assert_eq!(summary.failures.len(), 1, "{summary}");
    &summary.failures[0]
}

pub(crate) fn causes(failure: &Failure) -> Vec<String> {
    failure.departures.iter().map(ToString::to_string).collect()
}
