//! The `sim-mcp` command.

mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Deterministic simulation testing for the Model Context Protocol
#[derive(Parser)]
#[command(name = "sim-mcp", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the reference server for real, over stdio or HTTP
    Serve(serve::Arguments),
}

fn main() -> ExitCode {
    match Cli::parse().command {
        Command::Serve(arguments) => serve::run(&arguments),
    }
}
