//! Makes up arguments that fit a JSON Schema.

use regex_syntax::hir::{Class, Hir, HirKind};
use serde_json::{Map, Value, json};

/// Free text is this and a number, which differs from call to call.
pub(super) const MARK: &str = "sample-";
/// A schema is a peer's, so it may be endless or vast.
const DEEPEST: usize = 32;
const MOST_VALUES: usize = 2000;
const MOST_BYTES: usize = 32 << 20;
const LONGEST_TEXT: u64 = 10_000;

/// Text by its `format`, or by the last word of its name.
const TEXTS: [(&[&str], &str); 10] = [
    (&["uri", "url", "iri", "uri-reference"], "http://example.invalid/"),
    (&["email", "idn-email"], "user@example.com"),
    (&["date-time", "datetime", "timestamp"], "2025-01-01T12:00:00Z"),
    (&["date"], "2025-01-01"),
    (&["timezone", "tz"], "UTC"),
    (&["duration"], "PT1S"),
    (&["uuid", "uuid4"], "00000000-0000-4000-8000-000000000001"),
    (&["hostname", "idn-hostname"], "example.invalid"),
    (&["ipv4"], "192.0.2.1"),
    (&["ipv6"], "2001:db8::1"),
];

/// The mark of a call. All are equally long, so that each fits where one does.
pub(super) fn mark(number: usize) -> String {
    format!("{MARK}{:02}", number % 100)
}

/// `value` with the mark of this call in its free text.
pub(super) fn marked(value: &Value, number: usize) -> Value {
    let text = value.to_string().replace(&mark(0), &mark(number));
    serde_json::from_str(&text).unwrap_or_else(|_| value.clone())
}

/// The arguments to try for a tool: those that it requires, and then all.
pub(super) fn arguments(schema: &Value) -> Vec<Value> {
    // Each value may copy most of the schema.
    let budget = MOST_VALUES.min(MOST_BYTES / schema.to_string().len());
    let make = |is_full| {
        let value = Maker { root: schema, is_full, budget }.value(schema, "", 0);
        if value.is_object() { value } else { json!({}) }
    };
    let mut attempts = vec![make(false), make(true)];
    attempts.dedup();
    attempts
}

/// The arguments that a prompt requires, from its list of them.
pub(super) fn prompt_arguments(list: &Value) -> Value {
    let required = list.as_array().into_iter().flatten().filter(|it| it["required"] == true);
    required.filter_map(|it| Some((it["name"].as_str()?, mark(0)))).collect()
}

struct Maker<'a> {
    root: &'a Value,
    /// Whether to fill in the optional arguments that have no default.
    is_full: bool,
    budget: usize,
}

impl Maker<'_> {
    fn value(&mut self, schema: &Value, name: &str, depth: usize) -> Value {
        let mut flat = Map::new();
        self.flatten(schema, &mut flat, depth);
        let schema = Value::Object(flat);
        let given =
            [&schema["const"], &schema["default"], &schema["enum"][0], &schema["examples"][0]];
        if let Some(value) = given.into_iter().find(|value| !value.is_null()) {
            return value.clone();
        }
        let types =
            schema["type"].as_array().map_or(std::slice::from_ref(&schema["type"]), |it| it);
        match types.iter().find(|it| *it != "null").map(Value::as_str) {
            _ if depth >= DEEPEST || self.budget == 0 => Value::Null,
            None => Value::Null,
            Some(Some("boolean")) => false.into(),
            Some(Some("integer")) => number(&schema, name, true),
            Some(Some("number")) => number(&schema, name, false),
            Some(Some("array")) => self.array(&schema, name, depth),
            Some(Some("object")) => self.object(&schema, depth),
            Some(None) if schema["properties"].is_object() => self.object(&schema, depth),
            Some(_) => text(&schema, name).into(),
        }
    }

    /// Gathers the keywords of `schema`, of what it refers to, and of one of its alternatives.
    fn flatten(&mut self, schema: &Value, flat: &mut Map<String, Value>, depth: usize) {
        let Some(keywords) = schema.as_object().filter(|_| depth < DEEPEST && self.budget > 0)
        else {
            return;
        };
        self.budget -= 1;
        for (keyword, value) in keywords {
            match (flat.get_mut(keyword), value) {
                (Some(Value::Object(old)), Value::Object(new)) => old.extend(new.clone()),
                (Some(Value::Array(old)), Value::Array(new)) if keyword == "required" => {
                    old.extend(new.iter().cloned());
                }
                (Some(_), _) => {}
                (None, _) => drop(flat.insert(keyword.clone(), value.clone())),
            }
        }
        let root = self.root;
        let referred = schema["$ref"].as_str().and_then(|it| root.pointer(it.strip_prefix('#')?));
        let branches = |keyword| schema[keyword].as_array().into_iter().flatten();
        let one_of = |keyword| branches(keyword).find(|branch| branch["type"] != "null");
        let parts = branches("allOf").chain(one_of("anyOf")).chain(one_of("oneOf"));
        for part in referred.into_iter().chain(parts) {
            self.flatten(part, flat, depth + 1);
        }
    }

    fn object(&mut self, schema: &Value, depth: usize) -> Value {
        let required =
            schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let all = schema["properties"].as_object().filter(|_| self.is_full && depth == 0);
        let optional = all.into_iter().flatten().filter(|(_, it)| it["default"].is_null());
        let names = required.chain(optional.map(|(name, _)| name.as_str()));
        names.map(|name| (name, self.value(&schema["properties"][name], name, depth + 1))).collect()
    }

    fn array(&mut self, schema: &Value, name: &str, depth: usize) -> Value {
        let tuple = schema["prefixItems"].as_array().or(schema["items"].as_array());
        // Deep down, an empty list is what ends a recursive schema.
        let usual = tuple.map_or(u64::from(depth < 3), |tuple| tuple.len() as u64);
        let length = bounded(usual, &schema["minItems"], &schema["maxItems"]);
        let item = |index| tuple.and_then(|tuple| tuple.get(index)).unwrap_or(&schema["items"]);
        let mut items = Vec::new();
        for index in 0..length {
            let Some(left) = self.budget.checked_sub(1) else { break };
            self.budget = left;
            items.push(self.value(item(index), name, depth + 1));
        }
        items.into()
    }
}

