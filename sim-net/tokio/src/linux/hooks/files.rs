//! Real files. The calls reach Linux, after the simulation has delayed or noted them.

use std::ffi::{CStr, c_char, c_int};

use libc::{AT_EMPTY_PATH, AT_FDCWD, AT_SYMLINK_NOFOLLOW, mode_t, off_t};

use super::{finish, hosted, status};
use crate::platform::kernel::{self, entropy, files, locks};
use crate::platform::role::{Role, is_outside, outside};

/// The folders whose files are on no disk.
const NOT_ON_DISK: [&[u8]; 3] = [b"/dev/", b"/proc/", b"/sys/"];

hooks!(
    fn open(path: *const c_char, flags: c_int, mode: mode_t) -> c_int {
        // SAFETY: the caller gives a string.
        unsafe { open_file(AT_FDCWD, path, flags, mode) }
    }

    fn open64(path: *const c_char, flags: c_int, mode: mode_t) -> c_int {
        // SAFETY: the caller gives a string.
        unsafe { open_file(AT_FDCWD, path, flags, mode) }
    }

    fn openat(folder: c_int, path: *const c_char, flags: c_int, mode: mode_t) -> c_int {
        // SAFETY: the caller gives a string.
        unsafe { open_file(folder, path, flags, mode) }
    }

    fn openat64(folder: c_int, path: *const c_char, flags: c_int, mode: mode_t) -> c_int {
        // SAFETY: the caller gives a string.
        unsafe { open_file(folder, path, flags, mode) }
    }

    fn fsync(number: c_int) -> c_int {
        delay_on(number, "sync")
    }

    fn fdatasync(number: c_int) -> c_int {
        delay_on(number, "sync")
    }

    fn rename(_from: *const c_char, _to: *const c_char) -> c_int {
        delay("rename")
    }

    fn unlink(_path: *const c_char) -> c_int {
        delay("remove")
    }

    fn mkdir(_path: *const c_char, _mode: mode_t) -> c_int {
        delay("make folder")
    }

    fn flock(number: c_int, operation: c_int) -> c_int {
        if !kernel::is_hosted() {
            kernel::call("flock", async || locks::wake_waiters());
            return None;
        }
        let lock = async || locks::lock_file(number, operation).await;
        status(kernel::try_call("locking a file", lock))
    }

    fn lockf(number: c_int, command: c_int, length: off_t) -> c_int {
        lock_from_offset(number, command, length)
    }

    fn lockf64(number: c_int, command: c_int, length: off_t) -> c_int {
        lock_from_offset(number, command, length)
    }
);

/// Defines the `stat` family. These forward to Linux itself, since older C libraries lack them.
macro_rules! stat_hooks {
    ($([$($name:ident),*] $arguments:tt => $call:expr;)*) => {$($(
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name $arguments -> c_int {
            let (folder, path, status, flags) = $call;
            // SAFETY: the caller gives a string, and room for a status.
            unsafe { status_at(folder, path, status, flags) }
        }
    )*)*};
}

stat_hooks!(
    [stat, stat64](path: *const c_char, it: *mut libc::stat) => (AT_FDCWD, path, it, 0);
    [lstat, lstat64](path: *const c_char, it: *mut libc::stat)
        => (AT_FDCWD, path, it, AT_SYMLINK_NOFOLLOW);
    [fstat, fstat64](number: c_int, it: *mut libc::stat)
        => (number.max(-1), c"".as_ptr(), it, AT_EMPTY_PATH);
    [fstatat, fstatat64](folder: c_int, path: *const c_char, it: *mut libc::stat, flags: c_int)
        => (folder, path, it, flags);
);

/// # Safety
///
/// The arguments are those of `fstatat`.
unsafe fn status_at(
    folder: c_int,
    path: *const c_char,
    status: *mut libc::stat,
    flags: c_int,
) -> c_int {
    // SAFETY: as promised; on these platforms Linux and the C library have the same structure.
    unsafe {
        let result = libc::syscall(libc::SYS_newfstatat, folder, path, status, flags);
        if result == 0 && !is_outside() && kernel::is_hosted() {
            (*status).st_dev += kernel::call("stat", async || files::device_offset());
        }
        result as c_int
    }
}

