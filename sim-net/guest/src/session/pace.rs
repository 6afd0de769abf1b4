//! Charges virtual time for a guest's busy loop, so that the loop cannot stop the clock.

use std::time::Duration;

use sim_core::time::Instant;

/// How many turns in a row take no virtual time. Ordinary work needs fewer.
const FREE_TURNS: u64 = 1000;
const COST_OF_TURN: Duration = Duration::from_micros(10);

/// Counts the turns since the guest last had nothing to do.
#[derive(Default)]
pub(super) struct Pace {
    busy_turns: u64,
}

impl Pace {
    /// The deadline to use for a wait that the guest asked to end at `until`.
    ///
    /// A loop that spins until a deadline must reach it, so after `FREE_TURNS` each turn takes
    /// time. The cost starts at a realistic value and grows, so that a minute passes in about
    /// 55,000 turns.
    pub(super) fn end_of_wait(
        &mut self,
        until: Option<Instant>,
        next_timer: Option<Instant>,
    ) -> Option<Instant> {
        let now = Instant::now();
        if until.is_none_or(|until| until > now) {
            self.busy_turns = 0;
            return until;
        }
        self.busy_turns += 1;
        if self.busy_turns <= FREE_TURNS {
            return Some(now);
        }
        let cost = COST_OF_TURN + Duration::from_micros((self.busy_turns / FREE_TURNS).pow(2));
        Some(next_timer.map_or(now + cost, |timer| timer.min(now + cost)))
    }

    pub(super) fn is_busy(&self) -> bool {
        self.busy_turns > 0
    }
}
