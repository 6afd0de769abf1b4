use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

/// One way in which a run differs from the calm run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Departure {
    /// The name of its [`Kind`](super::Kind).
    pub kind: String,
    /// What it hits.
    pub target: String,
    /// Which time that this kind could have hit this target, from 1.
    #[serde(default = "first", skip_serializing_if = "is_first")]
    pub nth: u64,
    /// How long or how much.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub amount: Option<Amount>,
    /// For the reader only: where the target is in the source.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) context: Option<String>,
}

fn first() -> u64 {
    1
}

fn is_first(nth: &u64) -> bool {
    *nth == 1
}

/// The size of a departure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Amount {
    /// A length of time.
    Time(Duration),
    /// A count, a position or one of several variants.
    Number(u64),
}

impl Departure {
    pub(crate) fn new(kind: &str, target: String, nth: u64, amount: Option<Amount>) -> Self {
        Departure { kind: kind.to_owned(), target, nth, amount, context: None }
    }

    /// The choice point that it answers.
    pub(crate) fn point(&self) -> (&str, &str, u64) {
        (&self.kind, &self.target, self.nth)
    }
}

impl Amount {
    /// In nanoseconds, if it is a time.
    pub(crate) fn value(self) -> u64 {
        match self {
            Amount::Time(duration) => crate::time::nanos(duration),
            Amount::Number(number) => number,
        }
    }

    /// The smaller amounts that have one significant digit, in rising order.
    pub(crate) fn round_values_below(self) -> Vec<u64> {
        let exponents = if matches!(self, Amount::Time(_)) { 5..18 } else { 0..18 };
        let round = exponents.flat_map(|power| (1..10).map(move |digit| digit * 10_u64.pow(power)));
        round.take_while(|value| *value < self.value()).collect()
    }

    pub(crate) fn with_value(self, value: u64) -> Amount {
        match self {
            Amount::Time(_) => Amount::Time(Duration::from_nanos(value)),
            Amount::Number(_) => Amount::Number(value),
        }
    }
}

impl fmt::Display for Departure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.kind)?;
        match self.amount {
            Some(Amount::Time(duration)) => write!(formatter, " {duration:?}")?,
            Some(Amount::Number(turns)) if self.kind == super::DEFER.name => {
                write!(formatter, " by {}", crate::report::counted(turns, "turn"))?;
            }
            Some(Amount::Number(number)) => write!(formatter, " {number}")?,
            None => {}
        }
        write!(formatter, ": {}", self.target)?;
        if self.nth != 1 {
            let suffix = match (self.nth % 100, self.nth % 10) {
                (11..=13, _) | (_, 0 | 4..) => "th",
                (_, 1) => "st",
                (_, 2) => "nd",
                (_, 3) => "rd",
            };
            write!(formatter, ", the {}{suffix} time", self.nth)?;
        }
        self.context.iter().try_for_each(|context| write!(formatter, " ({context})"))
    }
}

impl Serialize for Amount {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Amount::Time(duration) => serializer.collect_str(&humantime::format_duration(duration)),
            Amount::Number(number) => serializer.serialize_u64(number),
        }
    }
}

impl<'de> Deserialize<'de> for Amount {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged, expecting = "expected a whole number, or a duration such as \"250ms\"")]
        enum Written {
            Number(u64),
            Time(String),
        }
        match Written::deserialize(deserializer)? {
            Written::Number(number) => Ok(Amount::Number(number)),
            Written::Time(text) => {
                crate::time::parse_duration(&text).map(Amount::Time).map_err(de::Error::custom)
            }
        }
    }
}
