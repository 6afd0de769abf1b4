//! Makes a HAR of a run's requests, without credentials or cookies.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::time::UNIX_EPOCH;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::REDACTED;
use crate::api::log::Exchange;
use crate::api::{ApiReply, ApiRequest};
use crate::fields;
use crate::scenario::{Secrets, is_secret_name};

/// Any other header of a request might be a credential, and a replay does not compare headers.
const KEPT_REQUEST_HEADERS: [&str; 2] = ["accept", "content-type"];
/// A field of a body holds a credential if its name ends in one of these. A plain `key`, or the
/// token of the next page, is data.
const SECRET_FIELDS: [&str; 14] = [
    "token",
    "jwt",
    "secretstring",
    "secret",
    "password",
    "passwd",
    "apikey",
    "accesskey",
    "privatekey",
    "secretkey",
    "credential",
    "assertion",
    "cookie",
    "authorization",
];
/// A name with one of these words is a pagination cursor, not a credential. The list is wider than
/// the test for a next page in `openapi`, since a request's `pageToken` or `syncToken` must be kept
/// too.
const CURSOR_WORDS: [&str; 5] = ["page", "next", "continuation", "sync", "cursor"];
/// A shorter value would be found in other text by chance.
const SHORTEST_SECRET: usize = 6;
/// Every environment variable of a program counts as a secret, unless its value is shorter than
/// this and so probably a setting, such as `info`.
const SHORTEST_VARIABLE: usize = 8;

/// The text of the file. `calls` are the tools that made the requests, with their arguments.
pub(crate) fn write(exchanges: &[Exchange], calls: &[(String, Value)], known: &Secrets) -> String {
    let answered = exchanges.iter().filter(|exchange| exchange.gap.is_none());
    let answered = Vec::from_iter(answered.filter_map(|it| Some((it, it.reply.as_ref()?))));
    let mut found: Vec<_> =
        answered.iter().flat_map(|(it, reply)| credentials(&it.request, reply)).collect();
    found.retain(|secret| secret.len() >= SHORTEST_SECRET);
    found.sort_by_key(|secret| Reverse(secret.len()));
    let hide = |text: &str| {
        let text = known.redact_longer(text, SHORTEST_VARIABLE);
        found.iter().fold(text, |text, secret| text.replace(secret, REDACTED))
    };
    let entries = answered.iter().map(|(exchange, reply)| entry(exchange, reply, &hide));
    let call = |(tool, arguments): &(String, Value)| {
        let mut arguments = arguments.clone();
        edit_texts(&mut arguments, "", &mut |_, text| *text = hide(text));
        json!({"tool": tool, "arguments": arguments})
    };
    let log = json!({
        "version": "1.2",
        "creator": {"name": "sim-mcp", "version": env!("CARGO_PKG_VERSION")},
        "entries": Vec::from_iter(entries),
        "_calls": Vec::from_iter(calls.iter().map(call)),
    });
    format!("{:#}\n", json!({"log": log}))
}

fn entry(exchange: &Exchange, reply: &ApiReply, hide: &dyn Fn(&str) -> String) -> Value {
    let request = &exchange.request;
    let headers = |all: &[(String, String)], is_kept: fn(&str) -> bool| -> Vec<Value> {
        let kept = all.iter().filter(|(name, _)| is_kept(name));
        kept.map(|(name, value)| json!({"name": name, "value": hide(value)})).collect()
    };
    let content = |bytes: &[u8], media_type: Option<&str>| {
        let mut content = json!({"mimeType": media_type.unwrap_or_default(), "size": bytes.len()});
        if std::str::from_utf8(bytes).is_ok() {
            content["text"] = hide_in_body(&redact_body(bytes), hide).into();
        } else {
            let hidden = bytes.utf8_chunks().flat_map(|chunk| {
                hide(chunk.valid()).into_bytes().into_iter().chain(chunk.invalid().to_vec())
            });
            (content["text"], content["encoding"]) =
                (BASE64_STANDARD.encode(Vec::from_iter(hidden)).into(), "base64".into());
        }
        content
    };
    let date = UNIX_EPOCH + sim_net::wall_clock::start() + exchange.start.time();
    let mut entry = json!({
        "startedDateTime": humantime::format_rfc3339_millis(date).to_string(),
        "time": 0,
        "request": {
            "method": request.method,
            "url": format!("{}{}", exchange.origin, hide(&shown_target(request))),
            "httpVersion": "HTTP/1.1",
            "headers": headers(&request.headers, |name| KEPT_REQUEST_HEADERS.contains(&name)),
            "cookies": [], "queryString": [], "headersSize": -1, "bodySize": -1,
        },
        "response": {
            "status": reply.status,
            "statusText": "",
            "httpVersion": "HTTP/1.1",
            "headers": headers(&reply.headers, |name| !is_secret_header(name)),
            "content": content(&reply.body, reply.header("content-type")),
            "cookies": [], "redirectURL": "", "headersSize": -1, "bodySize": -1,
        },
        "cache": {},
        "timings": {"send": 0, "wait": 0, "receive": 0},
    });
    if !request.body.is_empty() {
        entry["request"]["postData"] = content(&request.body, request.header("content-type"));
    }
    entry
}

/// JSON stays JSON, even if a secret is also one of its numbers or names.
fn hide_in_body(body: &str, hide: &dyn Fn(&str) -> String) -> String {
    let Ok(saved) = serde_json::from_str::<Value>(body) else { return hide(body) };
    let mut json = saved.clone();
    edit_texts(&mut json, "", &mut |_, text| *text = hide(text));
    if json == saved { body.into() } else { json.to_string() }
}

