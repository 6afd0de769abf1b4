//! What the text of an error says about its cause.
//!
//! MCP has no code for "busy" or "slow down", so a server can say those only in words.

const RATE_LIMIT: [&str; 11] = [
    "rate limit",
    "ratelimit",
    "rate-limit",
    "rate_limit",
    "too many",
    "quota exceeded",
    "exceeded your quota",
    "throttl",
    "request limit",
    "slow down",
    "429",
];
const BUSY: [&str; 13] = [
    "busy",
    "try again",
    "retry",
    "in progress",
    "already running",
    "still running",
    "at a time",
    "in use",
    "conflict",
    "overloaded",
    "at capacity",
    "queue is full",
    "temporarily",
];

/// Whether it tells the caller to make fewer calls.
pub(crate) fn is_rate_limit(text: &str) -> bool {
    let text = text.to_lowercase();
    // "Too many open files" and "too many values" are no refusals.
    let is_of_calls = ["request", "call", "concurrent"].iter().any(|word| text.contains(word));
    RATE_LIMIT.iter().any(|words| match *words {
        "too many" => is_of_calls && text.contains(words),
        "429" => text.split(|it: char| !it.is_alphanumeric() && it != '-').any(|it| it == *words),
        _ => text.contains(words),
    })
}

/// Whether it tells the caller to wait for other work.
pub(crate) fn is_busy(text: &str) -> bool {
    let lowercase = text.to_lowercase();
    BUSY.iter().any(|words| lowercase.contains(words))
}

/// Whether it says that the call was turned down for now, and so had no effect.
pub(crate) fn is_refusal(text: &str) -> bool {
    let lowercase = text.to_lowercase();
    let mut words = lowercase.split(|it: char| !it.is_alphabetic());
    let is_contended = words.any(|word| ["locked", "stale", "concurrent"].contains(&word));
    is_rate_limit(text) || is_busy(text) || is_contended
}

/// Whether it names the class of an exception, as the text of an uncaught one does.
pub(crate) fn names_exception(text: &str) -> bool {
    let is_class = |word: &str| {
        let stem = word.strip_suffix("Error").or(word.strip_suffix("Exception"));
        stem.is_some_and(|stem| stem.starts_with(char::is_uppercase))
    };
    text.split(|character: char| !character.is_alphanumeric()).any(is_class)
}

/// Whether it says that text could not be encoded or decoded.
pub(crate) fn is_about_encoding(text: &str) -> bool {
    let text = text.to_lowercase();
    ["codec can't", "unicodeencodeerror", "unicodedecodeerror", "invalid utf-8"]
        .iter()
        .any(|words| text.contains(words))
}
