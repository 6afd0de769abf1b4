//! The tag that tells one call from all others, and how it is recognised in a result.

use serde_json::Value;

use crate::wire::shorten;

/// Stands for the call's tag in parameters that a user wrote.
pub(crate) const PLACEHOLDER: &str = "{nonce}";
/// No tag has more bytes.
const LONGEST: usize = 64;

/// The tag of a client's n-th call.
pub(crate) fn new(client: &str, number: usize) -> String {
    format!("nonce-{client}-{number}")
}

/// Replaces `placeholder` in every string of `value`, and returns whether there was one.
pub(crate) fn substitute(value: &mut Value, placeholder: &str, tag: &str) -> bool {
    let within = |found, value: &mut Value| substitute(value, placeholder, tag) | found;
    match value {
        Value::String(text) if text.contains(placeholder) => {
            *text = text.replace(placeholder, tag);
            true
        }
        Value::Array(items) => items.iter_mut().fold(false, within),
        Value::Object(fields) => fields.values_mut().fold(false, within),
        _ => false,
    }
}

/// The possible tags in a result or in a call's parameters: the text from each `nonce-` on. It is
/// kept in lower case, since a tool may change the case of a tag.
pub(crate) struct Haystack(Vec<String>);

impl Haystack {
    /// Leaves out `_meta`, where a tag travels without being part of the call's data.
    pub(crate) fn of(value: &Value) -> Haystack {
        let mut found = Haystack(Vec::new());
        let fields = value.as_object().into_iter().flatten().filter(|(key, _)| *key != "_meta");
        fields.for_each(|(_, value)| found.search(value));
        found
    }

    fn search(&mut self, value: &Value) {
        match value {
            Value::String(text) => self.search_text(text),
            Value::Array(items) => items.iter().for_each(|item| self.search(item)),
            Value::Object(fields) => fields.iter().for_each(|(key, value)| {
                self.search_text(key);
                self.search(value);
            }),
            _ => {}
        }
    }

    fn search_text(&mut self, text: &str) {
        let starts =
            ["nonce-", "NONCE-", "Nonce-"].into_iter().flat_map(|it| text.match_indices(it));
        self.0.extend(starts.map(|(start, _)| shorten(&text[start..], LONGEST).to_lowercase()));
    }

    pub(crate) fn has(&self, tag: &str) -> bool {
        // A further digit makes it another call's tag: `nonce-a-12` is not `nonce-a-1`.
        let is_tag = |rest: &str| !rest.starts_with(|next: char| next.is_ascii_digit());
        self.0.iter().filter_map(|text| text.strip_prefix(tag)).any(is_tag)
    }

    /// Whether it has `other`, and that is not just `own` cut short.
    pub(crate) fn has_foreign(&self, other: &str, own: &str) -> bool {
        !own.starts_with(other) && self.has(other)
    }
}
