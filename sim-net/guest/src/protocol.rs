//! The messages of `shims/PROTOCOL.md`.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rustix::process::Signal;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use sim_core::suite::Selection;
use sim_core::time::Instant;

pub(crate) const VERSION: u32 = 2;
/// The most bytes that one message carries.
pub(crate) const MOST_BYTES: usize = 64 * 1024;

pub(crate) type Handle = u64;

/// A time since the run began, in microseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Time(pub(crate) i64);

impl Time {
    pub(crate) fn now() -> Self {
        Self(Instant::now().since_start().as_micros().try_into().unwrap_or(i64::MAX))
    }

    pub(crate) fn instant(self) -> Instant {
        // Guests use huge deadlines for "never". No run lasts a century, and a century does not
        // overflow.
        const LATEST: i64 = 100 * 365 * 24 * 3600 * 1_000_000;
        let now = Instant::now();
        now - now.since_start() + Duration::from_micros(self.0.clamp(0, LATEST).unsigned_abs())
    }
}

#[derive(Debug)]
pub(crate) struct Bytes(pub(crate) Vec<u8>);

impl Serialize for Bytes {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&STANDARD.encode(&self.0))
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        STANDARD.decode(text).map(Self).map_err(serde::de::Error::custom)
    }
}

#[derive(Serialize)]
pub(crate) struct Address(IpAddr, u16);

impl From<SocketAddr> for Address {
    fn from(address: SocketAddr) -> Self {
        Self(address.ip(), address.port())
    }
}

#[derive(Serialize)]
pub(crate) struct Start {
    pub(crate) version: u32,
    pub(crate) now: Time,
    pub(crate) epoch: u64,
    pub(crate) seed: String,
    pub(crate) pid: u32,
    pub(crate) host: String,
    pub(crate) env: BTreeMap<&'static str, String>,
}

#[derive(Debug, Deserialize)]
#[serde(tag = "op", rename_all = "lowercase")]
pub(crate) enum Request {
    Hello {
        release: String,
    },
    Wait {
        until: Option<Time>,
        #[serde(default)]
        stacks: Vec<Vec<String>>,
    },
    Write {
        id: Handle,
        data: Bytes,
    },
    Bind(Bind),
    Listen {
        id: Handle,
    },
    Spawn(Spawn),
    Choose {
        among: Vec<String>,
    },
    Read {
        id: Handle,
    },
    Accept {
        id: Handle,
        r#as: Handle,
    },
    Connect {
        id: Handle,
        host: String,
        port: u16,
    },
    Resolve {
        id: Handle,
        host: String,
    },
    Shutdown {
        id: Handle,
    },
    Close {
        id: Handle,
    },
    Reset {
        id: Handle,
    },
    Kill {
        pid: i64,
        signal: Option<String>,
    },
    Process {
        pid: u32,
        group: Option<u32>,
    },
    File {
        operation: String,
    },
    Change {
        path: PathBuf,
    },
    Log {
        data: Bytes,
    },
    Timer {
        id: u64,
        at: Time,
        stack: Vec<String>,
    },
    Fired {
        id: u64,
    },
    Cleared {
        id: u64,
    },
    Unshared {
        call: String,
        file_open: bool,
        stack: Vec<String>,
    },
    Test(TestEvent),
    Ask {
        data: String,
    },
    Unsupported {
        what: String,
        advice: Option<String>,
    },
    Exit {
        code: Option<i32>,
        signal: Option<String>,
    },
}

impl Request {
    /// Whether output from native code must be forwarded before this request is served, to keep
    /// standard output in order.
    pub(crate) fn may_affect_output(&self) -> bool {
        match self {
            Self::Write { id, .. } | Self::Close { id } | Self::Shutdown { id } => *id == 1,
            Self::Wait { .. } | Self::Spawn(_) | Self::Exit { .. } => true,
            _ => false,
        }
    }
}

#[derive(Debug, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub(crate) enum TestEvent {
    Select,
    Part(Part),
    Note { text: String },
    Collected { tests: Vec<String> },
    Preparing { tests: Vec<String> },
    Began { test: String },
    Passed { test: String },
    Skipped { test: String },
    Failed { test: String, message: String, stack: Vec<String> },
    Finished,
}

