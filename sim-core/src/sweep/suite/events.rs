//! What a runner tells the run in progress, and the choice points that each test gets from it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::mem;
use std::rc::Rc;

use serde::Serialize;

use crate::case::Request;
use crate::choice::{Census, Chooser, Departure};
use crate::time::Instant;
use crate::{Finding, ext, world};

pub(super) const RULE: &str = "test-passes";
pub(super) const PARTY: &str = "test";

/// Which tests a run is for. An id may also be a file's, for a file that failed to load.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Selection {
    /// The only ones to run, unless all are to be.
    pub only: Option<Vec<String>>,
    /// Those that an earlier run has dealt with.
    pub skip: Vec<String>,
}

impl Selection {
    /// Selects these tests and no others.
    pub fn of(tests: Vec<String>) -> Self {
        Selection { only: Some(tests), skip: Vec::new() }
    }

    /// Whether `test` is to run.
    pub fn includes(&self, test: &str) -> bool {
        let has = |tests: &[String]| tests.iter().any(|it| it == test);
        self.only.as_deref().is_none_or(has) && !has(&self.skip)
    }
}

/// What a runner reports. Tests run one at a time, and nothing is varied between them.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Event {
    /// These tests are going to run.
    Collected(Vec<String>),
    /// What happens until the next event is for these tests, or loads this file. They are blamed if
    /// the runner stops.
    Preparing(Vec<String>),
    /// This test starts.
    Began(String),
    /// It has passed.
    Passed(String),
    /// It did not run, or its result does not count.
    Skipped(String),
    /// It has failed.
    Failed {
        /// Its id.
        test: String,
        /// The assertion's message.
        message: String,
        /// The lines that led there, innermost first, as `file:line`.
        frames: Vec<String>,
    },
    /// The runner has no more tests.
    Finished,
}

