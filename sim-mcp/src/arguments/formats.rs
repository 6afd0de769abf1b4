//! Strings of a known kind.
//!
//! The kind is the schema's `format`. Without one it is guessed from the last word of the
//! property's name: `url`, `uri`, `email`, `date`, `datetime`, `timestamp`, `time`, `timezone`
//! (or `tz`, `time_zone`), `uuid` and `hostname`. Hosts and addresses are those reserved for
//! examples, so that no tool reaches anyone with them.

use super::cycle;

const TIME_ZONES: [&str; 6] =
    ["UTC", "Europe/London", "Asia/Tokyo", "America/New_York", "Australia/Sydney", "Africa/Cairo"];

/// Strings of this `format`, the most usual first. An unknown format has none.
pub(super) fn by_format(format: &str, variant: u64) -> Vec<String> {
    let date = || format!("2025-{:02}-{:02}", 1 + variant / 28 % 12, 1 + variant % 28);
    let time = || format!("12:{:02}:{:02}Z", variant % 60, variant / 60 % 60);
    match format {
        "uri" | "url" | "iri" | "uri-reference" | "iri-reference" | "uri-template" => vec![
            format!("http://example.invalid/{variant}"),
            format!("https://example.invalid/{variant}"),
            format!("http://{variant}.test"),
        ],
        "email" | "idn-email" => {
            vec![format!("user{variant}@example.com"), format!("{variant}@a.test")]
        }
        "hostname" | "idn-hostname" => {
            vec![format!("host{variant}.example.invalid"), format!("h{variant}.test")]
        }
        "date-time" => vec![format!("{}T{}", date(), time())],
        "date" => vec![date()],
        "time" => vec![time()],
        "duration" => vec![format!("PT{}S", variant + 1)],
        "uuid" | "uuid4" => vec![format!("00000000-0000-4000-8000-{:012x}", variant + 1)],
        "ipv4" => vec![format!("192.0.2.{}", 1 + variant % 254)],
        "ipv6" => vec![format!("2001:db8::{:x}", 1 + variant % 0xffff)],
        "json-pointer" => vec![format!("/{variant}")],
        "relative-json-pointer" => vec![format!("0/{variant}")],
        "byte" | "base64" => vec![format!("AAAA{:04}", variant % 10_000)],
        _ => Vec::new(),
    }
}

/// Strings of the kind that a property's `name` suggests, if it suggests one.
pub(super) fn by_name(name: &str, variant: u64) -> Vec<String> {
    let words = words(name);
    match words.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        [.., "timezone" | "tz"] | [.., "time", "zone"] => {
            cycle(&TIME_ZONES, variant).map(|zone| (*zone).into()).into_iter().collect()
        }
        [.., "datetime" | "timestamp"] | [.., "date", "time"] => by_format("date-time", variant),
        [.., "time"] => vec![format!("12:{:02}", variant % 60)],
        [.., word @ ("url" | "uri" | "email" | "date" | "uuid" | "hostname")] => {
            by_format(word, variant)
        }
        _ => Vec::new(),
    }
}

/// The words of a name in snake, kebab or camel case, in lower case.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push('_');
        }
        spaced.push(letter);
    }
    spaced.split(['_', '-']).map(str::to_lowercase).collect()
}