/// A file of tests that needs a process of its own.
#[derive(Debug, Deserialize)]
pub(crate) struct Part {
    pub(crate) name: String,
    /// What the driver is told to run.
    pub(crate) file: String,
    /// Options for the interpreter, in addition to those of the command line.
    #[serde(default)]
    pub(crate) options: Vec<String>,
    #[serde(default)]
    pub(crate) variables: BTreeMap<String, String>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Bind {
    pub(crate) id: Handle,
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) reuse_address: bool,
    pub(crate) reuse_port: bool,
    pub(crate) ipv6_only: bool,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Spawn {
    pub(crate) id: Handle,
    pub(crate) argv: Vec<String>,
    pub(crate) env: BTreeMap<String, String>,
    pub(crate) cwd: Option<PathBuf>,
    pub(crate) stdin: Stdio,
    pub(crate) stdout: Stdio,
    pub(crate) stderr: Stdio,
    /// Whether the runtime would connect the child by socket pairs instead of pipes.
    #[serde(default)]
    pub(crate) socket_pairs: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Stdio {
    Null,
    Inherit,
    Stdout,
    #[serde(untagged)]
    Pipe(Handle),
}

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Reply {
    Written(usize),
    Local(Address),
    Pid(u32),
    Index(u64),
    Delay(u64),
    Allowed(bool),
    Caller(bool),
    Error(&'static str),
    Seed(String),
    Data(String),
    #[serde(untagged)]
    Selection(Selection),
    #[serde(untagged)]
    Process {
        parent: u32,
        group: u32,
    },
    #[serde(untagged)]
    Turn {
        now: Time,
        events: Vec<Event>,
    },
}

#[derive(Serialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub(crate) enum Event {
    Data { id: Handle, data: Bytes },
    End { id: Handle },
    Failed { id: Handle, error: &'static str },
    Writable { id: Handle },
    Connected { id: Handle, local: Address, peer: Address },
    Accepted { id: Handle, r#as: Handle, local: Address, peer: Address },
    Resolved { id: Handle, addresses: Vec<IpAddr> },
    Exited { id: Handle, code: Option<i32>, signal: Option<&'static str> },
    Signal { signal: &'static str },
}

pub(crate) fn errno_name(error: &io::Error) -> &'static str {
    match error.kind() {
        ErrorKind::AddrInUse => "EADDRINUSE",
        ErrorKind::AddrNotAvailable | ErrorKind::NotFound => "EADDRNOTAVAIL",
        ErrorKind::BrokenPipe => "EPIPE",
        ErrorKind::ConnectionRefused | ErrorKind::HostUnreachable => "ECONNREFUSED",
        ErrorKind::ConnectionReset => "ECONNRESET",
        ErrorKind::TimedOut => "ETIMEDOUT",
        _ => "EINVAL",
    }
}

const SIGNALS: [(&str, Signal); 14] = [
    ("SIGABRT", Signal::ABORT),
    ("SIGALRM", Signal::ALARM),
    ("SIGBUS", Signal::BUS),
    ("SIGFPE", Signal::FPE),
    ("SIGHUP", Signal::HUP),
    ("SIGILL", Signal::ILL),
    ("SIGINT", Signal::INT),
    ("SIGKILL", Signal::KILL),
    ("SIGPIPE", Signal::PIPE),
    ("SIGQUIT", Signal::QUIT),
    ("SIGSEGV", Signal::SEGV),
    ("SIGTERM", Signal::TERM),
    ("SIGUSR1", Signal::USR1),
    ("SIGUSR2", Signal::USR2),
];

/// The number of a signal that ends a process. Any other counts as `SIGKILL`.
pub(crate) fn signal_number(name: &str) -> i32 {
    let known = SIGNALS.iter().find(|(known, _)| *known == name);
    known.map_or(Signal::KILL, |(_, signal)| *signal).as_raw()
}

/// The inverse of [`signal_number`].
pub(crate) fn signal_name(number: i32) -> &'static str {
    let known = SIGNALS.iter().find(|(_, signal)| signal.as_raw() == number);
    known.map_or("SIGKILL", |(name, _)| name)
}
