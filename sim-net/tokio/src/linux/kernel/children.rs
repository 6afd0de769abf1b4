//! Child processes, found on the simulated PATH.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::rc::Rc;
use std::task::{Context, Waker};

use libc::{STDERR_FILENO, STDIN_FILENO, STDOUT_FILENO, pid_t};
use sim_net::process::{Child, Command, ExitStatus, Running, Signal};
use sim_posix::{Device, Errno, File, Result};

use super::host::Host;
use super::{clock, descriptor, fail, unsupported};

/// Above Linux's largest process id, so that a simulated id never names a real process.
const FIRST_ID: pid_t = 1 << 23;

/// Where one of the next child's standard streams leads, if not to the parent's own.
pub(crate) enum Redirection {
    /// The child's end of a new pipe.
    Pipe(c_int),
    Null,
    File,
}

thread_local! {
    /// The children that have not been waited for.
    static CHILDREN: RefCell<BTreeMap<pid_t, Rc<Child>>> = RefCell::default();
    /// The redirections for the next spawn. One table is enough, because no other thread runs
    /// between a spawn's file actions and the spawn itself.
    static REDIRECTIONS: RefCell<BTreeMap<c_int, Redirection>> = RefCell::default();
}

pub(crate) fn is_simulated(id: pid_t) -> bool {
    id.saturating_abs() >= FIRST_ID
}

pub(crate) fn process_id(id: u32) -> pid_t {
    FIRST_ID + id.cast_signed()
}

fn get(id: pid_t) -> Option<Rc<Child>> {
    // To wait for a group is to wait for its leader.
    CHILDREN.with_borrow(|children| children.get(&id.saturating_abs()).cloned())
}

pub(crate) fn redirect(stream: c_int, to: Redirection) {
    REDIRECTIONS.with_borrow_mut(|redirections| redirections.insert(stream, to));
}

/// `env` is the child's whole environment. `group` is the process group to join,
/// where 0 means a new one.
pub(crate) fn spawn(
    program: &str,
    args: &[String],
    env: &[(String, String)],
    group: Option<pid_t>,
) -> Result<pid_t> {
    let redirections = REDIRECTIONS.take();
    let Ok(command) = Command::find(program) else {
        return unsupported(format_args!(
            "{program:?} is not on the simulated PATH, and a real child process cannot be \
             simulated: give it a stand-in with `sim_net::process::install`"
        ));
    };
    let host = Host::current();
    // What the child inherits anyway must not replace a variable of the installed command.
    let is_new = |(name, value): &&(String, String)| {
        host.launch.private.inherited().get(name) != Some(value)
    };
    let mut command = command.args(args).envs(env.iter().filter(is_new).cloned());
    if matches!(redirections.get(&STDERR_FILENO), Some(Redirection::Pipe(_))) {
        command = command.pipe_stderr();
    }
    let inherited =
        |number| host.launch.stdio.as_ref().filter(|_| !redirections.contains_key(&number));
    let stdin = inherited(STDIN_FILENO).map(|stdio| &*stdio.stdin);
    let stdout = inherited(STDOUT_FILENO).map(|stdio| &stdio.output(STDOUT_FILENO).stream);
    let mut child = command.spawn_with([stdin, stdout, None]);
    let streams = [child.stdin.take(), child.stdout.take(), child.stderr.take()];
    for (number, stream) in (STDIN_FILENO..).zip(streams) {
        match (redirections.get(&number), stream) {
            (Some(Redirection::Pipe(end)), Some(stream)) => {
                descriptor::get(*end)?.hand_over(stream)?
            }
            (Some(Redirection::File), _) => {
                return unsupported(
                    "a child's stream cannot lead to a file: use `Stdio::piped` and copy the bytes",
                );
            }
            (_, Some(stream)) if number == STDOUT_FILENO => {
                let discard = async { futures::io::copy(stream, &mut futures::io::sink()).await };
                drop(host.node.spawn(discard).named("child's output"));
            }
            _ => {}
        }
    }
    if let Some((group, running)) = group.zip(Running::find(child.id())) {
        running.set_group(if group == 0 { child.id() } else { group.abs_diff(FIRST_ID) });
    }
    let id = process_id(child.id());
    CHILDREN.with_borrow_mut(|children| children.insert(id, Rc::new(child)));
    Ok(id)
}

/// A pidfd, which becomes readable when the child exits.
pub(super) struct Exit(Rc<Child>);

impl Device for Exit {
    fn events(&self, waker: &Waker) -> c_int {
        if self.0.poll_wait(&mut Context::from_waker(waker)).is_ready() { libc::EPOLLIN } else { 0 }
    }

    fn copy(self: Rc<Self>) -> Rc<dyn Device> {
        self
    }
}

pub(crate) fn open_exit(id: pid_t) -> Result<c_int> {
    let child = get(id).ok_or(Errno(libc::ESRCH))?;
    Ok(descriptor::open(File::device(Exit(child)), true))
}

/// The child's status as `waitpid` encodes it, or `None` if it is running.
pub(crate) async fn wait(id: pid_t, may_block: bool) -> Result<Option<c_int>> {
    let child = get(id).ok_or(Errno(libc::ECHILD))?;
    let status = match may_block {
        true => clock::wait(None, true, |context| child.poll_wait(context)).await,
        false => child.try_wait(),
    };
    if status.is_some() {
        CHILDREN.with_borrow_mut(|children| children.remove(&id.saturating_abs()));
    }
    Ok(status.map(|status| match status {
        ExitStatus::Code(code) => (code & 0xff) << 8,
        ExitStatus::Signal(signal) => signal,
    }))
}

/// `kill`: a negative `id` names a process group, and 0 the caller's own.
pub(crate) fn kill(id: pid_t, number: c_int) -> Result<()> {
    let (caller, plain_id) = (Running::current(), id.saturating_abs().abs_diff(FIRST_ID));
    let targets = match id {
        0 => Running::in_group(caller.group()),
        _ if !is_simulated(id) => return unsupported("a node cannot signal a real process"),
        ..0 => Running::in_group(plain_id),
        _ => Vec::from_iter(Running::find(plain_id)),
    };
    // A child that has ended is there until it has been waited for.
    if targets.is_empty() && get(id).is_none() {
        return fail(libc::ESRCH);
    }
    let hits_caller = targets.iter().any(|target| target.id() == caller.id());
    match Signal::from_number(number) {
        _ if number == 0 => Ok(()),
        Some(signal)
            if !(signal == Signal::Kill && hits_caller)
                && targets.iter().all(|target| target.signal(signal)) =>
        {
            Ok(())
        }
        _ => unsupported(format_args!(
            "sending signal {number} to this process is not simulated: a node can send SIGHUP, \
             SIGINT and SIGTERM to any simulated program, and SIGKILL to another"
        )),
    }
}
