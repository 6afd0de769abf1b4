//! The program's own identity, and its children.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::os::unix::fs::FileTypeExt;

use libc::{pid_t, posix_spawnattr_t};
use sim_net::process::Running;

use super::{finish, hosted, refuse};
use crate::platform::isolation::abandon_run;
use crate::platform::kernel::children::{self, Redirection};
use crate::platform::kernel::{self, descriptor};
use crate::platform::private::environment;

hooks!(
    fn getpid() -> pid_t {
        identity(Running::id)
    }

    fn getppid() -> pid_t {
        identity(Running::parent_id)
    }

    fn getpgrp() -> pid_t {
        identity(Running::group)
    }

    fn setenv(name: *const c_char, value: *const c_char, overwrite: c_int) -> c_int {
        hosted()?;
        // SAFETY: the caller gives two strings, and has the environment to itself.
        unsafe {
            let [name_bytes, value] = [name, value].map(|it| CStr::from_ptr(it).to_bytes());
            if name_bytes.is_empty() || name_bytes.contains(&b'=') {
                return finish(Err(libc::EINVAL));
            }
            if overwrite != 0 || libc::getenv(name).is_null() {
                let entry = [name_bytes, b"=", value, b"\0"].concat().leak();
                environment::put(CStr::from_bytes_with_nul_unchecked(entry));
            }
        }
        Some(0)
    }

    fn putenv(entry: *mut c_char) -> c_int {
        hosted()?;
        // SAFETY: the caller gives a string that stays valid, and has the environment to itself.
        unsafe {
            let entry = Some(CStr::from_ptr(entry)).filter(|it| it.to_bytes().contains(&b'='))?;
            environment::put(entry);
        }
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
        kernel::call("posix_spawn", async || children::redirect(stream, redirection));
        Some(0)
    }

    fn posix_spawnp(
        id: *mut pid_t,
        program: *const c_char,
        _actions: *const c_void,
        attributes: *const posix_spawnattr_t,
        args: *const *const c_char,
        env: *const *const c_char,
    ) -> c_int {
        hosted()?;
        // SAFETY: the caller gives a string, attributes or null, and two lists of strings.
        let (program, group, args, env) =
            unsafe { (CStr::from_ptr(program), group_in(attributes), strings(args), strings(env)) };
        let env = env.iter().filter_map(|entry| entry.split_once('='));
        let env: Vec<_> = env.map(|(name, value)| (name.into(), value.into())).collect();
        let args = args.get(1..).unwrap_or_default();
        let spawn = async || children::spawn(&program.to_string_lossy(), args, &env, group);
        // SAFETY: the caller gives a place for the id.
        let spawned =
            kernel::try_call("posix_spawn", spawn).map(|child| unsafe { id.write(child) });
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
        let wait = async || children::wait(id, flags & libc::WNOHANG == 0).await;
        finish(kernel::try_call("waiting for a child process", wait).map(|ended| {
            // SAFETY: the caller gives a place for the status, or null.
            if let (Some(ended), Some(result)) = (ended, unsafe { result.as_mut() }) {
                *result = ended;
            }
            ended.map_or(0, |_| id.abs())
        }))
    }

    fn exit(code: c_int) -> () {
        hosted()?;
        kernel::call("exit", async || {
            abandon_run(kernel::unsupported_finding(format_args!(
                "`process::exit({code})` would end every node: return an `ExitCode` from the \
                 program instead"
            )))
        })
    }
);

fn identity(id: fn(&Running) -> u32) -> Option<pid_t> {
    hosted()?;
    Some(kernel::call("getpid", async || match id(&Running::current()) {
        // An orphan's parent is init.
        1 => 1,
        id => children::process_id(id),
    }))
}

/// The process group that `attributes` put a child in, if they do.
///
/// # Safety
///
/// `attributes` are initialised, or null.
unsafe fn group_in(attributes: *const posix_spawnattr_t) -> Option<pid_t> {
    let (mut flags, mut group) = (0, 0);
    // SAFETY: as promised.
    unsafe {
        libc::posix_spawnattr_getflags(attributes.as_ref()?, &mut flags);
        libc::posix_spawnattr_getpgroup(attributes, &mut group);
    }
    (c_int::from(flags) & libc::POSIX_SPAWN_SETPGROUP != 0).then_some(group)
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
