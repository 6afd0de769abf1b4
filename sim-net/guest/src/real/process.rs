//! A guest's real process and the channel to its shim.

use std::io::{self, BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Child, Command, ExitStatus};
use std::time::Duration;
use std::{mem, thread};

use rustix::process::{Pid, Signal, kill_process};
use serde::Serialize;

use super::fork_server::Fork;
use super::{Log, Scratch, folders, lifeline};
use crate::launch::Launch;
use crate::protocol::Request;

/// A message carries 64 KiB of data at most; the rest is room for a child's environment.
const LONGEST_LINE: u64 = 4 * 1024 * 1024;
/// Moves the channel from descriptor 0 to 3, which safe Rust cannot do between fork and exec.
const MOVE_CHANNEL: &str = "exec 3<&0 </dev/null; ";
/// How many times to sleep for `PAUSE` while a stuck process prints its stacks.
const MOST_PAUSES: u32 = 50;
const PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct RealProcess {
    channel: BufReader<UnixStream>,
    pub(crate) outputs: Outputs,
    life: Life,
    status: Option<ExitStatus>,
}

/// What the process writes to its real descriptors: native code, or the interpreter itself.
pub(crate) struct Outputs {
    pub(crate) stdout: Log,
    pub(crate) stderr: Log,
}

impl Outputs {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self { stdout: Log::new()?, stderr: Log::new()? })
    }
}

pub(super) enum Life {
    Cold(Child),
    Forked(Fork),
}

/// Why no request could be read from the shim.
pub(crate) enum Broken {
    Ended,
    Stuck,
    Garbled(String),
}

/// Starts the interpreter with `channel` as its descriptor 3. With no `scratch` it serves forks.
pub(super) fn spawn(
    launch: &Launch,
    channel: UnixStream,
    outputs: &Outputs,
    scratch: Option<&Scratch>,
) -> io::Result<Child> {
    let mut command = command(launch, scratch, true)?;
    command.envs(scratch.is_none().then_some(("SIM_GUEST_FORK", "1")));
    connect(command, channel, outputs)
}

fn command(launch: &Launch, scratch: Option<&Scratch>, has_shim: bool) -> io::Result<Command> {
    let mut command = folders::with_folders(MOVE_CHANNEL, scratch, &launch.variables)?;
    command.args(launch.words(folders::shims(launch.language)?, has_shim));
    command.current_dir(&launch.folder).env("SIM_GUEST_FD", "3");
    Ok(command)
}

fn connect(mut command: Command, channel: UnixStream, outputs: &Outputs) -> io::Result<Child> {
    command.stdin(OwnedFd::from(channel));
    lifeline()?.spawn(command.stdout(outputs.stdout.writer()?).stderr(outputs.stderr.writer()?))
}

impl RealProcess {
    /// Creates the channel and the output logs, and calls `start` to make the process with them.
    pub(super) fn new(
        watchdog: Duration,
        start: impl FnOnce(UnixStream, &Outputs) -> io::Result<Life>,
    ) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        ours.set_read_timeout(Some(watchdog))?;
        ours.set_write_timeout(Some(watchdog))?;
        let outputs = Outputs::new()?;
        let life = start(theirs, &outputs)?;
        Ok(Self { channel: BufReader::with_capacity(1 << 17, ours), outputs, life, status: None })
    }

    /// Starts the interpreter without the shim, outside the simulation. A test driver in it may
    /// still use the channel.
    pub(crate) fn without_shim(launch: &Launch, watchdog: Duration) -> io::Result<Self> {
        let command = command(launch, None, false)?;
        Self::new(watchdog, |channel, outputs| connect(command, channel, outputs).map(Life::Cold))
    }

    /// How many descriptors it has open, where the system lists them.
    pub(crate) fn descriptors(&self) -> Option<usize> {
        let id = match &self.life {
            Life::Cold(child) => child.id().to_string(),
            Life::Forked(fork) => fork.pid.as_raw_nonzero().to_string(),
        };
        Some(std::fs::read_dir(format!("/proc/{id}/fd")).ok()?.count())
    }

    /// Sends a message to the shim. Errors are ignored here, because the next `receive` fails too.
    pub(crate) fn send(&mut self, message: &impl Serialize) {
        let mut line = serde_json::to_vec(message).expect("our messages are plain data");
        line.push(b'\n');
        let _ = self.channel.get_mut().write_all(&line);
    }

    pub(crate) fn receive(&mut self) -> Result<Request, Broken> {
        let mut line = Vec::new();
        match self.channel.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line) {
            Ok(1..) => serde_json::from_slice(&line).map_err(|it| Broken::Garbled(it.to_string())),
            Err(error) if error.kind() == ErrorKind::WouldBlock => Err(Broken::Stuck),
            Ok(0) | Err(_) => Err(Broken::Ended),
        }
    }

    /// Signals a stuck process to print its stack traces to standard error, and waits for them.
    pub(crate) fn print_stacks(&self) {
        let pid = match &self.life {
            Life::Cold(child) => Pid::from_child(child),
            Life::Forked(fork) => fork.pid,
        };
        let before = self.outputs.stderr.length();
        let _ = kill_process(pid, Signal::USR2);
        let mut length = before;
        for _ in 0..MOST_PAUSES {
            thread::sleep(PAUSE);
            let previous = mem::replace(&mut length, self.outputs.stderr.length());
            if length == previous && length > before {
                break;
            }
        }
    }

    /// Kills the process unless it has ended, and says how it ended.
    pub(crate) fn end(&mut self) -> Option<ExitStatus> {
        self.status = self.status.or_else(|| match &mut self.life {
            Life::Cold(child) => child.kill().and_then(|()| child.wait()).ok(),
            Life::Forked(fork) => fork.end().ok(),
        });
        self.status
    }
}

impl Drop for RealProcess {
    fn drop(&mut self) {
        self.end();
    }
}
