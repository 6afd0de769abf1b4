//! `sim-mcp check`: sweeps a user's server, client, proxy or test, without a scenario file.

mod calm;
mod client;
mod headers;
mod live;
mod name;
mod plan;
mod schema;
mod service;
mod setup;
mod subject;
mod survey;
mod test;
mod tools;
mod upstream;

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use sim_core::time::parse_duration;
use sim_core::{Search, Summary, Sweep};

use crate::error::Error;
use crate::flags::{self, Flags, Job};
use headers::Headers;
use subject::Subject;
use test::Test;
use tools::Choice;

/// A guest manages a few seeds a second, so time usually ends a default sweep first.
const SEEDS: u64 = 400;
/// With the shrinking that follows, about a minute.
const TIME_LIMIT: Duration = Duration::from_secs(45);
const SHRINK_RUNS: u32 = 25;
/// Calls and the streams that they depend on are where a program's own code runs.
const FOCUS: [&str; 4] = ["tools/call", "GET", "sampling/", "elicitation/"];

const EXAMPLES: &str = "\
Examples:
  sim-mcp check server -- python server.py
  sim-mcp check server --url http://localhost:3001/mcp --tool search -- node dist/index.js
  sim-mcp check client -- python client.py {url}
  sim-mcp check proxy --url http://localhost:8000/mcp -- node gateway.js --stdio {server}
  sim-mcp check proxy --live --url http://localhost:8080/mcp -- ./gateway --backend {url}
  sim-mcp check test -- pytest tests/test_client.py::test_deadline

The program is not sandboxed: its files and the effects of its tools are real.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// What the program is
    #[arg(value_name = "ROLE")]
    kind: Kind,

    /// The command that starts it. For a client or a proxy, {url} becomes the reference server's
    /// URL, and {server} a command that starts that server over stdio. {scratch} becomes the
    /// run's scratch folder
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<String>,

    /// Where the server or the proxy listens [default: it speaks over stdio]
    #[arg(long, value_parser = subject::url)]
    url: Option<String>,

    /// Send this header, and keep its value out of all output. {env:NAME} in it becomes that
    /// variable (repeatable)
    #[arg(long, value_name = "NAME: VALUE")]
    header: Vec<String>,

    /// How long a program may take to listen [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    ready_timeout: Option<Duration>,

    /// Run this shell command in each run's fresh scratch folder, before anything starts
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,

    /// Run any executable, in real time and on real sockets. Only the faults then replay
    #[arg(long)]
    live: bool,

    /// For a test: how long it may be stalled, in all [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = stall)]
    stall: Option<Duration>,

    #[command(flatten)]
    tools: Choice,

    #[command(flatten)]
    upstream: upstream::Options,

    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Kind {
    /// A server, which our client calls
    Server,
    /// A client, which calls our server
    Client,
    /// A proxy or a gateway, between our client and our server
    Proxy,
    /// An existing Python or Node test, which is stalled as on a busy machine
    Test,
}

/// The part that a program plays in a harness.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Server,
    Client,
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

fn stall(text: &str) -> Result<Duration, String> {
    let stall = parse_duration(text)?;
    let allowed = Duration::from_millis(1)..=Duration::from_secs(3600);
    allowed.contains(&stall).then_some(stall).ok_or("expected 1ms to 1h".into())
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode, Error> {
    let headers = Headers::new(&arguments.header)?;
    let status = match arguments.kind {
        Kind::Server => check_role(Role::Server, arguments, &headers),
        Kind::Client => check_role(Role::Client, arguments, &headers),
        Kind::Proxy => check_role(Role::Proxy, arguments, &headers),
        Kind::Test => {
            let (test, name) = (Test::new(arguments)?, name::of_test(&arguments.command));
            let (title, name) = (format!("check test: {name}"), format!("test-{name}"));
            sweep(arguments, &headers, [&title, &name], |sweep| test.check(sweep))
        }
    };
    status.map_err(|error| Error { message: headers.redact(&error.message), ..error })
}

fn check_role(role: Role, arguments: &Arguments, headers: &Headers) -> Result<ExitCode, Error> {
    let subject = Subject::new(role, arguments, headers)?;
    let program = name::of(&arguments.command);
    let title = format!("check {}: {program}", role.name());
    let name = format!("{}-{}-{program}", role.name(), subject.transport_name());
    sweep(arguments, headers, [&title, &name], |sweep| match role {
        Role::Client => client::check(&subject, &sweep),
        Role::Server | Role::Proxy => service::check(&subject, &arguments.tools, &sweep),
    })
}

/// Hands `check` the sweep that the flags ask for. `name` is that of its regression file.
fn sweep(
    arguments: &Arguments,
    headers: &Headers,
    [title, name]: [&str; 2],
    check: impl FnOnce(Sweep) -> Result<Summary, Error>,
) -> Result<ExitCode, Error> {
    let defaults = Sweep::new().search(Search::Aimed).seeds(0..SEEDS).time_limit(TIME_LIMIT);
    let defaults = defaults.focus(FOCUS).shrink_runs(SHRINK_RUNS).jobs(flags::cores());
    let job = Job {
        title,
        name,
        folder: Some(Path::new(".sim-mcp")),
        words: headers.redact_command(std::env::args_os()),
        defaults: if arguments.live { live::sweep(defaults) } else { defaults },
    };
    arguments.flags.sweep(job, |sweep| {
        // Two runs at once would fight over the same real ports.
        let mut summary = check(if arguments.live { sweep.jobs(1) } else { sweep })?;
        summary.notices.extend(untried(&summary));
        summary.notices.extend(arguments.live.then(live::notice));
        summary.notices.iter_mut().for_each(|notice| *notice = headers.redact(notice));
        Ok(summary)
    })
}

/// Says so if the sweep ended before it had tried each departure alone.
fn untried(summary: &Summary) -> Option<String> {
    let singles = summary.exercised.singles.filter(|_| summary.seeds > 0);
    let (tried, total) = singles.filter(|(tried, total)| tried < total)?;
    // Every other seed aims a departure.
    let (left, enough) = (total - tried, total * 2 + 1);
    Some(format!("not covered: {left} single departures; --seeds {enough} tries them all"))
}
