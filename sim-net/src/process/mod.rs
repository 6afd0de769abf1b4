//! Programs, and the processes that run them.
//!
//! A process is a node with arguments, standard streams and an exit status. When it ends, its
//! sockets and pipes close and its tasks stop.
//!
//! ```
//! use futures::{AsyncReadExt, AsyncWriteExt};
//! use sim_net::process::{Command, ExitStatus, Process};
//!
//! async fn echo(mut process: Process) -> ExitStatus {
//!     process.stdout.write_all(process.args.join(" ").as_bytes()).await.unwrap();
//!     ExitStatus::SUCCESS
//! }
//!
//! sim_core::block_on(async {
//!     let mut child = Command::new(echo).args(["hello", "world"]).spawn();
//!     let mut output = String::new();
//!     child.stdout.take().unwrap().read_to_string(&mut output).await.unwrap();
//!     assert_eq!(output, "hello world");
//!     assert!(child.wait().await.success());
//! })
//! .unwrap();
//! ```

mod child;
mod command;
mod environment;
mod file_changes;
mod output;
mod signal;
mod table;
mod usage;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::{fmt, io};

use futures::future::LocalBoxFuture;
use sim_core::ext;

pub use self::child::Child;
pub(crate) use self::child::Life;
pub use self::command::{Command, install};
pub use self::environment::inherited_variables;
pub use self::file_changes::{kill_after_file_changes, survives_file_change};
pub(crate) use self::output::Output;
pub use self::output::output;
pub use self::signal::{Signal, Signals};
pub use self::table::Running;
pub use self::usage::{Usage, count_children_with, count_descriptors_with, usage};
use crate::stream::Stream;

/// Something that can run as a process: native futures, a tokio program, a guest or a live binary.
///
/// Any `async fn(Process) -> ExitStatus` is a program.
pub trait Program: 'static {
    /// Runs the program once, on the new process's node.
    ///
    /// A process that is killed stops like a crashed node: the future is not dropped until the run
    /// ends. Release real resources in [`sim_core::ext::on_crash`], which every exit calls.
    fn run(&self, process: Process) -> LocalBoxFuture<'static, ExitStatus>;
}

impl<F, Running> Program for F
where
    F: Fn(Process) -> Running + 'static,
    Running: Future<Output = ExitStatus> + 'static,
{
    fn run(&self, process: Process) -> LocalBoxFuture<'static, ExitStatus> {
        Box::pin(self(process))
    }
}

impl Program for Rc<dyn Program> {
    fn run(&self, process: Process) -> LocalBoxFuture<'static, ExitStatus> {
        (**self).run(process)
    }
}

/// What a running [`Program`] is given.
#[derive(Debug)]
#[non_exhaustive]
pub struct Process {
    /// The process id, unique within the run.
    pub id: u32,
    /// The arguments, without the program's name.
    pub args: Vec<String>,
    /// The variables that the command set. A real program gets them on top of our own.
    pub env: BTreeMap<String, String>,
    /// Whether a real program gets only `env`, and none of our own variables.
    pub env_clear: bool,
    /// The working directory, if the command set one.
    pub current_dir: Option<PathBuf>,
    /// Standard input.
    pub stdin: Stream,
    /// Standard output.
    pub stdout: Stream,
    /// Standard error. It is no part of the run's digest.
    pub stderr: Stream,
    /// The signals sent to the process.
    pub signals: Signals,
}

/// How a process ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitStatus {
    /// It exited with this code.
    Code(i32),
    /// The signal with this number ended it.
    Signal(i32),
}

impl ExitStatus {
    /// Exit code 0.
    pub const SUCCESS: Self = Self::Code(0);

    /// Whether it exited with code 0.
    pub fn success(self) -> bool {
        self == Self::SUCCESS
    }
}

impl fmt::Display for ExitStatus {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code(code) => write!(formatter, "exit code {code}"),
            Self::Signal(number) => write!(formatter, "signal {number}"),
        }
    }
}

#[derive(Default)]
struct Scratch(RefCell<Option<(PathBuf, tempfile::TempDir, ext::ExitGuard)>>);

/// A real folder for this run alone. It is made on first use and removed when the run ends.
pub fn scratch() -> io::Result<PathBuf> {
    let scratch = ext::local::<Scratch>();
    let mut folder = scratch.0.borrow_mut();
    if let Some((path, ..)) = &*folder {
        return Ok(path.clone());
    }
    // Only the parent's name is random, so that a host can hide that part from its programs.
    let parent = tempfile::Builder::new().prefix("sim-run-").tempdir()?;
    let path = parent.path().canonicalize()?.join("tmp");
    std::fs::create_dir(&path)?;
    let doomed = parent.path().to_owned();
    *folder = Some((path.clone(), parent, ext::on_exit(|| drop(std::fs::remove_dir_all(doomed)))));
    Ok(path)
}
