//! The process of one run. Its first thread is the watchdog; a fresh one runs the simulation.

use std::ffi::c_void;
use std::fs::File;
use std::io::{self, Write};
use std::mem::MaybeUninit;
use std::sync::OnceLock;
use std::time::Duration;

use sim_core::{Finding, Node};

use super::renewal::{self, Renewal};
use super::watchdog;
use super::zygote::{Files, load, store};
use crate::platform::kernel::{self, entropy};
use crate::platform::role::Role;

pub(super) type Serve<'a> = &'a (dyn Fn(&[u8]) -> Vec<u8> + Sync);

/// Some hashers take their keys from the address of a local variable, so the simulation's stack
/// must not depend on what the parent had mapped. Linux treats this as a hint.
const STACK_ADDRESS: usize = 0x20_0000_0000;
const STACK_SIZE: usize = 64 << 20;
const GUARD_SIZE: usize = 1 << 20;

/// The last byte of a reply that is a finding.
const ABANDONED: u8 = u8::MAX;

static REPLY: OnceLock<File> = OnceLock::new();

pub(super) enum Reply {
    /// The serialised outcome, and the trial to make if the run has failed.
    Done(Vec<u8>, Renewal),
    /// The run could not be brought to an end.
    Abandoned(Box<Finding>),
}

impl Reply {
    /// The last byte tells the kinds apart.
    fn encode(self) -> Vec<u8> {
        let (mut bytes, kind) = match self {
            Reply::Done(response, trial) => (response, trial as u8),
            Reply::Abandoned(it) => (serde_json::to_vec(&it).unwrap_or_default(), ABANDONED),
        };
        bytes.push(kind);
        bytes
    }

    pub(super) fn decode(mut bytes: Vec<u8>) -> Option<Reply> {
        match bytes.pop()? {
            ABANDONED => serde_json::from_slice(&bytes).ok().map(Reply::Abandoned),
            trial => Some(Reply::Done(bytes, Renewal::from_byte(trial))),
        }
    }

    /// Returns the exit code for the run's process.
    fn send(self) -> i32 {
        Role::Outside.assume();
        let sent = REPLY.get().is_some_and(|file| store(file, &self.encode()).is_ok());
        i32::from(!sent)
    }
}

/// Reports `finding` and exits the run's process, for callers that cannot return to the executor.
pub(crate) fn abandon_run(finding: Finding) -> ! {
    let code = Reply::Abandoned(finding.into()).send();
    // The C library's exit handlers would drop the run's tasks outside the run, which aborts.
    // SAFETY: `_exit` takes no pointer, and runs no code of the process.
    unsafe { libc::_exit(code) }
}

/// Exits through the C library's handlers, one of which writes the counters of a coverage build.
pub(super) fn exit(code: i32) -> ! {
    // SAFETY: no other thread of the process is running code, or else it is stuck for good.
    unsafe { libc::exit(code) }
}

pub(super) fn main(
    seed: u64,
    renewal: Renewal,
    files: &Files,
    serve: Serve<'_>,
    patience: Duration,
) {
    let start = || {
        let reply = files.reply.try_clone()?;
        REPLY.get_or_init(|| reply);
        let request = load(&files.request)?;
        entropy::seed(seed);
        allow_many_descriptors();
        report_panics_of_threads();
        let simulate = move || -> () {
            Role::Simulation.assume();
            renewal::begin(renewal);
            let response = serve(&request);
            // A failure to flush only loses printed output, and must not fail the run.
            let _ = io::stdout().flush();
            exit(Reply::Done(response, renewal::trial_for(seed)).send())
        };
        start_thread(&(&simulate as &(dyn Fn() + Sync)))?;
        io::Result::Ok(watchdog::watch(patience))
    };
    let finding = start().unwrap_or_else(|error| {
        Finding::unsupported(format!("cannot set up the process of the run: {error}"))
    });
    abandon_run(finding)
}

/// Raises the limit on open files, because a crashed program's descriptors are never freed.
fn allow_many_descriptors() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is a place for the limits. A failure leaves them as they were.
    unsafe {
        if libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) == 0 {
            libc::setrlimit(
                libc::RLIMIT_NOFILE,
                &libc::rlimit { rlim_cur: limit.rlim_max, ..limit },
            );
        }
    }
}

/// Turns a panic on a node's thread into a finding. `sim-core` handles panics on the simulation
/// thread.
fn report_panics_of_threads() {
    let previous = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !matches!(Role::current(), Role::Hosted(_)) {
            return previous(panic);
        }
        let message = panic.payload_as_str().unwrap_or("a panic without a message").to_owned();
        let site = panic.location().map(|site| format!("{}:{}", site.file(), site.line()));
        kernel::call("panic", async || {
            let mut finding = Finding::error("panic", message).with_party(Node::current().name());
            finding.site = site;
            finding.fail();
        });
    }));
}

/// Runs `body` on a new thread whose stack has a fixed address. The thread borrows `body`, so the
/// caller must never return.
fn start_thread(body: &&(dyn Fn() + Sync)) -> io::Result<()> {
    extern "C" fn begin(body: *mut c_void) -> *mut c_void {
        // SAFETY: this is the reference passed below, and its owner never returns.
        unsafe { (*body.cast::<&(dyn Fn() + Sync)>())() };
        std::ptr::null_mut()
    }
    let (mut attributes, mut id) = (MaybeUninit::uninit(), MaybeUninit::uninit());
    let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
    // SAFETY: the mapping is new, replaces nothing and is never unmapped. Its lowest part stays
    // inaccessible, to stop an overflow. The attributes are initialised before they are used.
    let error = unsafe {
        let hint = STACK_ADDRESS as *mut c_void;
        let guard = libc::mmap(hint, GUARD_SIZE + STACK_SIZE, libc::PROT_NONE, flags, -1, 0);
        let stack = guard.wrapping_byte_add(GUARD_SIZE);
        if guard == libc::MAP_FAILED
            || libc::mprotect(stack, STACK_SIZE, libc::PROT_READ | libc::PROT_WRITE) != 0
        {
            return Err(io::Error::last_os_error());
        }
        libc::pthread_attr_init(attributes.as_mut_ptr());
        libc::pthread_attr_setstack(attributes.as_mut_ptr(), stack, STACK_SIZE);
        let body = std::ptr::from_ref(body).cast_mut().cast();
        libc::pthread_create(id.as_mut_ptr(), attributes.as_ptr(), begin, body)
    };
    if error == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(error)) }
}
