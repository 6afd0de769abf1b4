//! Dates as users write them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// The end of the year 9999, after which a date cannot be written.
const LATEST: Duration = Duration::from_secs(253_402_300_799);

/// Reads a date in RFC 3339, such as `2026-03-01T12:00:00+01:00`. `now` is the real time, rounded
/// up to a whole second so that a token which was just made is valid.
///
/// # Errors
/// A message that quotes the text and shows what is expected.
pub fn parse_date(text: &str) -> Result<SystemTime, String> {
    let date = if text == "now" { next_second() } else { from_rfc_3339(&text.to_uppercase()) };
    date.filter(|date| (UNIX_EPOCH..=UNIX_EPOCH + LATEST).contains(date)).ok_or_else(|| {
        format!(
            "{text:?} is not a date since 1970; write \"now\", or like \"2026-03-01T12:00:00Z\""
        )
    })
}

/// The inverse of [`parse_date`], in UTC.
pub fn format_date(date: SystemTime) -> String {
    humantime::format_rfc3339(date.clamp(UNIX_EPOCH, UNIX_EPOCH + LATEST)).to_string()
}

fn next_second() -> Option<SystemTime> {
    Some(UNIX_EPOCH + Duration::from_secs(UNIX_EPOCH.elapsed().ok()?.as_secs() + 1))
}

fn from_rfc_3339(text: &str) -> Option<SystemTime> {
    let in_utc =
        |local: &str| humantime::parse_rfc3339(&format!("{}Z", local.replace(' ', "T"))).ok();
    if let Some(local) = text.strip_suffix('Z') {
        return in_utc(local);
    }
    let (local, offset) = text.split_at(text.rfind(['+', '-'])?);
    let (hours, minutes) = offset[1..].split_once(':')?;
    let part = |digits: &str, limit| {
        digits.parse::<u64>().ok().filter(|it| digits.len() == 2 && *it < limit)
    };
    let shift = Duration::from_secs(part(hours, 24)? * 3600 + part(minutes, 60)? * 60);
    if offset.starts_with('+') {
        in_utc(local)?.checked_sub(shift)
    } else {
        Some(in_utc(local)? + shift)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn offsets_are_applied_and_mistakes_refused() {
        for text in
            ["2026-03-01t12:00:00z", "2026-03-01T13:30:00+01:30", "2026-03-01 07:00:00-05:00"]
        {
            assert_eq!(format_date(parse_date(text).unwrap()), "2026-03-01T12:00:00Z");
        }
        for text in [
            "",
            "2026-03-01",
            "2026-02-30T00:00:00Z",
            "1970-01-01T00:00:00+01:00",
            "\u{e9}-\u{e9}:",
        ] {
            assert!(parse_date(text).is_err(), "{text}");
        }
    }
}
