//! `serial-order` and `crash-safe`: compares concurrent calls with serial runs of the same server.
//!
//! Calls that overlapped, or that met a kill, are right if some order of the same calls, made one at
//! a time on a fresh server, gives the same results. Each order is run again under other
//! circumstances, to learn which parts of a result vary by themselves.

mod compare;
mod explain;
mod facts;
mod orders;

use std::ops::Range;
use std::time::Duration;

use serde_json::Value;
use sim_core::{Finding, ext};

use crate::wire::Stamp;
use crate::workload::{Action, KeyedCall};
use compare::{Comparison, Trial};
use explain::Flaw;
use orders::Slot;

pub(crate) const SERIAL_ORDER: &str = "serial-order";
pub(crate) const CRASH_SAFE: &str = "crash-safe";
pub(crate) const NOT_FRESH: &str = "state-not-fresh";
/// The group in which a summary counts the runs that compared each tool's writes.
pub(crate) const WRITES_COMPARED: &str = "writes compared";

/// How many times an order is run before a difference counts. With fewer runs, a random value in a
/// result could look stable by chance.
const REPEATS: usize = 4;

/// A call or a barrier of the run that is judged.
#[derive(Clone, Debug)]
pub(crate) struct Event {
    pub client: usize,
    pub action: Action,
    pub arguments: Value,
    pub span: Range<Stamp>,
    /// What the client got, if it got a result.
    pub result: Option<Value>,
    /// How many times the server may have received it.
    pub deliveries: usize,
    pub is_read: bool,
    /// Whether the result says that the server was busy or met a conflict.
    pub is_refusal: bool,
}

impl Event {
    pub(crate) fn call(&self) -> Option<&KeyedCall> {
        match &self.action {
            Action::Keyed(call) => Some(call),
            _ => None,
        }
    }

    fn is_write(&self) -> bool {
        self.call().is_some() && !self.is_read
    }

    fn overlaps(&self, other: &Event) -> bool {
        self.span != other.span
            && self.span.start < other.span.end
            && other.span.start < self.span.end
    }
}

/// Calls to make one at a time, on a fresh server and with no fault.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
pub(crate) struct Order {
    pub clients: usize,
    /// Each with its client, counting from 1.
    pub steps: Vec<(usize, Action)>,
    /// Each repeat has another seed and another date.
    pub repeat: usize,
    /// How long to wait before each call.
    pub pause: Duration,
    /// Reads to make before each call, so that caches and counters of calls are seen to vary.
    pub extra_reads: Vec<KeyedCall>,
}

/// The result of each step of an [`Order`]. It is null for a barrier.
pub(crate) type Answers = Vec<Value>;

/// Why a run was not judged. Reports count these with the excuses.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Undecided {
    TooManyOrders,
    SerialRunFailed,
    NothingShowsState,
    NotFresh,
}

/// The run to judge: its calls and barriers, with the results that the server gave.
pub(crate) struct Race {
    /// In the order of their start.
    pub events: Vec<Event>,
    pub clients: usize,
    /// Whether a fault struck that can make a call fail.
    pub had_fault: bool,
    /// Whether each client started a server process of its own.
    pub is_process_per_client: bool,
}

impl Race {
    /// Judges the race against the serial runs that `perform` makes.
    pub(crate) async fn judge(
        &self,
        perform: impl AsyncFn(&Order) -> Option<Answers>,
    ) -> Option<Finding> {
        let is_in_doubt = |event: &Event| {
            event.result.is_none() || self.events.iter().any(|other| other.overlaps(event))
        };
        if !self.has_kill() && !self.events.iter().any(|it| it.is_write() && is_in_doubt(it)) {
            return None;
        }
        let reason = match self.decide(perform).await {
            Ok(finding) => {
                ext::cover("rules", self.rule());
                let writes = self.events.iter().filter(|it| it.is_write() && is_in_doubt(it));
                writes
                    .filter_map(Event::call)
                    .for_each(|it| ext::cover(WRITES_COMPARED, it.tool.clone()));
                return finding;
            }
            Err(reason) => reason,
        };
        ext::excuse(match reason {
            Undecided::TooManyOrders => "too-many-orders",
            Undecided::SerialRunFailed => "serial-run-failed",
            Undecided::NothingShowsState => "nothing-shows-state",
            Undecided::NotFresh => NOT_FRESH,
        });
        (reason == Undecided::NotFresh).then(|| {
            let message = "a new start of the server still has what an earlier one was given, so \
                           overlapping writes were not judged";
            Finding::warning(NOT_FRESH, message)
                .with_detail("keep its state in a value that it makes as it starts")
        })
    }

