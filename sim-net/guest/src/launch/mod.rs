//! Resolves a command line, through launchers and `#!` lines, to the interpreter that it starts.

mod glob;
mod interpreter;
mod launchers;
mod node_options;
mod node_packages;
mod probe;
mod script;
mod shell;

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsStr;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use sim_net::process::inherited_variables;

pub(crate) use interpreter::{Language, Launch};

use crate::Error;

/// How many launchers and `#!` lines may stand between a command and its interpreter.
const MOST_STEPS: usize = 16;

/// A command line with its whole environment.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Invocation {
    pub(crate) words: Vec<String>,
    pub(crate) variables: BTreeMap<String, String>,
    pub(crate) folder: PathBuf,
}

pub(crate) enum Target {
    Guest(Launch),
    /// A program on the simulated `PATH`.
    Simulated(Invocation),
}

/// Resolves command lines, and remembers what launchers answered.
#[derive(Default)]
pub(crate) struct Resolver {
    probes: probe::Probes,
}

impl Resolver {
    pub(crate) fn resolve(
        &self,
        mut invocation: Invocation,
        is_simulated: &dyn Fn(&str) -> bool,
    ) -> Result<Target, Error> {
        // Each run has its own `TMPDIR`. Keeping it would make every launch differ, so that no
        // probe or fork server could be reused.
        invocation.variables.remove("TMPDIR");
        for _ in 0..MOST_STEPS {
            if is_simulated(invocation.words.first().ok_or(Error::Empty)?) {
                return Ok(Target::Simulated(invocation));
            }
            let executable = invocation.executable()?;
            let name = text(executable.file_name().unwrap_or_default());
            if let Some(language) = Language::of_interpreter(&name) {
                return Launch::new(language, executable, invocation).map(Target::Guest);
            }
            invocation = match launchers::look_through(&name, &invocation, &self.probes)? {
                Some(inner) => inner,
                None => script::interpreter_of(&executable, &invocation)?,
            };
        }
        Err(invocation.not_a_guest("it starts itself in a loop"))
    }
}

impl Invocation {
    pub(crate) fn from_command(command: &Command) -> Self {
        let mut variables = inherited_variables();
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => variables.insert(text(name), text(value)),
                None => variables.remove(&text(name)),
            };
        }
        let mut folder = env::current_dir().unwrap_or_default();
        folder.extend(command.get_current_dir());
        let words = [command.get_program()].into_iter().chain(command.get_args());
        Self { words: words.map(text).collect(), variables, folder }
    }

    /// This invocation with `change` applied to its words, the values of its variables and its
    /// folder.
    pub(crate) fn map_text(mut self, change: impl Fn(&str) -> String) -> Self {
        for text in self.words.iter_mut().chain(self.variables.values_mut()) {
            *text = change(text);
        }
        Self { folder: change(&text(&self.folder)).into(), ..self }
    }

    /// The real command for these words.
    pub(crate) fn command(&self) -> Result<Command, Error> {
        let mut command = Command::new(self.executable()?);
        command.args(self.arguments()).env_clear().envs(&self.variables).current_dir(&self.folder);
        Ok(command)
    }

    /// The file name of the first word.
    pub(crate) fn name(&self) -> &str {
        self.words.first().and_then(|word| word.rsplit('/').next()).unwrap_or_default()
    }

    pub(crate) fn arguments(&self) -> &[String] {
        self.words.get(1..).unwrap_or_default()
    }

    /// Finds the executable. Symbolic links are not resolved, because a virtualenv's `python`
    /// locates its packages from the link's own path.
    pub(crate) fn executable(&self) -> Result<PathBuf, Error> {
        let command = self.words.first().ok_or(Error::Empty)?;
        let folders = if command.contains('/') { vec![self.folder.clone()] } else { self.path() };
        let found = folders.iter().map(|folder| folder.join(command)).find(|it| is_executable(it));
        found.ok_or_else(|| Error::CommandNotFound { command: command.clone() })
    }

    fn path(&self) -> Vec<PathBuf> {
        let path = self.variables.get("PATH").map_or("/usr/bin:/bin", String::as_str);
        path.split(':').map(|entry| self.folder.join(entry)).collect()
    }

    /// The same environment with other words: `first`, then `rest`.
    fn with_words(&self, first: &[&str], rest: &[String]) -> Self {
        let words = first.iter().map(|word| (*word).to_owned()).chain(rest.iter().cloned());
        Self { words: words.collect(), ..self.clone() }
    }

    fn not_a_guest(&self, reason: &str) -> Error {
        Error::NotAGuest { command: self.name().to_owned(), reason: reason.to_owned() }
    }
}

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

fn text(word: &(impl AsRef<OsStr> + ?Sized)) -> String {
    word.as_ref().to_string_lossy().into_owned()
}
