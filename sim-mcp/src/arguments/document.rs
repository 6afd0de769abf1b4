//! A whole schema, with its references and patterns looked up once.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::pattern::{self, Pattern};

/// The largest schema, as JSON text.
const MAX_BYTES: usize = 1 << 20;
/// How many subschemas may apply to one value, and how deeply they may nest. A validator visits
/// them all, and a few references that each name the next one twice make billions.
const MAX_APPLIED: usize = 10_000;
const MAX_NESTING: usize = 64;

#[derive(Debug)]
pub(super) struct Document {
    pub(super) root: Value,
    /// The JSON pointer of each `#anchor` and each `$id`.
    names: BTreeMap<String, String>,
    patterns: BTreeMap<String, Option<Pattern>>,
}

impl Document {
    pub(super) fn new(root: &Value) -> Result<Self, String> {
        if root.to_string().len() > MAX_BYTES {
            return Err(format!("the schema is larger than {MAX_BYTES} bytes"));
        }
        let root = &with_strict_patterns(root.clone());
        let mut document =
            Self { root: root.clone(), names: BTreeMap::new(), patterns: BTreeMap::new() };
        let mut references = Vec::new();
        document.index(root, "", &mut references);
        let mut counts = BTreeMap::new();
        for reference in references {
            if document.applied_by_reference(reference, 0, &mut counts).is_none() {
                return Err(format!(
                    "the schema's reference {reference:?} leads back to itself, or to more than \
                     {MAX_APPLIED} subschemas for one value"
                ));
            }
        }
        Ok(document)
    }

    /// The subschema that a `$ref` names.
    pub(super) fn resolve(&self, reference: &str) -> Option<&Value> {
        let reference = percent_decode_str(reference).decode_utf8().ok()?;
        if let Some(pointer) = self.names.get(&*reference) {
            return self.root.pointer(pointer);
        }
        let (id, pointer) = reference.split_once('#')?;
        let base = if id.is_empty() { "" } else { self.names.get(id)? };
        self.root.pointer(base)?.pointer(pointer)
    }

    /// A pattern of the schema, unless its syntax is beyond the generator.
    pub(super) fn pattern(&self, source: &str) -> Option<&Pattern> {
        self.patterns.get(source)?.as_ref()
    }

    fn index<'a>(&mut self, value: &'a Value, pointer: &str, references: &mut Vec<&'a str>) {
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            self.index(item, &format!("{pointer}/{index}"), references);
        }
        for (key, member) in value.as_object().into_iter().flatten() {
            match (key.as_str(), member) {
                ("$ref" | "$dynamicRef", Value::String(reference)) => references.push(reference),
                ("$anchor" | "$dynamicAnchor", Value::String(anchor)) => {
                    self.names.insert(format!("#{anchor}"), pointer.into());
                }
                ("$id", Value::String(id)) => {
                    self.names.insert(id.clone(), pointer.into());
                }
                ("pattern", Value::String(source)) => self.add_pattern(source),
                ("patternProperties", Value::Object(members)) => {
                    members.keys().for_each(|source| self.add_pattern(source));
                }
                _ => {}
            }
            self.index(member, &child_pointer(pointer, key), references);
        }
    }

    fn add_pattern(&mut self, source: &str) {
        self.patterns.entry(source.into()).or_insert_with(|| Pattern::parse(source));
    }

    /// How many subschemas `reference` applies to one value, or `None` if that is past the limits.
    fn applied_by_reference<'a>(
        &'a self,
        reference: &'a str,
        nesting: usize,
        counts: &mut BTreeMap<&'a str, usize>,
    ) -> Option<usize> {
        if let Some(count) = counts.get(reference) {
            return Some(*count);
        }
        // The validator reports a reference that leads nowhere.
        let target = self.resolve(reference).unwrap_or(&Value::Null);
        let count = self.applied(target, nesting, counts)?;
        counts.insert(reference, count);
        Some(count)
    }

    fn applied<'a>(
        &'a self,
        schema: &'a Value,
        nesting: usize,
        counts: &mut BTreeMap<&'a str, usize>,
    ) -> Option<usize> {
        if nesting > MAX_NESTING {
            return None;
        }
        let mut count = 1;
        if let Some(reference) = schema["$ref"].as_str() {
            count += self.applied_by_reference(reference, nesting + 1, counts)?;
        }
        let lists = ["allOf", "anyOf", "oneOf"].map(|keyword| schema[keyword].as_array());
        let singles = ["not", "if", "then", "else"].map(|keyword| schema.get(keyword));
        for part in lists.into_iter().flatten().flatten().chain(singles.into_iter().flatten()) {
            count += self.applied(part, nesting + 1, counts)?;
        }
        (count <= MAX_APPLIED).then_some(count)
    }
}

fn with_strict_patterns(mut value: Value) -> Value {
    if let Some(Value::String(source)) = value.get_mut("pattern")
        && !jsonschema_regex::is_valid_ecma_regex(source)
    {
        *source = pattern::strict(source);
    }
    match value {
        Value::Array(items) => items.into_iter().map(with_strict_patterns).collect(),
        Value::Object(members) => {
            members.into_iter().map(|(key, member)| (key, with_strict_patterns(member))).collect()
        }
        other => other,
    }
}

/// The JSON pointer of the member `key` of the object at `parent`.
pub(super) fn child_pointer(parent: &str, key: &str) -> String {
    format!("{parent}/{}", key.replace('~', "~0").replace('/', "~1"))
}
