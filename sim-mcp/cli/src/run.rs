//! `sim-mcp run`: sweeps a scenario file.

use std::path::PathBuf;
use std::process::ExitCode;

use sim_mcp::scenario::Secrets;

use crate::error::Error;
use crate::file;
use crate::flags::{Flags, Job};
use crate::scenario::ScenarioFile;

const EXAMPLES: &str = "\
Examples:
  sim-mcp run gateway.toml                          Run the scenario's own seeds
  sim-mcp run gateway.toml --seed 17                Replay one seed, with its trace
  sim-mcp run gateway.toml --time 10m               Explore fresh seeds
  sim-mcp run gateway.toml --report report.html     Draw the findings
  sim-mcp run gateway.toml --expect call-completes  Tolerate one known bug";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// The scenario file
    #[arg(value_name = "SCENARIO.toml")]
    scenario: PathBuf,

    #[command(flatten)]
    flags: Flags,
}

pub(crate) fn run(Arguments { scenario: path, flags }: &Arguments) -> Result<ExitCode, Error> {
    let text = file::read(path, file::SMALL)?;
    let mut file = ScenarioFile::parse(path, &text)?;
    flags.amend(&mut file.scenario);
    let title = path.file_stem().unwrap_or_default().to_string_lossy();
    // The suffix lets the cases lie beside their scenario.
    let name = format!("{title}.cases");
    let words = std::env::args_os().collect();
    let job = Job {
        words,
        title: &title,
        name: &name,
        folder: None,
        date: file.scenario.date,
        defaults: file.scenario.sweep(),
    };
    flags.sweep(job, |sweep| file.run(sweep).map_err(|it| it.without(&Secrets::of(&file.scenario))))
}
