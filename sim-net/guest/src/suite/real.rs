//! A test runner outside the simulation: to list its files, and to see whether a test really fails.

use std::time::Duration;

use sim_core::suite::Selection;

use super::Link;
use crate::Guest;
use crate::launch::{Language, Launch};
use crate::protocol::{Part, Reply, Request, Start, TestEvent, Time, VERSION};
use crate::real::{Broken, RealProcess};

/// How long `succeeds` waits for a program, in real time.
const LONGEST_PROGRAM: Duration = Duration::from_secs(30);

/// Runs `lister`, and returns the test files that it reports and its process. The error quotes its
/// output.
pub(super) fn list(lister: &Launch, guest: &Guest) -> Result<(Vec<Part>, RealProcess), String> {
    let started = RealProcess::without_shim(lister, guest.options.watchdog);
    let (mut process, mut parts) = (started.map_err(|error| error.to_string())?, Vec::new());
    loop {
        match process.receive() {
            Ok(Request::Test(TestEvent::Part(part))) => parts.push(part),
            Ok(Request::Test(TestEvent::Finished)) => return Ok((parts, process)),
            _ => {
                let said = [process.outputs.stdout.take(), process.outputs.stderr.take()].concat();
                let said = crate::excerpt::of(&String::from_utf8_lossy(&said)).join("\n");
                return Err(format!("it did not list its tests\n{said}"));
            }
        }
    }
}

/// Runs `selection` until it ends or all of `tests` have failed, and returns those that failed. A
/// test that exceeds the watchdog's limit does not count as failed.
pub(super) fn failing(
    launch: &Launch,
    guest: &Guest,
    link: &Link,
    selection: &Selection,
    tests: &[String],
) -> Vec<String> {
    let Ok(mut process) = RealProcess::without_shim(launch, guest.options.watchdog) else {
        return Vec::new();
    };
    if launch.language == Language::Python {
        // Python's driver waits for a `Start` message, though it uses none of the fields.
        let (seed, host, env) = Default::default();
        process.send(&Start { version: VERSION, now: Time(0), epoch: 0, seed, pid: 0, host, env });
    }
    let (mut failed, mut under_way) = (Vec::new(), Vec::new());
    loop {
        let reply = match process.receive() {
            Ok(Request::Test(TestEvent::Select)) => Reply::Selection(selection.clone()),
            Ok(Request::Test(event)) => {
                under_way.clear();
                match event {
                    // Stop only when the next test begins, so that the last failed test has been
                    // torn down.
                    TestEvent::Began { .. } if tests.iter().all(|it| failed.contains(it)) => break,
                    TestEvent::Began { test } => under_way.push(test),
                    TestEvent::Preparing { tests } => under_way = tests,
                    TestEvent::Failed { test, .. } => failed.push(test),
                    _ => {}
                }
                Reply::Allowed(true)
            }
            Ok(Request::Ask { data }) => match link.ask(data) {
                Ok(reply) => reply,
                Err(_) => break,
            },
            Ok(_) => continue,
            Err(Broken::Ended) => break failed.append(&mut under_way),
            Err(_) => break,
        };
        process.send(&reply);
    }
    tests.iter().filter(|test| failed.contains(test)).cloned().collect()
}

/// Whether a program that reports nothing exits with status 0. `None` if it is not seen to end.
pub(crate) fn succeeds(launch: &Launch) -> Option<bool> {
    let mut process = RealProcess::without_shim(launch, LONGEST_PROGRAM).ok()?;
    matches!(process.receive(), Err(Broken::Ended))
        .then(|| process.end().is_some_and(|it| it.success()))
}
