//! Starting the executable again, to get a process with no history and fixed addresses.

use std::any::Any;
use std::env;
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::panic::{self, AssertUnwindSafe};
use std::process::{self, Command, Stdio};
use std::thread;

use super::die_with_parent;

/// Holds the name of the test, or `main`, in the process that was started for it.
const VARIABLE: &str = "SIM_TOKIO_PROCESS";
/// Divides the standard output of a test's process into the parts below, with libtest's between.
const MARK: &str = "\u{1e}sim-tokio\u{1e}";
/// What the runs print, as they print it.
const RUN_OUTPUT: usize = 1;
/// What the test's own thread prints, which libtest captures and shows at the end. What it writes
/// straight to standard error is meant to be seen at once, and does not come this way.
const TEST_OUTPUT: usize = 3;
/// `passed`, or `failed` and the message of the panic.
const VERDICT: usize = 4;

/// libtest and nextest name a test's thread after the test.
fn caller() -> String {
    thread::current().name().unwrap_or_default().to_owned()
}

/// Whether this process was started for the calling thread alone.
pub(super) fn is_pristine() -> bool {
    env::var(VARIABLE).is_ok_and(|name| name == caller())
}

/// On the main thread of a program, replaces the process with a pristine one.
pub(crate) fn restart_main() {
    if caller() == "main" && !is_pristine() {
        let error = command()
            .and_then(|mut command| Err::<(), _>(command.args(env::args_os().skip(1)).exec()));
        eprintln!("sim-tokio: cannot start this program again: {}", error.unwrap_err());
    }
}

/// Runs the calling test again in a pristine process, and `body` only there.
pub(crate) fn isolate(body: impl FnOnce()) {
    restart_main();
    if caller() == "main" {
        return body();
    }
    if is_pristine() {
        let mark = || io::stdout().write_all(MARK.as_bytes()).and(io::stdout().flush());
        mark().expect("the supervising test is reading");
        print!("{MARK}");
        match panic::catch_unwind(AssertUnwindSafe(body)) {
            Ok(()) => print!("{MARK}passed{MARK}"),
            Err(panic) => print!("{MARK}failed{}{MARK}", text(&*panic)),
        }
        return mark().expect("the supervising test is reading");
    }
    let verdict = supervise().unwrap_or_else(|error| panic!("cannot run the test alone: {error}"));
    if let Some(message) = verdict.strip_prefix("failed") {
        // The child process has printed the panic already, so do not call the panic hook again.
        panic::resume_unwind(Box::new(message.to_owned()));
    }
}

fn text(panic: &(dyn Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default()
}

/// Runs the test in a child, prints what it prints, and returns its verdict.
fn supervise() -> io::Result<String> {
    let mut command = command()?;
    command.args([&caller(), "--exact", "--show-output", "--include-ignored", "--test-threads=1"]);
    command.env_remove("RUST_TEST_NOCAPTURE").stdin(Stdio::null()).stdout(Stdio::piped());
    let parent = process::id().cast_signed();
    // SAFETY: the closure makes only system calls that are allowed after `fork`.
    unsafe {
        command.pre_exec(move || {
            die_with_parent(parent);
            Ok(())
        })
    };
    let mut child = command.spawn()?;
    let mut output = BufReader::new(child.stdout.take().expect("piped above"));
    let (mut line, mut part, mut verdict) = (Vec::new(), 0, String::new());
    while output.read_until(b'\n', &mut line)? > 0 {
        for (index, text) in String::from_utf8_lossy(&line).split(MARK).enumerate() {
            part += usize::from(index > 0);
            match part {
                // `print!` lets libtest capture the output, and show it if the test fails.
                RUN_OUTPUT | TEST_OUTPUT => print!("{text}"),
                VERDICT => verdict += text,
                _ => {}
            }
        }
        line.clear();
    }
    let status = child.wait()?;
    match part {
        0 => Err(io::Error::other(format!(
            "no test is named {:?}; call this on the test's own thread",
            caller()
        ))),
        1..=VERDICT => Err(io::Error::other(format!("its process ended early ({status})"))),
        _ => Ok(verdict),
    }
}

/// In a test's zygote, redirects standard error to standard output, so that libtest captures it
/// too.
pub(super) fn capture_standard_error() {
    if caller() != "main" {
        // SAFETY: both descriptors stay open, and no Rust value owns either.
        unsafe { libc::dup2(libc::STDOUT_FILENO, libc::STDERR_FILENO) };
    }
}

fn command() -> io::Result<Command> {
    let mut command = Command::new(env::current_exe()?);
    command.env(VARIABLE, caller());
    // SAFETY: `personality` takes no pointers and is allowed after `fork`. If a sandbox refuses
    // it, `warn_of_random_addresses` says so.
    unsafe {
        command.pre_exec(|| {
            libc::personality((personality() | libc::ADDR_NO_RANDOMIZE) as libc::c_ulong);
            Ok(())
        })
    };
    Ok(command)
}

fn personality() -> libc::c_int {
    // SAFETY: this value only asks.
    unsafe { libc::personality(0xffff_ffff) }.max(0)
}

pub(super) fn warn_of_random_addresses() {
    if personality() & libc::ADDR_NO_RANDOMIZE == 0 {
        // Not `eprintln!`: this is to be seen although the test passes.
        let _ = writeln!(
            io::stderr(),
            "sim-tokio: address randomisation cannot be switched off here. A seed still gives one \
             run within this sweep, but if the program depends on addresses (as the iteration \
             order of hashbrown's default maps does), it may not replay in another process."
        );
    }
}
