//! HAR files and OpenAPI documents as their tools save them.

use serde_json::{Value, json};
use sim_mcp::api::Document;
use sim_mcp::prelude::*;

use crate::api::{ORIGIN, send};

fn load(name: &str, contents: impl AsRef<[u8]>) -> Result<Document, String> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("body.txt"), "from a file").unwrap();
    std::fs::write(folder.path().join(name), contents).unwrap();
    Document::load(folder.path().join(name)).map_err(|error| error.to_string())
}

/// The body of the response, or else the warning that there is none.
fn ask(document: &Document, request: &str, body: &str) -> String {
    let response = std::cell::RefCell::new(String::new());
    let outcome = sim_core::run(0, || async {
        Harness::new(Server::new()).api(Api::document(ORIGIN, document)).start().await;
        response.replace(send(&format!("{request} HTTP/1.1"), body).await.unwrap());
    });
    let body = response.take().split_once("\r\n\r\n").unwrap().1.to_owned();
    outcome.findings.first().map_or(body, ToString::to_string)
}

fn entry(method: &str, target: &str, response: Value) -> Value {
    json!({"request": {"method": method, "url": format!("{ORIGIN}{target}")}, "response": response})
}

#[test]
fn a_har_answers_what_it_has_and_names_the_nearest_entry_otherwise() {
    let text = |text: &str| json!({"status": 200, "content": {"text": text}});
    let headers = [(":status", "200"), ("Content-Encoding", "br"), ("Content-Length", "1")];
    let headers = headers.map(|(name, value)| json!({"name": name, "value": value}));
    let encoded = json!({"text": "ZGVjb2RlZA==", "encoding": "base64", "size": 7.0});
    let mut post = entry("POST", "/find", text("found"));
    post["request"]["postData"] = json!({"text": r#"{"a": 1, "token": "[redacted]", "in": [2]}"#});
    let entries = [
        entry("GET", "/tea?b=2&a=%20", text("tea")),
        entry("GET", "/tea?b=2&a=%20", json!({"status": 500, "content": {}})),
        entry("GET", "/http2", json!({"status": 200, "headers": headers, "content": encoded})),
        entry(
            "GET",
            "/attached",
            json!({"status": 200, "content": {"_file": "body.txt", "size": -1}}),
        ),
        entry("GET", "/aborted", json!({"status": -1, "content": {"size": -1}})),
        entry("GET", "/bodiless", json!({"status": 200, "content": {"size": 9}})),
        post,
    ];
    let har = load("a.har", format!("\u{feff}{}", json!({"log": {"entries": entries}}))).unwrap();
    for (request, body, expected) in [
        ("GET /tea?a=+&b=2", "", "tea"),
        ("GET /http2", "", "decoded"),
        ("GET /attached", "", "from a file"),
        ("POST /find", r#"{"token":"any","a":1,"in":[2]}"#, "found"),
        ("POST /find", r#"{"token":"any","a":1,"in":[3]}"#, r#"[3],\"token\":\"[redacted]\"}""#),
        ("POST /find", r#"{"a":2}"#, r#"and not "{\"a\":2}""#),
        ("GET /tea?a=+&b=3", "", "the nearest entry is GET /tea?b=2&a=%20"),
        ("GET /aborted", "", "which got no response"),
        ("GET /bodiless", "", "whose body was not saved"),
    ] {
        let answer = ask(&har, request, body);
        assert!(answer.ends_with(expected), "{request}: {answer}");
    }
}

#[test]
fn an_openapi_document_answers_from_examples_and_schemas() {
    let yaml = "openapi: 3.1.0
servers: [{url: 'https://{region}.example.com/v1'}]
paths:
  /users/{id}: {get: {responses: {404: {}, 200: {content: {application/json: {schema: {$ref: '#/User'}}}}}}}
  /users/me: {get: {responses: {200: {content: {text/plain: {examples: {a: {value: me}}}}}}}}
User:
  allOf: [{properties: {name: {type: string, example: Tea}}}]
  properties: {age: {type: [integer, 'null'], minimum: 18}, boss: {$ref: '#/User'}}";
    let document = load("a.yaml", yaml).unwrap();
    assert_eq!(ask(&document, "GET /v1/users/me", ""), "me");
    let user: Value = serde_json::from_str(&ask(&document, "GET /v1/users/7?a=1", "")).unwrap();
    assert!(user["boss"]["name"] == "Tea" && user["age"].as_u64() >= Some(18), "{user}");
    assert!(
        ask(&document, "PUT /v1/users/me", "").ends_with("nearest operation is GET /v1/users/me")
    );
}

#[test]
fn a_schema_gives_a_choice_that_is_not_null_and_no_next_page() {
    let properties = json!({
        "seats": {"type": "array", "minItems": 2, "items": {"type": "boolean"}},
        "owner": {"oneOf": [{"type": "null"}, {"type": "string", "example": "Tea"}]},
        "next_cursor": {"type": "string"},
        "next": {"type": "string"},
    });
    let schema = json!({"properties": properties, "required": ["next"]});
    let response = json!({"content": {"application/json": {"schema": schema}}});
    let paths = json!({"/plans": {"get": {"responses": {"200": response}}}});
    let document = load("a.json", json!({"openapi": "3.1.0", "paths": paths}).to_string()).unwrap();
    let answer: Value = serde_json::from_str(&ask(&document, "GET /plans", "")).unwrap();
    assert_eq!(answer, json!({"seats": [false, false], "owner": "Tea", "next": null}));
}

#[test]
fn an_example_is_answered_as_the_last_page() {
    let page = |cursor: Value, has_more: bool| {
        let info = json!({"endCursor": cursor, "hasNextPage": has_more, "isLast": !has_more});
        json!({"next": cursor, "has_more": has_more, "info": info, "next_payment": "May", "paid": true})
    };
    let response = json!({"content": {"application/json": {"example": page("b".into(), true)}}});
    let paths = json!({"/plans": {"get": {"responses": {"200": response}}}});
    let document = load("a.json", json!({"openapi": "3.1.0", "paths": paths}).to_string()).unwrap();
    assert_eq!(ask(&document, "GET /plans", ""), page(Value::Null, false).to_string());
}

#[test]
fn a_damaged_file_is_refused_with_its_place() {
    let outside = entry("GET", "/", json!({"status": 200, "content": {"_file": "../secret"}}));
    let garbled = json!({"status": 200, "content": {"text": "?", "encoding": "base64"}});
    let har = |entry: Value| json!({"log": {"entries": [entry]}}).to_string().into();
    for (name, contents, complaint) in [
        ("a.har", har(entry("GET", "/", garbled)), "entry 1: a body is not Base64"),
        ("a.har", har(entry("GET", ":port", json!({}))), "entry 1: its URL is invalid"),
        ("a.yaml", b"openapi: 3.0.0\npaths: {/a: {$ref: '#/b'}}".to_vec(), "/a: the reference"),
        ("a.har", b"{\"log\":\n{\"entries\": [".to_vec(), "line 2"),
        ("a.har", br#"{"log": {"entries": [{}]}}"#.to_vec(), "missing field `request` at line 1"),
        ("a.har", har(outside), "entry 1: its body"),
        ("a.har", b"PK\x03\x04\xff".to_vec(), "unpack the file"),
        ("a.har", vec![b' '; (64 << 20) + 1], "limit of 64 MiB"),
        ("a.json", b"[]".to_vec(), "expected a HAR file"),
        ("a.yaml", b"openapi: 3.0.0\npaths: {}".to_vec(), "no operation"),
        ("a.yaml", b"a: [".to_vec(), "the YAML is damaged"),
    ] {
        let error = load(name, contents).unwrap_err();
        assert!(error.contains(name) && error.contains(complaint), "{error}");
    }
}
