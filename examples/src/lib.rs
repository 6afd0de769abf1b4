//! The table that each example prints: one sweep for each variant of its code.
//!
//! A test of your own needs none of this, only `#[sim_core::test]`.

use std::path::PathBuf;
use std::process::ExitCode;
use std::{env, thread};

use sim_core::report::{self, printable};
use sim_core::{Error, Failure, Summary, Sweep, Termination, Verdict};

#[cfg(test)]
mod tests;

const BUG_SEEDS: u64 = 1000;
const REPAIR_SEEDS: u64 = 10_000;
const REPAIR_SEEDS_IN_TESTS: u64 = 200;

/// Variants of one piece of code, of which some must fail and the rest must pass.
#[must_use]
pub struct Example {
    name: &'static str,
    regressions: PathBuf,
    variants: Vec<Variant>,
}

struct Variant {
    name: String,
    /// For a bug, the phrases that its finding and its shrunk case must hold between them.
    signs: Option<Vec<&'static str>>,
    run: Box<dyn Fn(&Sweep) -> Summary>,
}

impl Example {
    /// An example with no variants. Its regression files are in `regressions/NAME`.
    pub fn new(name: &'static str) -> Self {
        let regressions = [env!("CARGO_MANIFEST_DIR"), "regressions", name].iter().collect();
        Example { name, regressions, variants: Vec::new() }
    }

