//! The strings and numbers in a call's arguments or result, and what their names suggest.

use serde_json::{Value, json};

const ID_WORDS: [&str; 4] = ["id", "uuid", "guid", "handle"];
const NAME_WORDS: [&str; 16] = [
    "key", "name", "username", "title", "slug", "uri", "url", "email", "user", "account", "item",
    "sku", "source", "from", "query", "pattern",
];
const PATH_WORDS: [&str; 9] =
    ["path", "file", "filename", "filepath", "dir", "directory", "folder", "source", "destination"];
/// A field whose name starts with one of these is a destination, not the thing that a call is
/// about.
const TARGET_WORDS: [&str; 5] = ["new", "to", "target", "destination", "recipient"];
const AMOUNT_WORDS: [&str; 8] =
    ["amount", "quantity", "qty", "count", "unit", "credit", "point", "cent"];

/// One string or number. An item of a list has the name of the list.
pub(crate) struct Field<'a> {
    /// Where it is, as a JSON pointer.
    pub pointer: String,
    pub value: &'a Value,
    /// The words of its name.
    pub words: Vec<String>,
}

impl Field<'_> {
    fn ends_with(&self, words: &[&str]) -> bool {
        self.words.last().is_some_and(|word| words.contains(&word.as_str()))
    }

    pub(crate) fn is_id(&self) -> bool {
        self.ends_with(&ID_WORDS)
    }

    pub(crate) fn is_path(&self) -> bool {
        self.value.is_string() && self.ends_with(&PATH_WORDS)
    }

    pub(crate) fn is_amount(&self) -> bool {
        self.value.is_number() && self.ends_with(&AMOUNT_WORDS)
    }

    /// Whether it names a thing, as an id, a name or a path does.
    pub(crate) fn is_reference(&self) -> bool {
        self.is_id() || self.is_path() || self.ends_with(&NAME_WORDS) || self.ends_with(&["to"])
    }

    /// Whether it names the thing that the call is about.
    fn is_key(&self) -> bool {
        let starts_with =
            |words: &[&str]| self.words.first().is_some_and(|it| words.contains(&&**it));
        (self.is_reference() || starts_with(&["old"])) && !starts_with(&TARGET_WORDS)
    }
}

/// All the fields of `value`.
pub(crate) fn of(value: &Value) -> Vec<Field<'_>> {
    fn collect<'a>(value: &'a Value, pointer: String, name: &str, all: &mut Vec<Field<'a>>) {
        match value {
            Value::Object(members) => members.iter().for_each(|(name, member)| {
                let escaped = name.replace('~', "~0").replace('/', "~1");
                collect(member, format!("{pointer}/{escaped}"), name, all);
            }),
            Value::Array(items) => (0..).zip(items).for_each(|(index, item): (usize, _)| {
                collect(item, format!("{pointer}/{index}"), name, all);
            }),
            Value::String(_) | Value::Number(_) => {
                all.push(Field { pointer, value, words: words(name) });
            }
            Value::Null | Value::Bool(_) => {}
        }
    }
    let mut all = Vec::new();
    collect(value, String::new(), "", &mut all);
    all
}

/// The fields of `arguments` that identify what the call is about. If no field's name suggests
/// that, and there is only one field besides amounts, that field is the key.
pub(crate) fn keys(arguments: &Value) -> Vec<Field<'_>> {
    let mut all = of(arguments);
    if all.iter().any(Field::is_key) {
        all.retain(Field::is_key);
    } else {
        all.retain(|field| !field.is_amount());
        all.truncate(usize::from(all.len() == 1));
    }
    all
}

/// The words of a name in any convention, in lower case and in the singular.
pub(crate) fn words(name: &str) -> Vec<String> {
    let singular = |word: &str| match (word.strip_suffix("ies"), word.strip_suffix('s')) {
        (Some(stem), _) => format!("{stem}y"),
        (_, Some(stem)) if stem.len() > 1 && !stem.ends_with(['s', 'u']) => stem.to_owned(),
        _ => word.to_owned(),
    };
    heck::AsSnakeCase(name).to_string().split('_').map(singular).collect()
}

/// What the result of a tool or a resource says. Text that holds JSON is parsed.
pub(crate) fn content(result: &Value) -> Value {
    fn parsed(value: &Value) -> Value {
        match value {
            Value::String(text) if text.trim_start().starts_with(['{', '[']) => {
                serde_json::from_str(text).map_or_else(|_| value.clone(), |inner| parsed(&inner))
            }
            Value::Array(items) => items.iter().map(parsed).collect(),
            Value::Object(members) => {
                members.iter().map(|(name, member)| (name.clone(), parsed(member))).collect()
            }
            _ => value.clone(),
        }
    }
    if result["structuredContent"].is_object() {
        return parsed(&result["structuredContent"]);
    }
    match result["content"].as_array().or(result["contents"].as_array()) {
        Some(blocks) => blocks.iter().map(|it| parsed(it.get("text").unwrap_or(it))).collect(),
        None => parsed(&crate::check::answer(result)),
    }
}

/// Like [`content`], plus an `ids` field with the ids found in prose such as "created note #3".
pub(crate) fn content_with_ids(result: &Value) -> Value {
    let content = content(result);
    let texts = of(&content).into_iter().filter_map(|field| field.value.as_str());
    let sentences = texts.filter(|text| text.contains(' '));
    let tokens =
        sentences.flat_map(|text| text.split(|it: char| !it.is_alphanumeric() && it != '-'));
    let ids: Vec<_> = tokens
        .filter(|token| token.contains(|it: char| it.is_ascii_digit()) && !is_our_text(token))
        .map(str::to_owned)
        .collect();
    json!([content, {"ids": ids}])
}

/// The text that names the thing with this number.
pub(crate) fn key_text(key: u32) -> String {
    format!("key-{key}")
}

/// The text that a call writes. It holds its key, so that a search or an edit finds it.
pub(crate) fn value_text(key: u32, value: u32) -> String {
    format!("key-{key}-value-{value}")
}

/// Whether `text` holds a key, a value or a tag that we made up.
pub(crate) fn is_our_text(text: &str) -> bool {
    let text = text.to_lowercase();
    let mut after_keys = text.split("key-").skip(1);
    text.contains("nonce-") || after_keys.any(|it| it.starts_with(|it: char| it.is_ascii_digit()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_known_by_name_or_by_being_alone() {
        let pointers =
            |arguments| Vec::from_iter(keys(&arguments).into_iter().map(|it| it.pointer));
        let entities = json!({"entities": [{"entityName": "a", "entityType": "b"}]});
        assert_eq!(pointers(entities), ["/entities/0/entityName"]);
        assert_eq!(pointers(json!({"source": "a", "destination": "b"})), ["/source"]);
        assert_eq!(pointers(json!({"note_ids": [1], "new_name": "b"})), ["/note_ids/0"]);
        assert_eq!(pointers(json!({"seat": 1, "quantity": 2})), ["/seat"]);
        assert!(pointers(json!({"a": 1, "b": 2})).is_empty());
    }

    #[test]
    fn ids_are_found_in_json_and_in_sentences() {
        let ids = |text: &str| {
            let content = content_with_ids(&json!({"content": [{"text": text}]}));
            Vec::from_iter(of(&content).iter().filter(|it| it.is_id()).map(|it| it.value.clone()))
        };
        assert_eq!(ids(r#"{"note": {"noteId": 7}}"#), [json!(7)]);
        assert_eq!(ids("Saved key-1 as #12."), [json!("12")]);
    }
}
