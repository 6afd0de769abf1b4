//! Runs a real program that is not a guest, such as `git`: feeds it input and collects its output.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::fs::{OFlags, fcntl_setfl};

use super::lifeline;

const PAUSE: Duration = Duration::from_millis(2);
/// How long a program must be silent and asleep before it counts as waiting for input.
const QUIET: Duration = Duration::from_millis(20);
/// Replaces `QUIET` on systems that do not report whether a process is asleep.
const QUIET_WITHOUT_PROC: Duration = Duration::from_millis(500);
const MOST_OUTPUT: usize = 64 * 1024 * 1024;

pub(crate) struct Outside {
    child: Child,
    watchdog: Duration,
}

#[derive(Default)]
pub(crate) struct Output {
    pub(crate) stdout: Vec<u8>,
    pub(crate) stderr: Vec<u8>,
    pub(crate) status: Option<ExitStatus>,
}

impl Outside {
    pub(crate) fn start(command: &mut Command, watchdog: Duration) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let outside = Self { child: lifeline()?.spawn(command)?, watchdog };
        let Child { stdin, stdout, stderr, .. } = &outside.child;
        let pipes = (stdin.iter().map(AsFd::as_fd))
            .chain(stdout.iter().map(AsFd::as_fd))
            .chain(stderr.iter().map(AsFd::as_fd));
        for pipe in pipes {
            fcntl_setfl(pipe, OFlags::NONBLOCK)?;
        }
        Ok(outside)
    }

    /// Ends its input, and collects what it writes until it ends.
    pub(crate) fn finish(&mut self) -> io::Result<Output> {
        self.child.stdin = None;
        self.exchange(&[])
    }

    /// Feeds it `input`, and collects what it writes until it ends or waits for more input.
    pub(crate) fn exchange(&mut self, mut input: &[u8]) -> io::Result<Output> {
        let mut output = Output::default();
        if !input.is_empty() && self.collect(&mut output)? > 0 {
            return Err(io::Error::other("it wrote by itself, while it seemed to wait for input"));
        }
        let started = Instant::now();
        let mut last_active = started;
        loop {
            output.status = self.child.try_wait()?;
            let moved = self.feed(&mut input) + self.collect(&mut output)?;
            let asleep = is_asleep(self.child.id());
            if moved > 0 || asleep == Some(false) {
                last_active = Instant::now();
            }
            let quiet = if asleep.is_some() { QUIET } else { QUIET_WITHOUT_PROC };
            let wants_input = self.child.stdin.is_some() && input.is_empty();
            if output.status.is_some() || (wants_input && last_active.elapsed() > quiet) {
                return Ok(output);
            }
            if started.elapsed() > self.watchdog {
                return Err(io::Error::other(format!("it did not end in {:?}", self.watchdog)));
            }
            if moved == 0 {
                thread::sleep(PAUSE);
            }
        }
    }

    fn feed(&mut self, input: &mut &[u8]) -> usize {
        let written = match self.child.stdin.as_mut().map(|stdin| stdin.write(input)) {
            Some(Ok(written)) => written,
            Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => 0,
            _ => input.len(),
        };
        *input = &input[written..];
        written
    }

    fn collect(&mut self, output: &mut Output) -> io::Result<usize> {
        Ok(drain(self.child.stdout.as_mut(), &mut output.stdout)?
            + drain(self.child.stderr.as_mut(), &mut output.stderr)?)
    }
}

impl Drop for Outside {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

fn drain(pipe: Option<impl Read>, into: &mut Vec<u8>) -> io::Result<usize> {
    let before = into.len();
    // `read_to_end` fails with `WouldBlock` once the pipe is empty, but keeps what it has read.
    let _ = pipe.map(|pipe| pipe.take((MOST_OUTPUT + 1 - before) as u64).read_to_end(into));
    if into.len() > MOST_OUTPUT {
        return Err(io::Error::other("it wrote more than 64 MiB"));
    }
    Ok(into.len() - before)
}

/// Whether a process and all its descendants are blocked, and not in a timed sleep. `None` without
/// `/proc`.
fn is_asleep(pid: u32) -> Option<bool> {
    let read = |name: &str| fs::read_to_string(format!("/proc/{pid}/{name}"));
    let sleeps = read("stat").ok()?.rsplit_once(") ")?.1.starts_with('S');
    let timed = read("wchan").is_ok_and(|function| function.contains("nanosleep"));
    let children = read(&format!("task/{pid}/children")).unwrap_or_default();
    let mut children = children.split_whitespace().filter_map(|child| child.parse().ok());
    Some(sleeps && !timed && children.all(|child| is_asleep(child) == Some(true)))
}
