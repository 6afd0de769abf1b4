//! What all the processes of one test runner share, in every run.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use super::runner::Runner;
use crate::protocol::{Reply, Request};
use crate::real::RealProcess;

pub(crate) struct Link {
    runner: Runner,
    /// vitest's main process. It stays outside the simulation, and compiles each module once.
    server: Option<Mutex<RealProcess>>,
    notes: Mutex<BTreeSet<String>>,
}

impl Link {
    pub(super) fn new(runner: Runner, server: Option<RealProcess>) -> Self {
        Self { runner, server: server.map(Mutex::new), notes: Mutex::default() }
    }

    /// Passes a worker's question on to the server, and returns its answer.
    pub(crate) fn ask(&self, data: String) -> Result<Reply, String> {
        let gone = || format!("the main process of {} does not answer", self.runner.name());
        let server = self.server.as_ref().ok_or_else(gone)?;
        let mut server = server.lock().unwrap_or_else(PoisonError::into_inner);
        server.send(&Reply::Data(data));
        if let Ok(Request::Ask { data }) = server.receive() {
            return Ok(Reply::Data(data));
        }
        // End the server, or its late answer would be taken for the answer to the next question.
        server.end();
        Err(gone())
    }

    /// Whether the runner set this timer for itself, as a test's time limit or to pace its reports.
    pub(crate) fn owns_timer(&self, stack: &[String]) -> bool {
        let is_own = |frame: &String| self.runner.folders().iter().any(|it| frame.contains(it));
        !stack.is_empty() && stack.iter().all(is_own)
    }

    pub(crate) fn note(&self, text: String) {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner).insert(text);
    }

    pub(super) fn notes(&self) -> Vec<String> {
        self.notes.lock().unwrap_or_else(PoisonError::into_inner).iter().cloned().collect()
    }
}

impl Drop for Link {
    /// Lets the server run the suite's global teardown. An empty question asks it to end.
    fn drop(&mut self) {
        let _ = self.ask(String::new());
    }
}
