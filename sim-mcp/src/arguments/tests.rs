use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Arguments, Style, Tag};

fn tag(number: u64) -> Tag {
    Tag { text: format!("call-{number:02}"), number }
}

/// The schema of a tool whose one required argument, `name`, is described by `property`.
fn requiring(name: &str, property: &Value) -> Value {
    let node = json!({"$ref": "#/$defs/expression"});
    let sum = json!({"properties": {"left": node, "right": node}, "required": ["left", "right"]});
    let children = json!({"type": "array", "items": {"$ref": "#/$defs/tree"}});
    let definitions = json!({
        "two words": {"type": "integer"},
        "anchored": {"$anchor": "count", "type": "integer"},
        "named": {"$id": "urn:example:named", "type": "boolean", "$defs": {"one": {"const": 1}}},
        "tree": {"properties": {"children": children}, "required": ["children"]},
        "expression": {"oneOf": [{"type": "object", "allOf": [sum]}, {"type": "integer"}]},
        "endless": {"type": "object", "properties": {"next": {"$ref": "#/$defs/endless"}}, "required": ["next"]},
    });
    json!({"type": "object", "properties": {name: property}, "required": [name], "$defs": definitions})
}

fn generate(schema: &Value, style: Style, number: u64) -> Option<Value> {
    Arguments::new(schema).unwrap().generate(style, &tag(number))
}

fn value(property: Value, style: Style, number: u64) -> Value {
    generate(&requiring("value", &property), style, number).unwrap()["value"].take()
}

/// The values of the first `count` calls.
fn values(property: Value, style: Style, count: u64) -> Value {
    let arguments = Arguments::new(&requiring("value", &property)).unwrap();
    (0..count).map(|it| arguments.generate(style, &tag(it)).unwrap()["value"].take()).collect()
}

#[test]
fn every_style_satisfies_awkward_schemas() {
    let (text, integer) = (json!({"type": "string"}), json!({"type": "integer"}));
    let properties = json!([
        {"type": "string", "pattern": "^[A-Z]+$", "minLength": 30},
        {"type": "string", "pattern": "^(?!0)[0-9]+$"},
        {"type": "string", "pattern": r"^(?=.*[A-Z])(?=.*\d)(?=.*[a-z]).{8,}$"},
        {"type": "string", "pattern": r"^(?:ID|KEY)-[A-Z]{2}(\d+)(-[a-f]{8})?$", "maxLength": 8},
        {"type": "string", "pattern": "^[α-ω]{2}[+/]$"},
        {"type": "string", "pattern": r"^(a|b)\1$", "examples": ["aa"]},
        {"type": "string", "format": "uri", "pattern": "^https://"},
        {"type": "string", "format": "uri", "pattern": "^s3://[a-z]+$"},
        {"type": "string", "format": "email", "maxLength": 10},
        {"type": "string", "minLength": 1, "default": ""},
        {"type": "string", "maxLength": 2},
        {"const": null},
        {"type": "null"},
        {"enum": [null, "a"]},
        {"allOf": [{"enum": [1, 2, 3]}, {"enum": [3, 4]}]},
        {"type": "object", "minProperties": 2, "additionalProperties": text},
        {"type": "object", "minProperties": 1, "properties": {"a": text}, "additionalProperties": false},
        {"type": "object", "minProperties": 2, "propertyNames": {"pattern": "^[A-Z]+$"}},
        {"minProperties": 1, "patternProperties": {"^x-": integer}, "additionalProperties": false},
        {"type": "object", "required": ["n"], "additionalProperties": integer},
        {"properties": {"a": text, "b": text}, "required": ["a"], "dependentRequired": {"a": ["b"]}},
        {"properties": {"a": text, "b": text}, "oneOf": [{"required": ["a"]}, {"required": ["b"]}]},
        {"properties": {"a": text, "b": text}, "not": {"required": ["a", "b"]}},
        {"properties": {"a": text, "b": false, "c": {"not": {}}}, "maxProperties": 2},
        {"properties": {"a/b~": {"pattern": "^[0-9]$"}}, "required": ["a/b~"]},
        {"required": ["a"], "if": {"required": ["a"]}, "then": {"properties": {"a": integer}, "required": ["b"]}},
        {"type": "array", "contains": integer, "minContains": 2},
        {"type": "array", "items": {"enum": ["a", "b", "c"]}, "minItems": 2, "uniqueItems": true},
        {"type": "array", "items": text, "minItems": 3, "uniqueItems": true},
        {"type": "array", "prefixItems": [integer, text], "items": false, "minItems": 2},
        {"allOf": [{"type": "integer", "minimum": 1}, {"minimum": 5}]},
        {"allOf": [{"properties": {"n": integer}, "required": ["n"]}, {"properties": {"n": {"title": "n"}}}]},
        {"allOf": [{"type": "number", "multipleOf": 4}, {"type": "integer", "multipleOf": 6}]},
        {"type": "integer", "not": {"enum": [0, 1, 2, 3]}},
        {"type": "number", "minimum": 0.123, "maximum": 0.123},
        {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 0.001},
        {"type": "number", "minimum": 1e300},
        {"anyOf": [{"type": "integer", "minimum": 2, "maximum": 1}, {"type": "null"}]},
        {"$ref": "#/$defs/two%20words"},
        {"$ref": "#count"},
        {"$ref": "urn:example:named"},
        {"$ref": "urn:example:named#/$defs/one"},
        {"$ref": "#/$defs/tree"},
        {"$ref": "#/$defs/expression"},
        true,
    ]);
    for property in properties.as_array().unwrap() {
        let schema = requiring("value", property);
        let (arguments, judge) =
            (Arguments::new(&schema).unwrap(), jsonschema::validator_for(&schema).unwrap());
        for (style, number) in Style::ALL.iter().flat_map(|style| [(style, 0), (style, 7)]) {
            let generated = arguments.generate(*style, &tag(number));
            let is_valid = generated.as_ref().is_some_and(|it| judge.is_valid(it));
            assert!(is_valid, "{style:?} {number} of {property}: {generated:?}");
        }
    }
}

