//! Workers: processes that do nothing but fork, so that every run starts from the same state.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use libc::pid_t;
use sim_core::ext::{Isolation, Worker};
use sim_core::{Finding, Level, Outcome};

use super::renewal::{self, Renewal};
use super::run::{self, Reply, Serve};
use super::{die_with_parent, restart, watchdog};
use crate::platform::private::Layout;

/// Runs each request in a forked process.
pub(crate) struct Forked;

impl Isolation for Forked {
    fn workers(&self, count: usize, serve: Serve<'_>) -> io::Result<Vec<Box<dyn Worker>>> {
        if !restart::is_pristine() {
            return Err(io::Error::other(
                "this process is shared with other tests: mark the test `#[sim_tokio::test]`, or \
                 wrap its body in `sim_tokio::isolate`",
            ));
        }
        restart::warn_of_random_addresses();
        let patience = watchdog::patience()?;
        // What is buffered now would be written again by every run.
        io::stdout().flush()?;
        let layout = find_layout()?;
        let run = |seed, renewal, files: &Files| {
            layout.adopt();
            run::main(seed, renewal, files, serve, patience);
        };
        (0..count).map(|_| Ok(Box::new(Zygote::start(&run)?) as Box<dyn Worker>)).collect()
    }
}

/// Probes the layout of the statics in a throwaway process. If that process dies, the result is the
/// default, in which nothing is known.
fn find_layout() -> io::Result<Layout> {
    let result = memory_file()?;
    wait(fork(|| {
        // SAFETY: a forked process has one thread, and this one exits next.
        let layout = unsafe { Layout::find() };
        let _ = store(&result, &serde_json::to_vec(&layout).unwrap_or_default());
    })?)?;
    Ok(serde_json::from_slice(&load(&result)?).unwrap_or_default())
}

/// Files in memory. Unlike a pipe, they need no reader, and a run that dies leaves nothing in
/// them for the next.
pub(super) struct Files {
    pub(super) request: File,
    pub(super) reply: File,
}

struct Zygote {
    id: pid_t,
    /// Carries a seed and a renewal to the zygote, and back how the process of its run ended.
    socket: UnixStream,
    files: Files,
}

impl Zygote {
    fn start(run: &dyn Fn(u64, Renewal, &Files)) -> io::Result<Zygote> {
        let (socket, mut theirs) = UnixStream::pair()?;
        let files = Files { request: memory_file()?, reply: memory_file()? };
        let id = fork(|| {
            restart::capture_standard_error();
            // Nothing in this loop allocates, so its hundredth child is a copy of its first.
            let mut order = [0; 9];
            while theirs.read_exact(&mut order).is_ok() {
                let [renewal, seed @ ..] = order;
                let (seed, renewal) = (u64::from_ne_bytes(seed), Renewal::from_byte(renewal));
                let status = fork(|| run(seed, renewal, &files)).and_then(wait);
                if status.and_then(|status| theirs.write_all(&status.to_ne_bytes())).is_err() {
                    break;
                }
            }
        })?;
        Ok(Zygote { id, socket, files })
    }

    fn exchange(
        &mut self,
        seed: u64,
        renewal: Renewal,
        request: &[u8],
    ) -> io::Result<(ExitStatus, Vec<u8>)> {
        store(&self.files.request, request)?;
        store(&self.files.reply, &[])?;
        self.socket.write_all(&[&[renewal as u8][..], &seed.to_ne_bytes()].concat())?;
        let mut status = [0; 4];
        self.socket.read_exact(&mut status)?;
        Ok((ExitStatus::from_raw(i32::from_ne_bytes(status)), load(&self.files.reply)?))
    }

    /// The run's response, and the trial to make if it has failed.
    fn run(
        &mut self,
        seed: u64,
        renewal: Renewal,
        request: &[u8],
    ) -> Result<(Vec<u8>, Renewal), Box<Finding>> {
        let (status, reply) = self.exchange(seed, renewal, request).map_err(|error| {
            Finding::unsupported(format!("cannot start a process for the run: {error}"))
        })?;
        match Reply::decode(reply).filter(|_| status.success()) {
            Some(Reply::Done(response, trial)) => Ok((response, trial)),
            Some(Reply::Abandoned(finding)) => Err(finding),
            None => Err(Finding::error("abort", death(status)).into()),
        }
    }
}

impl Worker for Zygote {
    fn call(&mut self, seed: u64, request: &[u8]) -> Result<Vec<u8>, Box<Finding>> {
        let (response, renewal) = self.run(seed, Renewal::Never, request)?;
        let parse = |response: &[u8]| serde_json::from_slice::<Outcome>(response).ok();
        let has_failed = |it: &Outcome| it.primary().is_some_and(|it| it.level == Level::Error);
        let suspect = (renewal != Renewal::Never).then(|| parse(&response)).flatten();
        let Some(mut outcome) = suspect.filter(has_failed) else { return Ok(response) };
        let trial = self.run(seed, renewal, request).ok().and_then(|(trial, _)| parse(&trial));
        renewal::judge(&mut outcome, renewal, trial.as_ref());
        Ok(serde_json::to_vec(&outcome).unwrap_or(response))
    }
}

impl Drop for Zygote {
    fn drop(&mut self) {
        // Closing would not end the zygote, because later zygotes have inherited this end. If
        // either call fails, the zygote is gone already.
        let _ = self.socket.shutdown(Shutdown::Both);
        let _ = wait(self.id);
    }
}

fn death(status: ExitStatus) -> String {
    let cause = match status.signal() {
        Some(libc::SIGABRT) => ": an abort, a failed allocation or a panic that could not unwind",
        Some(libc::SIGSEGV) => ": a stack overflow or a bad pointer",
        Some(libc::SIGKILL) => ": it was killed, perhaps for want of memory",
        _ => "",
    };
    format!("the process of the run died ({status}){cause}")
}

/// Runs `child` in a new process, which then exits.
fn fork(child: impl FnOnce()) -> io::Result<pid_t> {
    let parent = std::process::id().cast_signed();
    // SAFETY: in a pristine process any other thread is libtest's, which waits for the test and
    // holds no lock, so the child may run ordinary code.
    match unsafe { libc::fork() } {
        -1 => Err(io::Error::last_os_error()),
        0 => {
            die_with_parent(parent);
            // A panic must not unwind into the copy of the parent's code.
            let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(child));
            run::exit(i32::from(result.is_err()))
        }
        id => Ok(id),
    }
}

fn wait(id: pid_t) -> io::Result<i32> {
    let mut status = 0;
    // SAFETY: `status` is a place for the status.
    while unsafe { libc::waitpid(id, &mut status, 0) } == -1 {
        let error = io::Error::last_os_error();
        if error.kind() != io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
    Ok(status)
}

fn memory_file() -> io::Result<File> {
    // SAFETY: the name is a string, and a new descriptor has no other owner.
    unsafe {
        match libc::memfd_create(c"sim-tokio".as_ptr(), libc::MFD_CLOEXEC) {
            -1 => Err(io::Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}

pub(super) fn store(file: &File, bytes: &[u8]) -> io::Result<()> {
    file.set_len(0)?;
    file.write_all_at(bytes, 0)
}

pub(super) fn load(file: &File) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; file.metadata()?.len() as usize];
    file.read_exact_at(&mut bytes, 0)?;
    Ok(bytes)
}