/// # Safety
///
/// `path` is a string.
unsafe fn open_file(
    folder: c_int,
    path: *const c_char,
    flags: c_int,
    mode: mode_t,
) -> Option<c_int> {
    hosted().filter(|()| !path.is_null())?;
    // SAFETY: as promised.
    let name = unsafe { CStr::from_ptr(path) }.to_bytes();
    if !NOT_ON_DISK.iter().any(|folder| name.starts_with(folder)) {
        delay::<()>("open");
    }
    // SAFETY: as promised.
    Some(note(outside(|| unsafe { libc::openat(folder, path, flags, mode) })))
}

/// Records that the calling program owns the new descriptor, unless the call failed.
fn note(number: c_int) -> c_int {
    if number >= 0 {
        kernel::call("open", async || files::opened(number));
    }
    number
}

/// `Some` on a thread that a node started. Only those are delayed: while an async task blocks, no
/// other task could run.
fn on_thread() -> Option<()> {
    matches!(Role::current(), Role::Hosted(_)).then_some(())
}

/// Lets the seed delay the call, which is then forwarded.
fn delay<T>(operation: &str) -> Option<T> {
    on_thread()?;
    kernel::call("a slow file", async || files::delay(operation).await);
    None
}

/// [`delay`], for a call on a real descriptor.
pub(super) fn delay_on<T>(number: c_int, operation: &str) -> Option<T> {
    on_thread()?;
    kernel::call("a slow file", async || files::delay_on(number, operation).await);
    None
}

/// The bytes for a read of a real descriptor, if that is of `/dev/random` or `/dev/urandom`.
pub(super) fn read_entropy(number: c_int, length: usize) -> Option<Vec<u8>> {
    kernel::call("read", async || files::is_random(number)).then(|| {
        let mut bytes = vec![0; length];
        entropy::fill(&mut bytes);
        bytes
    })
}

/// `fcntl` on a real descriptor.
///
/// # Safety
///
/// `argument` is what `command` takes.
pub(super) unsafe fn control(number: c_int, command: c_int, argument: usize) -> Option<c_int> {
    use libc::{F_GETLK, F_OFD_GETLK, F_OFD_SETLK, F_OFD_SETLKW, F_SETLK, F_SETLKW};
    hosted()?;
    match command {
        libc::F_DUPFD | libc::F_DUPFD_CLOEXEC => {
            // SAFETY: these commands take a number.
            Some(note(outside(|| unsafe { libc::fcntl(number, command, argument) })))
        }
        F_GETLK | F_SETLK | F_SETLKW | F_OFD_GETLK | F_OFD_SETLK | F_OFD_SETLKW => {
            let place = argument as *mut libc::flock;
            // SAFETY: these commands take a lock.
            let answer = lock_record(number, command, unsafe { *place });
            if let (F_GETLK | F_OFD_GETLK, Ok(found)) = (command, answer) {
                // SAFETY: the commands that ask take a lock that is writable.
                unsafe { place.write(found) };
            }
            status(answer.map(drop))
        }
        _ => None,
    }
}

fn lock_record(number: c_int, command: c_int, lock: libc::flock) -> kernel::Answer<libc::flock> {
    kernel::try_call("locking a file", async || locks::lock_record(number, command, lock).await)
}

/// `lockf`, which the C library would turn into an `fcntl` that no hook sees.
fn lock_from_offset(number: c_int, command: c_int, length: off_t) -> Option<c_int> {
    hosted()?;
    let (command, kind) = match command {
        libc::F_LOCK => (libc::F_SETLKW, libc::F_WRLCK),
        libc::F_TLOCK => (libc::F_SETLK, libc::F_WRLCK),
        libc::F_ULOCK => (libc::F_SETLK, libc::F_UNLCK),
        libc::F_TEST => (libc::F_GETLK, libc::F_RDLCK),
        _ => return None,
    };
    let (l_type, l_whence) = (kind as _, libc::SEEK_CUR as _);
    let lock = libc::flock { l_type, l_whence, l_start: 0, l_len: length, l_pid: 0 };
    finish(lock_record(number, command, lock).and_then(|found| {
        let is_taken = command == libc::F_GETLK && c_int::from(found.l_type) != libc::F_UNLCK;
        if is_taken { Err(libc::EACCES) } else { Ok(0) }
    }))
}
