//! `--env`, and `{env:NAME}`, by which a command line holds a secret without spelling it out.

use std::collections::BTreeMap;
use std::ffi::OsString;

use sim_mcp::scenario::Secrets;

use crate::error::Error;

const FLAG: &str = "--env";
pub(super) const VARIABLE: &str = "{env:";
/// A shorter secret may well be another word of the command line, such as `server`.
const SHORTEST_UNMISTAKABLE: usize = 8;

/// `text` with our variables in place of each `{env:NAME}`. Their values are added to `used`.
pub(super) fn expand(mut text: &str, used: &mut Vec<String>) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once(VARIABLE) {
        let (name, after) = after.split_once('}').ok_or("{env:NAME} lacks its brace")?;
        let value = std::env::var(name).ok().filter(|it| !it.is_empty());
        let value = value.ok_or_else(|| format!("the variable {name} is not set"))?;
        expanded.extend([before, &value]);
        used.push(value);
        text = after;
    }
    Ok(expanded + text)
}

/// Like [`expand`], for a word of a command. Code such as `{env:process.env}` stays as it is.
pub(super) fn expand_word(word: &str, used: &mut Vec<String>) -> Result<String, String> {
    let is_variable = |rest: &str| {
        rest.split_once('}').is_some_and(|(name, _)| is_name(name) && name == name.to_uppercase())
    };
    if word.split(VARIABLE).skip(1).all(is_variable) { expand(word, used) } else { Ok(word.into()) }
}

/// The `{env:NAME}` that stands for the value of `name`, which may be a header's or a flag's.
pub(super) fn reference(name: &str) -> String {
    format!("{VARIABLE}{}}}", name.trim_start_matches('-').to_uppercase().replace('-', "_"))
}

/// Reads the flag's values. The parser of the command line would repeat a bad one in its error.
pub(super) fn parse(
    given: &[String],
    used: &mut Vec<String>,
) -> Result<BTreeMap<String, String>, Error> {
    let read = |text: &String| {
        let (name, value) = text
            .split_once('=')
            .filter(|(name, _)| is_name(name))
            .ok_or_else(|| Error::input("expected NAME=VALUE").at(FLAG))?;
        let value = expand(value, used).map_err(|it| Error::input(it).at(format!("{FLAG} {name}")));
        Ok((name.to_owned(), value?))
    };
    given.iter().map(read).collect()
}

fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || "_-.".contains(it))
}

/// A word of our command line, with a variable in place of each secret that has a name.
pub(super) fn redact_word(word: OsString, secrets: &Secrets) -> OsString {
    let Some(text) = word.to_str() else { return word };
    // A file may be named after a setting, as `production.py` is.
    if std::path::Path::new(text).is_file() {
        return word;
    }
    let (flag, text) = text.strip_prefix("--env=").map_or(("", text), |rest| ("--env=", rest));
    let by_name = |text: &str| {
        let (name, value) = text.split_once('=').filter(|(name, _)| is_name(name))?;
        (secrets.redact(value) == "[redacted]").then(|| format!("{name}={}", reference(name)))
    };
    let in_query = || {
        let (address, query) = text.split_once('?')?;
        let pairs = query.split('&').map(|pair| by_name(pair).unwrap_or_else(|| pair.into()));
        Some(format!("{address}?{}", Vec::from_iter(pairs).join("&")))
    };
    let named = by_name(text).or_else(in_query).unwrap_or_else(|| text.into());
    format!("{flag}{}", secrets.redact_longer(&named, SHORTEST_UNMISTAKABLE)).into()
}