    async fn decide(
        &self,
        perform: impl AsyncFn(&Order) -> Option<Answers>,
    ) -> Result<Option<Finding>, Undecided> {
        let mut comparison = Comparison::new(self, orders::baseline(self));
        let strict = orders::strict(self).ok_or(Undecided::TooManyOrders)?;
        let Err(trials) = self.search(&mut comparison, strict.clone(), &perform).await? else {
            return if comparison.shows_state() {
                Ok(None)
            } else {
                Err(Undecided::NothingShowsState)
            };
        };
        if comparison.is_used_up() {
            return Err(Undecided::NotFresh);
        }
        let mut lenient = orders::lenient(self).ok_or(Undecided::TooManyOrders)?;
        lenient.retain(|slots| !strict.contains(slots));
        let flaw = match self.search(&mut comparison, lenient, &perform).await? {
            Ok(()) if self.had_fault => return Ok(None),
            Ok(()) if self.has_kill() => Flaw::AcknowledgedWriteLost,
            Ok(()) => Flaw::OddFailure,
            Err(_) if self.has_kill() => Flaw::TornState,
            Err(_) if trials.iter().any(|it| comparison.differs_only_in_totals(it)) => {
                Flaw::LateTotal
            }
            Err(_) if self.spans_processes() => Flaw::LostBetweenProcesses,
            Err(_) => Flaw::LostUpdate,
        };
        // The later runs may have shown that the difference varies by itself.
        let differs = |trial: &Trial| comparison.difference(trial).is_some();
        Ok(trials.iter().all(differs).then(|| explain::finding(self, &comparison, &trials, flaw)))
    }

    /// Looks for an order that explains the race. The inner error holds those that do not.
    async fn search(
        &self,
        comparison: &mut Comparison<'_>,
        candidates: Vec<Vec<Slot>>,
        perform: &impl AsyncFn(&Order) -> Option<Answers>,
    ) -> Result<Result<(), Vec<Trial>>, Undecided> {
        let run = async |slots: &[Slot], repeat| {
            perform(&self.order(slots, repeat)).await.ok_or(Undecided::SerialRunFailed)
        };
        let mut trials: Vec<_> = candidates.into_iter().map(Trial::new).collect();
        for repeat in 0..REPEATS {
            if comparison.baseline_repeats() == repeat {
                let answers = run(comparison.baseline_slots(), repeat).await?;
                comparison.learn_baseline(&answers).map_err(|_| Undecided::NotFresh)?;
            }
            for trial in &mut trials {
                let answers = run(&trial.slots, repeat).await?;
                comparison.learn(trial, &answers);
                if comparison.is_identical(trial) {
                    return Ok(Ok(()));
                }
            }
            if repeat > 0 && trials.iter().any(|trial| comparison.difference(trial).is_none()) {
                return Ok(Ok(()));
            }
        }
        Ok(Err(trials))
    }

    fn order(&self, slots: &[Slot], repeat: usize) -> Order {
        let events = slots.iter().map(|slot| &self.events[slot.event]);
        let reads = self.events.iter().filter(|event| event.is_read && repeat == 1);
        Order {
            clients: self.clients,
            steps: events.map(|event| (event.client, event.action.clone())).collect(),
            repeat,
            pause: [Duration::ZERO, Duration::from_millis(1100), self.longest_wait()][repeat % 3],
            extra_reads: reads.filter_map(Event::call).cloned().collect(),
        }
    }

    /// A pause at least as long as faults delayed the calls, so that whatever expired during the
    /// race also expires in a serial run.
    fn longest_wait(&self) -> Duration {
        let calls = self.events.iter().filter(|event| event.call().is_some());
        let seconds: u64 = calls.map(|it| (it.span.end.at - it.span.start.at).as_secs()).sum();
        // Rounded up to a power of two, so that different seeds can reuse the same serial runs.
        Duration::from_secs(if seconds == 0 { 0 } else { seconds.next_power_of_two() * 2 })
    }

    fn spans_processes(&self) -> bool {
        let mut calls = self.events.iter().filter(|event| event.call().is_some());
        self.is_process_per_client && calls.any(|event| event.client > 1)
    }

    fn has_kill(&self) -> bool {
        self.events.iter().any(|event| event.action == Action::Kill)
    }

    fn rule(&self) -> &'static str {
        if self.has_kill() { CRASH_SAFE } else { SERIAL_ORDER }
    }
}
