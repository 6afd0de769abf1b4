//! What the HTTP bridge must check itself, because the server behind it sees no headers.

use std::collections::BTreeMap;

use http::header::ORIGIN;
use http::request::Parts;
use http::{StatusCode, Uri};
use serde_json::Value;
use sim_core::Node;

use super::bridge::Answer;
use super::refuse;
use crate::Revision;
use crate::http::headers::{self, SESSION, VERSION};
use crate::http::serve::json;
use crate::message::{Message, Payload, Request, RpcError, meta};

fn bad_request<T>(reason: &str) -> Answer<T> {
    Err(refuse(StatusCode::BAD_REQUEST, reason).into())
}

/// The revision that the version header names, if it is there and known.
fn named_revision(head: &Parts) -> Option<Revision> {
    head.headers.get(VERSION)?.to_str().ok()?.parse().ok()
}

/// Refuses web pages other than those of this host.
pub(super) fn check_origin(head: &Parts) -> Answer<()> {
    let Some(origin) = head.headers.get(ORIGIN) else { return Ok(()) };
    match Uri::try_from(origin.as_bytes()).ok().as_ref().and_then(Uri::host) {
        Some("localhost" | "127.0.0.1" | "[::1]") => Ok(()),
        Some(host) if *host == *Node::current().name() => Ok(()),
        _ => Err(refuse(StatusCode::FORBIDDEN, "this origin is not allowed").into()),
    }
}

pub(super) fn parse(head: &Parts, content: &[u8]) -> Answer<Payload> {
    // Without a header the revision is taken to be the one that has batches.
    let has_batches = named_revision(head).is_none_or(|named| named == Revision::V2025_03_26);
    match Payload::parse(content) {
        Ok(Payload::Batch(_)) if !has_batches => bad_request("this revision has no batches"),
        Ok(payload) => Ok(payload),
        Err(malformed) => Err(json(StatusCode::BAD_REQUEST, &malformed.into_response()).into()),
    }
}

/// The session id of a request that needs one, if its version header is acceptable too.
pub(super) fn session_id(head: &Parts) -> Answer<&str> {
    if head.headers.contains_key(VERSION) && named_revision(head).is_none() {
        return bad_request("the protocol version is not supported");
    }
    match head.headers.get(SESSION) {
        Some(id) => Ok(id.to_str().unwrap_or_default()),
        None => bad_request("the session id is missing"),
    }
}

pub(super) fn is_stateless(head: &Parts, payload: &Payload) -> bool {
    let is_marked = |message: &Message| message.params()["_meta"].get(meta::VERSION).is_some();
    named_revision(head).is_some_and(Revision::is_stateless)
        || (!head.headers.contains_key(SESSION) && payload.messages().iter().any(is_marked))
}

/// Checks that a stateless request has its `_meta`, and that its headers agree with its body.
pub(super) fn check_mirror(
    head: &Parts,
    request: &Request,
    schemas: &BTreeMap<String, Value>,
) -> Answer<()> {
    let reject = |error| {
        let response = Message::response(request.id.clone(), Err(error));
        Err(json(StatusCode::BAD_REQUEST, &response).into())
    };
    let Request { method, params, .. } = request;
    let has_capabilities = params["_meta"][meta::CAPABILITIES].is_object();
    let Some(version) = params["_meta"][meta::VERSION].as_str().filter(|_| has_capabilities) else {
        return reject(RpcError::invalid_params("_meta lacks the version or the capabilities"));
    };
    let tool = params["name"].as_str().filter(|_| method == "tools/call");
    let mirrored = headers::mirror(method, params, tool.and_then(|tool| schemas.get(tool)));
    for (name, expected) in std::iter::once((VERSION, version.to_owned())).chain(mirrored) {
        if head.headers.get(&name).and_then(headers::decode).as_ref() != Some(&expected) {
            let reason = format!("the header {name} must be {expected:?}, as in the body");
            return reject(RpcError::new(RpcError::HEADER_MISMATCH, reason));
        }
    }
    Ok(())
}
