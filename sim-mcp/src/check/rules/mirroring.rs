//! The headers that mirror a stateless request, and how a server turns down a bad one.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;
use sim_core::Level;

use super::evidence::{VERSION_HEADER, carrier, error_code, has_one_client, meta_of, name, quote};
use super::results::listed_schemas;
use super::stateless::{
    advertised, answered, missing_meta, requests_omitting_meta, stateless_requests,
};
use crate::check::judge::Judge;
use crate::check::rule::{Check, Party, Rule, STATELESS_ERA, Source, Transports};
use crate::message::{RpcError, meta};
use crate::wire::{Head, History, SeenMessage, Side, Transport};

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "headers-mirror-body",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Client,
        transports: Transports::StreamableHttp,
        source: Source::Spec("basic/transports"),
        reason: "Headers repeat a request's version, method, name and marked arguments. Gateways \
                 route and authorise by the headers, while the server acts on the body.",
        check: Check::By(headers_mirror_body),
    },
    Rule {
        id: "rejects-per-table",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Server,
        transports: Transports::All,
        source: Source::Spec("basic/transports"),
        reason: "A request with wrong headers, missing `_meta`, an unsupported version or an \
                 unknown method is refused with the status, code and data laid down for that case. \
                 Clients go by them to correct the request or to change era.",
        check: Check::By(rejects_per_table),
    },
];

/// The text that a header stands for, which may be wrapped in Base64.
fn decoded<'a>(head: &'a Head, header: &str) -> Option<Cow<'a, str>> {
    let value = head.header(header)?;
    match value.strip_prefix("=?base64?").and_then(|rest| rest.strip_suffix("?=")) {
        Some(encoded) => String::from_utf8(STANDARD.decode(encoded).ok()?).ok().map(Cow::Owned),
        None => value.is_ascii().then_some(Cow::Borrowed(value)),
    }
}

fn mirrors(head: &Head, header: &str, value: &Value) -> bool {
    let text = decoded(head, header);
    match value {
        Value::Null => !head.headers.contains_key(header),
        Value::String(expected) => text.is_some_and(|text| text == *expected),
        Value::Bool(expected) => text.is_some_and(|text| text.parse() == Ok(*expected)),
        Value::Number(expected) => text.is_some_and(|text| text.parse().ok() == expected.as_f64()),
        // The argument breaks its schema, and has no form as a header.
        Value::Array(_) | Value::Object(_) => true,
    }
}

/// The first of the version, method and name headers that is missing or differs from the body.
fn wrong_header(head: &Head, request: &SeenMessage) -> Option<&'static str> {
    let name = match request.method() {
        Some("tools/call" | "prompts/get") => &request.params()["name"],
        Some("resources/read") => &request.params()["uri"],
        Some("tasks/get" | "tasks/update" | "tasks/cancel") => &request.params()["taskId"],
        _ => &Value::Null,
    };
    let version = meta_of(request, meta::VERSION);
    let pairs =
        [(VERSION_HEADER, version), ("mcp-method", &request.json["method"]), ("mcp-name", name)];
    let mut present = pairs.into_iter().filter(|(_, value)| value.is_string());
    present.find(|(header, value)| !mirrors(head, header, value)).map(|(header, _)| header)
}

/// The first `Mcp-Param-*` header that is missing or differs from its argument, among the arguments
/// that `schema` marks with `x-mcp-header`.
fn wrong_parameter(head: &Head, schema: &Value, arguments: &Value) -> Option<String> {
    schema["properties"].as_object()?.iter().find_map(|(key, property)| {
        match property["x-mcp-header"].as_str() {
            Some(name) => {
                let header = format!("mcp-param-{name}");
                (!mirrors(head, &header, &arguments[key])).then_some(header)
            }
            None => wrong_parameter(head, property, &arguments[key]),
        }
    })
}

fn headers_mirror_body(judge: &mut Judge<'_>) {
    let history = judge.history;
    for request in stateless_requests(judge) {
        let message = &history[request.message];
        let Some(post) = carrier(history, message) else { continue };
        // A probe that is sent over HTTP+SSE has no such headers.
        if post.transport == Some(Transport::Streamable) {
            let wrong = wrong_header(&post.request, message);
            judge.require(wrong.is_none(), message.blame(), || {
                mismatch(&post.request, wrong.unwrap_or_default(), message)
            });
        }
    }
    let sessions = judge.sessions().filter(|it| it.transport == Transport::Streamable);
    for session in sessions.filter(|session| has_one_client(history, session)) {
        // For each tool, its first listing, unless a later one changed its schema.
        let mut listed = BTreeMap::new();
        for message in history.all(&session.messages) {
            if message.from == Side::Server && message.method() == Some("tools/list") {
                for tool in message.json["result"]["tools"].as_array().into_iter().flatten() {
                    let schema = &tool["inputSchema"];
                    let entry =
                        listed.entry(tool["name"].as_str()).or_insert(Some((message, schema)));
                    *entry = entry.filter(|(_, first)| *first == schema);
                }
            } else if message.is("tools/call")
                && let Some(post) = carrier(history, message)
                && let Some(Some((listing, schema))) =
                    listed.get(&message.params()["name"].as_str())
                && let Some(header) =
                    wrong_parameter(&post.request, schema, &message.params()["arguments"])
            {
                let knew = history.knew(&listing.passage, message);
                judge.require(!knew, message.blame(), || mismatch(&post.request, &header, message));
            }
        }
    }
}

