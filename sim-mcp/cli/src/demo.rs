//! `sim-mcp demo`: finds the sampling race, and shows its fix passing.

use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use sim_core::{Summary, Verdict, report};

use crate::error::{Error, status};
use crate::scenario::ScenarioFile;
use crate::{flags, replay, terminal};

const RACE: &str = include_str!("demo.toml");
const MISTAKE: &str = r#"routing = "server-wide""#;
const FIX: &str = r#"routing = "call-stream""#;
const SEEDS: u64 = 200;

const INTRODUCTION: &str = "\
A client calls tools through a proxy. One tool asks the client for sampling, and the server
sends that request on the session's GET stream, dropping it if that stream is not open yet.
All three run here on a simulated clock and network, once for each seed.
";

pub(crate) fn run() -> Result<ExitCode, Error> {
    terminal::print(&format!("{INTRODUCTION}\n"))?;
    let race = show(RACE)?;
    if race.trace.is_some() {
        // One seed was asked for, as by the replay command.
        return Ok(verdict(race.verdict() == Verdict::Passed));
    }
    let is_explained = race.failures.iter().any(|failure| {
        failure.finding.rule == "call-completes" && (1..=2).contains(&failure.departures.len())
    });
    terminal::print(&format!("The fix sends the request on the call's own stream: {FIX}\n\n"))?;
    let fixed = show(&RACE.replace(MISTAKE, FIX))?;
    let has_held = is_explained && fixed.verdict() == Verdict::Passed;
    terminal::print(match has_held {
        true => "Now try a server of your own: sim-mcp check server -- python server.py\n",
        false => "The demo failed: the race should show without the fix, and never with it.\n",
    })?;
    Ok(verdict(has_held))
}

/// Sweeps a scenario, and prints what that found.
fn show(text: &str) -> Result<Summary, Error> {
    let (file, start) = (ScenarioFile::parse(Path::new("demo"), text)?, Instant::now());
    let sweep = file.scenario.sweep().seeds(0..SEEDS).jobs(flags::cores());
    let sweep = sweep.replay_command(replay::command(std::env::args_os())).with_env()?;
    let summary = file.run(sweep)?;
    let (text, time) = (report::text(&summary, terminal::style()), start.elapsed());
    terminal::print(&format!("{text}took      {time:.2?} of real time\n\n"))?;
    Ok(summary)
}

fn verdict(is_good: bool) -> ExitCode {
    if is_good { ExitCode::SUCCESS } else { status::FINDINGS.into() }
}
