//! `sim-mcp merge`: the findings of a whole sweep, from those of its shards.

use std::path::PathBuf;
use std::process::ExitCode;

use sim_core::report;

use crate::error::Error;
use crate::file;
use crate::output::Output;

const EXAMPLE: &str = "\
Example:
  sim-mcp run gateway.toml --seeds 100000 --shard 0/2 --json > 0.json
  sim-mcp run gateway.toml --seeds 100000 --shard 1/2 --json > 1.json
  sim-mcp merge 0.json 1.json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub(crate) struct Arguments {
    /// What each shard printed with --json
    #[arg(required = true, value_name = "SHARD.json")]
    shards: Vec<PathBuf>,

    #[command(flatten)]
    output: Output,
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode, Error> {
    arguments.output.protect(&arguments.shards, None)?;
    let mut shards = Vec::new();
    for path in &arguments.shards {
        shards.push((path.display().to_string(), file::read(path, file::LARGE)?));
    }
    let summary = report::merge(shards.iter().map(|(name, text)| (&**name, &**text)))?;
    Ok(arguments.output.deliver("merged shards", &summary, None))
}
