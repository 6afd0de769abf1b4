//! `sim-mcp check`: sweeps a user's server, client, proxy or test, without a scenario file.

mod from;
mod headers;
mod name;
mod record;
mod role;
mod side;
mod test;
mod tools;
mod upstream;
mod variables;
mod write;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use sim_core::time::parse_duration;
use sim_core::{Summary, Sweep};
use sim_mcp::harness::Role;
use sim_mcp::scenario::{Host, Program, Secrets};

use crate::error::Error;
use crate::flags::{Flags, Job};
use from::Entry;
use headers::Headers;
use role::RoleCheck;
use test::Test;
use tools::Choice;

/// The folder of saved cases.
const CASES: &str = ".sim-mcp";

const EXAMPLES: &str = "\
Examples:
  sim-mcp check server -- python server.py
  sim-mcp check server --from .vscode/mcp.json:notes
  sim-mcp check server --url http://localhost:3001/mcp --tool search -- node dist/index.js
  sim-mcp check server --api https://api.example.com=openapi.yaml -- python server.py
  sim-mcp check client -- python client.py {url}
  sim-mcp check proxy --url http://localhost:8000/mcp -- node gateway.js --stdio {server}
  sim-mcp check proxy --url http://localhost:8080/mcp -- ./gateway --backend {url}
  sim-mcp check test -- pytest tests/

On Linux x86-64 a program's files and network are private to each run. Elsewhere, under --live and
under `check test`, its files and the effects of its tools are real.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// What the program is
    #[arg(value_name = "ROLE")]
    kind: Kind,

    /// The command that starts it. For a client or a proxy, {url} becomes the reference server's
    /// URL, and {server} a command that starts that server over stdio. {scratch} becomes the
    /// run's scratch folder
    #[arg(last = true, required_unless_present = "from", value_name = "COMMAND")]
    command: Vec<String>,

    /// Take the command from the mcp.json of Claude Desktop, Cursor or VS Code
    #[arg(long, value_name = "FILE[:NAME]", conflicts_with = "command")]
    from: Option<String>,

    /// Save this check as a scenario, to edit and to give to `sim-mcp run`
    #[arg(long, value_name = "FILE.toml", conflicts_with = "record")]
    write_scenario: Option<PathBuf>,

    /// Where the server or the proxy listens [default: it speaks over stdio]
    #[arg(long)]
    url: Option<String>,

    /// Send this header, and keep its value out of all output. {env:NAME} in it becomes that
    /// variable (repeatable)
    #[arg(long, value_name = "NAME: VALUE")]
    header: Vec<String>,

    /// Give the program this variable, and keep its value out of all output. {env:NAME} in it, in
    /// the command or in --url becomes that variable of ours (repeatable)
    #[arg(long, value_name = "NAME=VALUE")]
    env: Vec<String>,

    /// How long a program may take to listen, or to answer over stdio [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    ready_timeout: Option<Duration>,

    /// Run this shell command in each run's fresh scratch folder, before anything starts
    #[arg(long, value_name = "COMMAND")]
    setup: Option<String>,

    /// Run this shell command after each run, with the run's calls as JSON on its standard input. If
    /// it fails, so does the run
    #[arg(long, value_name = "COMMAND")]
    assert: Option<String>,

    /// What runs the program: the shim for Python and Node, the syscall host for any executable, or
    /// live, in real time [default: the shim if it can, and otherwise syscall]
    #[arg(long, value_parser = host())]
    host: Option<Host>,

    /// Short for --host live: real time and real sockets. Only the faults then replay
    #[arg(long, conflicts_with = "host")]
    live: bool,

    /// For a test: how long it may be stalled, in all [default: 1s]
    #[arg(long, value_name = "DURATION", value_parser = stall)]
    stall: Option<Duration>,

    #[command(flatten)]
    test: test::Options,

    #[command(flatten)]
    tools: Choice,

    #[command(flatten)]
    upstream: upstream::Options,

    #[command(flatten)]
    side: side::Options,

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
    /// An existing test or suite, which is stalled as on a busy machine
    Test,
}

impl Arguments {
    fn host(&self) -> Option<Host> {
        self.host.or(self.live.then_some(Host::Live))
    }
}

fn host() -> impl TypedValueParser<Value = Host> {
    const HOSTS: [Host; 3] = [Host::Shim, Host::Syscall, Host::Live];
    let named =
        |name: String| HOSTS.into_iter().find(|host| host.name() == name).ok_or("no such host");
    PossibleValuesParser::new(HOSTS.map(Host::name)).try_map(named)
}

/// Called outside clap, whose errors repeat the value, and a URL may hold a secret.
fn http_url(text: &str) -> Result<String, String> {
    let url = url::Url::parse(text).ok().filter(|url| url.scheme() == "http");
    url.map(String::from)
        .ok_or("expected a plain HTTP URL, such as http://localhost:8000/mcp".into())
}