fn bounded(usual: u64, least: &Value, most: &Value) -> usize {
    let most = most.as_u64().unwrap_or(u64::MAX);
    usual.max(least.as_u64().unwrap_or(0)).min(most).min(LONGEST_TEXT) as usize
}

/// The last word of a name in snake, kebab or camel case.
fn last_word(name: &str) -> String {
    let is_hump =
        |(at, it): &(usize, char)| it.is_uppercase() && name[..*at].ends_with(char::is_lowercase);
    let hump = name.char_indices().rfind(is_hump).map_or(0, |(at, _)| at);
    name[hump..].rsplit(['_', '-']).next().unwrap_or_default().to_lowercase()
}

/// A small number, though large enough for a duration or a count to leave room for a fault.
fn number(schema: &Value, name: &str, is_whole: bool) -> Value {
    let usual = match last_word(name).as_str() {
        "ms" | "millis" | "milliseconds" => 200.0,
        "steps" | "count" => 2.0,
        _ => 1.0,
    };
    let bound = |keyword: &str| schema[keyword].as_f64();
    let (above, below) = (bound("exclusiveMinimum"), bound("exclusiveMaximum"));
    let (least, most) = (bound("minimum").or(above), bound("maximum").or(below));
    let step = bound("multipleOf").filter(|step| *step > 0.0).or(is_whole.then_some(1.0));
    let fits = |value: &f64| {
        least.is_none_or(|least| *value >= least && Some(*value) != above)
            && most.is_none_or(|most| *value <= most && Some(*value) != below)
    };
    let gap = step.unwrap_or(1.0);
    let middle = least.zip(most).map(|(least, most)| least.midpoint(most));
    let candidates =
        [Some(usual), least, least.map(|it| it + gap), most, most.map(|it| it - gap), middle];
    let on_step = |value: f64| step.map_or(value, |step| (value / step).ceil() * step);
    let value = candidates.into_iter().flatten().map(on_step).find(fits).unwrap_or(usual);
    if value.fract() == 0.0 { (value as i64).into() } else { value.into() }
}

fn text(schema: &Value, name: &str) -> String {
    let known = |key: &str| TEXTS.iter().find(|(keys, _)| keys.contains(&key)).map(|it| it.1);
    let formatted = match schema["format"].as_str() {
        Some("time") => Some("12:00:00Z"),
        format => format.and_then(known),
    };
    let patterned = || schema["pattern"].as_str().and_then(matching);
    if let Some(text) = formatted.map(String::from).or_else(patterned) {
        return text;
    }
    let usual = match last_word(name).as_str() {
        "nonce" => format!("{{nonce}} {}", mark(0)),
        "time" => "12:00".into(),
        word => known(word).map_or(mark(0), String::from),
    };
    let length = bounded(usual.len() as u64, &schema["minLength"], &schema["maxLength"]);
    usual.chars().chain(std::iter::repeat('x')).take(length).collect()
}

/// A short text that a regular expression matches.
fn matching(pattern: &str) -> Option<String> {
    shortest(&regex_syntax::parse(pattern).ok()?)
}

