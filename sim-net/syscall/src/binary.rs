use std::ffi::OsStr;
use std::fmt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use sim_net::process::{ExitStatus, Process, Program};

use crate::launch::Launch;
use crate::platform;

/// An executable or a script that runs as a node of the simulation, with all that it starts.
///
/// It is a [`Program`]: give it to [`sim_net::process::Command`], whose arguments and variables
/// are added to its own. Make it once, outside the sweep, and clone it for each run, because
/// clones share the snapshots of its start-up.
///
/// ```no_run
/// use sim_net::process::Command;
/// use sim_syscall::Binary;
///
/// let server = Binary::new(["./server", "--port", "8000"])?;
/// sim_core::Sweep::new().run(|| async {
///     Command::new(server.clone()).name("server").start();
///     sim_net::listening("server:8000").await.unwrap();
/// });
/// # Ok::<(), sim_syscall::Error>(())
/// ```
#[derive(Clone)]
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), allow(dead_code))]
pub struct Binary {
    pub(crate) launch: Arc<Launch>,
    pub(crate) start_up: StartUp,
    pub(crate) watchdog: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StartUp {
    /// The same in every seed, and copied from a snapshot.
    Copied,
    /// The same in every seed, and run each time.
    Repeated,
    /// Varied by the seed, like the rest of the run.
    Seeded,
}

/// Why a command line cannot be made into a [`Binary`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The command line has no words.
    #[error("the command is empty")]
    Empty,
    /// No executable file has that name.
    #[error("command not found: {command}")]
    #[non_exhaustive]
    CommandNotFound {
        /// The name as it was given.
        command: String,
    },
    /// This machine cannot run the host: it is another platform, or it forbids ptrace.
    #[error("the syscall host cannot run here: {reason}")]
    #[non_exhaustive]
    Unavailable {
        /// What is missing.
        reason: String,
    },
}

impl Binary {
    /// The path at which a program finds the run's [`scratch`](sim_net::process::scratch) folder.
    /// Unlike the real path, it is the same in every run.
    pub const SCRATCH: &str = "/.scratch";

    /// The program that a command line starts, with our environment and working directory.
    pub fn new(command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<Self, Error> {
        let mut words = command.into_iter();
        Self::from_command(Command::new(words.next().ok_or(Error::Empty)?).args(words))
    }

    /// Like [`new`](Self::new), with the variables and working directory that `command` sets.
    pub fn from_command(command: &Command) -> Result<Self, Error> {
        let launch = Arc::new(Launch::of(command)?);
        platform::probe().map_err(|reason| Error::Unavailable { reason })?;
        Ok(Binary { launch, start_up: StartUp::Copied, watchdog: Duration::from_secs(60) })
    }

    /// Starts the program anew for every run, instead of copying a snapshot. The run is the same.
    #[must_use]
    pub fn cold_start(self) -> Self {
        Binary { start_up: StartUp::Repeated, ..self }
    }

    /// Lets the seed decide thread order and entropy from the first instruction, at the price of a
    /// cold start. By default it does so from the program's first use of its input, its output or
    /// the network.
    #[must_use]
    pub fn seed_start_up(self) -> Self {
        Binary { start_up: StartUp::Seeded, ..self }
    }

    /// How much processor time a thread may use without a system call before it counts as stuck.
    /// One minute by default.
    #[must_use]
    pub fn watchdog(self, limit: Duration) -> Self {
        Binary { watchdog: limit, ..self }
    }
}

impl Program for Binary {
    fn run(&self, process: Process) -> LocalBoxFuture<'static, ExitStatus> {
        platform::run(self.clone(), process).boxed_local()
    }
}

impl fmt::Debug for Binary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        // Not the variables, which hold credentials.
        formatter.debug_tuple("Binary").field(&self.launch.arguments).finish()
    }
}
