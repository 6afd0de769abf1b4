//! The `sim-mcp` command, which tests an MCP client, proxy or server on a simulated clock and
//! network.
//!
//! ```text
//! sim-mcp demo                              # find a race in a built-in example
//! sim-mcp check server -- python server.py  # look for one in your own server
//! ```
//!
//! A finding names the party at fault, its cause, and the command that replays it. `sim-mcp --help`
//! lists the other commands.

mod check;
mod demo;
mod error;
mod file;
mod flags;
mod inputs;
mod interruption;
#[cfg(test)]
mod manual;
mod merge;
mod output;
mod program;
mod progress;
mod replay;
mod rules;
mod run;
mod scenario;
mod serve;
mod terminal;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use error::Error;

const EXAMPLES: &str = "\
Examples:
  sim-mcp demo                                  Find a real race, shrink it, and show its fix
  sim-mcp check server -- python server.py      Test a stdio server
  sim-mcp check client -- node client.js {url}  Test a client against the reference server
  sim-mcp run gateway.toml --seeds 5000         Sweep a scenario file
  sim-mcp rules call-completes                  Explain a rule

Exit status:
  0  nothing found, or just what was expected
  1  findings
  2  bad usage or input
  3  could not simulate";

/// Deterministic simulation testing for the Model Context Protocol
#[derive(Parser)]
#[command(name = "sim-mcp", version, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Find a real race, shrink it, and show its fix passing
    Demo,
    /// Test a server, a client or a proxy of your own
    Check(Box<check::Arguments>),
    /// Sweep a scenario file
    Run(Box<run::Arguments>),
    /// Run the reference server for real, over stdio or HTTP
    Serve(serve::Arguments),
    /// List the rules, or explain one
    Rules(rules::Arguments),
    /// Join the JSON of a sweep's shards into the findings of the whole sweep
    Merge(merge::Arguments),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(sim-mcp completions bash)")]
    Completions {
        /// The shell that is to read it
        shell: clap_complete::Shell,
    },
    /// What `{server}` runs for a live program
    #[command(hide = true)]
    Attach { address: std::net::SocketAddr },
}

fn main() -> ExitCode {
    let result = match Cli::parse().command {
        Command::Demo => demo::run(),
        Command::Check(arguments) => check::run(&arguments),
        Command::Run(arguments) => run::run(&arguments),
        Command::Attach { address } => program::live::attach(address),
        Command::Serve(arguments) => Ok(serve::run(&arguments)),
        Command::Rules(arguments) => rules::run(&arguments),
        Command::Merge(arguments) => merge::run(&arguments),
        Command::Completions { shell } => completions(shell),
    };
    result.unwrap_or_else(|error| error.report())
}

fn completions(shell: clap_complete::Shell) -> Result<ExitCode, Error> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "sim-mcp", &mut script);
    terminal::print(&String::from_utf8_lossy(&script))?;
    Ok(ExitCode::SUCCESS)
}