fn shortest(pattern: &Hir) -> Option<String> {
    let text = match pattern.kind() {
        HirKind::Empty | HirKind::Look(_) => String::new(),
        HirKind::Literal(literal) => String::from_utf8_lossy(&literal.0).into(),
        HirKind::Class(Class::Unicode(class)) => {
            let has =
                |it: &char| class.iter().any(|range| (range.start()..=range.end()).contains(it));
            ['a', '1', 'A'].into_iter().find(has).or(Some(class.iter().next()?.start()))?.into()
        }
        HirKind::Class(Class::Bytes(class)) => char::from(class.iter().next()?.start()).into(),
        HirKind::Repetition(repetition) => {
            let part = shortest(&repetition.sub)?;
            let length = part.len() as u64 * u64::from(repetition.min);
            (length <= LONGEST_TEXT).then(|| part.repeat(repetition.min as usize))?
        }
        HirKind::Capture(group) => shortest(&group.sub)?,
        HirKind::Concat(parts) => parts.iter().map(shortest).collect::<Option<_>>()?,
        HirKind::Alternation(branches) => branches.iter().find_map(shortest)?,
    };
    Some(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The value made for a required property of this name.
    fn made(name: &str, property: Value) -> Value {
        let definitions = json!({
            "color": {"enum": ["red", "green"]},
            "loop": {"$ref": "#/$defs/loop"},
            "tree": {"properties": {"kids": {"type": "array", "items": {"$ref": "#/$defs/tree"}}}, "required": ["kids"]},
        });
        let schema =
            json!({"properties": {name: property}, "required": [name], "$defs": definitions});
        arguments(&schema)[0][name].take()
    }

    #[test]
    fn values_fit_their_schemas() {
        let pair = json!([{"properties": {"a": {"const": 1}}, "required": ["a"]}, {"properties": {"b": {"type": "boolean"}}, "required": ["b"]}]);
        let cases = [
            (json!({"$ref": "#/$defs/color"}), json!("red")),
            (json!({"$ref": "#/$defs/tree"}), json!({"kids": [{"kids": []}]})),
            (json!({"anyOf": [{"type": "null"}, {"type": "integer", "minimum": 5}]}), json!(5)),
            (json!({"allOf": pair}), json!({"a": 1, "b": false})),
            (json!({"type": ["null", "string"], "default": "given"}), json!("given")),
            (json!({"type": "null"}), json!(null)),
            (json!({"type": "integer", "exclusiveMinimum": 1}), json!(2)),
            (json!({"type": "integer", "exclusiveMaximum": 0}), json!(-1)),
            (json!({"type": "integer", "minimum": 7, "multipleOf": 5}), json!(10)),
            (json!({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}), json!(0.5)),
            (json!({"type": "string", "format": "date"}), json!("2025-01-01")),
            (json!({"type": "string", "format": "time"}), json!("12:00:00Z")),
            (json!({"type": "string", "maxLength": 3}), json!("sam")),
            (json!({"type": "string", "minLength": 11}), json!("sample-00xx")),
            (json!({"pattern": r"^(?:ID|KEY)-[A-Z]{2}(\d+)(?-u:[b-c])x?$"}), json!("ID-AA1b")),
            (json!({"pattern": "(a{9999}){9999}"}), json!("sample-00")),
            (json!({"type": "array", "minItems": 2, "items": {"type": "number"}}), json!([1, 1])),
            (json!({"type": "array", "prefixItems": [{"const": 1}, {"const": 2}]}), json!([1, 2])),
        ];
        for (schema, value) in cases {
            assert_eq!(made("value", schema.clone()), value, "{schema}");
        }
    }

    #[test]
    fn a_name_hints_at_its_value() {
        assert_eq!(made("baseURL", json!({"type": "string"})), "http://example.invalid/");
        assert_eq!(made("source_timezone", json!({"type": "string"})), "UTC");
        assert_eq!(made("delayMs", json!({"type": "integer"})), 200);
    }

    #[test]
    fn an_endless_schema_gives_a_bounded_value() {
        assert_eq!(made("value", json!({"$ref": "#/$defs/loop"})), "sample-00");
        let list = |items| json!({"type": "array", "minItems": u64::MAX, "items": items});
        assert!(made("value", list(list(list(json!({}))))).to_string().len() < 100_000);
        let large = json!({"default": "x".repeat(1 << 20)});
        assert!(made("value", list(large)).as_array().unwrap().len() < 32);
        assert_eq!(arguments(&json!("no schema")), [json!({})]);
    }

    #[test]
    fn optional_arguments_are_a_second_attempt() {
        let schema = json!({"properties": {"query": {}, "limit": {"default": 9}}});
        let attempts: Vec<_> = arguments(&schema).iter().map(|it| marked(it, 7)).collect();
        assert_eq!(attempts, [json!({}), json!({"query": "sample-07"})]);
    }
}
