//! The flags that `run` and `check` share, and the sweep that they ask for.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::SystemTime;

use sim_core::time::{format_date, parse_date};
use sim_core::{Expectation, Summary, Sweep};
use sim_mcp::Revision;
use sim_mcp::scenario::Scenario;

use crate::error::Error;
use crate::inputs::Inputs;
use crate::interruption::Interruption;
use crate::output::Output;
use crate::progress::Reporter;
use crate::{file, replay, rules};

#[derive(clap::Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    seeds: Seeds,

    /// Start the programs' wall clock at this date, or now [default: 2026-01-01T00:00:00Z]
    #[arg(long, value_name = "RFC3339|now", value_parser = parse_date)]
    pub(crate) date: Option<SystemTime>,

    /// Speak this revision of the protocol, such as 2025-11-25
    #[arg(long, value_name = "REVISION", help_heading = "Judging")]
    pub(crate) protocol: Option<Revision>,

    /// Do not report this rule (repeatable)
    #[arg(long, value_name = "RULE", value_parser = rules::adjustable, help_heading = "Judging")]
    allow: Vec<String>,

    /// Make this rule's warnings errors, or all warnings (repeatable)
    #[arg(long, value_name = "RULE|warnings", help_heading = "Judging")]
    #[arg(value_parser = rules::deniable)]
    deny: Vec<String>,

    /// Tolerate this known bug, and fail once it is gone (repeatable)
    #[arg(long, value_name = "RULE[:PARTY[:METHOD]]", help_heading = "Judging")]
    #[arg(value_parser = rules::expectation)]
    expect: Vec<Expectation>,

    /// Replay the cases saved in this folder first, and save new failures there; or `off`
    #[arg(long, value_name = "DIR", help_heading = "Saved cases")]
    regressions: Option<PathBuf>,

    /// Replay the saved cases, and run no seeds [env: SIM_REPLAY_ONLY]
    #[arg(long, conflicts_with_all = ["seed", "seeds", "time"], help_heading = "Saved cases")]
    pub(crate) replay_only: bool,

    #[command(flatten)]
    output: Output,

    /// Write the trace of --seed, or else of the first finding, as JSON Lines
    #[arg(long, value_name = "FILE.jsonl")]
    trace: Option<PathBuf>,
}

/// These stay text, because the sweep reads them as it reads their variables.
#[derive(clap::Args)]
#[command(next_help_heading = "Seeds")]
struct Seeds {
    /// Run this one seed, and print its trace [env: SIM_SEED]
    #[arg(long, value_name = "N", conflicts_with_all = ["seeds", "time"])]
    seed: Option<String>,

    /// Run this many seeds, or this range of them [env: SIM_SEEDS]
    #[arg(long, value_name = "N|A..B")]
    seeds: Option<String>,

    /// Explore fresh seeds for this long, such as 10m [env: SIM_TIME]
    #[arg(long, value_name = "DURATION")]
    time: Option<String>,

    /// Run this many seeds at a time [env: SIM_JOBS] [default: one for each core]
    #[arg(long, value_name = "N")]
    jobs: Option<String>,

    /// Run share I of N, counting from 0, for `sim-mcp merge` [env: SIM_SHARD]
    #[arg(long, value_name = "I/N")]
    shard: Option<String>,

    /// Run each seed twice, and compare the runs [env: SIM_TWICE]
    #[arg(long)]
    twice: bool,

    /// Shrink for about this long in all [env: SIM_SHRINK_TIME] [default: if time limits the seeds,
    /// half of that time or at least 30s]
    #[arg(long, value_name = "DURATION")]
    shrink_time: Option<String>,
}

impl Seeds {
    fn given(&self) -> Vec<(&str, &str)> {
        let flags = [
            ("seed", self.seed.as_deref()),
            ("seeds", self.seeds.as_deref()),
            ("time", self.time.as_deref()),
            ("jobs", self.jobs.as_deref()),
            ("shard", self.shard.as_deref()),
            ("twice", self.twice.then_some("1")),
            ("shrink-time", self.shrink_time.as_deref()),
        ];
        flags.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

/// What a subcommand sweeps.
pub(crate) struct Job<'a> {
    /// The heading of its reports.
    pub(crate) title: &'a str,
    /// The name of its regression file, without `.toml`.
    pub(crate) name: &'a str,
    /// Where that file is without `--regressions`. With `None`, nothing is then saved.
    pub(crate) folder: Option<&'a Path>,
    /// Our command line, without any secret.
    pub(crate) words: Vec<OsString>,
    /// Where the wall clock starts, which a replay must spell out even if it was `now`.
    pub(crate) date: Option<SystemTime>,
    /// The sweep before flags and variables have changed it.
    pub(crate) defaults: Sweep,
}

impl Flags {
    /// Adds what the flags say of the revision, the rules and the known bugs.
    pub(crate) fn amend(&self, scenario: &mut Scenario) {
        scenario.revision = self.protocol.or(scenario.revision);
        scenario.date = self.date.or(scenario.date);
        scenario.allow.extend(self.allow.iter().cloned());
        scenario.deny.extend(self.deny.iter().cloned());
        scenario.expect.extend(self.expect.iter().cloned());
    }

