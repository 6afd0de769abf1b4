//! Durations as a scenario file writes them.

use std::fmt;
use std::time::Duration;

use serde::{Deserializer, de};
use sim_core::time::parse_duration;

const LONGEST: Duration = Duration::from_secs(365 * 24 * 60 * 60);

struct Text;

impl de::Visitor<'_> for Text {
    type Value = Duration;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("a duration in quotes, such as \"250ms\"")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Duration, E> {
        match parse_duration(text).map_err(E::custom)? {
            time if time <= LONGEST => Ok(time),
            _ => Err(E::custom(format!("{text:?} is too long; the limit is a year"))),
        }
    }
}

pub(super) fn duration<'de, D: Deserializer<'de>>(source: D) -> Result<Duration, D::Error> {
    source.deserialize_str(Text)
}

/// Reads a duration such as `"250ms"`, for `#[serde(default, deserialize_with)]`.
///
/// # Errors
/// If it is no duration, or longer than a year.
pub fn optional_duration<'de, D: Deserializer<'de>>(
    source: D,
) -> Result<Option<Duration>, D::Error> {
    duration(source).map(Some)
}