/// The credentials in one exchange. A server may repeat them anywhere.
fn credentials(request: &ApiRequest, reply: &ApiReply) -> Vec<String> {
    let mut found = Vec::new();
    let headers = request.headers.iter().chain(&reply.headers);
    for (name, value) in headers.filter(|(name, _)| is_secret_header(name)) {
        if name.ends_with("cookie") {
            let count = if name == "cookie" { usize::MAX } else { 1 };
            let cookies = value.split(';').take(count);
            found.extend(cookies.filter_map(|it| Some(it.split_once('=')?.1.to_owned())));
            continue;
        }
        let credential = value.rsplit(' ').next().unwrap_or_default();
        let basic =
            BASE64_STANDARD.decode(credential).ok().and_then(|it| String::from_utf8(it).ok());
        found.extend(basic.iter().filter_map(|pair| Some(pair.split_once(':')?.1.to_owned())));
        found.push(credential.to_owned());
    }
    let query = request.target.split_once('?').map_or("", |(_, query)| query);
    redact_form(query, &mut found);
    for body in [&request.body, &reply.body] {
        let body = String::from_utf8_lossy(body);
        redact_fields(&body, &mut found);
        found.extend(in_elements(&body));
        find_in_urls(&body.replace("\\u0026", "&").replace("&amp;", "&"), &mut found);
    }
    reply.headers.iter().for_each(|(_, value)| find_in_urls(value, &mut found));
    found
}

/// The texts of the XML elements whose names are those of credentials.
fn in_elements(text: &str) -> impl Iterator<Item = String> {
    let elements = text.split('<').skip(1).filter_map(|element| element.split_once('>'));
    let secret = elements.filter(|(name, _)| !name.starts_with('/') && is_secret_field(name));
    secret.map(|(_, text)| text.trim().to_owned())
}

/// Adds the signatures and tokens in the queries of the URLs that `text` holds.
fn find_in_urls(text: &str, found: &mut Vec<String>) {
    let words = text.split(|it: char| it.is_whitespace() || "\"'<>".contains(it));
    for (_, query) in words.filter(|word| word.contains(":/")).filter_map(|it| it.split_once('?')) {
        redact_form(query, found);
    }
}

/// The path and the query, without the credentials in the latter.
pub(crate) fn shown_target(request: &ApiRequest) -> String {
    match request.target.split_once('?') {
        Some((path, query)) => format!("{path}?{}", redact_form(query, &mut Vec::new())),
        None => request.target.clone(),
    }
}

/// A body as text, without the fields that hold credentials.
pub(crate) fn redact_body(bytes: &[u8]) -> String {
    redact_fields(&String::from_utf8_lossy(bytes), &mut Vec::new()).into_owned()
}

fn redact_fields<'a>(body: &'a str, found: &mut Vec<String>) -> Cow<'a, str> {
    let Ok(mut json) = serde_json::from_str::<Value>(body) else {
        let is_form = !body.contains([' ', '\n']);
        return if is_form { redact_form(body, found).into() } else { body.into() };
    };
    let before = found.len();
    edit_texts(&mut json, "", &mut |name, text| {
        if is_secret_field(name) {
            found.push(std::mem::replace(text, REDACTED.into()));
        }
    });
    if found.len() == before { body.into() } else { json.to_string().into() }
}

fn redact_form(form: &str, found: &mut Vec<String>) -> String {
    let is_secret = |name: &str| {
        let is_signature =
            matches!(fields::words(name).pop().as_deref(), Some("sig" | "signature"));
        is_secret_field(name) || is_signature || (is_secret_name(name) && !is_cursor(name))
    };
    let redact = |field: &str| match field.split_once('=') {
        Some((name, value)) if is_secret(name) => {
            found.extend([value.into(), percent_decode_str(value).decode_utf8_lossy().into()]);
            format!("{name}={REDACTED}")
        }
        _ => field.to_owned(),
    };
    Vec::from_iter(form.split('&').map(redact)).join("&")
}

/// Calls `edit` with each string in `value`, and the name of the field that holds it.
fn edit_texts(value: &mut Value, name: &str, edit: &mut dyn FnMut(&str, &mut String)) {
    match value {
        Value::String(text) => edit(name, text),
        Value::Array(items) => items.iter_mut().for_each(|item| edit_texts(item, name, edit)),
        Value::Object(all) => all.iter_mut().for_each(|(name, it)| edit_texts(it, name, edit)),
        _ => {}
    }
}

fn is_secret_header(name: &str) -> bool {
    (is_secret_name(name) || name.contains("session")) && !name.contains("idempoten")
}

fn is_secret_field(name: &str) -> bool {
    let joined = fields::words(name).concat();
    let is_data = is_cursor(name) && !joined.ends_with("accesstoken");
    SECRET_FIELDS.iter().any(|ending| joined.ends_with(ending)) && !is_data
}

fn is_cursor(name: &str) -> bool {
    fields::words(name).iter().any(|word| CURSOR_WORDS.contains(&word.as_str()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_found_in_replies_of_any_form() {
        let found = |body: &str| {
            let mut reply = ApiReply::json(200, &Value::Null);
            reply.body = body.into();
            credentials(&ApiRequest::default(), &reply).join(" ")
        };
        for body in [
            "<Keys> <SecretAccessKey>s3cret</SecretAccessKey></Keys>",
            r#"{"download_url": "https://example.com/a?x=1\u0026token=s3cret"}"#,
            r#"{"page_access_token": "s3cret"}"#,
            r#"{"refreshJwt": "s3cret"}"#,
        ] {
            assert!(found(body).contains("s3cret"), "{body}");
        }
        assert_eq!(found(r#"{"nextPageToken": "a", "url": "https://example.com/?q=b"}"#), "");
    }
}
