//! Places in a guest's code that explain a finding.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use sim_core::time::Instant;
use sim_core::{Finding, Node, ext};
use sim_net::process;

use crate::excerpt;

/// How many timers, and how many waiting places, a finding names.
const MOST_NAMED: usize = 3;
const LIBRARY_FOLDERS: [&str; 3] = ["/site-packages/", "/dist-packages/", "/node_modules/"];

/// The tests whose runner has said why they failed.
#[derive(Default)]
struct Explained(RefCell<BTreeSet<String>>);

/// Collects a guest's timers and waiting stacks, and adds them to the findings that concern its
/// node.
pub(super) struct Clues {
    node: Node,
    folder: PathBuf,
    /// Whether the seed may stall this guest. If so, its timers are also added to findings that
    /// blame other nodes, such as its parent.
    offers_stalls: bool,
    timers: RefCell<Vec<String>>,
    /// Since when, and in which stacks, the guest has been waiting with no timer set.
    waiting: RefCell<Option<(Instant, Vec<Vec<String>>)>>,
}

impl Clues {
    /// Places are shown relative to `folder`.
    pub(super) fn new(folder: PathBuf, offers_stalls: bool) -> Rc<Self> {
        let (timers, waiting) = Default::default();
        let clues = Rc::new(Self { node: Node::current(), folder, offers_stalls, timers, waiting });
        let (at_end, on_crash) = (Rc::clone(&clues), Rc::clone(&clues));
        ext::in_phase(ext::Phase::Annotate, move |findings| {
            findings.iter_mut().for_each(|finding| at_end.explain(finding));
        });
        ext::on_crash(move |node| {
            drop(on_crash.waiting.borrow_mut().take_if(|_| node == on_crash.node))
        });
        clues
    }

    /// Keeps the line that `describe` gives for a timer, unless there are enough already.
    pub(super) fn timer(&self, describe: impl FnOnce() -> Option<String>) {
        let mut timers = self.timers.borrow_mut();
        if timers.len() < MOST_NAMED {
            timers.extend(describe());
        }
    }

    pub(super) fn waits_in(&self, stacks: Vec<Vec<String>>) {
        self.waiting.replace(Some((Instant::now(), stacks)));
    }

    /// The innermost frame of the user's own code, or else the innermost of all.
    pub(super) fn site(&self, stack: &[String]) -> Option<String> {
        let Some(own) = own_frame(stack) else {
            return in_library(stack.first()?).map(String::from);
        };
        Some(self.relative(own))
    }

    /// Reports the call that ended the fork server's shared start-up early, so that every run
    /// repeats the imports after it.
    pub(super) fn start_up_ended(&self, call: &str, is_file_open: bool, stack: &[String]) {
        let Some(frame) = stack.first() else { return };
        let site = in_library(frame).map_or_else(|| self.relative(frame), String::from);
        let which = if is_file_open { "all, since a file is open during" } else { "those after" };
        ext::cover("imports that every run repeats", format!("{which} `{call}` at {site}"));
    }

    /// The innermost frames of the user's own code.
    pub(super) fn own_sites(&self, stack: &[String]) -> Vec<String> {
        let own = stack.iter().filter(|frame| in_library(frame).is_none());
        let mut sites = Vec::from_iter(own.map(|frame| self.relative(frame)));
        sites.dedup();
        sites.truncate(1 + MOST_NAMED);
        sites
    }

    /// Leaves the runner's output out of the finding for `test`, whose failure message is known.
    pub(super) fn needs_no_output(&self, test: &str) {
        ext::local::<Explained>().0.borrow_mut().insert(test.to_owned());
    }

    fn relative(&self, frame: &str) -> String {
        let path = Path::new(frame.trim_start_matches("file://"));
        path.strip_prefix(&self.folder).unwrap_or(path).display().to_string()
    }

    /// Replaces the raw last lines of output, which `sim-net` adds to findings, with a filtered
    /// excerpt.
    fn quote_output(&self, finding: &mut Finding) {
        let label = format!("{} wrote: ", self.node.name());
        let Some(first) = finding.details.iter().position(|line| line.starts_with(&label)) else {
            return;
        };
        finding.details.retain(|line| !line.starts_with(&label));
        let explained = ext::local::<Explained>();
        if finding.test.as_ref().is_none_or(|test| !explained.0.borrow().contains(test)) {
            let lines = excerpt::of(&process::output(self.node));
            finding.details.splice(first..first, lines.iter().map(|line| label.clone() + line));
        }
    }

    fn explain(&self, finding: &mut Finding) {
        self.quote_output(finding);
        let name = self.node.name();
        let is_blamed = finding.party.as_deref() == Some(&*name);
        let may_be_cause = is_blamed || self.offers_stalls;
        let mut lines = if may_be_cause { self.timers.borrow().clone() } else { Vec::new() };
        if let Some((since, stacks)) = &mut *self.waiting.borrow_mut()
            && (finding.rule == "deadlock" || (is_blamed && finding.at > *since))
        {
            stacks.sort_by_key(|stack| own_frame(stack).is_none());
            let sites = stacks.iter().filter_map(|stack| self.site(stack)).take(MOST_NAMED);
            lines.extend(sites.map(|site| format!("{name} waits with no timeout at {site}")));
        }
        lines.dedup();
        finding.details.splice(0..0, lines);
    }
}

fn own_frame(stack: &[String]) -> Option<&String> {
    stack.iter().find(|frame| in_library(frame).is_none())
}

/// The frame's path within its installed package, if it is in one.
fn in_library(frame: &str) -> Option<&str> {
    LIBRARY_FOLDERS.iter().find_map(|folder| Some(frame.rsplit_once(folder)?.1))
}
