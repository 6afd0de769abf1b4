//! The timers that a guest sets: what stalls are aimed at, and what findings name.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use sim_core::choice::Kind;
use sim_core::time::Instant;
use sim_core::{Finding, Node, ext};

static STALL: Kind = Kind::fault("stall-turn");
const MILLISECOND: Duration = Duration::from_millis(1);
/// How many timers a finding names.
const MOST_NAMED: usize = 3;
const LIBRARY_FOLDERS: [&str; 3] = ["/site-packages/", "/dist-packages/", "/node_modules/"];

pub(super) struct Timers {
    folder: PathBuf,
    pending: BTreeMap<u64, Timer>,
    by_deadline: BTreeSet<(Instant, u64)>,
    /// The first timers that fired after a stall had eaten into their time.
    hurried: Rc<RefCell<Vec<String>>>,
}

struct Timer {
    set: Instant,
    deadline: Instant,
    /// `file:line`, if any code but the runtime's set it.
    site: Option<String>,
}

impl Timers {
    /// Sites are shown relative to `folder`.
    pub(super) fn new(folder: &Path) -> Self {
        let hurried = Rc::<RefCell<Vec<String>>>::default();
        let (name, lines) = (Node::current().name(), Rc::clone(&hurried));
        // A hook that a hook adds runs last, and so sees the findings of all the others.
        ext::at_end(move |_| {
            ext::at_end(move |findings| {
                let blames_us = |finding: &&mut Finding| finding.party.as_deref() == Some(&*name);
                for finding in findings.iter_mut().filter(blames_us) {
                    finding.details.splice(0..0, lines.borrow().iter().cloned());
                }
            });
        });
        let (pending, by_deadline) = Default::default();
        Self { folder: folder.to_owned(), pending, by_deadline, hurried }
    }

    pub(super) fn set(&mut self, id: u64, deadline: Instant, stack: &[String]) {
        self.cleared(id);
        let site = self.site(stack);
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
        let mut hurried = self.hurried.borrow_mut();
        if hurried.len() == MOST_NAMED {
            return;
        }
        let node = Node::current();
        let stalls = ext::stalls().into_iter().filter(|(stalled, _)| *stalled == node);
        let mut stalls = stalls.map(|(_, stall)| stall);
        if let Some(stall) = stalls.rfind(|it| it.start < timer.deadline && it.end > timer.set) {
            let (name, length) = (node.name(), stall.end - stall.start);
            hurried.push(format!("{timer} fired after {name} had stalled for {length:?}"));
        }
    }

    /// The first deadline that is still ahead.
    pub(super) fn next_deadline(&self) -> Option<Instant> {
        self.next().map(|timer| timer.deadline)
    }

    /// Lets the seed stall the node before its next turn, and says whether it did.
    ///
    /// A stall is offered only where it can matter: when it can outlast the next timer, and then
    /// it does, or when the guest has `slept` and may be measuring for how long.
    pub(super) fn offer_stall(&self, longest: Duration, slept: bool) -> bool {
        let (node, now) = (Node::current(), Instant::now());
        let stall = match self.next().filter(|timer| timer.deadline - now < longest) {
            Some(timer) => {
                let shortest = (timer.deadline - now + MILLISECOND).min(longest);
                let target = || format!("{} before its {:?} timer", node.name(), timer.length());
                STALL.duration(shortest..=longest, target)
            }
            None if slept => {
                STALL.duration(MILLISECOND..=longest, || format!("{} on waking", node.name()))
            }
            None => None,
        };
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

    /// The innermost frame of the user's own code, or else the innermost of all.
    fn site(&self, stack: &[String]) -> Option<String> {
        let in_library = |frame: &str| {
            let inside = LIBRARY_FOLDERS.iter().find_map(|folder| frame.rsplit_once(folder));
            inside.map(|(_, rest)| rest.to_owned())
        };
        let Some(own) = stack.iter().find(|frame| in_library(frame).is_none()) else {
            return in_library(stack.first()?);
        };
        let path = Path::new(own.trim_start_matches("file://"));
        Some(path.strip_prefix(&self.folder).unwrap_or(path).display().to_string())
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
