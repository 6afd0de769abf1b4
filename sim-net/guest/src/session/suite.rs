//! Passes on to the run what a test runner reports.

use sim_core::suite::{self, Event};

use super::clues::Clues;
use super::fresh_seed;
use crate::protocol::{Reply, TestEvent};
use crate::suite::Link;

/// How many lines of an assertion's message are kept. A diff can be very long.
const MOST_LINES: usize = 12;

pub(super) fn answer(event: TestEvent, link: &Link, clues: &Clues) -> Reply {
    let event = match event {
        TestEvent::Select => return Reply::Selection(suite::selection()),
        TestEvent::Began { test } => {
            // Reseed, so that a test's random numbers do not depend on which tests ran before it.
            let seed = fresh_seed(&format!("test {test}"));
            suite::report(Event::Began(test));
            return Reply::Seed(seed);
        }
        TestEvent::Note { text } => {
            link.note(text);
            return Reply::Allowed(true);
        }
        TestEvent::Part(_) => return Reply::Allowed(false),
        TestEvent::Collected { tests } => Event::Collected(tests),
        TestEvent::Preparing { tests } => Event::Preparing(tests),
        TestEvent::Passed { test } => Event::Passed(test),
        TestEvent::Skipped { test } => Event::Skipped(test),
        TestEvent::Failed { test, message, stack } => {
            clues.needs_no_output(&test);
            let plain = anstream::adapter::strip_str(&message).to_string();
            let message = Vec::from_iter(plain.lines().take(MOST_LINES)).join("\n");
            Event::Failed { test, message, frames: clues.own_sites(&stack) }
        }
        TestEvent::Finished => Event::Finished,
    };
    suite::report(event);
    Reply::Allowed(true)
}
