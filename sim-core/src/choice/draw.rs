//! Answers choice points at random.

use super::{Kind, Span};
use crate::Rng;
use crate::case::{Draws, Order};

/// How many faults a run may have. More mostly hide each other, and some bugs need a run with none.
const MOST_FAULTS: [u32; 5] = [0, 1, 2, 4, 4];

pub(super) struct Drawer {
    draws: Draws,
    /// Under the priority order a delay is as long as it may be, so that what it hits arrives last.
    longest_delays: bool,
    rng: Rng,
    /// How many more chances of a fault to pass over, lest all faults be spent on the set-up.
    onset: u64,
    faults_left: u32,
}

impl Drawer {
    pub(super) fn new(seed: u64, draws: Draws, order: Order) -> Self {
        let longest_delays = order == Order::Priority;
        let mut rng = Rng::keyed(seed, "choices", 0);
        let (onset, faults_left) = match draws {
            Draws::Swarm { chances } => {
                (rng.below(chances), MOST_FAULTS[rng.index(MOST_FAULTS.len())])
            }
            Draws::Timing => (0, 0),
            Draws::Uniform => (0, u32::MAX),
        };
        Drawer { draws, longest_delays, rng, onset, faults_left }
    }

    /// Picks the rate of `kind` for this run: once in so many points, or never.
    pub(super) fn odds(&mut self, kind: &Kind) -> Option<u64> {
        let rng = &mut self.rng;
        match (self.draws, kind.is_fault) {
            (Draws::Uniform, false) => Some(2),
            (Draws::Uniform, true) => Some(100),
            (Draws::Timing, true) => None,
            (_, false) => (rng.below(4) > 0).then(|| 2 << rng.below(5)),
            (Draws::Swarm { chances }, true) => {
                (rng.below(3) == 0).then(|| (4 << rng.below(6)).min(chances.max(2)))
            }
        }
    }

    pub(super) fn draw(&mut self, kind: &Kind, odds: Option<u64>, span: Span) -> Option<u64> {
        if kind.is_fault && (self.onset > 0 || self.faults_left == 0) {
            self.onset = self.onset.saturating_sub(1);
            return None;
        }
        if self.rng.below(odds?) > 0 {
            return None;
        }
        self.faults_left -= u32::from(kind.is_fault);
        Some(match span {
            Span::Flag => 0,
            Span::Number(low, high) => self.between(low, high),
            Span::Nanos(low, high) if self.draws == Draws::Uniform => self.between(low, high),
            Span::Nanos(_, high) if self.longest_delays && !kind.is_fault => high,
            // Timing kinds see to the short delays, so a fault leans to the long ones.
            Span::Nanos(low, high) if kind.is_fault => {
                self.any_scale(low, high).max(self.any_scale(low, high))
            }
            Span::Nanos(low, high) => self.any_scale(low, high),
        })
    }

    fn between(&mut self, low: u64, high: u64) -> u64 {
        low + self.rng.below((high - low).saturating_add(1))
    }

    /// A time with equal chances for each order of magnitude, rounded to two digits.
    fn any_scale(&mut self, low: u64, high: u64) -> u64 {
        const SHORTEST: u64 = 10_000;
        let floor = low.max(SHORTEST).min(high).max(1);
        let bits = self.between(floor.ilog2().into(), high.max(1).ilog2().into());
        let nanos = self.between(1 << bits, (1 << bits) - 1 + (1 << bits));
        let unit = 10_u64.pow(nanos.ilog10().saturating_sub(1));
        (nanos - nanos % unit).clamp(low, high)
    }
}
