//! A host that keeps MCP sessions for many workspaces, after LangBot's.
//!
//! `properties.rs` says what the pool promises. Each promise that depends on timing is also run
//! against a mutant of the pool, to show that the sweep would notice if it were broken.

mod pool;
mod properties;
mod resources;

use std::process::ExitCode;

use pool::{Mistake, Settings};
use properties::*;
use sim_examples::Example;
use sim_mcp::wire::Transcript;

fn correct<F>(property: fn(Settings) -> F) -> impl Fn() -> F {
    move || property(Settings::default())
}

fn mutant<F>(mistake: Mistake, property: fn(Settings) -> F) -> impl Fn() -> F {
    move || {
        // With the wire decoded, a cause names the MCP message that it hits.
        Transcript::record();
        property(Settings { mistake: Some(mistake), ..Settings::default() })
    }
}

#[rustfmt::skip]
fn example() -> Example {
    use Mistake::*;
    Example::new("session_pool")
        .passes("timeout-setting", correct(the_timeout_is_configurable))
        .passes("timed-out-call", correct(a_timeout_ends_only_its_call))
        .bug("retries-timeout", &["the tool ran again"],
            mutant(RetriesTimeout, a_timeout_ends_only_its_call))
        .bug("drops-session", &["the session is unusable"],
            mutant(DropsSessionOnTimeout, a_timeout_ends_only_its_call))

        .passes("fall-back-on-405", correct(it_falls_back_on_405))
        .passes("no-fall-back-on-403", correct(it_never_falls_back_on_403))

        .passes("new-generation", correct(a_new_generation_ends_the_old))
        .bug("start-up-outlives-generation", &["a session outlived its generation"],
            mutant(LetsStartUpRun, a_new_generation_ends_the_old))
        .passes("late-result", correct(a_late_result_is_discarded))
        .bug("keeps-late-result", &["a late result was kept"],
            mutant(KeepsLateResult, a_late_result_is_discarded))
        .passes("old-cache", correct(the_cache_ends_with_its_generation))
        .bug("caches-late-read", &["the cache served an old generation"],
            mutant(KeepsLateResult, the_cache_ends_with_its_generation))
        .passes("workspaces", correct(workspaces_share_nothing))

        .passes("resource-reads", correct(reads_are_confined_bounded_and_cached))

        .passes("start-up-limit", correct(start_ups_are_limited))
        .bug("frees-slot-early", &["start-up tasks were alive"],
            mutant(FreesSlotEarly, start_ups_are_limited))
        .passes("finished-tasks", correct(finished_tasks_are_forgotten))
        .bug("keeps-failed-task", &["a finished task was kept"],
            mutant(KeepsFailedTask, finished_tasks_are_forgotten))

        .passes("shutdown", correct(shutdown_ends_everything_at_once))
        .bug("start-up-outlives-pool", &["a session outlived the pool"],
            mutant(LetsStartUpRun, shutdown_ends_everything_at_once))
        .bug("closes-in-turn", &["one close waited for another"],
            mutant(ClosesInTurn, shutdown_ends_everything_at_once))
}

fn main() -> ExitCode {
    example().main()
}

#[test]
fn mutants_are_found_and_the_pool_passes() {
    example().test();
}
