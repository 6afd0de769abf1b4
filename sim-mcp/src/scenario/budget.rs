//! How much a sweep spends, and how long its runs wait, unless a scenario says otherwise.
//!
//! The numbers follow from what a run costs: microseconds for our own parts, a good part of a second
//! for a user's program, and real time for a live one.

use std::time::Duration;

use sim_core::{Search, Sweep};

use super::{Calls, Component, Scenario};
use crate::check::Checker;
use crate::survey::Limits;
use crate::wire::place;

const NATIVE_SEEDS: u64 = 1000;
const PROGRAM_SEEDS: u64 = 100;
const PROGRAM_SHRINK_RUNS: u32 = 40;

/// A program manages a few seeds a second, so time usually ends a check first.
const CHECK_SEEDS: u64 = 400;
const CHECK_TIME: Duration = Duration::from_secs(45);
/// For a server, a client or a proxy. The survey comes before it, and the shrinking after.
const ROLE_CHECK_TIME: Duration = Duration::from_secs(55);
/// Lets a slower machine try every pair of a fault and a place too.
const ROLE_CHECK_OVERTIME: Duration = Duration::from_secs(20);
const CHECK_SHRINK_RUNS: u32 = 25;
/// Calls and the streams that they depend on are where a program's own code runs.
const CHECK_FOCUS: [&str; 4] = ["tools/call", "GET", "sampling/", "elicitation/"];
/// Longer than the minute that SDKs allow a call, so that the program's own timeouts get their say.
const CHECK_TIMEOUT: Duration = Duration::from_secs(100);
/// Long enough to outlast the usual timeouts of a minute or five.
const CHECK_LONGEST_DELAY: Duration = Duration::from_secs(330);

const LIVE_SEEDS: u64 = 20;
const LIVE_SHRINK_RUNS: u32 = 10;
/// How often a live failure is tried again to confirm it.
const LIVE_ATTEMPTS: u32 = 3;
const LIVE_TIMEOUT: Duration = Duration::from_secs(5);
const LIVE_PATIENCE: Duration = Duration::from_secs(10);
const LIVE_REACTION_TIME: Duration = Duration::from_millis(200);
const LIVE_LONGEST_DELAY: Duration = Duration::from_secs(2);
/// With the shrinking and the repetitions that follow, about two minutes.
const LIVE_CHECK_TIME: Duration = Duration::from_secs(70);
const LIVE_CHECK_SHRINK_RUNS: u32 = 2;
/// Judging it would add its whole waiting time to every run of a live check.
const LIVE_CHECK_SKIPS: &str = "back-to-baseline";

/// The sweep of `sim-mcp check` for a simulated program.
pub fn check_sweep() -> Sweep {
    let sweep = Sweep::new().search(Search::Aimed).seeds(0..CHECK_SEEDS).time_limit(CHECK_TIME);
    sweep.focus(CHECK_FOCUS).shrink_runs(CHECK_SHRINK_RUNS)
}

fn is_check(scenario: &Scenario) -> bool {
    matches!(scenario.calls, Calls::Surveyed(_))
}

pub(super) fn sweep(scenario: &Scenario) -> Sweep {
    let has_program = scenario.programs().next().is_some();
    let check_sweep = || match scenario.client {
        Component::Ours(_) => check_sweep().places(place::behind_our_client),
        _ => check_sweep(),
    };
    match (is_check(scenario), scenario.is_live()) {
        (true, true) => {
            let sweep = check_sweep().live(LIVE_ATTEMPTS).time_limit(LIVE_CHECK_TIME);
            sweep.shrink_runs(LIVE_CHECK_SHRINK_RUNS)
        }
        (true, false) => check_sweep().time_limit(ROLE_CHECK_TIME).overtime(ROLE_CHECK_OVERTIME),
        (false, true) => {
            Sweep::new().live(LIVE_ATTEMPTS).shrink_runs(LIVE_SHRINK_RUNS).seeds(0..LIVE_SEEDS)
        }
        (false, false) if has_program => {
            Sweep::new().shrink_runs(PROGRAM_SHRINK_RUNS).seeds(0..PROGRAM_SEEDS)
        }
        (false, false) => Sweep::new().seeds(0..NATIVE_SEEDS),
    }
}

pub(super) fn checker(scenario: &Scenario) -> Checker {
    if !scenario.is_live() {
        return Checker::new();
    }
    let checker = Checker::new().patience(LIVE_PATIENCE).reaction_time(LIVE_REACTION_TIME);
    if is_check(scenario) { checker.allow(LIVE_CHECK_SKIPS) } else { checker }
}

/// What our client allows a call beyond its work, if not the harness's default.
pub(super) fn timeout(scenario: &Scenario) -> Option<Duration> {
    scenario.is_live().then_some(LIVE_TIMEOUT).or(is_check(scenario).then_some(CHECK_TIMEOUT))
}

/// The longest that one fault may last, if not the network's default.
pub(super) fn longest_delay(scenario: &Scenario) -> Option<Duration> {
    let usual = is_check(scenario).then_some(CHECK_LONGEST_DELAY);
    scenario.faults.longest_delay.or(scenario.is_live().then_some(LIVE_LONGEST_DELAY)).or(usual)
}

pub(super) fn survey(scenario: &Scenario) -> Limits {
    let usual = match scenario.is_live() {
        true => Limits { connect: LIVE_TIMEOUT, call: LIVE_TIMEOUT, is_live: true },
        false => Limits::SIMULATED,
    };
    Limits { connect: usual.connect.max(scenario.ready_timeout.unwrap_or_default()), ..usual }
}

/// Tells the reader of a live check how its limits differ.
pub(super) fn live_notice() -> String {
    format!(
        "live: calls time out after {LIVE_TIMEOUT:?}, {LIVE_PATIENCE:?} of silence is a hang, faults \
         last up to {LIVE_LONGEST_DELAY:?}, the workloads that wait are left out, and \
         {LIVE_CHECK_SKIPS} is not judged"
    )
}
