//! Tells standard error how far a sweep has come, and what it has found.

use std::io::{self, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use sim_core::report::printable;
use sim_core::{Finding, Progress, Sweep};

const TICK: Duration = Duration::from_millis(200);
/// A sweep that ends sooner than this shows its findings only in its summary.
const QUIET: Duration = Duration::from_secs(3);
/// The time between two lines of progress, where there is no terminal to draw a bar on.
const INTERVAL: Duration = Duration::from_secs(15);
/// How many characters of a finding are announced.
const LONGEST_FINDING: usize = 200;

/// Shows a sweep's progress until it is dropped.
pub(crate) struct Reporter {
    bar: ProgressBar,
    state: Arc<Mutex<State>>,
    _stop_ticking: mpsc::Sender<()>,
}

#[derive(Default)]
struct State {
    latest: Option<Progress>,
    /// The findings that have yet to be announced.
    found: Vec<String>,
    /// When, since the start, the last line of progress was due.
    last_line: Duration,
    is_finished: bool,
}

impl Reporter {
    pub(crate) fn start() -> Reporter {
        let (bar, state) = (ProgressBar::no_length(), Arc::<Mutex<State>>::default());
        bar.set_style(style("{spinner} {elapsed} {wide_msg}"));
        let (stop_ticking, stopped) = mpsc::channel();
        let (ticked, shared, started) = (bar.clone(), state.clone(), Instant::now());
        thread::spawn(move || {
            while stopped.recv_timeout(TICK) == Err(RecvTimeoutError::Timeout) {
                let lines = lock(&shared).lines_due(started.elapsed(), ticked.is_hidden());
                // If standard error is closed, the failure cannot be reported.
                let print = |line| drop(ticked.suspend(|| writeln!(io::stderr(), "sim: {line}")));
                lines.iter().for_each(print);
                ticked.tick();
            }
        });
        Reporter { bar, state, _stop_ticking: stop_ticking }
    }

    /// Returns `sweep` with callbacks that send its progress and failures to this reporter.
    pub(crate) fn watch(&self, sweep: Sweep) -> Sweep {
        let (bar, state, found) = (self.bar.clone(), self.state.clone(), self.state.clone());
        let sweep = sweep.on_progress(move |progress| {
            lock(&state).latest = Some(progress);
            draw(&bar, progress);
        });
        sweep.on_failure(move |seed, finding| lock(&found).found.push(announcement(seed, finding)))
    }

    /// Clears the bar and says no more, so that the summary can be printed.
    pub(crate) fn finish(&self) {
        lock(&self.state).is_finished = true;
        self.bar.finish_and_clear();
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.finish();
    }
}

impl State {
    fn lines_due(&mut self, elapsed: Duration, lacks_terminal: bool) -> Vec<String> {
        if self.is_finished || elapsed < QUIET {
            return Vec::new();
        }
        let mut lines = std::mem::take(&mut self.found);
        if lacks_terminal && elapsed >= self.last_line + INTERVAL {
            self.last_line = elapsed;
            let stage = self.latest.map_or("no seed has ended yet".to_owned(), describe);
            lines.push(format!("after {} s: {stage}", elapsed.as_secs()));
        }
        lines
    }
}

fn lock(state: &Mutex<State>) -> MutexGuard<'_, State> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).expect("the template is valid")
}

fn draw(bar: &ProgressBar, progress: Progress) {
    if bar.is_hidden() {
        return;
    }
    if let Progress::Seeds { done, total, .. } = progress {
        if let Some(total) = total.filter(|_| bar.length().is_none()) {
            bar.set_length(total);
            bar.set_style(style("{spinner} {elapsed} {wide_bar} {msg}"));
        }
        bar.set_position(done);
    }
    bar.set_message(describe(progress));
}

fn describe(progress: Progress) -> String {
    match progress {
        Progress::Seeds { done, total, failed, .. } => {
            let of = total.map(|total| format!(" of {total}")).unwrap_or_default();
            format!("{done}{of} seeds, {failed} failed")
        }
        Progress::Shrinking { seed, .. } => format!("shrinking seed {seed}"),
        _ => String::new(),
    }
}

fn announcement(seed: u64, finding: &Finding) -> String {
    let text: String = finding.to_string().chars().take(LONGEST_FINDING).collect();
    format!("found by seed {seed}: {}", printable(&text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_sweep_announces_findings_and_without_a_terminal_its_progress() {
        let reporter = Reporter::start();
        let sweep = reporter.watch(Sweep::new().seeds(0..2));
        // Silence the ticker thread: the test calls `lines_due` itself, with made-up times.
        let (shared, seconds) = (reporter.state.clone(), Duration::from_secs);
        reporter.finish();
        assert_eq!(sweep.run(|| async { Finding::error("lost", "a\nb").report() }).failed, 2);
        let state = &mut *lock(&shared);
        assert!(state.lines_due(seconds(99), true).is_empty());
        state.is_finished = false;
        assert!(state.lines_due(seconds(1), true).is_empty());
        assert_eq!(state.lines_due(seconds(4), true), [r"found by seed 0: lost: a\nb"]);
        assert!(state.lines_due(seconds(16), false).is_empty());
        assert_eq!(state.lines_due(seconds(16), true), ["after 16 s: shrinking seed 0"]);
        assert!(state.lines_due(seconds(20), true).is_empty());
    }
}
