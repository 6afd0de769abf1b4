//! Tracks a guest's timers, to time stalls around them and to name them in findings.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::rc::Rc;
use std::time::Duration;

use sim_core::choice::Kind;
use sim_core::time::Instant;
use sim_core::{Node, ext, suite};

use super::clues::Clues;

static STALL: Kind = Kind::fault("stall-turn");
const MILLISECOND: Duration = Duration::from_millis(1);

pub(super) struct Timers {
    pending: BTreeMap<u64, Timer>,
    by_deadline: BTreeSet<(Instant, u64)>,
    clues: Rc<Clues>,
    stalled: Duration,
    /// In a suite, the test that `stalled` counts for.
    test: Option<String>,
}

struct Timer {
    set: Instant,
    deadline: Instant,
    /// `file:line`, if any code but the runtime's set it.
    site: Option<String>,
}

impl Timers {
    pub(super) fn new(clues: Rc<Clues>) -> Self {
        Self {
            pending: BTreeMap::new(),
            by_deadline: BTreeSet::new(),
            clues,
            stalled: Duration::ZERO,
            test: None,
        }
    }

    pub(super) fn set(&mut self, id: u64, deadline: Instant, stack: &[String]) {
        self.cleared(id);
        let site = self.clues.site(stack);
        ext::timer_set(deadline, || site.clone().unwrap_or_else(|| "the runtime".into()));
        self.pending.insert(id, Timer { set: Instant::now(), deadline, site });
        self.by_deadline.insert((deadline, id));
    }

    pub(super) fn cleared(&mut self, id: u64) {
        self.remove(id);
    }

    pub(super) fn fired(&mut self, id: u64) {
        let Some(timer) = self.remove(id) else { return };
        let length = timer.length().as_micros() as u64;
        ext::observe(&[length], &[], || format!("{timer} fires"));
        self.clues.timer(|| {
            let node = Node::current();
            let stalls = ext::stalls().into_iter().filter(|(stalled, _)| *stalled == node);
            let mut stalls = stalls.map(|(_, stall)| stall);
            let stall = stalls.rfind(|it| it.start < timer.deadline && it.end > timer.set)?;
            let (name, length) = (node.name(), stall.end - stall.start);
            Some(format!("{timer} fired after {name} had stalled for {length:?}"))
        });
    }

    /// The first deadline that is still ahead.
    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.next().map(|timer| timer.deadline)
    }

    /// Whether a timer is due. Node fires a timer in the millisecond of its deadline, which may be
    /// a little early.
    pub(super) fn is_one_due(&self) -> bool {
        let first = self.by_deadline.first();
        first.is_some_and(|(deadline, _)| *deadline < Instant::now() + MILLISECOND)
    }

    /// Lets the seed stall the node before its next turn, and says whether it did.
    ///
    /// A stall is offered only where it can matter: if it can last past the next timer's deadline,
    /// or if the guest has `slept` and may be measuring for how long. `total` bounds the sum of
    /// stalls.
    pub(super) fn offer_stall(&mut self, total: Duration, slept: bool) -> bool {
        let test = suite::current();
        if test != self.test {
            (self.test, self.stalled) = (test, Duration::ZERO);
        }
        let longest = total.saturating_sub(self.stalled);
        let (node, now) = (Node::current(), Instant::now());
        let stall = match self.next().filter(|timer| timer.deadline - now < longest) {
            Some(timer) => {
                // A suite looks for the shortest stall that fails a test. That stall may end before
                // the deadline and only delay the work that the timer limits.
                let wait = if self.test.is_some() { Duration::ZERO } else { timer.deadline - now };
                let shortest = (wait + MILLISECOND).min(longest);
                let target = || format!("{} before its {:?} timer", node.name(), timer.length());
                STALL.duration(shortest..=longest, target)
            }
            None if slept && longest >= MILLISECOND => {
                STALL.duration(MILLISECOND..=longest, || format!("{} on waking", node.name()))
            }
            None => None,
        };
        self.stalled += stall.unwrap_or_default();
        stall.inspect(|stall| node.stall(*stall)).is_some()
    }

    fn next(&self) -> Option<&Timer> {
        let (_, id) = self.by_deadline.range((Instant::now(), u64::MAX)..).next()?;
        self.pending.get(id)
    }

    fn remove(&mut self, id: u64) -> Option<Timer> {
        let timer = self.pending.remove(&id)?;
        self.by_deadline.remove(&(timer.deadline, id));
        Some(timer)
    }
}

impl Timer {
    /// To the nearest millisecond, which hides the rounding of the guest's own arithmetic.
    fn length(&self) -> Duration {
        let length = self.deadline.max(self.set) - self.set + MILLISECOND / 2;
        Duration::from_millis(length.as_millis() as u64)
    }
}

impl fmt::Display for Timer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the {:?} timer set ", self.length())?;
        match &self.site {
            Some(site) => write!(formatter, "at {site}"),
            None => formatter.write_str("by the runtime"),
        }
    }
}
