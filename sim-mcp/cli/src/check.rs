//! `sim-mcp check`: sweeps a user's server, client or proxy, without a scenario file.

mod calm;
mod client;
mod name;
mod plan;
mod schema;
mod service;
mod subject;
mod survey;
mod tools;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use sim_core::{Search, Summary, Sweep};

use crate::error::Error;
use crate::flags::{self, Flags, Job};
use subject::Subject;
use tools::Choice;

/// A guest manages a few seeds a second, so time usually ends a default sweep first.
const SEEDS: u64 = 400;
/// With the shrinking that follows, about a minute.
const TIME_LIMIT: Duration = Duration::from_secs(45);
const SHRINK_RUNS: u32 = 25;

const EXAMPLES: &str = "\
Examples:
  sim-mcp check server -- python server.py
  sim-mcp check server --url http://localhost:3001/mcp --tool search -- node dist/index.js
  sim-mcp check client -- python client.py {url}
  sim-mcp check proxy --url http://localhost:8000/mcp -- node gateway.js --stdio {server}

The program is not sandboxed: its files and the effects of its tools are real.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// What the program is
    role: Role,

    /// The command that starts it. For a client or a proxy, {url} becomes the reference server's
    /// URL, and {server} a command that starts that server over stdio
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<String>,

    /// Where the server or the proxy listens [default: it speaks over stdio]
    #[arg(long, value_parser = subject::url)]
    url: Option<String>,

    #[command(flatten)]
    tools: Choice,

    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Role {
    /// A server, which our client calls
    Server,
    /// A client, which calls our server
    Client,
    /// A proxy or a gateway, between our client and our server
    Proxy,
}

impl Role {
    /// Also the name of the program's node, and so the party that findings blame.
    fn name(self) -> &'static str {
        match self {
            Role::Server => "server",
            Role::Client => "client",
            Role::Proxy => "proxy",
        }
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode, Error> {
    let subject = Subject::new(arguments)?;
    let (role, program) = (arguments.role.name(), name::of(&arguments.command));
    let defaults = Sweep::new().search(Search::Aimed).seeds(0..SEEDS).time_limit(TIME_LIMIT);
    let job = Job {
        title: &format!("check {role}: {program}"),
        name: &format!("{role}-{}-{program}", subject.transport_name()),
        folder: Some(Path::new(".sim-mcp")),
        defaults: defaults.shrink_runs(SHRINK_RUNS).jobs(flags::cores()),
    };
    arguments.flags.sweep(job, |sweep| {
        let mut summary = match arguments.role {
            Role::Client => client::check(&subject, &sweep),
            Role::Server | Role::Proxy => service::check(&subject, &arguments.tools, &sweep),
        }?;
        summary.notices.extend(untried(&summary));
        Ok(summary)
    })
}

/// Says so if the sweep ended before it had tried each departure alone.
fn untried(summary: &Summary) -> Option<String> {
    let singles = summary.exercised.singles.filter(|_| summary.seeds > 0);
    let (tried, total) = singles.filter(|(tried, total)| tried < total)?;
    // Three seeds of four aim a departure.
    let (left, enough) = (total - tried, total * 4 / 3 + 2);
    Some(format!("not covered: {left} single departures; --seeds {enough} tries them all"))
}
