//! Reports of a sweep, for people and for programs.
//!
//! A [`Summary`](crate::Summary) can be written as [`text()`], [`html()`], [`json()`] or
//! [`junit()`] XML, and a trace as [`json_lines`]. Every format escapes text that came from the
//! program under test.

mod contrast;
mod diagram;
mod html;
mod json;
mod junit;
mod merge;
pub(crate) mod seed;
pub(crate) mod suite;
mod text;
mod timeline;

use std::io::Write;

pub(crate) use contrast::contrast;
pub use html::html;
pub use json::{json, json_lines};
pub use junit::junit;
pub use merge::merge;
pub use text::{Style, text};

/// "1 seed", "2 seeds".
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Escapes the characters in `text` that could control a terminal or fake a line of output.
pub fn printable(text: &str) -> String {
    let mut printable = String::with_capacity(text.len());
    for character in text.chars() {
        let reorders = matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if character.is_control() || reorders || matches!(character, '\u{fffe}' | '\u{ffff}') {
            printable.extend(character.escape_default());
        } else {
            printable.push(character);
        }
    }
    printable
}

/// Prints a line that must be seen even where a test's output is captured.
pub(crate) fn notice(text: &str) {
    let _ = writeln!(std::io::stderr(), "sim: {}", printable(text));
}

/// Writes a digest as text, because JSON readers round large numbers.
pub(crate) mod hexadecimal {
    use serde::{Deserialize, Deserializer, Serializer, de};

    pub(crate) fn serialize<S: Serializer>(value: &u64, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{value:016x}"))
    }

    pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u64, D::Error> {
        u64::from_str_radix(&String::deserialize(deserializer)?, 16).map_err(de::Error::custom)
    }
}
