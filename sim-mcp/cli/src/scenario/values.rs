//! Values that a scenario writes as text, checked as they are read so that errors have a line.

use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use sim_core::Expectation;
use sim_core::time::parse_duration;
use sim_net::Fault;

use crate::error::suggestion;
use crate::rules;

const LONGEST_TIME: Duration = Duration::from_secs(365 * 24 * 60 * 60);

/// Every fault that a seed can inject.
pub(super) const SEEDED: [Fault; 15] = {
    use Fault::*;
    [
        SlowDns,
        SlowConnect,
        SlowConnection,
        SlowStart,
        Delay,
        Split,
        Merge,
        LongDelay,
        Reset,
        Close,
        Outage,
        StopReading,
        Stall,
        Crash,
        Kill,
    ]
};

/// Declares a type that holds what `$parse` makes of a string.
macro_rules! written {
    ($name:ident($inner:ty), $parse:path, $expected:literal) => {
        #[derive(Clone)]
        pub(super) struct $name(pub(super) $inner);

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: Deserializer<'de>>(source: D) -> Result<Self, D::Error> {
                source.deserialize_str(Text($expected, $parse)).map($name)
            }
        }
    };
}

written!(Time(Duration), time, "a duration in quotes, such as \"250ms\"");
written!(Allowed(String), rules::adjustable, "the id of a rule");
written!(Denied(String), rules::deniable, "the id of a rule, or \"warnings\"");
written!(Expected(Expectation), rules::expectation, "\"RULE[:PARTY[:METHOD]]\"");
written!(Kinds(Vec<Fault>), kinds, "the name of a fault, \"timing\" or \"all\"");

struct Text<T>(&'static str, fn(&str) -> Result<T, String>);

impl<T> de::Visitor<'_> for Text<T> {
    type Value = T;

    fn expecting(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        self.1(text).map_err(E::custom)
    }
}

fn time(text: &str) -> Result<Duration, String> {
    let time = Some(parse_duration(text)?).filter(|time| *time <= LONGEST_TIME);
    time.ok_or_else(|| format!("{text:?} is too long; the limit is a year"))
}

fn kinds(name: &str) -> Result<Vec<Fault>, String> {
    let is_meant = |fault: &Fault| {
        name == "all" || name == "timing" && fault.is_timing() || name == fault.to_string()
    };
    let kinds: Vec<_> = SEEDED.into_iter().filter(is_meant).collect();
    if !kinds.is_empty() {
        return Ok(kinds);
    }
    if name.parse::<Fault>().is_ok() {
        return Err(format!("no seed injects `{name}`; put it in the script of a [[link]]"));
    }
    let names = SEEDED.map(|fault| fault.to_string());
    let known: Vec<_> = ["all", "timing"].into_iter().chain(names.iter().map(|it| &**it)).collect();
    let hint = suggestion(name, known.iter().copied());
    Err(format!("unknown fault `{name}`, expected one of {}{hint}", known.join(", ")))
}
