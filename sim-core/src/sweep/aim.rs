//! Lists the single departures worth trying on a run, the most promising first.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::Rng;
use crate::choice::{Amount, Census, DEFER, Departure, Point, Span};
use crate::time::nanos;

/// How far before and after a timer a delay is aimed: more than a few hops' latency.
const MARGIN: u64 = 10_000_000;
/// A delay is aimed at this many of the timers that are pending.
const TIMERS_PER_POINT: usize = 3;
/// How many ranks a point loses by being outside the sweep's focus.
const ASIDE: u64 = 2;
/// Enough turns for every other task to go first.
const LAST: u64 = 1000;

/// Which points of a run matter most, and which are alike.
#[derive(Clone, Default)]
pub(super) struct Emphasis {
    pub(super) focus: Vec<String>,
    pub(super) place: Option<fn(&str, &str) -> String>,
}

impl Emphasis {
    /// Whether the target of `point` has one of the words of the focus, or there are none.
    pub(super) fn favours(&self, point: &Point) -> bool {
        self.focus.is_empty() || self.focus.iter().any(|word| point.target.contains(word))
    }

    /// What a departure at `point` does, which many points have in common: its family, and its
    /// place without the numbers that tell `client-2` from `client`, or `2ms` from `30µs`.
    pub(super) fn group<'a>(&self, point: &'a Point) -> (&'a str, String) {
        let place = self.place.map(|place| place(&point.kind, &point.target));
        let words = place.as_ref().unwrap_or(&point.target).split(|it: char| !it.is_alphanumeric());
        let words = Vec::from_iter(words.filter(|word| word.starts_with(char::is_alphabetic)));
        (&point.family, words.join(" "))
    }
}

/// The departures that a run offers, each to be tried alone.
#[derive(Default)]
pub(super) struct Singles {
    /// One of each [group](Emphasis::group) comes first.
    pub(super) departures: Vec<Departure>,
    /// The group of each, as the index of its first departure.
    pub(super) groups: Vec<usize>,
}

impl Singles {
    pub(super) fn group_count(&self) -> u64 {
        self.groups.iter().max().map_or(0, |last| *last as u64 + 1)
    }
}

/// Kinds take turns, so that a rare kind is tried as early as a common one.
pub(super) fn singles(census: &Census, emphasis: &Emphasis) -> Singles {
    let mut rng = Rng::keyed(0, "aim", 0);
    let mut kinds = BTreeMap::<&str, Vec<_>>::new();
    for point in &census.points {
        let first_rank = if emphasis.favours(point) { 1 } else { 1 + ASIDE };
        for (rank, amount) in (first_rank..).zip(amounts(point, census)) {
            let place = (rank + point.nth.clamp(1, 3), rng.below(1 << 32));
            kinds.entry(&point.kind).or_default().push((place, point, amount));
        }
    }
    let mut all = Vec::new();
    for mut candidates in kinds.into_values() {
        candidates.sort_by_key(|candidate| candidate.0);
        let turn = rng.below(1 << 32);
        all.extend((0_u64..).zip(candidates).map(|(round, it)| ((round, turn), it.1, it.2)));
    }
    all.sort_by_key(|candidate| candidate.0);
    let (mut groups, mut firsts, mut others) = (BTreeMap::new(), Vec::new(), Vec::new());
    for (_, point, amount) in all {
        let group = *groups.entry(emphasis.group(point)).or_insert(firsts.len());
        let list = if group == firsts.len() { &mut firsts } else { &mut others };
        list.push((point.departure(amount), group));
    }
    let (departures, groups) = firsts.into_iter().chain(others).unzip();
    Singles { departures, groups }
}

/// What else was on offer for the target of `departure`, just before it, and can take its amount.
pub(super) fn plainer(departure: &Departure, points: &[Point]) -> Vec<Departure> {
    let place = points.iter().position(|it| it.name() == departure.point());
    let Some(place) = place else { return Vec::new() };
    let own = &points[place];
    let is_alike = |it: &&Point| it.target == own.target && it.at == own.at && it.kind != own.kind;
    let earlier = points[..place].iter().rev().take_while(is_alike);
    let fitting = earlier.filter(|point| point.is_fault == own.is_fault).filter_map(|point| {
        let amount = match (point.span, departure.amount) {
            (Span::Flag, _) => None,
            (Span::Nanos(..), Some(Amount::Time(_))) => departure.amount,
            _ => return None,
        };
        Some(point.departure(amount))
    });
    let mut plainer: Vec<_> = fitting.collect();
    plainer.reverse();
    plainer
}

/// The amounts to try at `point`, the most promising first.
pub(super) fn amounts(point: &Point, census: &Census) -> Vec<Option<Amount>> {
    let (values, unit) = match point.span {
        Span::Flag if point.kind == DEFER.name() => (vec![LAST, 1], Amount::Number(0)),
        Span::Flag => return vec![None],
        Span::Number(low, high) if high - low < 8 => ((low..=high).collect(), Amount::Number(0)),
        Span::Number(low, high) => (vec![low.midpoint(high), low, high], Amount::Number(0)),
        Span::Nanos(low, high) => (delays(point, low, high, census), Amount::Time(Duration::ZERO)),
    };
    let mut amounts = Vec::new();
    for amount in values.into_iter().map(|value| Some(unit.with_value(value))) {
        if !amounts.contains(&amount) {
            amounts.push(amount);
        }
    }
    amounts
}

/// Just after each pending timer, the longest delay, then at and just before each timer.
fn delays(point: &Point, low: u64, high: u64, census: &Census) -> Vec<u64> {
    let pending = census.timers.iter().filter(|it| (it.set..=it.ended).contains(&point.at));
    let mut waits: Vec<_> = pending.map(|timer| nanos(timer.deadline - point.at)).collect();
    waits.retain(|wait| (low.max(1)..high).contains(wait));
    waits.sort_unstable();
    waits.dedup_by(|later, earlier| *later - *earlier < MARGIN);
    waits.truncate(TIMERS_PER_POINT);

    let after = waits.iter().map(|wait| wait.saturating_add(MARGIN));
    let around = waits.iter().flat_map(|wait| [*wait, wait.saturating_sub(MARGIN)]);
    let delays: Vec<_> = if point.is_fault {
        after.chain([high]).chain(around).chain([MARGIN]).collect()
    } else {
        [high].into_iter().chain(after).chain(around).chain([high / 8]).collect()
    };
    delays.into_iter().map(|delay| delay.clamp(low, high)).collect()
}
