//! The nodes of a scenario: each is one of ours with its options, or a user's program.

use std::collections::BTreeMap;
use std::num::NonZeroU8;
use std::path::PathBuf;

use serde::Deserialize;

/// A client, a proxy or a server.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Component<Options> {
    /// The built-in one.
    Ours(Options),
    /// A user's.
    Program(Program),
}

impl<Options: Default> Default for Component<Options> {
    fn default() -> Self {
        Component::Ours(Options::default())
    }
}

impl<Options> Component<Options> {
    /// The program, unless the part is ours.
    pub fn program(&self) -> Option<&Program> {
        match self {
            Component::Ours(_) => None,
            Component::Program(program) => Some(program),
        }
    }
}

/// A user's program, as a command line. A [`Launcher`](super::Launcher) knows how to run it.
///
/// ```
/// let mut server = sim_mcp::scenario::Program::new(["node", "dist/index.js"]);
/// server.url = Some("http://localhost:3001/mcp".into());
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[non_exhaustive]
pub struct Program {
    /// The executable and its arguments, which may hold placeholders.
    pub command: Vec<String>,
    /// Variables to add, whose values may hold placeholders.
    #[serde(default)]
    pub env: BTreeMap<String, String>,
    /// What runs it. By default that is the best host that can, and never [`Host::Live`].
    pub host: Option<Host>,
    /// Short for [`Host::Live`].
    #[serde(default)]
    pub live: bool,
    /// Where a server or a proxy listens. With none it speaks over stdio.
    pub url: Option<String>,
    /// How many copies of a server to start.
    pub replicas: Option<NonZeroU8>,
    /// The status with which a client should exit, if not 0.
    pub exit_status: Option<u8>,
    /// Its working directory, if not the current one.
    pub folder: Option<PathBuf>,
}

/// A way of running a [`Program`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Host {
    /// Python or Node, with a shim inside the interpreter.
    Shim,
    /// Any executable, whose system calls the simulator answers. It needs Linux on x86-64.
    Syscall,
    /// Any executable, in real time and on real sockets.
    Live,
}

impl Host {
    /// Its name in flags, files and reports.
    pub fn name(self) -> &'static str {
        match self {
            Host::Shim => "shim",
            Host::Syscall => "syscall",
            Host::Live => "live",
        }
    }
}

impl Program {
    /// Stands for the URL of the next node.
    pub const URL: &str = "{url}";
    /// Stands for a command that starts the next node over stdio.
    pub const SERVER: &str = "{server}";
    /// Stands for a folder that is fresh for each run.
    pub const SCRATCH: &str = "{scratch}";

    /// The program that this command line starts.
    pub fn new(command: impl IntoIterator<Item: Into<String>>) -> Program {
        Program { command: command.into_iter().map(Into::into).collect(), ..Program::default() }
    }

    /// Whether it runs in real time and on real sockets.
    pub fn is_live(&self) -> bool {
        self.host.map_or(self.live, |host| host == Host::Live)
    }

    /// The real folders that its arguments name.
    pub(super) fn folders(&self) -> impl Iterator<Item = PathBuf> {
        let values = self.command.iter().skip(1).filter_map(|word| word.rsplit('=').next());
        let paths = values
            .filter(|it| !it.is_empty())
            .map(|it| self.folder.clone().unwrap_or_default().join(it));
        paths.filter(|path| path.is_dir()).filter_map(|path| path.canonicalize().ok())
    }

    /// Whether a word or a variable holds `placeholder`.
    pub fn mentions(&self, placeholder: &str) -> bool {
        self.command.iter().chain(self.env.values()).any(|text| text.contains(placeholder))
    }
}