fn stall(text: &str) -> Result<Duration, String> {
    let stall = parse_duration(text)?;
    let allowed = Duration::from_millis(1)..=Duration::from_secs(3600);
    allowed.contains(&stall).then_some(stall).ok_or("expected 1ms to 1h".into())
}

impl Arguments {
    /// The program to check.
    fn entry(&self) -> Result<Entry, Error> {
        let mut used = Vec::new();
        let env = variables::parse(&self.env, &mut used)?;
        let mut expand =
            |text: &String| variables::expand_word(text, &mut used).map_err(Error::input);
        let mut entry = match &self.from {
            Some(source) => from::read(source, &env)?,
            None => {
                let words: Result<Vec<_>, _> = self.command.iter().map(&mut expand).collect();
                let name = name::distinct(&self.command);
                Entry { name, program: Program::new(words?), used: Vec::new() }
            }
        };
        let url = self.url.as_ref().map(expand).transpose()?;
        let url = url.as_deref().map(http_url).transpose();
        entry.program.url = url.map_err(|problem| Error::input(problem).at("--url"))?;
        entry.program.env.extend(env);
        entry.program.host = self.host();
        entry.used.extend(used);
        Ok(entry)
    }

    /// The program to check, and the values of our variables that went into it.
    fn program(&self) -> Result<(Program, Vec<String>), Error> {
        self.entry().map(|entry| (entry.program, entry.used))
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<ExitCode, Error> {
    let headers = Headers::new(&arguments.header)?;
    let status = match arguments.kind {
        Kind::Server => check_role(Role::Server, arguments, &headers),
        Kind::Client => check_role(Role::Client, arguments, &headers),
        Kind::Proxy => check_role(Role::Proxy(0), arguments, &headers),
        Kind::Test if arguments.side.is_given() => {
            Err(Error::input("--api, --auth, --sidecar and --record are not for `check test`"))
        }
        Kind::Test if arguments.from.is_some() || arguments.write_scenario.is_some() => {
            Err(Error::input("--from and --write-scenario are not for `check test`"))
        }
        Kind::Test => {
            let (test, name) = (Test::new(arguments)?, name::of_test(&arguments.command));
            let (title, name) = (format!("check test: {name}"), format!("test-{name}"));
            sweep(arguments, &headers, test.secrets(), [&title, &name], test.sweep(), |sweep| {
                test.check(sweep)
            })
        }
    };
    status.map_err(|error| Error { message: headers.redact(&error.message), ..error })
}

fn check_role(role: Role, arguments: &Arguments, headers: &Headers) -> Result<ExitCode, Error> {
    let check = RoleCheck::new(role, arguments, headers)?;
    let title = format!("check {role}: {}", check.name);
    let [name, old_name] = [&check.name, &name::of(&arguments.command)]
        .map(|program| format!("{role}-{}-{program}", check.transport));
    // Earlier releases saved the cases of every `index.js` under one name.
    let is_saved = |name| arguments.flags.has_regression_file(Path::new(CASES), name);
    let is_old = arguments.from.is_none() && is_saved(&old_name) && !is_saved(&name);
    let name = if is_old { old_name } else { name };
    let secrets = Secrets::of(&check.scenario);
    if let Some(path) = &arguments.side.record {
        return record::run(&check, path).map_err(|error| error.without(&secrets));
    }
    sweep(arguments, headers, &secrets, [&title, &name], check.scenario.sweep(), |sweep| {
        check.run(sweep)
    })
}

/// Hands `check` the sweep that the flags ask for. `name` is that of its regression file.
fn sweep(
    arguments: &Arguments,
    headers: &Headers,
    secrets: &Secrets,
    [title, name]: [&str; 2],
    defaults: Sweep,
    check: impl FnOnce(Sweep) -> Result<Summary, Error>,
) -> Result<ExitCode, Error> {
    let words = headers.redact_command(std::env::args_os()).into_iter();
    let job = Job {
        title,
        name,
        folder: Some(Path::new(CASES)),
        words: words.map(|word| variables::redact_word(word, secrets)).collect(),
        date: arguments.flags.date,
        defaults,
    };
    arguments.flags.sweep(job, |sweep| {
        let mut summary = check(sweep).map_err(|error| error.without(secrets))?;
        summary.notices.extend(untried(&summary));
        secrets.redact_summary(&mut summary);
        Ok(summary)
    })
}

/// Says so if the sweep ended before it had tried each kind of fault on each kind of message.
fn untried(summary: &Summary) -> Option<String> {
    let groups = summary.exercised.groups.filter(|_| summary.seeds > 0);
    let groups = groups.filter(|groups| groups.tried < groups.total)?;
    let (left, enough) = (groups.total - groups.tried, groups.seeds_needed);
    Some(format!(
        "not tried: {left} of the pairs of a fault and a place; --seeds {enough} tries them all"
    ))
}
