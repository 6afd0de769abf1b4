//! Seeds are written as text, because neither TOML nor most JSON readers hold 64 unsigned bits.

use serde::{Deserialize, Deserializer, Serializer, de};

/// Reads a decimal or `0x` number, with or without underscores.
pub(crate) fn parse(text: &str) -> Result<u64, String> {
    let plain = text.trim().to_lowercase().replace('_', "");
    let number = match plain.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16),
        None => plain.parse(),
    };
    number.map_err(|_| format!("{text:?} is not a whole number below 2^64, in decimal or with 0x"))
}

pub(crate) fn serialize<S: Serializer>(seed: &u64, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(seed)
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a seed, such as \"17\"")]
    enum Written {
        Number(u64),
        Text(String),
    }
    match Written::deserialize(deserializer)? {
        Written::Number(seed) => Ok(seed),
        Written::Text(text) => parse(&text).map_err(de::Error::custom),
    }
}