fn mismatch(head: &Head, header: &str, request: &SeenMessage) -> String {
    match head.header(header) {
        Some(value) => {
            format!("{header} is {}, unlike the body of {}", quote(value), name(request))
        }
        None => format!("{} lacks the header {header}", name(request)),
    }
}

fn rejects_per_table(judge: &mut Judge<'_>) {
    let history = judge.history;
    let omitting_meta: BTreeSet<_> =
        requests_omitting_meta(judge).map(|(request, _)| request.id).collect();
    let schemas = listed_schemas(judge, "inputSchema");
    let mut supported = BTreeMap::new();
    for (request, response) in answered(judge) {
        // The replicas behind a proxy may differ.
        if let Some(versions) =
            advertised(response).as_array().filter(|_| !history.is_proxy(response.sender()))
        {
            supported.insert(request.session, versions);
        }
        let version = meta_of(request, meta::VERSION);
        let unsupported = version.is_string()
            && supported.get(&request.session).is_some_and(|all| !all.contains(version));
        let head = carrier(history, request).map(|post| &post.request);
        // With no version header at all, a server may take the request for one of 2025-03-26.
        if head.is_some_and(|head| !head.headers.contains_key(VERSION_HEADER)) {
            continue;
        }
        let tool = (response.sender().index(), request.params()["name"].as_str());
        let schema = schemas.get(&tool).copied().flatten().filter(|_| request.is("tools/call"));
        let is_mismatched = head.is_some_and(|head| {
            let arguments = &request.params()["arguments"];
            wrong_header(head, request).is_some()
                || schema.is_some_and(|schema| wrong_parameter(head, schema, arguments).is_some())
        });
        let faults = [
            (is_mismatched, RpcError::HEADER_MISMATCH),
            (missing_meta(request).is_some(), RpcError::INVALID_PARAMS),
            (unsupported, RpcError::UNSUPPORTED_VERSION),
        ];
        let due = faults.into_iter().find(|(found, _)| *found).map(|(_, code)| code);
        let flaw = match error_code(response) {
            Some(code) => refusal_flaw(history, response, code, due),
            // A sound request that was served has not put the rule to the test.
            None if due.is_none() || omitting_meta.contains(&request.id) => continue,
            None => due.map(|code| format!("was served, not refused with {code}")),
        };
        judge.require(flaw.is_none(), response.blame(), || {
            format!("{} {}", name(request), flaw.unwrap_or_default())
        });
    }
}

/// What is wrong with an error response, given the code that the request's first fault calls for.
fn refusal_flaw(
    history: &History,
    response: &SeenMessage,
    code: i64,
    due: Option<i64>,
) -> Option<String> {
    let data = &response.json["error"]["data"];
    let (status, has_data) = match code {
        RpcError::HEADER_MISMATCH => (400, true),
        RpcError::MISSING_CAPABILITY => (400, data["requiredCapabilities"].is_object()),
        RpcError::UNSUPPORTED_VERSION => {
            (400, data["supported"].is_array() && data["requested"].is_string())
        }
        RpcError::METHOD_NOT_FOUND => (404, true),
        RpcError::INVALID_PARAMS if due == Some(code) => (400, true),
        // A request may have faults of its own that come first.
        RpcError::INVALID_PARAMS | RpcError::INTERNAL_ERROR => return None,
        _ => {
            let for_cause = carrier(history, response).is_some_and(|it| it.status > Some(400));
            return due
                .filter(|_| !for_cause)
                .map(|due| format!("was refused with {code}, not {due}"));
        }
    };
    // Once a stream has begun, its status is settled.
    let sent =
        carrier(history, response).filter(|_| response.event.is_none()).and_then(|it| it.status);
    match sent {
        _ if !has_data => Some(format!("was refused with {code} but without the data for it")),
        Some(sent) if sent != status => {
            Some(format!("was refused with {code} and the status {sent}, not {status}"))
        }
        _ => None,
    }
}
