//! The threads of a sweep, each with its own means of running cases.

use std::io;

use super::Sweep;
use super::runner::{self, Runner, Shared};
use super::subject::Subject;
use crate::ext::Worker;

/// As much as a main thread has, since futures in debug builds are large.
pub(super) const STACK_SIZE: usize = 8 << 20;

pub(super) struct Jobs<'a> {
    /// The job of the sweep's own thread.
    pub(super) runner: Runner<'a>,
    subject: &'a (dyn Subject + Sync),
    shared: &'a Shared,
    /// Each other job's worker, if runs are isolated.
    others: Vec<Option<Box<dyn Worker>>>,
}

impl<'a> Jobs<'a> {
    pub(super) fn start(
        sweep: &'a Sweep,
        subject: &'a (dyn Subject + Sync),
        shared: &'a Shared,
    ) -> io::Result<Self> {
        let count = if sweep.single_seed.is_some() || sweep.replay_only { 1 } else { sweep.jobs };
        let mut others: Vec<_> = match &sweep.isolation {
            Some(isolation) => {
                let workers = isolation.workers(count, &|it| runner::serve(subject, it))?;
                workers.into_iter().map(Some).collect()
            }
            None => (0..count).map(|_| None).collect(),
        };
        let runner = Runner::new(sweep, subject, shared, others.pop().flatten());
        Ok(Jobs { runner, subject, shared, others })
    }

    /// Calls `work` on `most` jobs at once, or on as many as there are.
    pub(super) fn run(&mut self, most: usize, work: impl Fn(&mut Runner<'_>) + Sync) {
        let (sweep, subject, shared, work) = (self.runner.sweep, self.subject, self.shared, &work);
        std::thread::scope(|scope| {
            for worker in self.others.iter_mut().take(most.saturating_sub(1)) {
                let job = move || {
                    let mut runner = Runner::new(sweep, subject, shared, worker.take());
                    work(&mut runner);
                    *worker = runner.worker;
                };
                // A job that cannot start leaves its work to the others.
                drop(std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, job));
            }
            work(&mut self.runner);
        });
    }
}
