//! Test runners as guests. A driver in the guest runs the tests that a run is for, and reports on
//! each through the runner's own interface.

mod link;
mod real;
mod runner;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use link::Link;
pub(crate) use real::succeeds;
use runner::Runner;
use sim_core::suite::Selection;

use crate::launch::Launch;
use crate::{Error, Guest};

/// pytest, unittest, vitest, jest, mocha or `node --test`, for a [`Suite`](sim_core::suite::Suite).
///
/// ```no_run
/// use sim_guest::{Guest, TestRunner};
///
/// let runner = TestRunner::of(&Guest::new(["npx", "vitest", "run"])?)?.expect("it is vitest");
/// for file in runner.parts() {
///     println!("{file} is run by {:?}", runner.guest(&file));
/// }
/// # Ok::<(), sim_guest::Error>(())
/// ```
pub struct TestRunner {
    guest: Guest,
    link: Arc<Link>,
    parts: BTreeMap<String, Arc<Launch>>,
}

impl TestRunner {
    /// The runner that `guest` starts, or `None` if it starts any other program.
    ///
    /// vitest and `node --test` really run here, to list their files. Neither runs a test.
    pub fn of(guest: &Guest) -> Result<Option<Self>, Error> {
        let launch = guest.own_launch()?;
        let Some(runner) = Runner::of(&launch) else { return Ok(None) };
        let driven = launch.clone().driven_by(runner.driver());
        let (parts, server) = match runner.lister() {
            Some(lister) => {
                let failed = |output| Error::Launcher { command: runner.name().into(), output };
                let (parts, lister) =
                    real::list(&launch.driven_by(lister), guest).map_err(failed)?;
                let parts = parts.into_iter().map(|part| {
                    (part.name, driven.clone().for_part(part.file, part.options, part.variables))
                });
                (parts.collect(), (runner == Runner::Vitest).then_some(lister))
            }
            None => (vec![(String::new(), driven)], None),
        };
        let parts = parts.into_iter().map(|(name, launch)| (name, Arc::new(launch))).collect();
        Ok(Some(Self { guest: guest.clone(), link: Arc::new(Link::new(runner, server)), parts }))
    }

    /// The files that each need a process of their own, or one empty name for the whole suite.
    pub fn parts(&self) -> Vec<String> {
        self.parts.keys().cloned().collect()
    }

    /// The guest that runs the selected tests of `part`.
    pub fn guest(&self, part: &str) -> Option<Guest> {
        Some(self.guest.for_suite(self.parts.get(part)?, &self.link))
    }

    /// Returns those of `tests` that also fail outside the simulation. They are first run alone. If
    /// `may_run` is true, the failures are then confirmed by running every test of `part`.
    pub fn failing_for_real(&self, part: &str, tests: &[String], may_run: bool) -> Vec<String> {
        let Some(launch) = self.parts.get(part) else { return Vec::new() };
        let failing = |selection, tests: &[String]| {
            real::failing(launch, &self.guest, &self.link, &selection, tests)
        };
        // A test may depend on earlier tests. Running those is slow, so do it only after a failure.
        let alone = failing(Selection::of(tests.to_vec()), tests);
        if alone.is_empty() || !may_run { alone } else { failing(Selection::default(), &alone) }
    }

    /// Notes on the runner's features that the runs so far have switched off, such as its workers.
    pub fn notes(&self) -> Vec<String> {
        self.link.notes()
    }
}

impl std::fmt::Debug for TestRunner {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("TestRunner").field(&self.guest).finish()
    }
}
