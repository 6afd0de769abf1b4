//! A user's command line as a node: a Python or Node guest, or any binary run live.

pub(crate) mod limits;
pub(crate) mod live;

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use sim_core::Finding;
use sim_guest::Guest;
use sim_mcp::harness::{Service, Upstream};
use sim_net::process::{self, Command, Process};

use crate::error::Error;

/// Stands for the URL of what a client or a proxy connects to.
pub(crate) const URL: &str = "{url}";
/// Stands for a command that starts it over stdio.
pub(crate) const SERVER: &str = "{server}";
/// Stands for the folder that is fresh for each run.
pub(crate) const SCRATCH: &str = "{scratch}";

/// A command line as the user gave it.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Line {
    pub(crate) words: Vec<String>,
    /// Added to our own.
    pub(crate) variables: BTreeMap<String, String>,
    /// The working directory, unless it is ours.
    pub(crate) folder: Option<PathBuf>,
}

impl Line {
    /// Whether a word or a variable holds `placeholder`.
    pub(crate) fn mentions(&self, placeholder: &str) -> bool {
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
        self.folder.iter().fold(&mut command, |command, folder| command.current_dir(folder));
        Guest::from_command(&command)
    }
}

/// A user's program. Make it once, outside the sweep.
pub(crate) struct Program {
    pub(crate) line: Line,
    /// Where it listens, unless it speaks over stdio or is a client.
    url: Option<String>,
    hosting: Hosting,
}

enum Hosting {
    /// A guest for each way in which the placeholders have been filled, since only a run knows that.
    Guests(Mutex<BTreeMap<Line, Guest>>),
    Live(live::Launch),
}

impl Program {
    /// A Python or Node program. `how_live` tells the user how to run any other, as "add --live".
    pub(crate) fn guest(line: Line, url: Option<String>, how_live: &str) -> Result<Program, Error> {
        let guest = line.guest().map_err(|error| match error {
            sim_guest::Error::NotAGuest { .. } => {
                Error::unsupported(format!("{error}; to run it in real time, {how_live}"))
            }
            _ => Error::input(error),
        })?;
        let guests = Mutex::new(BTreeMap::from([(line.clone(), guest)]));
        Ok(Program { line, url, hosting: Hosting::Guests(guests) })
    }

    /// Any executable, in real time.
    pub(crate) fn live(line: Line, url: Option<String>) -> Result<Program, Error> {
        let hosting = Hosting::Live(live::Launch::new(&line, url.as_deref())?);
        Ok(Program { line, url, hosting })
    }

    /// The command that starts it within a run, with its placeholders naming `upstream`.
    pub(crate) fn command(&self, upstream: Option<&Upstream>) -> Command {
        let guests = match &self.hosting {
            Hosting::Guests(guests) => guests,
            Hosting::Live(launch) => return launch.command(&self.line, upstream),
        };
        let line = upstream.map_or(self.line.clone(), |it| self.line.aimed_at(&it.to_string()));
        let guest = if line.mentions(SCRATCH) {
            // No other run has this line, so there is nothing to keep.
            line.in_scratch().and_then(|line| line.guest().map_err(io::Error::other))
        } else {
            let mut guests = guests.lock().unwrap_or_else(PoisonError::into_inner);
            let guest = guests.get(&line).cloned().map_or_else(|| line.guest(), Ok);
            guest.map(|it| guests.entry(line).or_insert(it).clone()).map_err(io::Error::other)
        };
        match guest {
            Ok(guest) => Command::new(guest),
            Err(error) => Command::new(move |_: Process| refuse(error.to_string())),
        }
    }

    /// It as a server or a proxy.
    pub(crate) fn service(&self, upstream: Option<&Upstream>) -> Service {
        match &self.url {
            Some(url) => Service::http(self.command(upstream), url),
            None => Service::stdio(self.command(upstream)),
        }
    }
}

/// Ends the run, because the current node's program cannot start.
async fn refuse<T>(message: String) -> T {
    Finding::unsupported(message).with_party(sim_core::Node::current().name()).fail();
    std::future::pending().await
}

/// Whether a program can be said to listen at `url`.
pub(crate) fn is_url(url: &str) -> bool {
    url.parse::<http::Uri>().is_ok_and(|uri| uri.scheme_str() == Some("http"))
}
