//! The checker's settings.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use sim_core::{Finding, ext};
use sim_net::process::ExitStatus;

use super::{LoggedCall, rules};
use crate::wire::{History, Recorder, SeenMessage};

/// Warnings from elsewhere in the simulator, which can be allowed or denied like the checker's own.
const OTHER_RULES: &[&str] = &[
    "api-unmatched",
    "assertion",
    "cut-short",
    "fault-unused",
    "outside-host",
    "outside-program",
    "state-not-fresh",
    "tool-untested",
    "wire-unread",
];

type Verdict = dyn Fn(&SeenMessage, &[SeenMessage]) -> Result<(), String> + Send + Sync;

/// A user's rule.
#[derive(Clone)]
pub(super) struct Custom {
    pub id: String,
    pub judge: Arc<Verdict>,
}

impl fmt::Debug for Custom {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.id)
    }
}

type LogVerdict = dyn Fn(&[LoggedCall]) -> Option<Finding> + Send + Sync;

/// A user's assertion on all the calls of a run.
#[derive(Clone)]
pub(super) struct Invariant(pub Arc<LogVerdict>);

impl fmt::Debug for Invariant {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("assertion")
    }
}

/// Watches a run, and judges it when it ends.
///
/// A node that serves MCP on one hop and is a client on another is taken for a proxy, and its two
/// sides are compared.
///
/// ```
/// # sim_core::block_on(async {
/// sim_mcp::check::Checker::new()
///     .allow("delete-when-done")
///     .rule("no-passwords", |message, _earlier| {
///         match message.json().to_string().contains("hunter2") {
///             true => Err("sent a password".into()),
///             false => Ok(()),
///         }
///     })
///     .start();
/// // Start the servers and drive the clients.
/// # }).unwrap();
/// ```
#[derive(Clone, Debug)]
#[must_use = "a checker does nothing until it is started"]
pub struct Checker {
    pub(super) allowed: Vec<String>,
    pub(super) denied: Vec<String>,
    pub(super) deny_warnings: bool,
    pub(super) custom: Vec<Custom>,
    pub(super) invariants: Vec<Invariant>,
    /// Whether a failed call is reported under a rule that names its cause, where one is known.
    pub(super) names_causes: bool,
    pub(super) trusted: Vec<String>,
    pub(super) programs: Vec<(String, ExitStatus)>,
    pub(super) patience: Duration,
    pub(super) reaction_time: Duration,
}

impl Default for Checker {
    fn default() -> Checker {
        Checker::new()
    }
}

impl Checker {
    /// The default [`patience`](Self::patience), longer than the timers that programs commonly set.
    pub const PATIENCE: Duration = Duration::from_secs(15 * 60);

    /// A checker with every rule at its own level.
    pub fn new() -> Checker {
        Checker {
            allowed: Vec::new(),
            denied: Vec::new(),
            deny_warnings: false,
            custom: Vec::new(),
            invariants: Vec::new(),
            names_causes: true,
            trusted: Vec::new(),
            programs: Vec::new(),
            patience: Checker::PATIENCE,
            // Hosted programs spend a few virtual microseconds on each step.
            reaction_time: Duration::from_millis(2),
        }
    }

    /// Does not report this rule.
    pub fn allow(mut self, rule: impl Into<String>) -> Checker {
        self.allowed.push(rule.into());
        self
    }

    /// Makes every breach of this rule an error.
    pub fn deny(mut self, rule: impl Into<String>) -> Checker {
        self.denied.push(rule.into());
        self
    }

    /// Makes every warning an error, unless its rule is allowed.
    pub fn deny_warnings(mut self) -> Checker {
        self.deny_warnings = true;
        self
    }

    /// Adds a rule of your own. It sees each message, in the order sent, with all those before it.
    /// Its first `Err` is an error that blames the message's sender.
    pub fn rule(
        mut self,
        id: impl Into<String>,
        judge: impl Fn(&SeenMessage, &[SeenMessage]) -> Result<(), String> + Send + Sync + 'static,
    ) -> Checker {
        self.custom.push(Custom { id: id.into(), judge: Arc::new(judge) });
        self
    }