#[test]
fn every_format_is_valid_and_differs_between_calls() {
    let formats = "uri uri-reference iri uri-template email hostname date-time date time duration \
                   uuid ipv4 ipv6 json-pointer relative-json-pointer regex byte unheard-of";
    for format in formats.split_whitespace() {
        let all = values(json!({"type": "string", "format": format}), Style::Plain, 30);
        let distinct: BTreeSet<_> = all.as_array().unwrap().iter().map(Value::as_str).collect();
        assert_eq!(distinct.len(), 30, "{format}: {all}");
    }
}

#[test]
fn values_differ_between_calls_and_numbers_stay_small() {
    let cases = [
        (json!({"type": "string"}), json!(["call-00", "call-01", "call-02"])),
        (json!({"type": "string", "maxLength": 2}), json!(["00", "01", "02"])),
        (json!({"type": "string", "minLength": 10}), json!(["call-00-xx", "call-01-xx"])),
        (json!({"pattern": "^[a-z0-9-]+$"}), json!(["call-00", "call-01"])),
        (json!({"pattern": r"\.json$"}), json!(["call-00.json", "call-01.json"])),
        (json!({"pattern": "^notes/"}), json!(["notes/call-00", "notes/call-01"])),
        (json!({"pattern": "^[A-Z]{2}$"}), json!(["AA", "BA", "CA"])),
        (json!({"pattern": r"^[A-Z][\w-.]$"}), json!(["Aa", "Ba"])),
        (json!({"pattern": r"^(?P<n>[.-\d])\:\-[\-]\.$"}), json!(["1:--.", "2:--."])),
        (json!({"type": "boolean"}), json!([true, false, true])),
        (json!({"enum": [null, "a", "b"]}), json!(["a", "b", "a"])),
        (json!({"oneOf": [{"const": "a"}, {"const": "b"}]}), json!(["a", "b", "a"])),
        (json!({"type": ["null", "integer"], "default": 500}), json!([1, 2, 3])),
        (json!({"type": "number", "minimum": -9e15, "maximum": 9e15}), json!([1, 2, 3])),
        (json!({"type": "integer", "minimum": -1, "maximum": 2}), json!([1, 2, 0, -1, 1])),
        (json!({"type": "integer", "exclusiveMaximum": 0}), json!([-1, -2, -3])),
        (json!({"type": "integer", "minimum": 7, "multipleOf": 5}), json!([10, 15, 20])),
        (json!({"type": "number", "minimum": 0, "maximum": 1}), json!([0.01, 0.02, 0.03])),
        (json!({"type": "number", "multipleOf": 0.1}), json!([1, 1.1, 1.2])),
        (json!({"items": {}, "minItems": 2}), json!([["call-00", "call-00-x1"]])),
        (json!({"additionalProperties": {}}), json!([{"key0": "call-00"}])),
    ];
    for (property, expected) in cases {
        let count = expected.as_array().unwrap().len() as u64;
        assert_eq!(values(property.clone(), Style::Plain, count), expected, "{property}");
    }
}

