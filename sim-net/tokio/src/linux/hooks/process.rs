//! The program's own identity, and its children.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::os::unix::fs::FileTypeExt;

use libc::pid_t;

use super::{finish, hosted, refuse, status};
use crate::platform::isolation::abandon_run;
use crate::platform::kernel::children::{self, Redirection};
use crate::platform::kernel::host::Host;
use crate::platform::kernel::{self, descriptor};
use crate::platform::role::outside;

hooks!(
    fn getpid() -> pid_t {
        hosted()?;
        Some(kernel::call("getpid", async { children::process_id(Host::current().launch.id) }))
    }

    fn getenv(name: *const c_char) -> *const c_char {
        hosted()?;
        // SAFETY: the caller gives a string.
        let name = unsafe { CStr::from_ptr(name) };
        // The value stays where it is for as long as the program's code can run.
        let find = async {
            let launch = &Host::current().launch;
            let is_hidden = launch.env_clear || names_a_proxy(name);
            launch.env.get(name).map(|value| value.as_ptr() as usize).or(is_hidden.then_some(0))
        };
        Some(kernel::call("getenv", find)? as *const c_char)
    }

    fn sigaction(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
        let ends_process = matches!(signal, libc::SIGHUP | libc::SIGINT | libc::SIGTERM);
        hosted().filter(|()| ends_process && !new.is_null())?;
        kernel::call("sigaction", async {
            Host::current().handled_signals.borrow_mut().push(signal)
        });
        // Nothing is installed, so that a real Ctrl-C still ends the run.
        // SAFETY: the caller gives room for the old action, or null.
        Some(outside(|| unsafe { libc::sigaction(signal, std::ptr::null(), old) }))
    }

    fn pipe2(ends: *mut [c_int; 2], flags: c_int) -> c_int {
        hosted()?;
        let pipe = kernel::call("pipe", async { children::pipe(flags & libc::O_NONBLOCK != 0) });
        // SAFETY: the caller gives room for two descriptors.
        unsafe { ends.write(pipe) };
        Some(0)
    }

    fn posix_spawn_file_actions_adddup2(
        _actions: *mut c_void,
        source: c_int,
        stream: c_int,
    ) -> c_int {
        hosted()?;
        let is_device = || {
            let metadata = std::fs::metadata(format!("/proc/self/fd/{source}"));
            metadata.is_ok_and(|metadata| metadata.file_type().is_char_device())
        };
        let redirection = match descriptor::is_simulated(source) {
            true => Redirection::Pipe(source),
            false if is_device() => Redirection::Null,
            false => Redirection::File,
        };
        kernel::call("posix_spawn", async { children::redirect(stream, redirection) });
        Some(0)
    }

    fn posix_spawnp(
        id: *mut pid_t,
        program: *const c_char,
        _actions: *const c_void,
        _attributes: *const c_void,
        args: *const *const c_char,
        env: *const *const c_char,
    ) -> c_int {
        hosted()?;
        // SAFETY: the caller gives a string and two lists of strings.
        let (program, args, env) =
            unsafe { (CStr::from_ptr(program), strings(args), strings(env)) };
        let env = env.iter().filter_map(|entry| entry.split_once('='));
        let is_new =
            |(name, value): &(&str, &str)| outside(|| std::env::var(name)).as_deref() != Ok(value);
        let env: Vec<_> =
            env.filter(is_new).map(|(name, value)| (name.into(), value.into())).collect();
        let args = args.get(1..).unwrap_or_default();
        let spawn = async { children::spawn(&program.to_string_lossy(), args, &env) };
        // SAFETY: the caller gives a place for the id.
        let spawned = kernel::call("posix_spawn", spawn).map(|child| unsafe { id.write(child) });
        Some(spawned.err().unwrap_or(0))
    }

    fn system(_command: *const c_char) -> c_int {
        hosted()?;
        refuse("`system` would start a real process: use `Command`, with the simulated PATH")
    }

    fn fork() -> pid_t {
        hosted()?;
        refuse(
            "`fork` would start a real process: spawn a program on the simulated PATH, with no \
             `pre_exec`, `uid` or `gid`, and by a path if you change its PATH or clear its \
             environment",
        )
    }

    fn waitpid(id: pid_t, result: *mut c_int, flags: c_int) -> pid_t {
        children::is_simulated(id).then_some(())?;
        let wait = children::wait(id, flags & libc::WNOHANG == 0);
        finish(kernel::call("waiting for a child process", wait).map(|ended| {
            // SAFETY: the caller gives a place for the status, or null.
            if let (Some(ended), Some(result)) = (ended, unsafe { result.as_mut() }) {
                *result = ended;
            }
            ended.map_or(0, |_| id.abs())
        }))
    }

    fn kill(id: pid_t, signal: c_int) -> c_int {
        (kernel::is_hosted() || children::is_simulated(id)).then_some(())?;
        status(kernel::call("kill", async { children::kill(id, signal) }))
    }

    fn killpg(group: pid_t, signal: c_int) -> c_int {
        hosted()?;
        status(kernel::call("kill", async { children::kill(group, signal) }))
    }

    fn exit(code: c_int) -> () {
        hosted()?;
        kernel::call("exit", async {
            abandon_run(kernel::unsupported_finding(format_args!(
                "`process::exit({code})` would end every node: return an `ExitCode` from the \
                 program instead"
            )))
        })
    }
);

/// The real machine's proxies do not exist on the simulated network.
fn names_a_proxy(variable: &CStr) -> bool {
    ["http_proxy", "https_proxy", "all_proxy"]
        .iter()
        .any(|name| variable.to_bytes().eq_ignore_ascii_case(name.as_bytes()))
}

/// # Safety
///
/// `list` points to strings, and then null.
unsafe fn strings(list: *const *const c_char) -> Vec<String> {
    // SAFETY: as promised.
    unsafe {
        let pointers = (0..).map(|index| *list.add(index)).take_while(|text| !text.is_null());
        pointers.map(|text| CStr::from_ptr(text).to_string_lossy().into_owned()).collect()
    }
}
