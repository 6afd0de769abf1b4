//! The values that no output may show.

use std::cmp::Reverse;

use percent_encoding::percent_decode_str;
use serde_json::Value;
use sim_core::Summary;

use super::{Component, Program, Scenario};

/// Shorter values are not redacted, because that would garble unrelated text.
const SHORTEST: usize = 4;
/// A name suggests a secret if it contains one of `IN_NAMES`, or has a word that ends with one of
/// `WORD_ENDINGS`.
const IN_NAMES: [&str; 4] = ["CREDENTIAL", "PASSW", "SECRET", "APIKEY"];
const WORD_ENDINGS: [&str; 6] = ["AUTH", "AUTHORIZATION", "COOKIE", "KEY", "PASS", "TOKEN"];

/// The texts that a scenario keeps out of all output, also when a program repeats them.
///
/// They are [`Scenario::secrets`], the values that a program is given by its `env` or by
/// `env NAME=VALUE`, the query values and passwords of its URLs, and the values of our own
/// variables whose names suggest a secret.
///
/// ```
/// use sim_mcp::scenario::{Component, Program, Scenario, Secrets};
///
/// let mut scenario = Scenario::default();
/// scenario.server = Component::Program(Program::new(["env", "ACCOUNT=acme", "node", "index.js"]));
/// assert_eq!(Secrets::of(&scenario).redact("hello, acme"), "hello, [redacted]");
/// ```
#[derive(Clone, Default)]
pub struct Secrets {
    /// The longest first, since one may hold another.
    texts: Vec<String>,
}

impl Secrets {
    /// Collects the secrets of `scenario`.
    pub fn of(scenario: &Scenario) -> Secrets {
        let mut values = scenario.secrets.clone();
        for (_, program) in scenario.programs() {
            values.extend(given_to(program).into_iter().map(String::from));
        }
        let mut headers = Vec::new();
        if let Component::Ours(client) = &scenario.client {
            headers.extend(&client.headers);
        }
        for proxy in &scenario.proxies {
            if let Component::Ours(proxy) = proxy {
                headers.extend(&proxy.headers);
            }
        }
        let private = headers.into_iter().filter(|(name, _)| is_secret_name(name));
        values.extend(private.flat_map(|(_, it)| it.rsplit(' ').next()).map(String::from));
        // Only a program inherits our variables.
        if scenario.programs().next().is_some() {
            for (name, value) in sim_net::process::inherited_variables() {
                values.extend(password_in(&value).map(String::from));
                values.extend(Some(value).filter(|it| is_secret_name(&name) && !is_setting(it)));
            }
        }
        values.retain(|value| value.len() >= SHORTEST);
        let mut texts: Vec<_> = values.into_iter().flat_map(spellings).collect();
        texts.sort_by_key(|text| (Reverse(text.len()), text.clone()));
        texts.dedup();
        Secrets { texts }
    }

    /// Keeps them out of the current run's findings and trace.
    pub fn hide_in_run(&self) {
        self.texts.iter().for_each(sim_core::ext::secret);
    }

    /// `text` with `[redacted]` in place of each.
    pub fn redact(&self, text: &str) -> String {
        self.redact_longer(text, 0)
    }

    /// Like [`redact`](Self::redact), but leaves the secrets of fewer than `shortest` bytes.
    #[doc(hidden)]
    pub fn redact_longer(&self, text: &str, shortest: usize) -> String {
        let long = self.texts.iter().filter(|secret| secret.len() >= shortest);
        long.fold(text.into(), |text, secret| text.replace(secret, "[redacted]"))
    }

    /// Redacts what was added to `summary` outside its runs.
    pub fn redact_summary(&self, summary: &mut Summary) {
        let failures = summary.failures.iter_mut().chain(&mut summary.warnings);
        let findings = failures.map(|failure| &mut failure.finding);
        let found = findings.flat_map(|it| it.details.iter_mut().chain([&mut it.message]));
        for text in summary.notices.iter_mut().chain(&mut summary.untested).chain(found) {
            *text = self.redact(text);
        }
        let tools = summary.extra.get_mut("tools").and_then(Value::as_array_mut);
        for reason in tools.into_iter().flatten().filter_map(|tool| tool.get_mut("reason")) {
            *reason = self.redact(reason.as_str().unwrap_or_default()).into();
        }
    }
}

impl std::fmt::Debug for Secrets {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Secrets").finish_non_exhaustive()
    }
}

