use std::ffi::OsStr;
use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use sim_net::process::{ExitStatus, Process, Program};

use crate::Error;
use crate::launch::{Invocation, Launch, Resolver, Target};
use crate::real::{Pool, Scratch};
use crate::session;
use crate::suite::{self, Link};

/// A Python or Node program that runs as a node of the simulation.
///
/// It is a [`Program`]: give it to [`sim_net::process::Command`], whose arguments and variables
/// are added to the guest's own. Make it once, outside the sweep, and clone it for each run and
/// thread, because clones share a Python process that has already done its imports.
///
/// ```no_run
/// use sim_guest::Guest;
/// use sim_net::process::Command;
///
/// let server = Guest::new(["node", "server.js", "--port", "8000"])?;
/// let outcome = sim_core::run(0, || async {
///     Command::new(server.clone()).name("server").start();
///     sim_net::listening("server:8000").await.unwrap();
/// });
/// assert!(outcome.primary().is_none());
/// # Ok::<(), sim_guest::Error>(())
/// ```
#[derive(Clone)]
pub struct Guest {
    invocation: Arc<Invocation>,
    pub(crate) options: Options,
    pub(crate) resolver: Arc<Resolver>,
    pub(crate) pool: Arc<Pool>,
    /// For a test runner: what is started in place of `invocation`.
    driver: Option<Arc<Launch>>,
    /// The state that a test runner shares with its children. `None` for other programs.
    pub(crate) link: Option<Arc<Link>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Options {
    pub(crate) cold_start: bool,
    /// Whether this guest is the shim's self-test program, or a child of that program.
    pub(crate) is_self_test: bool,
    pub(crate) longest_stall: Option<Duration>,
    /// Whether standard error goes where standard output does.
    pub(crate) merges_output: bool,
    pub(crate) refuses_real_children: bool,
    pub(crate) refuses_real_writes: bool,
    pub(crate) watchdog: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            cold_start: false,
            is_self_test: false,
            longest_stall: None,
            merges_output: false,
            refuses_real_children: false,
            refuses_real_writes: false,
            watchdog: Duration::from_secs(60),
        }
    }
}

impl Guest {
    /// The program that a command line starts, with our working directory and the variables
    /// that [`inherited_variables`](sim_net::process::inherited_variables) gives.
    ///
    /// The command may be an interpreter with its arguments, a script with a `#!` line (such as
    /// a virtualenv's console script or an entry of `node_modules/.bin`), a simple `sh -c` line,
    /// or a launcher: `env`, `uv run`, `uvx`, `poetry run`, `npx`, `npm run` or `tsx`. A launcher
    /// really runs here, once, and may install packages.
    pub fn new(command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Self, Error> {
        let mut words = command.into_iter();
        Self::from_command(
            std::process::Command::new(words.next().ok_or(Error::Empty)?).args(words),
        )
    }

    /// Like [`new`](Self::new), with the variables and working directory that `command` sets.
    pub fn from_command(command: &std::process::Command) -> Result<Self, Error> {
        let guest = Self {
            invocation: Arc::new(Invocation::from_command(command)),
            options: Options::default(),
            resolver: Arc::default(),
            pool: Arc::default(),
            driver: None,
            link: None,
        };
        guest.own_launch()?.check_script()?;
        Ok(guest)
    }

    /// Starts a new interpreter for every run, instead of forking one. The run is the same.
    #[must_use]
    pub fn cold_start(mut self) -> Self {
        self.options.cold_start = true;
        self
    }

    /// Lets the seed stall the guest between turns of its event loop, for up to `longest` in all.
    ///
    /// Unlike [`Node::allow_stalls`](sim_core::Node::allow_stalls), this stalls the guest only
    /// where that can matter: past the deadline of its next timer, or as it wakes from a sleep.
    /// Each finding then names the timers that fired after a stall, and where they were set.
    #[must_use]
    pub fn allow_stalls(mut self, longest: Duration) -> Self {
        self.options.longest_stall = Some(longest);
        self
    }

    /// How much real time one turn may take before the guest counts as stuck. One minute by default.
    #[must_use]
    pub fn watchdog(mut self, limit: Duration) -> Self {
        self.options.watchdog = limit;
        self
    }

    /// Ends the run as unsupported before the program changes a file outside its scratch folder.
    /// What a native extension does to files is not seen.
    #[must_use]
    pub fn refuse_real_writes(mut self) -> Self {
        self.options.refuses_real_writes = true;
        self
    }

    /// Ends the run as unsupported before the program starts a child that would run for real.
    #[must_use]
    pub fn refuse_real_children(mut self) -> Self {
        self.options.refuses_real_children = true;
        self
    }

    /// The interpreter's own command, without the launcher that led to it, for another host to run.
    pub fn interpreter_command(&self) -> Result<std::process::Command, Error> {
        Ok(self.own_launch()?.command_without_shim())
    }

    /// Runs the program outside the simulation, and returns whether it exits with status 0. `None`
    /// if it has not ended within 30 s.
    pub fn succeeds_for_real(&self) -> Option<bool> {
        suite::succeeds(&self.own_launch().ok()?)
    }

    pub(crate) fn own_launch(&self) -> Result<Launch, Error> {
        self.launch(Invocation::clone(&self.invocation))
    }

    pub(crate) fn for_suite(&self, driver: &Arc<Launch>, link: &Arc<Link>) -> Self {
        Self { driver: Some(Arc::clone(driver)), link: Some(Arc::clone(link)), ..self.clone() }
    }

    /// The guest that runs `invocation` as a child of this one.
    pub(crate) fn child(&self, invocation: Invocation, options: Options) -> Self {
        Self { invocation: Arc::new(invocation), options, driver: None, ..self.clone() }
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.invocation.folder
    }

    /// What to start for `process`, whose arguments and variables are added to ours.
    pub(crate) fn launch_for(&self, process: &Process, scratch: &Scratch) -> Result<Launch, Error> {
        if let Some(driver) = &self.driver {
            return Ok(Launch::clone(driver));
        }
        let mut invocation = Invocation::clone(&self.invocation);
        invocation.words.extend(process.args.iter().cloned());
        if process.env_clear {
            invocation.variables.retain(|name, _| ["LANG", "PATH", "TZ"].contains(&&**name));
        }
        invocation.variables.extend(process.env.clone());
        if let Some(folder) = &process.current_dir {
            invocation.folder.push(folder);
        }
        Ok(self.launch(invocation)?.map_text(|text| scratch.to_fixed(text)))
    }

    fn launch(&self, invocation: Invocation) -> Result<Launch, Error> {
        match self.resolver.resolve(invocation, &|_| false)? {
            Target::Guest(launch) => Ok(launch),
            Target::Simulated(_) => unreachable!("no name was said to be simulated"),
        }
    }
}

impl Program for Guest {
    fn run(&self, process: Process) -> LocalBoxFuture<'static, ExitStatus> {
        session::run(self.clone(), process).boxed_local()
    }
}

impl fmt::Debug for Guest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Not the variables, which hold credentials.
        formatter.debug_tuple("Guest").field(&self.invocation.words).finish()
    }
}
