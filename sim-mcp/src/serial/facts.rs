//! Takes a result apart into small facts, so that those which vary can be left out one by one.
//!
//! A fact is a value at a place, which is a path such as `.items.name`. A place has no list
//! indices, so lists are compared without their order. In plain text, the words of a line that have
//! no digits name the place, and those with digits are its values.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::fields;

/// The place that says whether the call failed. The wording of a failure is not compared.
pub(super) const OUTCOME: &str = "the outcome";
pub(super) const FAILED: &str = "an error";
/// Numbers in fields with these words in their names are ignored. Timings are not state, and a
/// serial run cannot reproduce a wait for another call.
const TIME_WORDS: [&str; 9] =
    ["elapsed", "duration", "took", "latency", "wait", "waited", "ms", "second", "millisecond"];
/// A shorter id could be any number, so it is known only in a field that is named like an id.
const UNMISTAKABLE_ID: usize = 6;

/// The sorted values at each place.
pub(super) type Facts = BTreeMap<String, Vec<String>>;

/// The ids that a run's writes returned, each with a name for where it first came from.
#[derive(Default)]
pub(super) struct Ids(Vec<(String, String)>);

impl Ids {
    pub(super) fn add(&mut self, result: &Value, origin: &str) {
        let content = fields::content(result);
        let ids = fields::of(&content).into_iter().filter(|it| it.is_id());
        let ids = ids.map(|it| text_of(it.value));
        let mut new: BTreeSet<_> =
            ids.filter(|id| self.origin(id).is_none() && !fields::is_our_text(id)).collect();
        // If a result has several new ids, they cannot be matched between runs, so none is named.
        if let Some(id) = new.pop_first().filter(|_| new.is_empty()) {
            self.0.push((id, format!("the id from {origin}")));
        }
    }

    fn origin(&self, id: &str) -> Option<&String> {
        self.0.iter().find(|(known, _)| known == id).map(|(_, origin)| origin)
    }

    fn name(&self, word: String, is_id_field: bool) -> String {
        let origin = self.origin(&word).filter(|_| is_id_field || word.len() >= UNMISTAKABLE_ID);
        origin.cloned().unwrap_or(word)
    }
}

pub(super) fn is_error(result: &Value) -> bool {
    let content = fields::content(result);
    let top = content.as_array().and_then(|blocks| blocks.first()).unwrap_or(&content);
    // Some SDKs wrap what a tool returns.
    let top = top.get("result").unwrap_or(top);
    let text = top.as_str().unwrap_or_default();
    result["isError"] == true
        || top["ok"] == false
        || top["success"] == false
        || top["error"].is_string()
        || top["error"].is_object()
        || ["Error", "Failed"].iter().any(|word| text.starts_with(word))
}

pub(super) fn of(result: &Value, ids: &Ids) -> Facts {
    let mut reader = Reader { facts: Facts::new(), ids };
    if is_error(result) {
        reader.add(OUTCOME.into(), FAILED.into());
    } else {
        reader.add(OUTCOME.into(), "a success".into());
        reader.read(&fields::content(result), "", "");
    }
    reader.facts.values_mut().for_each(|values| values.sort());
    reader.facts
}

struct Reader<'a> {
    facts: Facts,
    ids: &'a Ids,
}

impl Reader<'_> {
    fn add(&mut self, place: String, value: String) {
        self.facts.entry(place).or_default().push(value);
    }

    fn read(&mut self, value: &Value, place: &str, name: &str) {
        let words = fields::words(name);
        match value {
            Value::Number(_) if words.iter().any(|word| TIME_WORDS.contains(&word.as_str())) => {}
            Value::String(text) if is_duration(text, None) => {}
            Value::Array(items) => items.iter().for_each(|item| self.read(item, place, name)),
            Value::Object(members) => {
                for (name, member) in members {
                    // Such a name is data, as in a map from ids to entries.
                    let is_data = name.contains(|it: char| it.is_ascii_digit());
                    if is_data {
                        self.add(format!("{place}.<names>"), self.ids.name(name.clone(), true));
                    }
                    self.read(
                        member,
                        &format!("{place}.{}", if is_data { "*" } else { name }),
                        name,
                    );
                }
            }
            Value::String(text) if text.contains(char::is_whitespace) => {
                text.lines().for_each(|line| self.read_line(line, place));
            }
            _ => {
                let is_id = fields::Field { pointer: String::new(), value, words }.is_id();
                self.add(place.into(), self.ids.name(text_of(value), is_id));
            }
        }
    }

    fn read_line(&mut self, line: &str, place: &str) {
        if let Ok(object @ Value::Object(_)) = serde_json::from_str(line) {
            return self.read(&object, place, "");
        }
        let tokens = line.split(|it: char| !it.is_alphanumeric() && !"-_.:/".contains(it));
        let tokens: Vec<_> =
            tokens.map(|it| it.trim_matches(['.', ':'])).filter(|it| !it.is_empty()).collect();
        let (mut pattern, mut numbers, mut ours) = (Vec::new(), Vec::new(), Vec::new());
        for (index, token) in tokens.iter().copied().enumerate() {
            if fields::is_our_text(token) {
                ours.push(token);
            } else if !token.contains(|it: char| it.is_ascii_digit()) {
                pattern.push(token);
            } else if !is_duration(token, tokens.get(index + 1).copied()) {
                pattern.push("#");
                numbers.push(token);
            }
        }
        let pattern = format!("{place} {:?}", pattern.join(" "));
        ours.into_iter().for_each(|token| self.add(place.into(), token.into()));
        for (index, number) in (1..).zip(numbers) {
            self.add(format!("{pattern}, number {index}"), self.ids.name(number.into(), false));
        }
        self.add(pattern, "a line".into());
    }
}

fn is_duration(token: &str, next: Option<&str>) -> bool {
    let unit = token.trim_start_matches(|it: char| it.is_ascii_digit() || it == '.');
    let unit = if unit.is_empty() { next.unwrap_or_default() } else { unit };
    token.starts_with(|it: char| it.is_ascii_digit())
        && ["ms", "s", "seconds", "milliseconds"].contains(&unit)
}

fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
