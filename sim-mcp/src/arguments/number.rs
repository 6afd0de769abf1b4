//! Generates numbers.
//!
//! A number may be a duration or a count, so it is the smallest that is at least 1, and grows by
//! one step with each call. In a range with no such number it starts at the end nearest to zero.

use serde_json::Value;

use super::cycle;
use super::shape::Shape;

/// The edge style uses a bound only up to this size: a tool may sleep for that many seconds.
const MAX_EDGE: f64 = 100.0;
/// Fractions are used in a range that has fewer whole numbers than this.
const MIN_VALUES: f64 = 16.0;

/// The `index`th number that `shape` allows, wrapping around after the last.
pub(super) fn generate(
    shape: &Shape,
    is_integer: bool,
    index: u64,
    is_edge: bool,
) -> Option<Value> {
    let range = Range::of(shape);
    let step = range.step(shape, is_integer);
    // From here on, numbers are counted in steps.
    let (mut first, mut last) = (tidy(range.min / step).ceil(), tidy(range.max / step).floor());
    if range.excludes_min && tidy(first * step) <= range.min {
        first += 1.0;
    }
    if range.excludes_max && tidy(last * step) >= range.max {
        last -= 1.0;
    }
    if first > last {
        return None;
    }
    let is_usable = |it: &f64| (first..=last).contains(it) && (it * step).abs() <= MAX_EDGE;
    let mut edges: Vec<_> = [first, 0.0, last].into_iter().filter(is_usable).collect();
    edges.dedup();
    let steps = match cycle(&edges, index) {
        Some(edge) if is_edge => *edge,
        _ if last < 1.0 => last - index as f64 % (last - first + 1.0),
        _ => {
            let one = tidy(1.0 / step).ceil();
            let start = first.max(if one < last { one } else { 1.0 });
            // Zero and negative numbers come after the positive ones have been used up.
            let offset = index as f64 % (last - first + 1.0);
            if start + offset <= last { start + offset } else { last - offset }
        }
    };
    let number = tidy(steps * step);
    let is_whole = number.fract() == 0.0 && number.abs() < i64::MAX as f64;
    Some(if is_whole { (number as i64).into() } else { number.into() })
}

struct Range {
    min: f64,
    max: f64,
    excludes_min: bool,
    excludes_max: bool,
}

impl Range {
    fn of(shape: &Shape) -> Self {
        let numbers = |keyword| shape.all(keyword).filter_map(Value::as_f64);
        let min =
            numbers("minimum").chain(numbers("exclusiveMinimum")).fold(-f64::INFINITY, f64::max);
        let max =
            numbers("maximum").chain(numbers("exclusiveMaximum")).fold(f64::INFINITY, f64::min);
        // Draft 4 writes `true` beside the bound.
        let excludes =
            |keyword, bound| shape.all(keyword).any(|it| *it == true || it.as_f64() == Some(bound));
        let (excludes_min, excludes_max) =
            (excludes("exclusiveMinimum", min), excludes("exclusiveMaximum", max));
        Self { min, max, excludes_min, excludes_max }
    }

    /// The distance between one generated number and the next.
    fn step(&self, shape: &Shape, is_integer: bool) -> f64 {
        let factors = shape.all("multipleOf").filter_map(Value::as_f64);
        let common_multiple = |a: f64, b: f64| {
            let mut multiples = (1..=1000).map(|times| tidy(a * f64::from(times)));
            multiples.find(|it| tidy(it / b).fract() == 0.0).unwrap_or(a * b)
        };
        factors.chain(is_integer.then_some(1.0)).reduce(common_multiple).unwrap_or_else(|| {
            let mut steps = (0..12).map(|digits| 1.0 / 10f64.powi(digits));
            let step = steps.find(|step| (self.max - self.min) / step >= MIN_VALUES);
            step.unwrap_or(if self.min == 0.0 { 1.0 } else { self.min.abs() })
        })
    }
}

/// Removes the error of binary arithmetic on decimal fractions, so that 3 × 0.1 is 0.3.
fn tidy(number: f64) -> f64 {
    if number.fract() == 0.0 { number } else { format!("{number:.14e}").parse().unwrap_or(number) }
}