#[test]
fn a_name_suggests_a_kind_of_string() {
    let cases = [
        ("baseURL", "http://example.invalid/1"),
        ("source_timezone", "Europe/London"),
        ("timeZone", "Europe/London"),
        ("start-date", "2025-01-02"),
        ("timestamp", "2025-01-02T12:01:00Z"),
        ("time", "12:01"),
        ("update", "call-01"),
        ("nonce", "call-01"),
    ];
    for (name, expected) in cases {
        let schema = requiring(name, &json!({"type": "string"}));
        assert_eq!(generate(&schema, Style::Plain, 1).unwrap()[name], expected);
    }
}

#[test]
fn each_style_chooses_its_fields() {
    let properties = json!({
        "query": {"type": "string"},
        "steps": {"type": "integer", "default": 5},
        "labels": {"type": "array"},
    });
    let schema = json!({"properties": properties, "required": ["query"]});
    let cases = [
        (Style::Plain, json!({"query": "call-02"})),
        (Style::Suggested, json!({"query": "call-02", "steps": 5})),
        (Style::Optional, json!({"query": "call-02", "steps": 3, "labels": ["call-02"]})),
        (Style::Unicode, json!({"query": "ñ日本🙂 call-02 é世界🦀"})),
        (Style::Edge, json!({"query": "", "steps": 0, "labels": []})),
    ];
    for (style, expected) in cases {
        assert_eq!(generate(&schema, style, 2), Some(expected), "{style:?}");
    }
}

#[test]
fn suggestions_are_used_where_they_are_valid() {
    let description = "The user's city (e.g., 'Oslo', \"St John's\" or `Rio de Janeiro`).";
    let city = json!({"type": "string", "default": "Bern", "description": description});
    let cities = json!(["Bern", "Oslo", "St John's", "Rio de Janeiro"]);
    assert_eq!(values(city, Style::Suggested, 4), cities);
    let size =
        json!({"type": "integer", "maximum": 50, "default": 99, "description": "`a` or `20`"});
    assert_eq!(value(size, Style::Suggested, 0), 20);
    let empty = json!({"type": "string", "minLength": 1, "default": ""});
    assert_eq!(value(empty, Style::Suggested, 0), "call-00");
}

#[test]
fn edges_are_bounds_that_are_not_huge() {
    let range = |min: i64, max: i64| json!({"type": "integer", "minimum": min, "maximum": max});
    assert_eq!(values(range(-5, 10), Style::Edge, 3), json!([-5, 0, 10]));
    assert_eq!(values(range(1, 86_400), Style::Edge, 2), json!([1, 1]));
    assert_eq!(values(range(1000, 2000), Style::Edge, 2), json!([1000, 1001]));
}

