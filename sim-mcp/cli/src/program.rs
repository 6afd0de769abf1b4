//! The launcher: a user's command line as a node, on one of the hosts.

mod hosts;
pub(crate) mod live;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use sim_core::Finding;
use sim_guest::Guest;
use sim_mcp::harness::Upstream;
use sim_mcp::scenario::{Error, Host, Program, Start};
use sim_net::process::{self, Command, Process};
use sim_syscall::Binary;

pub(crate) use hosts::Hosts;

const URL: &str = Program::URL;
const SERVER: &str = Program::SERVER;
const SCRATCH: &str = Program::SCRATCH;

/// A command line as the user gave it.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Line {
    words: Vec<String>,
    /// Added to our own.
    variables: BTreeMap<String, String>,
    /// The working directory, unless it is ours.
    folder: Option<PathBuf>,
}

impl Line {
    /// Whether a word or a variable holds `placeholder`.
    fn mentions(&self, placeholder: &str) -> bool {
        self.words.iter().chain(self.variables.values()).any(|text| text.contains(placeholder))
    }

    /// The line with `target` in place of both placeholders.
    fn aimed_at(&self, target: &str) -> Line {
        self.clone().filled(SERVER, target).filled(URL, target)
    }

    /// The line with the current run's scratch folder in place.
    fn in_scratch(self) -> io::Result<Line> {
        Ok(self.filled(SCRATCH, &process::scratch()?.to_string_lossy()))
    }

    fn filled(mut self, placeholder: &str, value: &str) -> Line {
        for text in self.words.iter_mut().chain(self.variables.values_mut()) {
            *text = text.replace(placeholder, value);
        }
        self
    }

    fn command(&self) -> Result<std::process::Command, Error> {
        let (executable, arguments) =
            self.words.split_first().ok_or(Error::invalid("the command is empty"))?;
        let mut command = std::process::Command::new(executable);
        command.args(arguments).envs(&self.variables);
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        Ok(command)
    }
}

/// A program on a host that runs on virtual time.
#[derive(Clone)]
enum Simulated {
    Guest(Guest),
    Binary(Binary),
}

impl Simulated {
    /// `line` on `host`, or else on the first host that can run it. If it `is_contained`, the shim
    /// refuses what only the syscall host can keep within the run.
    fn new(line: &Line, host: Option<Host>, is_contained: bool) -> Result<Simulated, Error> {
        if host != Some(Host::Syscall) {
            match Guest::from_command(&line.command()?) {
                Ok(guest) => {
                    return Ok(Simulated::Guest(if is_contained {
                        guest.refuse_real_writes().refuse_real_children()
                    } else {
                        guest
                    }));
                }
                Err(sim_guest::Error::NotAGuest { .. }) if host.is_none() => {}
                Err(error @ sim_guest::Error::NotAGuest { .. }) => {
                    return Err(Error::unsupported(error));
                }
                Err(error) => return Err(Error::invalid(error)),
            }
        }
        let command = line.clone().filled(SCRATCH, Binary::SCRATCH).command()?;
        // A launcher such as `npx` needs the network, so it runs once, for real, as for the shim.
        let direct = Guest::from_command(&command).and_then(|guest| guest.interpreter_command());
        let is_cold = std::env::var_os("SIM_COLD_START").is_some_and(|value| value == "1");
        Binary::from_command(&direct.unwrap_or(command))
            .map(|it| if is_cold { it.cold_start() } else { it })
            .map(Simulated::Binary)
            .map_err(|error| match error {
                sim_syscall::Error::Unavailable { .. } => Error::unsupported(error),
                _ => Error::invalid(error),
            })
    }

    fn host(&self) -> Host {
        match self {
            Simulated::Guest(_) => Host::Shim,
            Simulated::Binary(_) => Host::Syscall,
        }
    }
}

/// Gets ready to start `program`, and says on which host.
fn prepare(
    program: &Program,
    host: Option<Host>,
    is_contained: bool,
) -> Result<(Host, Start), Error> {
    let Program { command, env, folder, .. } = program.clone();
    let line = Line { words: command, variables: env, folder };
    if program.is_live() {
        let launch = live::Launch::new(&line, program.url.as_deref())?;
        return Ok((Host::Live, Arc::new(move |upstream| launch.command(&line, upstream))));
    }
    let first = Simulated::new(&line, host, is_contained)?;
    let host = first.host();
    let prepared =
        Prepared { host, is_contained, known: Mutex::new(BTreeMap::from([(line.clone(), first)])) };
    Ok((host, Arc::new(move |upstream| prepared.command(&line, upstream))))
}

/// Keeps one prepared program for each filled-in command line, which only a run can work out.
struct Prepared {
    host: Host,
    is_contained: bool,
    known: Mutex<BTreeMap<Line, Simulated>>,
}

impl Prepared {
    /// The command that starts `line` within a run, with its placeholders naming `upstream`.
    fn command(&self, line: &Line, upstream: Option<&Upstream>) -> Command {
        let line = upstream.map_or(line.clone(), |it| line.aimed_at(&it.to_string()));
        let new = |line: &Line| Simulated::new(line, Some(self.host), self.is_contained);
        let program = if self.host == Host::Shim && line.mentions(SCRATCH) {
            // No other run has this line, so there is nothing to keep.
            line.in_scratch().map_err(Error::unsupported).and_then(|line| new(&line))
        } else {
            let mut known = self.known.lock().unwrap_or_else(PoisonError::into_inner);
            let program = known.get(&line).cloned().map_or_else(|| new(&line), Ok);
            program.map(|it| known.entry(line).or_insert(it).clone())
        };
        match program {
            Ok(Simulated::Guest(guest)) => Command::new(guest),
            Ok(Simulated::Binary(binary)) => Command::new(binary),
            Err(error) => Command::new(move |_: Process| refuse(error.to_string())),
        }
    }
}

/// Ends the run, because the current node's program cannot start.
async fn refuse<T>(message: String) -> T {
    Finding::unsupported(message).with_party(sim_core::Node::current().name()).fail();
    std::future::pending().await
}
