//! The shims use private parts of Python and Node, so on an untested release they first run a small
//! self-test. An incompatible shim is then reported as such, and not as a bug in the user's
//! program.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use sim_core::time;
use sim_net::process::{Command, output};

use crate::Guest;
use crate::guest::Options;
use crate::launch::{Language, Launch};
use crate::real::lifeline;

/// The releases that the project's tests run on, without their patch numbers.
const TRIED_PYTHON: [&str; 6] = ["3.10", "3.11", "3.12", "3.13", "3.14", "3.15"];
const TRIED_NODE: [&str; 7] = ["20.20", "21.7", "22.22", "23.11", "24.13", "25.9", "26.15"];
/// The real time that one turn of the self-test may take.
const WATCHDOG: Duration = Duration::from_secs(20);
/// The self-test sleeps for an hour, and does little else.
const VIRTUAL_LIMIT: Duration = Duration::from_secs(2 * 3600);
const LAST_LINE: &str = "self-test passed\n";

type Verdict = Result<(), String>;

/// By interpreter and release.
static VERDICTS: Mutex<BTreeMap<(PathBuf, String), Verdict>> = Mutex::new(BTreeMap::new());

/// Fails if the shim does not work on the interpreter of `launch`, which is of `release`.
pub(crate) fn check(guest: &Guest, launch: &Launch, release: &str) -> Verdict {
    let (tried, script, supported): (&[&str], _, _) = match launch.language {
        Language::Python => (&TRIED_PYTHON, "python/self_test.py", "3.10 to 3.15"),
        Language::Node => (&TRIED_NODE, "node/self-test.cjs", "20 to 26"),
    };
    if guest.options.is_self_test || tried.contains(&release) {
        return Ok(());
    }
    let mut verdicts = VERDICTS.lock().unwrap_or_else(PoisonError::into_inner);
    let verdict = verdicts.entry((launch.interpreter.clone(), release.to_owned()));
    verdict.or_insert_with(|| run_twice(guest, launch, script)).clone().map_err(|problem| {
        let language = launch.language;
        format!(
            "the simulator has not been tried on {language:?} {release}, and fails its self-test \
             there ({problem}); the program is not at fault: use {language:?} {supported}"
        )
    })
}

fn run_twice(guest: &Guest, launch: &Launch, script: &str) -> Verdict {
    let script = lifeline().map_err(|error| error.to_string())?.shims().join(script);
    let options = Options {
        is_self_test: true,
        watchdog: guest.options.watchdog.min(WATCHDOG),
        cold_start: guest.options.cold_start,
        ..Options::default()
    };
    let test = guest.child(launch.with_script(&script), options);
    // A thread can hold only one run at a time, and this thread is inside the user's run.
    let both = thread::scope(|scope| scope.spawn(|| Ok((run(&test)?, run(&test)?))).join());
    let (first, second) = both.unwrap_or_else(|_| Err("it panicked".to_owned()))?;
    match first.lines().zip(second.lines()).find(|(one, other)| one != other) {
        Some((one, other)) => Err(format!("two runs of one seed differ: {one:?}, then {other:?}")),
        None => Ok(()),
    }
}

/// What the self-test prints, if it passes.
fn run(test: &Guest) -> Result<String, String> {
    let ended = sim_core::block_on(async {
        let child = Command::new(test.clone()).name("self-test").start();
        (time::timeout(VIRTUAL_LIMIT, child.wait()).await, output(child.node()))
    });
    match ended.map_err(|finding| finding.message)? {
        (Ok(status), said) if status.success() && said.ends_with(LAST_LINE) => Ok(said),
        (Ok(status), said) => Err(format!("{status}: {}", said.lines().last().unwrap_or_default())),
        (Err(_), _) => Err("it hangs".into()),
    }
}
