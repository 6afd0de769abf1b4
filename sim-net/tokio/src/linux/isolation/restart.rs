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
/// Sets our lines apart from the test's output: the first starts it, the second gives its verdict.
const MARK: &str = "\u{1e}sim-tokio\u{1e}";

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
        let error = command().and_then(|mut command| Err::<(), _>(command.args(env::args_os().skip(1)).exec()));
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
        println!("{MARK}");
        let failure = panic::catch_unwind(AssertUnwindSafe(body)).err();
        print!("{MARK}{}", failure.map_or_else(|| "passed".into(), |panic| format!("failed{}", text(&*panic))));
        process::exit(i32::from(io::stdout().flush().is_err()));
    }
    let verdict = supervise().unwrap_or_else(|error| panic!("cannot run the test alone: {error}"));
    if let Some(message) = verdict.strip_prefix("failed") {
        // The panic has been printed where it happened.
        panic::resume_unwind(Box::new(message.to_owned()));
    }
}

fn text(panic: &(dyn Any + Send)) -> &str {
    let owned = panic.downcast_ref::<String>().map(String::as_str);
    owned.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default()
}

/// Runs the test in a child, prints what it prints, and returns its verdict.
fn supervise() -> io::Result<String> {
    let (reader, writer) = io::pipe()?;
    let mut command = command()?;
    command.args([&caller(), "--exact", "--nocapture", "--include-ignored", "--test-threads=1"]);
    command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
    let parent = process::id().cast_signed();
    // SAFETY: the closure makes only system calls that are allowed after `fork`.
    unsafe {
        command.pre_exec(move || {
            die_with_parent(parent);
            Ok(())
        })
    };
    let mut child = command.spawn()?;
    drop(command);
    let (mut preamble, mut started, mut verdict) = (String::new(), false, None::<String>);
    for line in BufReader::new(reader).split(b'\n') {
        let line = String::from_utf8_lossy(&line?).into_owned();
        match (&mut verdict, line.split_once(MARK), started) {
            (Some(verdict), ..) => verdict.extend(["\n", &line]),
            (None, Some(_), false) => started = true,
            (None, None, false) => preamble.extend(["\n", &line]),
            // `println!` lets libtest capture the output, and show it if the test fails.
            (None, None, true) => println!("{line}"),
            (None, Some((rest, first)), true) => {
                print!("{rest}");
                verdict = Some(first.to_owned());
            }
        }
    }
    let status = child.wait()?;
    verdict.ok_or_else(|| match started {
        true => io::Error::other(format!("its process ended early ({status})")),
        false => io::Error::other(format!(
            "no test is named {:?}; call this on the test's own thread{preamble}",
            caller()
        )),
    })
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
        eprintln!(
            "sim-tokio: address randomisation cannot be switched off here. A seed still gives one \
             run within this sweep, but if the program depends on addresses (as the iteration \
             order of hashbrown's default maps does), it may not replay in another process."
        );
    }
}
