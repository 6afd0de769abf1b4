//! Answers choice points at random.

use super::{Kind, Span};
use crate::Rng;
use crate::case::{Draws, Order};

/// More faults than this mostly hide each other.
const MOST_FAULTS: u32 = 4;

pub(super) struct Drawer {
    draws: Draws,
    /// Under the priority order a delay is as long as it may be, so that what it hits arrives last.
    longest_delays: bool,
    rng: Rng,
    faults: u32,
}

impl Drawer {
    pub(super) fn new(seed: u64, draws: Draws, order: Order) -> Self {
        let longest_delays = order == Order::Priority;
        Drawer { draws, longest_delays, rng: Rng::keyed(seed, "choices", 0), faults: 0 }
    }

    /// Picks the rate of `kind` for this run: once in so many points, or never.
    pub(super) fn odds(&mut self, kind: &Kind) -> Option<u64> {
        let rng = &mut self.rng;
        match (self.draws, kind.is_fault) {
            (Draws::Uniform, false) => Some(2),
            (Draws::Uniform, true) => Some(100),
            (Draws::Timing, true) => None,
            (_, false) => (rng.below(4) > 0).then(|| 2 << rng.below(5)),
            (_, true) => (rng.below(3) == 0).then(|| 4 << rng.below(6)),
        }
    }

    pub(super) fn draw(&mut self, kind: &Kind, odds: u64, span: Span) -> Option<u64> {
        if self.rng.below(odds) > 0 || kind.is_fault && self.faults == MOST_FAULTS {
            return None;
        }
        self.faults += u32::from(kind.is_fault);
        Some(match span {
            Span::Flag => 0,
            Span::Number(low, high) => self.between(low, high),
            Span::Nanos(low, high) if self.draws == Draws::Uniform => self.between(low, high),
            Span::Nanos(_, high) if self.longest_delays && !kind.is_fault => high,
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
