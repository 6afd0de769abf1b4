//! Child processes, found on the simulated PATH.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::rc::Rc;

use libc::{STDERR_FILENO, STDIN_FILENO, STDOUT_FILENO, pid_t};
use sim_net::Stream;
use sim_net::process::{Child, Command, ExitStatus, Signal};

use super::descriptor::{self, Object};
use super::host::Host;
use super::{Answer, clock, unsupported};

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
    /// Those that have not been waited for.
    static CHILDREN: RefCell<BTreeMap<pid_t, Rc<Child>>> = RefCell::default();
    /// No thread runs between the file actions of a spawn and the spawn itself.
    static REDIRECTIONS: RefCell<BTreeMap<c_int, Redirection>> = RefCell::default();
}

pub(crate) fn is_simulated(id: pid_t) -> bool {
    id.saturating_abs() >= FIRST_ID
}

pub(crate) fn process_id(id: u32) -> pid_t {
    FIRST_ID + id.cast_signed()
}

fn get(id: pid_t) -> Option<Rc<Child>> {
    // A child is the only member of its process group that we know of.
    CHILDREN.with_borrow(|children| children.get(&id.saturating_abs()).cloned())
}

pub(crate) fn pipe(nonblocking: bool) -> [c_int; 2] {
    let read = descriptor::open(Object::Counter(0), nonblocking);
    let write = descriptor::open(Object::LoosePipe { other: read }, nonblocking);
    descriptor::get(read).expect("just opened").turn_into(Object::LoosePipe { other: write });
    [read, write]
}

pub(crate) fn redirect(stream: c_int, to: Redirection) {
    REDIRECTIONS.with_borrow_mut(|redirections| redirections.insert(stream, to));
}

/// `env` holds what differs from the real environment.
pub(crate) fn spawn(program: &str, args: &[String], env: &[(String, String)]) -> Answer<pid_t> {
    let redirections = REDIRECTIONS.take();
    let Ok(command) = Command::find(program) else {
        return unsupported(format_args!(
            "{program:?} is not on the simulated PATH, and a real child process cannot be \
             simulated: give it a stand-in with `sim_net::process::install`"
        ));
    };
    let host = Host::current();
    let text = |text: &std::ffi::CStr| text.to_string_lossy().into_owned();
    let parent_env = host.launch.env.iter().map(|(name, value)| (text(name), text(value)));
    let mut command = command.args(args).envs(parent_env).envs(env.iter().cloned());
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
            (Some(Redirection::Pipe(end)), Some(stream)) => connect(*end, stream)?,
            (Some(Redirection::File), _) => return redirection_unsupported(),
            (_, Some(stream)) if number == STDOUT_FILENO => {
                let discard = async { futures::io::copy(stream, &mut futures::io::sink()).await };
                drop(host.node.spawn(discard).named("child's output"));
            }
            _ => {}
        }
    }
    let id = process_id(child.id());
    CHILDREN.with_borrow_mut(|children| children.insert(id, Rc::new(child)));
    Ok(id)
}

fn connect(child_end: c_int, stream: Stream) -> Answer<()> {
    let Object::LoosePipe { other } = *descriptor::get(child_end)?.object.borrow() else {
        return redirection_unsupported();
    };
    descriptor::get(other).map(|parent_end| parent_end.turn_into(Object::Pipe(stream.into())))
}

fn redirection_unsupported<T>() -> Answer<T> {
    unsupported(
        "a child's stream cannot lead to a file, a socket or another child: use `Stdio::piped` \
         and copy the bytes",
    )
}

/// Opens a descriptor that becomes readable when the child exits.
pub(crate) fn open_exit(id: pid_t) -> Answer<c_int> {
    Ok(descriptor::open(Object::Exit(get(id).ok_or(libc::ESRCH)?), true))
}

/// The child's status as `waitpid` encodes it, or `None` if it is running.
pub(crate) async fn wait(id: pid_t, may_block: bool) -> Answer<Option<c_int>> {
    let child = get(id).ok_or(libc::ECHILD)?;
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

pub(crate) fn kill(id: pid_t, number: c_int) -> Answer<()> {
    let signal = Signal::from_number(number);
    let is_caller = Host::try_current().is_some_and(|host| process_id(host.launch.id) == id);
    if !is_simulated(id) || is_caller || (signal.is_none() && number != 0) {
        return unsupported(format_args!(
            "sending signal {number} to this process is not simulated: a node can send SIGHUP, \
             SIGINT, SIGTERM and SIGKILL, to its simulated children"
        ));
    }
    let child = get(id).ok_or(libc::ESRCH)?;
    signal.into_iter().for_each(|signal| child.signal(signal));
    Ok(())
}
