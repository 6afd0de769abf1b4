//! Durations as people write them, for `#[serde(with)]`.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};

/// The longest that a stock tool works.
const LONGEST: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) fn serialize<S: Serializer>(time: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&humantime::format_duration(*time))
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(source: D) -> Result<Duration, D::Error> {
    let text = String::deserialize(source)?;
    match sim_core::time::parse_duration(&text).map_err(D::Error::custom)? {
        time if time <= LONGEST => Ok(time),
        _ => Err(D::Error::custom(format!("{text:?} is too long; a step may last a day"))),
    }
}

pub(crate) mod optional {
    use super::{Deserializer, Duration, Serializer};

    /// The field is skipped when it is `None`.
    pub(in crate::workload) fn serialize<S: Serializer>(
        time: &Option<Duration>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        super::serialize(&time.unwrap_or_default(), serializer)
    }

    pub(in crate::workload) fn deserialize<'de, D: Deserializer<'de>>(
        source: D,
    ) -> Result<Option<Duration>, D::Error> {
        super::deserialize(source).map(Some)
    }
}