impl Event {
    /// A failure at no known line.
    pub fn failed(test: impl Into<String>, message: impl Into<String>) -> Self {
        Event::Failed { test: test.into(), message: message.into(), frames: Vec::new() }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Ending {
    Passed,
    Skipped,
    Failed(Box<Finding>),
    NotSimulated(Box<Finding>),
}

/// One test's share of a run.
#[derive(Clone, Debug)]
pub(super) struct Attempt {
    pub(super) test: String,
    pub(super) ending: Ending,
    pub(super) began: Instant,
    pub(super) ended: Instant,
    pub(super) departures: Vec<Departure>,
    pub(super) census: Census,
}

/// What the runner is asked for, and what it has reported so far.
pub(super) struct Progress {
    pub(super) selection: Selection,
    /// What the choice points of each test answer, and those of any other.
    pub(super) requests: BTreeMap<String, Request>,
    pub(super) usual: Request,
    pub(super) collected: Vec<String>,
    pub(super) preparing: Vec<String>,
    pub(super) current: Option<(String, Instant)>,
    pub(super) attempts: Vec<Attempt>,
    pub(super) last_event: Instant,
    pub(super) is_finished: bool,
}

/// The run's own handle on its progress, which outlives it.
#[derive(Default)]
pub(super) struct Slot(pub(super) RefCell<Option<Rc<RefCell<Progress>>>>);

fn with_progress<T>(action: impl FnOnce(&mut Progress) -> T) -> Option<T> {
    let progress = ext::local::<Slot>().0.borrow().clone()?;
    Some(action(&mut progress.borrow_mut()))
}

/// The tests that the run in progress is for.
pub fn selection() -> Selection {
    with_progress(|progress| progress.selection.clone()).unwrap_or_default()
}

/// The id of the test that is running, if the run is of a suite.
pub fn current() -> Option<String> {
    with_progress(|progress| Some(progress.current.as_ref()?.0.clone()))?
}

/// Tells the run in progress what the runner has done. Outside a suite it does nothing.
pub fn report(event: Event) {
    with_progress(|progress| progress.take(event));
}

impl Progress {
    fn take(&mut self, event: Event) {
        self.last_event = Instant::now();
        self.preparing.clear();
        self.is_finished &= !matches!(event, Event::Collected(_) | Event::Began(_));
        match event {
            Event::Collected(tests) => self.collected.extend(tests),
            Event::Preparing(tests) => self.preparing = tests,
            Event::Began(test) => {
                use_chooser(self.requests.get(&test).unwrap_or(&self.usual));
                self.current = Some((test, Instant::now()));
            }
            Event::Passed(test) => self.end(test, Ending::Passed),
            Event::Skipped(test) => self.end(test, Ending::Skipped),
            Event::Failed { test, message, frames } => {
                let mut lines = message.lines().map(str::trim_end).filter(|it| !it.is_empty());
                let mut finding = failure(&test, "exit", lines.next().unwrap_or("it failed"));
                let mut frames = frames.into_iter();
                finding.site = frames.next();
                finding.details.extend(lines.map(String::from));
                finding.details.extend(frames.map(|frame| format!("called from {frame}")));
                self.fail(finding);
            }
            Event::Finished => self.is_finished = true,
        }
    }

    /// Ends the test that `finding` names.
    pub(super) fn fail(&mut self, finding: Finding) {
        let test = finding.test.clone().unwrap_or_default();
        if !self.attempts.iter().any(|it| it.test == test && it.failure().is_some()) {
            // The run's copy gains the clues of its hosts, and loses its secrets.
            finding.clone().report();
        }
        self.end(test, Ending::Failed(Box::new(finding)));
    }

    fn end(&mut self, test: String, ending: Ending) {
        let ended = Instant::now();
        let mut attempt = Attempt::without_start(test, ending, ended);
        if let Some((_, began)) = self.current.take_if(|(current, _)| *current == attempt.test) {
            let between = Request::calm(0, self.usual.input.clone(), self.usual.step_limit);
            let (departures, census) = use_chooser(&between).finish();
            attempt = Attempt { began, departures, census: census.unwrap_or_default(), ..attempt };
        }
        match self.attempts.iter_mut().rfind(|earlier| earlier.test == attempt.test) {
            // A test can fail after it has passed, as when it leaves an error behind.
            Some(earlier) if matches!(earlier.ending, Ending::Failed(_)) => {}
            Some(earlier) => earlier.ending = attempt.ending,
            None => self.attempts.push(attempt),
        }
    }
}

impl Attempt {
    pub(super) fn without_start(test: String, ending: Ending, at: Instant) -> Self {
        let (departures, census) = Default::default();
        Attempt { test, ending, began: at, ended: at, departures, census }
    }

    pub(super) fn failure(&self) -> Option<&Finding> {
        if let Ending::Failed(finding) = &self.ending { Some(finding) } else { None }
    }
}

pub(super) fn failure(test: &str, method: &str, message: impl Into<String>) -> Finding {
    let finding = Finding::error(RULE, message).with_party(PARTY).with_method(method);
    Finding { test: Some(test.to_owned()), ..finding }
}

/// Answers the choice points as `request` asks from now on, and counts them from the start.
/// Returns the chooser that did so before.
fn use_chooser(request: &Request) -> Chooser {
    let mut chooser = Chooser::new(request);
    chooser.rename = Some(without_numbers);
    world::with(|world| mem::replace(&mut world.chooser, chooser))
}

/// `server-7` becomes `server`: that number depends on which tests have run before.
fn without_numbers(target: &str) -> String {
    let mut pieces = target.split('-');
    let mut plain = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let rest = piece.trim_start_matches(|it: char| it.is_ascii_digit());
        if rest.len() == piece.len() || rest.starts_with(char::is_alphanumeric) {
            plain += &format!("-{piece}");
        } else {
            plain += rest;
        }
    }
    plain
}

#[test]
fn only_the_numbers_of_namesakes_are_dropped() {
    let plain = without_numbers("server-12 before its 20ms timer, my-server-2: a-1b");
    assert_eq!(plain, "server before its 20ms timer, my-server: a-1b");
}
