//! A Python process that has done its imports, and forks a copy of itself for each run.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IoSlice, Read};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::sync::Arc;
use std::time::Duration;

use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};
use rustix::process::Pid;

use super::Scratch;
use super::process::{self, Outputs};
use crate::launch::Launch;

pub(super) struct ForkServer {
    control: UnixStream,
    process: Child,
    watchdog: Duration,
    /// Set if the program read its process id during start-up. The server can then fork only for
    /// this launch, which includes that id.
    pub(super) only_for: Option<Launch>,
}

pub(super) struct Fork {
    pub(super) pid: Pid,
    status: BufReader<UnixStream>,
    _server: Arc<ForkServer>,
}

impl ForkServer {
    /// Fails for a program that cannot be forked. A cold start will show what is wrong with it.
    pub(super) fn start(launch: &Launch, watchdog: Duration) -> io::Result<Self> {
        let (control, theirs) = UnixStream::pair()?;
        control.set_read_timeout(Some(watchdog))?;
        let outputs = Outputs::new()?;
        let process = process::spawn(launch, theirs, &outputs, None)?;
        let mut server = Self { control, process, watchdog, only_for: None };
        let mut answer = [0];
        server.control.read_exact(&mut answer)?;
        server.only_for = (answer == *b"p").then(|| launch.clone());
        // What native code has printed so far would be missing from the output of every fork.
        let can_fork = matches!(&answer, b"y" | b"p") && outputs.stdout.length() == 0;
        if can_fork { Ok(server) } else { Err(io::ErrorKind::Unsupported.into()) }
    }

    pub(super) fn fork(
        self: Arc<Self>,
        channel: &UnixStream,
        outputs: &Outputs,
        scratch: &Scratch,
    ) -> io::Result<Fork> {
        let (status, theirs) = UnixStream::pair()?;
        status.set_read_timeout(Some(self.watchdog))?;
        let (stdout, stderr) = (outputs.stdout.writer()?, outputs.stderr.writer()?);
        let folder = File::open(scratch.parent())?;
        let descriptors =
            [stdout.as_fd(), stderr.as_fd(), channel.as_fd(), folder.as_fd(), theirs.as_fd()];
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(5))];
        let mut attached = SendAncillaryBuffer::new(&mut space);
        attached.push(SendAncillaryMessage::ScmRights(&descriptors));
        // A one-byte message cannot interleave with another, so threads need no lock.
        sendmsg(&self.control, &[IoSlice::new(b"f")], &mut attached, SendFlags::empty())?;
        drop(theirs);
        let mut status = BufReader::new(status);
        let pid = Pid::from_raw(read_number(&mut status)?).ok_or(io::ErrorKind::InvalidData)?;
        Ok(Fork { pid, status, _server: self })
    }
}

impl Drop for ForkServer {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

impl Fork {
    pub(super) fn end(&mut self) -> io::Result<ExitStatus> {
        self.status.get_ref().shutdown(Shutdown::Write)?;
        read_number(&mut self.status).map(ExitStatus::from_raw)
    }
}

fn read_number(status: &mut impl BufRead) -> io::Result<i32> {
    let mut line = String::new();
    status.read_line(&mut line)?;
    line.trim().parse().map_err(io::Error::other)
}