    /// Adds a variant that must fail, and only in ways that show all of `signs`.
    /// The signs judge the result: the sweep is not told of them.
    pub fn bug<F: Future<Output: Termination>>(
        self,
        name: impl Into<String>,
        signs: &[&'static str],
        test: impl Fn() -> F + Sync + 'static,
    ) -> Self {
        self.variant(name.into(), Some(signs.to_vec()), test)
    }

    /// Adds a variant that must pass every seed, and meet each of its `sometimes`.
    pub fn passes<F: Future<Output: Termination>>(
        self,
        name: impl Into<String>,
        test: impl Fn() -> F + Sync + 'static,
    ) -> Self {
        self.variant(name.into(), None, test)
    }

    fn variant<F: Future<Output: Termination>>(
        mut self,
        name: String,
        signs: Option<Vec<&'static str>>,
        test: impl Fn() -> F + Sync + 'static,
    ) -> Self {
        self.variants.push(Variant { name, signs, run: Box::new(move |sweep| sweep.run(&test)) });
        self
    }

    /// Prints the table, or the whole report of the variant that the command line names.
    /// With `SIM_MEASURE=1` it prints the JSON of each bug's sweep instead, for `.ci/measure.py`.
    pub fn main(mut self) -> ExitCode {
        let chosen = env::args().nth(1);
        let names: Vec<_> = self.variants.iter().map(|variant| variant.name.clone()).collect();
        self.variants.retain(|variant| chosen.as_ref().is_none_or(|name| *name == variant.name));
        if self.variants.is_empty() {
            eprintln!("error: no such variant; there are {}", names.join(", "));
            return ExitCode::from(2);
        }
        let is_measuring = env::var_os("SIM_MEASURE").is_some_and(|value| value == "1");
        let outcome = if is_measuring { self.measure() } else { self.print(chosen.is_some()) };
        outcome.unwrap_or_else(|error| {
            eprintln!("error: {error}");
            ExitCode::from(2)
        })
    }

    /// The same verdicts from fewer seeds, for `cargo test`.
    ///
    /// # Panics
    /// If a variant does not do what it must.
    pub fn test(self) {
        let problems = self.problems();
        assert!(problems.is_empty(), "{}", problems.join("\n"));
    }

    fn problems(&self) -> Vec<String> {
        let problem = |variant: &Variant| {
            let sweep = self.sweep(variant, REPAIR_SEEDS_IN_TESTS).stop_early();
            match self.judge(variant, sweep) {
                Ok((summary, problem)) => problem.map(|problem| format!("{problem}\n{summary}")),
                Err(error) => Some(error.to_string()),
            }
        };
        self.variants.iter().filter_map(problem).collect()
    }

    fn print(&self, in_full: bool) -> Result<ExitCode, Error> {
        let width = self.variants.iter().map(|it| it.name.len()).fold("variant".len(), usize::max);
        let jobs = thread::available_parallelism().map_or(1, usize::from);
        let mut status = ExitCode::SUCCESS;
        println!("{:width$}  seeds  failures  cause", "variant");
        for variant in &self.variants {
            let sweep = self.sweep(variant, REPAIR_SEEDS).jobs(jobs).with_env()?;
            let (summary, problem) = self.judge(variant, sweep)?;
            let mut start =
                format!("{:width$} {:6} {:9}", variant.name, summary.seeds, summary.failed);
            for line in summary.failures.iter().flat_map(cause) {
                println!("{start}  {}", printable(&line));
                start = " ".repeat(start.len());
            }
            if summary.failures.is_empty() {
                println!("{start}");
            }
            if in_full || problem.is_some() {
                println!("\n{summary}");
            }
            if let Some(problem) = problem {
                eprintln!("error: {problem}");
                status = ExitCode::FAILURE;
            }
        }
        Ok(status)
    }

    fn measure(&self) -> Result<ExitCode, Error> {
        for bug in self.variants.iter().filter(|variant| variant.signs.is_some()) {
            let summary = (bug.run)(&self.sweep(bug, 0).stop_early().with_env()?);
            print!("{}", report::json(&summary));
        }
        Ok(ExitCode::SUCCESS)
    }

    fn sweep(&self, variant: &Variant, repair_seeds: u64) -> Sweep {
        let seeds = if variant.signs.is_some() { BUG_SEEDS } else { repair_seeds };
        let command = format!("cargo run --example {} -- {}", self.name, variant.name);
        Sweep::new().seeds(0..seeds).replay_command(command)
    }

    /// Sweeps a variant, and says what is wrong if it does not do what it must.
    fn judge(&self, variant: &Variant, sweep: Sweep) -> Result<(Summary, Option<String>), Error> {
        // The sweep must find the bug by itself, so it gets a regression file only to create it.
        let file = self.regressions.join(format!("{}.toml", variant.name));
        let is_new = variant.signs.is_some() && !file.exists();
        let summary = (variant.run)(&if is_new { sweep.regressions(&file)? } else { sweep });
        let replay = || Ok((variant.run)(&Sweep::new().regressions(&file)?.replay_only()));
        let problem = match &variant.signs {
            None if summary.verdict() != Verdict::Passed => Some("it should pass".to_owned()),
            None => summary.exercised.never_held().next().map(|it| format!("\"{it}\" never held")),
            Some(signs) if !shows(&summary, signs) => {
                Some(format!("it should fail with {signs:?}"))
            }
            Some(signs) => (!shows(&replay()?, signs))
                .then(|| format!("{} no longer shows it; delete it and rerun", file.display())),
        };
        Ok((summary, problem.map(|problem| format!("{}: {problem}", variant.name))))
    }
}

/// The departures of the shrunk case, and then what they lead to.
fn cause(failure: &Failure) -> Vec<String> {
    let mut lines: Vec<_> = failure.departures.iter().map(ToString::to_string).collect();
    if lines.is_empty() {
        lines.push("the calm run".to_owned());
    }
    let finding = failure.finding.to_string();
    lines.push(format!("=> {}", finding.lines().next().unwrap_or_default()));
    lines
}

fn shows(summary: &Summary, signs: &[&str]) -> bool {
    let has_signs = |failure: &Failure| {
        let text = [cause(failure), failure.finding.details.clone()].concat().join("\n");
        signs.iter().all(|sign| text.contains(sign))
    };
    !summary.failures.is_empty() && summary.failures.iter().all(has_signs)
}
