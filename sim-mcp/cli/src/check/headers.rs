//! `--header`, whose values must appear in no output.

use std::cmp::Reverse;
use std::ffi::OsString;

use http::{HeaderName, HeaderValue};
use sim_mcp::scenario::{Component, Scenario};

use super::variables::{VARIABLE, expand, reference};
use crate::error::Error;

const FLAG: &str = "--header";
/// Anything shorter is no secret, and hiding it would garble other text.
const SHORTEST_SECRET: usize = 4;

#[derive(Clone, Default)]
pub(super) struct Headers {
    headers: Vec<(String, String)>,
    /// The longest first, since one may hold another.
    secrets: Vec<String>,
}

impl Headers {
    /// Reads the flag's values. The parser of the command line would repeat a bad one in its error.
    pub(super) fn new(given: &[String]) -> Result<Headers, Error> {
        let mut all = Headers::default();
        for text in given {
            let parts = split(text).ok_or_else(|| Error::input("expected 'NAME: VALUE'").at(FLAG));
            let (name, value) = parts?;
            let refuse = |problem| Error::input(problem).at(format!("{FLAG} {name}"));
            let value = expand(value, &mut all.secrets).map_err(refuse)?;
            if HeaderValue::from_str(&value).is_err() {
                return Err(refuse("the value has a line break or a control character".into()));
            }
            // A program may log a credential without its scheme.
            all.secrets.extend(value.split_once(' ').map(|(_, credential)| credential.into()));
            all.secrets.push(value.clone());
            all.headers.push((name.into(), value));
        }
        let escaped = Vec::from_iter(all.secrets.iter().map(|it| it.escape_debug().to_string()));
        all.secrets.extend(escaped);
        all.secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        all.secrets.sort_by_key(|secret| Reverse(secret.len()));
        Ok(all)
    }

    /// Has our client send the headers, and keeps their values out of what the runs report.
    pub(super) fn add_to(&self, scenario: &mut Scenario) {
        scenario.secrets.extend(self.secrets.iter().cloned());
        let Component::Ours(client) = &mut scenario.client else { return };
        for (name, value) in &self.headers {
            let repeated = |known: &mut String| *known += &format!(", {value}");
            client
                .headers
                .entry(name.clone())
                .and_modify(repeated)
                .or_insert_with(|| value.clone());
        }
    }

    pub(super) fn redact(&self, text: &str) -> String {
        self.secrets.iter().fold(text.into(), |text, secret| text.replace(secret, "[redacted]"))
    }

    /// Our command line, with a variable in place of each value that was spelled out.
    pub(super) fn redact_command(&self, words: impl Iterator<Item = OsString>) -> Vec<OsString> {
        let (mut follows_flag, mut is_ours) = (false, true);
        let redact = |word: OsString| {
            let Some(text) = word.to_str() else { return word };
            let joined = text.strip_prefix(FLAG).and_then(|rest| rest.strip_prefix('='));
            let shown = match joined.filter(|_| is_ours) {
                Some(header) => format!("{FLAG}={}", by_variable(header)),
                None if follows_flag => by_variable(text),
                None => self.redact(text),
            };
            is_ours &= text != "--";
            follows_flag = is_ours && text == FLAG;
            shown.into()
        };
        words.map(redact).collect()
    }
}

fn split(header: &str) -> Option<(&str, &str)> {
    let (name, value) = header.split_once(':')?;
    name.parse::<HeaderName>().is_ok().then(|| (name, value.trim()))
}

fn by_variable(header: &str) -> String {
    let spelled_out = split(header).filter(|(_, value)| !value.contains(VARIABLE));
    spelled_out.map_or(header.into(), |(name, _)| format!("{name}: {}", reference(name)))
}
