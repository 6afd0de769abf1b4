//! A real child process as a [`Program`].

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::pin::pin;
use std::process::{self as real, Stdio};
use std::rc::Rc;

use futures::FutureExt;
use futures::future::{self, Either, LocalBoxFuture};
use rustix::process::{Pid, WaitId, WaitIdOptions};
use sim_core::{Finding, Node, ext, spawn};

use super::reactor::pace;
use super::splice::{Real, copy_in, copy_out};
use crate::process::{ExitStatus, Process, Program, Signal};

/// What a shell exits with when it cannot run a command.
const NOT_STARTED: ExitStatus = ExitStatus::Code(127);

/// Any real executable, as a [`Program`] whose standard streams are simulated pipes.
///
/// It runs in real time, in a process group of its own. The group is killed when the process ends,
/// when its node crashes, when the run ends, and even if this process dies first. Its sockets are
/// real: join them to the simulation with [`listen`](super::listen) and
/// [`forward`](super::forward).
///
/// ```no_run
/// use sim_net::bridge::Live;
/// use sim_net::process::Command;
///
/// # async fn example() {
/// let status = Command::new(Live::new("sh")).args(["-c", "exit 3"]).spawn().wait().await;
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Live {
    executable: OsString,
}

impl Live {
    /// A program that runs `executable`, found on the real `PATH`, with the command's arguments.
    pub fn new(executable: impl Into<OsString>) -> Self {
        Self { executable: executable.into() }
    }

    fn command(&self, process: &Process) -> real::Command {
        let mut command = real::Command::new(&self.executable);
        if process.env_clear {
            command.env_clear();
        }
        if let Some(folder) = &process.current_dir {
            command.current_dir(folder);
        }
        command.args(&process.args).envs(&process.env);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }
}

impl Program for Live {
    fn run(&self, process: Process) -> LocalBoxFuture<'static, ExitStatus> {
        let name = self.executable.display().to_string();
        let finished = host(self.command(&process), process).map(move |result| {
            result.unwrap_or_else(|error| {
                let finding = Finding::unsupported(format!("cannot run {name:?}: {error}"));
                finding.with_party(&*Node::current().name()).fail();
                NOT_STARTED
            })
        });
        finished.boxed_local()
    }
}

async fn host(command: real::Command, process: Process) -> io::Result<ExitStatus> {
    pace();
    let (groups, node) = (ext::local::<Groups>(), Node::current().index());
    let (group, [input, output, errors]) = Group::start(command)?;
    let (id, exit) = (group.id(), group.exit_notice()?);
    groups.0.borrow_mut().insert(node, group);
    let Process { stdin, stdout, stderr, signals, .. } = process;
    // A copy that fails closes its pipe, which is how the other side learns of it.
    spawn(async move { drop(copy_out(&stdin, &input).await) });
    let draining = [(output, stdout), (errors, stderr)]
        .map(|(real, simulated)| spawn(async move { drop(copy_in(&real, &simulated).await) }));
    let mut notice = [0];
    let mut exited = pin!(exit.read(&mut notice));
    while let Either::Right((signal, _)) = future::select(&mut exited, pin!(signals.recv())).await {
        // The program has not been reaped, so its id cannot have been reused.
        let _ = rustix::process::kill_process(id, real_signal(signal));
    }
    let group = groups.0.borrow_mut().remove(&node);
    let status = group.expect("only a crash removes it, and that stops this task").end()?;
    future::join_all(draining).await;
    Ok(status)
}

fn real_signal(signal: Signal) -> rustix::process::Signal {
    let named = rustix::process::Signal::from_named_raw(signal.number());
    named.expect("simulated signals have their POSIX numbers")
}

/// The running groups, by node index.
struct Groups(Rc<RefCell<BTreeMap<usize, Group>>>);

impl Default for Groups {
    fn default() -> Self {
        let groups = Rc::<RefCell<BTreeMap<_, _>>>::default();
        let crashing = Rc::clone(&groups);
        ext::on_crash(move |node| drop(crashing.borrow_mut().remove(&node.index())));
        Self(groups)
    }
}

/// A program and all that it starts. Dropping it kills them.
struct Group {
    program: real::Child,
    keeper: Keeper,
}

/// The leader of a group: a shell that kills it if our end of its input closes, which happens
/// however this process dies.
struct Keeper(real::Child);

impl Group {
    fn start(mut command: real::Command) -> io::Result<(Self, [Real; 3])> {
        let mut shell = real::Command::new("/bin/sh");
        shell.args(["-c", "trap '' HUP INT TERM; read line; kill -KILL 0"]).process_group(0);
        shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        let keeper = Keeper(shell.spawn()?);
        let mut program = command.process_group(keeper.0.id().cast_signed()).spawn()?;
        let piped = "all three are piped";
        let input = Real::new(program.stdin.take().expect(piped));
        let output = Real::new(program.stdout.take().expect(piped));
        let errors = Real::new(program.stderr.take().expect(piped));
        Ok((Self { program, keeper }, [input?, output?, errors?]))
    }

    fn id(&self) -> Pid {
        Pid::from_child(&self.program)
    }

    /// A pipe that closes when the program exits. POSIX has no way to poll for that.
    fn exit_notice(&self) -> io::Result<Real> {
        let (id, (reader, writer)) = (self.id(), io::pipe()?);
        std::thread::Builder::new().spawn(move || {
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
            let _ = rustix::io::retry_on_intr(|| rustix::process::waitid(WaitId::Pid(id), options));
            drop(writer);
        })?;
        Real::new(reader)
    }

    fn end(&mut self) -> io::Result<ExitStatus> {
        self.keeper.kill_group();
        // The program may have left the group, so kill it directly too.
        self.program.kill()?;
        let status = self.program.wait()?;
        let signal = || ExitStatus::Signal(status.signal().unwrap_or_default());
        Ok(status.code().map_or_else(signal, ExitStatus::Code))
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        drop(self.end());
    }
}

impl Keeper {
    fn kill_group(&self) {
        // The keeper is reaped last, so the id is still this group's. It may be empty by now.
        let kill = rustix::process::Signal::KILL;
        let _ = rustix::process::kill_process_group(Pid::from_child(&self.0), kill);
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.kill_group();
        drop(self.0.wait());
    }
}
