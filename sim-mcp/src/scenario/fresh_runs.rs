//! Runs the serial replays that `serial-order` asks for, each in a separate simulation, and caches
//! their results.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, UNIX_EPOCH};

use sim_core::Level;
use sim_net::wall_clock;

use crate::harness::Harness;
use crate::serial::{Answers, Order};

/// How far the wall clock is moved for each repeat of a replay. Together the shifts change every
/// field of a date, which exposes the parts of a result that depend on the time.
const DATE_SHIFTS: [Duration; 2] =
    [Duration::from_millis(3_671_300), Duration::from_secs(34_300_000)];

type Request = (Order, Sender<Option<Answers>>);

/// A handle to the thread that runs the replays. They need their own thread because a thread can
/// run only one simulation at a time, and program snapshots belong to the thread that made them.
pub(super) struct FreshRuns(Sender<Request>);

impl FreshRuns {
    /// Calls `sweep`, whose serial runs each start from `harness`.
    pub(super) fn serve<T>(
        harness: impl Fn() -> Harness + Send,
        sweep: impl FnOnce(&FreshRuns) -> T,
    ) -> T {
        let (sender, requests) = mpsc::channel();
        std::thread::scope(|scope| {
            scope.spawn(move || answer(&requests, harness));
            sweep(&{ FreshRuns(sender) })
        })
    }

    pub(super) fn lend_to(&self, harness: &mut Harness) {
        let requests = self.0.clone();
        harness.fresh_run = Some(Box::new(move |order| {
            let (reply, answers) = mpsc::channel();
            requests.send((order.clone(), reply)).ok()?;
            answers.recv().ok()?
        }));
    }
}

fn answer(requests: &Receiver<Request>, harness: impl Fn() -> Harness) {
    let mut known = BTreeMap::new();
    for (order, reply) in requests {
        let answers = known.entry(serde_json::json!(order).to_string());
        reply.send(answers.or_insert_with(|| run(&order, &harness)).clone()).ok();
    }
}

fn run(order: &Order, harness: impl Fn() -> Harness) -> Option<Answers> {
    let shift = order.repeat.checked_sub(1).map_or(Duration::ZERO, |it| DATE_SHIFTS[it % 2]);
    let attempt = |shift| {
        let answers = std::cell::Cell::new(None);
        let outcome = sim_core::run(order.repeat as u64, || async {
            let harness = harness();
            wall_clock::set_start(UNIX_EPOCH + wall_clock::start() + shift);
            answers.set(harness.perform(order).await);
        });
        answers.take().filter(|_| outcome.findings.iter().all(|it| it.level != Level::Unsupported))
    };
    // The user's token may have expired at the shifted date, so retry without the shift.
    attempt(shift).or_else(|| (!shift.is_zero()).then(|| attempt(Duration::ZERO))?)
}
