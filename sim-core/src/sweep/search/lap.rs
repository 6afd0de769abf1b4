//! Which seeds take a turn at the calm run's single departures.

/// Every even seed from 2 takes a turn. So do `extras` seeds of the form 4k + 3, from k = `first`.
#[derive(Clone, Copy, Default)]
pub(in crate::sweep) struct Lap {
    first: u64,
    extras: u64,
}

impl Lap {
    /// A lap with extra turns until `groups` departures have been tried. They begin after the odd
    /// seeds that run the test's `fixed_inputs`.
    pub(super) fn hurried(groups: u64, fixed_inputs: u64) -> Lap {
        let first = fixed_inputs.saturating_sub(1) / 2;
        // Seed 4k + 3 comes after 2k + 1 even turns and k - first extra ones.
        let end = (groups + first).saturating_sub(1).div_ceil(3);
        Lap { first, extras: end.saturating_sub(first) }
    }

    /// How many of the seeds below `seed` take a turn.
    pub(in crate::sweep) fn turns_before(self, seed: u64) -> u64 {
        seed.div_ceil(2).saturating_sub(1) + (seed / 4).saturating_sub(self.first).min(self.extras)
    }

    /// The turn that `seed` takes, if it takes one.
    pub(in crate::sweep) fn turn(self, seed: u64) -> Option<u64> {
        let is_extra =
            seed % 4 == 3 && (self.first..self.first + self.extras).contains(&(seed / 4));
        (seed.is_multiple_of(2) || is_extra).then(|| self.turns_before(seed))
    }

    /// How many seeds from 0 take `turns` turns.
    pub(in crate::sweep) fn seeds_for(self, turns: u64) -> u64 {
        let most = 2 * turns + 1;
        (turns..most).find(|&seeds| self.turns_before(seeds) >= turns).unwrap_or(most)
    }
}