    /// Hands `run` the sweep that the flags ask for, and delivers its summary.
    pub(crate) fn sweep(
        &self,
        job: Job<'_>,
        run: impl FnOnce(Sweep) -> Result<Summary, Error>,
    ) -> Result<ExitCode, Error> {
        let cases = self.regression_file(&job);
        let mut inputs = Inputs::of(&replay::replayed_words(job.words.clone()));
        inputs.files.extend(cases.clone());
        self.output.protect(&inputs.files, self.trace.as_deref())?;

        let checksum = checksum_of_hidden_words(&job.words);
        let words = match job.date {
            Some(date) => replay::with_date(job.words, &format_date(date)),
            None => job.words,
        };
        let interruption = Interruption::catch()?;
        let mut sweep = job.defaults.jobs(cores()).interrupt(interruption.flag());
        if !inputs.scenarios.is_empty() {
            sweep = sweep.definition(inputs.scenarios.as_bytes());
        } else if let Some(checksum) = checksum {
            sweep = sweep.definition(&checksum);
        }
        let sweep = self.configure(sweep.replay_command(replay::command(words)), cases)?;

        let reporter = Reporter::start();
        let deliver = |summary: &Summary| {
            reporter.finish();
            self.output.deliver(job.title, summary, self.trace.as_deref())
        };
        let deliver_so_far = || _ = deliver(&sweep.summary_so_far());
        let result = interruption.limit(|| run(reporter.watch(sweep.clone())), deliver_so_far);
        let status = interruption.status();
        let summary = match result {
            // The signal may be what made the survey fail.
            Err(_) if status.is_some() => sweep.summary_so_far(),
            result => result?,
        };
        let usual = deliver(&summary);
        Ok(status.filter(|_| summary.interrupted).map_or(usual, ExitCode::from))
    }

    /// Whether cases are saved as `name`, in the folder of `--regressions` or else in `usual`.
    pub(crate) fn has_regression_file(&self, usual: &Path, name: &str) -> bool {
        self.regressions.as_deref().unwrap_or(usual).join(format!("{name}.toml")).is_file()
    }

    fn regression_file(&self, job: &Job<'_>) -> Option<PathBuf> {
        let folder = self.regressions.as_deref().or(job.folder);
        let folder = folder.filter(|folder| *folder != Path::new("off"))?;
        Some(folder.join(format!("{}.toml", job.name)))
    }

    /// Applies the flags and variables to `sweep`. `cases` is its regression file.
    fn configure(&self, mut sweep: Sweep, cases: Option<PathBuf>) -> Result<Sweep, Error> {
        if let Some(path) = &cases {
            sweep = sweep.regressions(path)?;
        }
        let mut flags = self.seeds.given();
        flags.extend(self.replay_only.then_some(("replay-only", "1")));
        let sweep = sweep.with_flags(&flags)?;
        let asker = if self.replay_only { "--replay-only" } else { "SIM_REPLAY_ONLY" };
        match cases {
            _ if !sweep.is_replay_only() => Ok(sweep),
            Some(path) if has_cases(&path) => Ok(sweep),
            Some(path) => Err(Error::input(format!("{asker}: no case is saved in {path:?}"))),
            None => Err(Error::input(format!("{asker} needs --regressions DIR"))),
        }
    }
}

/// How many seeds to run at a time unless told.
pub(crate) fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

fn has_cases(path: &Path) -> bool {
    let file = file::read(path, file::LARGE).ok().and_then(|text| text.parse::<toml::Table>().ok());
    file.is_some_and(|file| file.get("case").and_then(|cases| cases.get(0)).is_some())
}

/// Tells apart two command lines that differ only in what is redacted from `shown`. It is too short
/// to give a secret away.
fn checksum_of_hidden_words(shown: &[OsString]) -> Option<[u8; 2]> {
    let typed = replay::replayed_words(std::env::args_os()).into_iter();
    let hidden: Vec<_> = typed.filter(|word| !shown.contains(word)).collect();
    let hash = xxhash_rust::xxh3::xxh3_64(hidden.join(" ".as_ref()).as_encoded_bytes());
    (!hidden.is_empty()).then_some((hash as u16).to_le_bytes())
}