#[test]
fn one_free_string_is_large() {
    let text = json!({"type": "string"});
    let properties = json!({
        "a": {"type": "string", "pattern": "^[a-z0-9-]+$"},
        "b": {"type": "string", "maxLength": 12},
        "c": text,
        "d": text,
        "e": {"type": "array", "items": {"type": "integer"}, "maxItems": 150},
    });
    let schema = json!({"properties": properties, "required": ["a", "b", "c", "d", "e"]});
    let large = generate(&schema, Style::Large, 3).unwrap();
    assert_eq!([&large["a"], &large["b"], &large["d"]], ["call-03", "call-03 é世界🦀", "call-03"]);
    let body = large["c"].as_str().unwrap();
    assert!(body.starts_with("call-03 ") && (199_000..201_000).contains(&body.len()));
    assert!(body.chars().count() < body.len() / 2);
    assert_eq!(large["e"].as_array().unwrap().len(), 150);
}

#[test]
fn an_optional_string_takes_the_text_if_no_required_string_can() {
    let schema = |kind| json!({"properties": {"n": {"type": "integer"}, "note": {"type": kind}}, "required": ["n"]});
    let with_text = generate(&schema("string"), Style::Unicode, 0).unwrap();
    assert!(!with_text["note"].as_str().unwrap().is_ascii());
    assert_eq!(generate(&schema("boolean"), Style::Unicode, 0), Some(json!({"n": 1})));
}

#[test]
fn older_dialects_are_read_without_a_label() {
    let tuple = json!({"type": "array", "items": [{"const": 1}, {"const": 2}]});
    let schema = json!({"properties": {"value": tuple}, "required": ["value"]});
    assert_eq!(generate(&schema, Style::Plain, 0), Some(json!({"value": [1, 2]})));
    let above = json!({"type": "integer", "minimum": 4, "exclusiveMinimum": true});
    let schema = json!({"properties": {"value": above}, "required": ["value"]});
    assert_eq!(generate(&schema, Style::Plain, 0), Some(json!({"value": 5})));
}

#[test]
fn a_schema_that_needs_too_much_or_allows_nothing_gives_nothing() {
    let array = |count: u64, items| json!({"type": "array", "minItems": count, "items": items});
    let properties = [
        json!(false),
        json!({"not": {}}),
        json!({"$ref": "#/$defs/endless"}),
        json!({"type": "string", "minLength": u64::MAX}),
        json!({"type": "string", "minLength": 3, "maxLength": 2}),
        json!({"type": "string", "pattern": "^(a{200}){200}$"}),
        json!({"type": "object", "minProperties": u64::MAX}),
        array(u64::MAX, json!({})),
        array(100, array(60_000, json!({}))),
        array(1000, json!({"const": "x".repeat(100_000)})),
    ];
    for property in properties {
        assert_eq!(generate(&requiring("value", &property), Style::Plain, 0), None);
    }
    assert_eq!(generate(&json!({"type": "string"}), Style::Large, u64::MAX), None);
}

#[test]
fn an_unusable_schema_is_refused_with_the_reason() {
    let link = |index: usize| json!({"$ref": format!("#/$defs/{index}")});
    let doubling =
        (0..30).map(|it| (it.to_string(), json!({"anyOf": [link(it + 1), link(it + 1)]})));
    let cases = [
        (json!(null), "the schema is invalid: null"),
        (json!({"properties": {"a": {"type": "text"}}}), "invalid at /properties/a/type"),
        (json!({"$ref": "#/$defs/missing"}), "/$defs/missing"),
        (json!({"$ref": "http://example.invalid/schema"}), "http://example.invalid/schema"),
        (json!({"allOf": [{"$ref": "#"}]}), "leads back to itself"),
        (json!({"$defs": doubling.collect::<Value>()}), "more than 10000 subschemas"),
        (json!({"title": "x".repeat(2 << 20)}), "larger than 1048576 bytes"),
    ];
    for (schema, reason) in cases {
        let error = Arguments::new(&schema).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn given_arguments_are_judged_with_their_formats() {
    fn shareable<T: Clone + Send + Sync>(value: T) -> T {
        value
    }
    let arguments =
        shareable(Arguments::new(&requiring("day", &json!({"format": "date"}))).unwrap());
    assert!(arguments.accepts(&json!({"day": "2025-03-01"})));
    assert!(!arguments.accepts(&json!({"day": "soon"})));
    assert!(!arguments.accepts(&json!({})));
}