/// The values in a program's command, variables and URL that may be secrets.
fn given_to(program: &Program) -> Vec<&str> {
    let mut values = assigned_in(&program.command);
    values.extend(program.env.values().map(String::as_str));
    values.retain(|value| !is_setting(value));
    let follows_secret_flag = |pair: &&[String]| {
        pair[0].starts_with("--")
            && !pair[0].contains('=')
            && is_secret_name(&pair[0])
            && !pair[1].starts_with('-')
    };
    values.extend(program.command.windows(2).filter(follows_secret_flag).map(|it| it[1].as_str()));
    let headers = program.command.iter().filter_map(|word| word.split_once(':'));
    let private = headers.filter(|(name, _)| !name.contains([' ', '/']) && is_secret_name(name));
    values.extend(private.filter_map(|(_, value)| value.rsplit(' ').next()));
    let texts = program.command.iter().chain(program.env.values()).chain(&program.url);
    for word in texts.flat_map(|text| text.split_whitespace()) {
        values.extend(word.split_once('=').filter(|it| is_secret_name(it.0)).map(|it| it.1));
        let is_url = word.contains("://") || word.contains(Program::URL);
        let query = word.split_once('?').filter(|_| is_url).map_or("", |(_, query)| query);
        values.extend(query.split('&').filter_map(|pair| Some(pair.split_once('=')?.1)));
        values.extend(password_in(word));
    }
    // What we fill in ourselves is no secret.
    let placeholders = [Program::URL, Program::SERVER, Program::SCRATCH];
    values.retain(|value| placeholders.iter().all(|it| !value.contains(it)));
    values
}

/// The values that `env`, or the line of `sh -c`, sets for the program.
fn assigned_in(command: &[String]) -> Vec<&str> {
    let words: Vec<_> = match command.first().and_then(|word| word.rsplit('/').next()) {
        Some("env") => command.iter().map(String::as_str).collect(),
        Some("sh" | "bash") => command.iter().flat_map(|line| line.split_whitespace()).collect(),
        _ => return Vec::new(),
    };
    let is_assignment = |word: &&str| word.contains('=') && !word.starts_with('-');
    let assignments =
        words.into_iter().skip_while(|it| !is_assignment(it)).take_while(is_assignment);
    assignments
        .filter_map(|word| Some(word.split_once('=')?.1.trim_matches(['"', '\'', ';'])))
        .collect()
}

fn password_in(url: &str) -> Option<&str> {
    let authority = url.split_once("://")?.1.split('/').next()?;
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
}

pub(crate) fn is_secret_name(name: &str) -> bool {
    let name = name.to_uppercase();
    let mut words = name.split(['_', '-']);
    IN_NAMES.iter().any(|part| name.contains(part))
        || words.any(|word| WORD_ENDINGS.iter().any(|ending| word.ends_with(ending)))
}

/// Whether `value` is a switch or a small number, as in `USE_AUTH=false`.
fn is_setting(value: &str) -> bool {
    ["true", "false", "none"].contains(&&*value.to_lowercase()) || value.parse::<u16>().is_ok()
}

/// The forms in which `value` may appear in output: plain, URL-encoded or decoded, JSON-escaped
/// once or twice, and `Debug`-escaped.
fn spellings(value: String) -> Vec<String> {
    let in_json = |text: &str| {
        let quoted = Value::from(text).to_string();
        quoted[1..quoted.len() - 1].to_owned()
    };
    let decoded = percent_decode_str(&value).decode_utf8_lossy().into_owned();
    let encoded = url::form_urlencoded::byte_serialize(value.as_bytes()).collect();
    let mut texts = vec![in_json(&in_json(&value)), in_json(&value), decoded, encoded, value];
    texts.extend(Vec::from_iter(texts.iter().map(|text| text.escape_debug().to_string())));
    texts.retain(|text| text.len() >= SHORTEST);
    texts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_some_names_suggest_a_secret() {
        for name in ["GITHUB_TOKEN", "OPENAI_API_KEY", "PGPASSWORD", "--api-key", "Authorization"] {
            assert!(is_secret_name(name), "{name}");
        }
        for name in ["PATH", "GIT_AUTHOR_NAME", "MAX_TOKENS", "KEYBOARD", "--port"] {
            assert!(!is_secret_name(name), "{name}");
        }
    }

    #[test]
    fn a_command_gives_values_in_several_ways() {
        let line = "env A=one B={url} x C=plain --api-key=two db://me:three@h/?q=four {url}?k=five";
        let program = Program::new(line.split(' '));
        assert_eq!(given_to(&program), ["one", "two", "four", "three", "five"]);
        let given = |words: &[&str]| given_to(&Program::new(words.to_vec())).join(" ");
        assert_eq!(
            given(&["env", "-u", "X", "A=one", "PORT=3001", "x", "--token", "two"]),
            "one two"
        );
        assert_eq!(given(&["bridge", "--header", "Authorization: Bearer one"]), "one");
        assert_eq!(given(&["sh", "-c", "cd x && A='one' exec y"]), "one");
    }
}
