//! Requests of the stateless era, which bring all their context with them.

use std::rc::Rc;

use serde::Deserialize;
use serde_json::{Value, json};

use super::context::Call;
use super::session::Session;
use super::{LogLevel, Server, catalog};
use crate::Revision;
use crate::message::{Id, Message, Request, RpcError, meta};

/// The methods whose complete results must say how they may be cached.
const CACHEABLE: [&str; 6] = [
    "server/discover",
    "tools/list",
    "prompts/list",
    "resources/list",
    "resources/templates/list",
    "resources/read",
];

/// Whether a request is to be served by the rules of the stateless era.
pub(super) fn applies(server: &Server, request: &Request) -> bool {
    let fields = &request.params["_meta"];
    let marked = fields.get(meta::VERSION).or(fields.get(meta::CAPABILITIES)).is_some();
    let only_era = server.newest(false).is_none() && request.method != "initialize";
    server.newest(true).is_some() && (marked || only_era || request.method == "server/discover")
}

pub(super) fn unsupported(server: &Server, requested: &str) -> RpcError {
    let others = server.revisions.iter().rev().map(|revision| revision.as_str());
    let supported: Vec<_> = others.filter(|version| *version != requested).collect();
    let message = format!("unsupported version {requested:?}; try {}", supported.join(", "));
    RpcError::new(RpcError::UNSUPPORTED_VERSION, message)
        .with_data(json!({"supported": supported, "requested": requested}))
}

/// The version that a request's `_meta` names, if that has all the required fields.
pub(super) fn version(params: &Value) -> Result<&str, RpcError> {
    let fields = &params["_meta"];
    let invalid = |key| Err(RpcError::invalid_params(format!("_meta lacks a valid {key:?}")));
    let Some(version) = fields[meta::VERSION].as_str() else { return invalid(meta::VERSION) };
    if !fields[meta::CAPABILITIES].is_object() {
        return invalid(meta::CAPABILITIES);
    }
    if Option::<LogLevel>::deserialize(&fields[meta::LOG_LEVEL]).is_err() {
        return invalid(meta::LOG_LEVEL);
    }
    Ok(version)
}

fn revision(server: &Server, params: &Value) -> Result<Revision, RpcError> {
    let version = version(params)?;
    let spoken = server.spoken(version).filter(|revision| revision.is_stateless());
    spoken.ok_or_else(|| unsupported(server, version))
}

/// Serves a stateless request. `session` is used only to send the response and for cancellation.
pub(super) fn serve(session: &Rc<Session>, request: Request) {
    let (id, route) = (request.id.clone(), session.server_wide.clone());
    match revision(&session.instance.server, &request.params) {
        Ok(revision) => session.spawn(route, None, revision, request, |call| answer(id, call)),
        Err(error) => drop(route.send(Message::response(id, Err(error)))),
    }
}

async fn answer(id: Id, call: Call) -> Result<Value, RpcError> {
    let cacheable = CACHEABLE.contains(&call.method.as_str());
    let mut result = match call.method.as_str() {
        "server/discover" => json!({
            "supportedVersions": call.server().revisions.iter().rev().collect::<Vec<_>>(),
            "capabilities": call.server().capabilities(call.revision),
        }),
        "subscriptions/listen" => call.session.instance.listeners.listen(id, &call).await?,
        _ => call.answer().await.map_err(in_this_era)?,
    };
    meta::set(&mut result, meta::SERVER_INFO, catalog::server_info());
    let fields = meta::object(&mut result);
    if *fields.entry("resultType").or_insert("complete".into()) == "complete" && cacheable {
        fields.entry("ttlMs").or_insert(0.into());
        fields.entry("cacheScope").or_insert("private".into());
    }
    Ok(result)
}

/// Maps "resource not found" to its stateless error code, so that a handler can use one code in
/// both eras.
fn in_this_era(error: RpcError) -> RpcError {
    match error.code {
        RpcError::RESOURCE_NOT_FOUND => RpcError { code: RpcError::INVALID_PARAMS, ..error },
        _ => error,
    }
}
