//! The launcher: a user's command line as a Python or Node guest, or as any binary run live.

pub(crate) mod live;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use sim_core::Finding;
use sim_guest::Guest;
use sim_mcp::harness::Upstream;
use sim_mcp::scenario::{Error, Launcher, Program, Start};
use sim_net::process::{self, Command, Process};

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

    fn guest(&self) -> Result<Guest, sim_guest::Error> {
        let (executable, arguments) = self.words.split_first().ok_or(sim_guest::Error::Empty)?;
        let mut command = std::process::Command::new(executable);
        command.args(arguments).envs(&self.variables);
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        Guest::from_command(&command)
    }
}

/// Chooses the host for each program of a scenario.
pub(crate) struct Hosts {
    /// Tells the user how to run a program in real time, as "add --live".
    pub(crate) how_live: &'static str,
}

impl Launcher for Hosts {
    fn prepare(&self, program: &Program) -> Result<Start, Error> {
        let Program { command, env, folder, .. } = program.clone();
        let line = Line { words: command, variables: env, folder };
        if program.live {
            let launch = live::Launch::new(&line, program.url.as_deref())?;
            return Ok(Arc::new(move |upstream| launch.command(&line, upstream)));
        }
        let guest = line.guest().map_err(|error| match error {
            sim_guest::Error::NotAGuest { .. } => {
                Error::unsupported(format!("{error}; to run it in real time, {}", self.how_live))
            }
            _ => Error::invalid(error),
        })?;
        let guests = Guests(Mutex::new(BTreeMap::from([(line.clone(), guest)])));
        Ok(Arc::new(move |upstream| guests.command(&line, upstream)))
    }
}

/// A guest for each way in which the placeholders have been filled, since only a run knows that.
struct Guests(Mutex<BTreeMap<Line, Guest>>);

impl Guests {
    /// The command that starts `line` within a run, with its placeholders naming `upstream`.
    fn command(&self, line: &Line, upstream: Option<&Upstream>) -> Command {
        let line = upstream.map_or(line.clone(), |it| line.aimed_at(&it.to_string()));
        let guest = if line.mentions(SCRATCH) {
            // No other run has this line, so there is nothing to keep.
            line.in_scratch().and_then(|line| line.guest().map_err(io::Error::other))
        } else {
            let mut guests = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            let guest = guests.get(&line).cloned().map_or_else(|| line.guest(), Ok);
            guest.map(|it| guests.entry(line).or_insert(it).clone()).map_err(io::Error::other)
        };
        match guest {
            Ok(guest) => Command::new(guest),
            Err(error) => Command::new(move |_: Process| refuse(error.to_string())),
        }
    }
}

/// Ends the run, because the current node's program cannot start.
async fn refuse<T>(message: String) -> T {
    Finding::unsupported(message).with_party(sim_core::Node::current().name()).fail();
    std::future::pending().await
}
