//! The flags that `run` and `check` share, and the sweep that they ask for.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use sim_core::{Expectation, Summary, Sweep};
use sim_mcp::Revision;
use sim_mcp::check::Checker;

use crate::error::Error;
use crate::output::Output;
use crate::{file, replay, rules, terminal};

#[derive(clap::Args)]
pub(crate) struct Flags {
    #[command(flatten)]
    seeds: Seeds,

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

    /// Replay the saved cases, and run no seeds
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
    /// The sweep before flags and variables have changed it.
    pub(crate) defaults: Sweep,
}

impl Flags {
    /// `checker` with the rules that the flags allow and deny.
    pub(crate) fn checker(&self, checker: Checker) -> Checker {
        rules::adjust(checker, &self.allow, &self.deny)
    }

    /// Hands `run` the sweep that the flags ask for, and delivers its summary.
    pub(crate) fn sweep(
        &self,
        job: Job<'_>,
        run: impl FnOnce(Sweep) -> Result<Summary, Error>,
    ) -> Result<ExitCode, Error> {
        let sweep = self.saved_cases(&job)?;
        let sweep = self.expect.iter().cloned().fold(sweep, Sweep::expect);
        let sweep = sweep.replay_command(replay::command(job.words));
        let sweep = sweep.interrupt(terminal::interruption()?).with_flags(&self.seeds.given())?;
        let summary = run(sweep.on_progress(terminal::progress_bar()))?;
        Ok(self.output.deliver(job.title, &summary, self.trace.as_deref()))
    }

    fn saved_cases(&self, job: &Job<'_>) -> Result<Sweep, Error> {
        let sweep = job.defaults.clone();
        let folder = self.regressions.as_deref().or(job.folder);
        let Some(folder) = folder.filter(|folder| *folder != Path::new("off")) else {
            let needs = || Error::input("--replay-only needs --regressions DIR");
            return (!self.replay_only).then_some(sweep).ok_or_else(needs);
        };
        let path = folder.join(format!("{}.toml", job.name));
        let sweep = sweep.regressions(&path)?;
        match self.replay_only {
            false => Ok(sweep),
            true if has_cases(&path) => Ok(sweep.replay_only()),
            true => Err(Error::input(format!("--replay-only: no case is saved in {path:?}"))),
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