    /// Adds an assertion on the log of all calls, made when the run ends. An `Err` is the finding
    /// `assertion`. It is excused in a run in which a fault or a cancel took away a call's result,
    /// had a call sent twice, or took the server's state.
    ///
    /// ```
    /// let checker = sim_mcp::check::Checker::new().assert(|calls| {
    ///     let bookings = calls.iter().filter(|call| call.params["name"] == "book_last_seat");
    ///     match bookings.filter(|call| call.error.is_none()).count() {
    ///         0 | 1 => Ok(()),
    ///         count => Err(format!("the seat was booked {count} times")),
    ///     }
    /// });
    /// ```
    pub fn assert(
        self,
        invariant: impl Fn(&[LoggedCall]) -> Result<(), String> + Send + Sync + 'static,
    ) -> Checker {
        self.judge_log(move |calls| Some(Finding::error("assertion", invariant(calls).err()?)))
    }

    pub(crate) fn judge_log(
        mut self,
        judge: impl Fn(&[LoggedCall]) -> Option<Finding> + Send + Sync + 'static,
    ) -> Checker {
        self.invariants.push(Invariant(Arc::new(judge)));
        self
    }

    /// Reports every failed call as `call-completes`, for a test that expects that finding.
    pub(crate) fn without_causes(self) -> Checker {
        Checker { names_causes: false, ..self }
    }

    /// Declares a node part of the test rather than under test, and with it any further processes of
    /// the same name (`name-2` and so on).
    ///
    /// The node's breaches are not reported, and a call that fails because the node broke off a
    /// stream is excused. If a caller hangs while it waits for the node, the caller is blamed. The
    /// node's crashes are still reported.
    pub fn trust(mut self, node: impl Into<String>) -> Checker {
        self.trusted.push(node.into());
        self
    }

    /// Declares a client process that notes no [calls](super::NotedCall). Its whole life counts as
    /// one call, which settles when it exits and completes if it exits with `status`.
    pub fn expect_exit(mut self, node: impl Into<String>, status: ExitStatus) -> Checker {
        self.programs.push((node.into(), status));
        self
    }

    /// How long a party may stay silent, after the last fault is over, before that is a hang.
    /// A run that ends sooner than this shows a hang only as a deadlock or a missed
    /// [`deadline`](super::NotedCall::deadline).
    pub fn patience(mut self, patience: Duration) -> Checker {
        self.patience = patience;
        self
    }

    /// How long a party gets to act on something that it has read, before the rules assume that it
    /// knows. The default is 2 ms. Programs that run in real time need far more.
    pub fn reaction_time(mut self, time: Duration) -> Checker {
        self.reaction_time = time;
        self
    }

    /// How long a silence must last for `call-settles` to call it a hang.
    pub(crate) fn bound(&self) -> Duration {
        self.patience
    }

    /// How long a run must go on after its last close for `back-to-baseline` to judge it.
    pub(crate) fn linger(&self) -> Duration {
        let release = super::outcome::RELEASE.min(self.patience);
        let is_judged = !self.allows("back-to-baseline");
        Duration::from_millis(10) + if is_judged { release } else { self.reaction_time }
    }

    /// Starts watching. Call it inside a run, before any connection is made.
    ///
    /// Allowing or denying a rule that does not exist ends the run as unsupported.
    pub fn start(self) {
        self.refuse_unknown_rules();
        let recorder = Recorder::shared();
        let ranking = self.clone();
        ext::local::<Watching>().reaction_time.set(self.reaction_time);
        ext::in_phase(ext::Phase::Judge, move |findings| {
            let stopped = ext::local::<Watching>().history.take();
            let history = stopped.unwrap_or_else(|| recorder.borrow().history(self.reaction_time));
            self.conclude(&history, findings);
        });
        ext::in_phase(ext::Phase::Rank, move |findings| ranking.settle_levels(findings));
    }

    fn refuse_unknown_rules(&self) {
        let ids = rules()
            .map(|rule| rule.id)
            .chain(OTHER_RULES.iter().copied())
            .chain(self.custom.iter().map(|rule| rule.id.as_str()));
        let is_unknown = |id: &&String| ids.clone().all(|known| known != *id);
        if let Some(unknown) = self.allowed.iter().chain(&self.denied).find(is_unknown) {
            let nearest = ids.min_by_key(|id| strsim::levenshtein(id, unknown)).unwrap_or_default();
            let message = format!("there is no rule {unknown:?}; the nearest is {nearest:?}");
            Finding::unsupported(message).fail();
        }
    }
}

#[derive(Default)]
struct Watching {
    reaction_time: Cell<Duration>,
    /// The traffic to judge, if the checker has stopped watching.
    history: RefCell<Option<History>>,
}

/// Has the run's checker judge only what has happened so far.
pub(crate) fn stop_watching() {
    let watching = ext::local::<Watching>();
    let history = || Recorder::shared().borrow().history(watching.reaction_time.get());
    watching.history.borrow_mut().get_or_insert_with(history);
}
