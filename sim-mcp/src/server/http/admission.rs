//! The checks that a request passes before its message is looked at.

use std::net::IpAddr;

use http::header::{ACCEPT, CONTENT_TYPE, HOST, ORIGIN};
use http::request::Parts;
use http::{StatusCode, Uri};
use sim_core::Node;

use super::{Refusal, header};
use crate::message::Payload;
use crate::server::Server;

/// Checks `Host` and `Origin`, to block requests from web pages, including DNS rebinding.
pub(super) fn check_origin(server: &Server, head: &Parts) -> Result<(), Refusal> {
    for name in [HOST, ORIGIN] {
        let Some(value) = header(head, &name) else { continue };
        let uri = value.parse::<Uri>().unwrap_or_default();
        let host = uri.host().unwrap_or_default();
        let allowed = server.hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(host))
            || match host.trim_matches(['[', ']']).parse::<IpAddr>() {
                // An IP address is safe as `Host`, since rebinding needs a name. As `Origin` it may
                // be anybody's page, so only loopback is allowed.
                Ok(address) => name == HOST || address.is_loopback(),
                Err(_) => host.eq_ignore_ascii_case("localhost") || Node::find(host).is_some(),
            };
        if !allowed {
            let reason = format!("the {name} {value:?} is not allowed");
            return Err(Refusal::new(StatusCode::FORBIDDEN, reason));
        }
    }
    Ok(())
}

pub(super) fn check_accept(head: &Parts, needed: &[&str]) -> Result<(), Refusal> {
    let lines = || head.headers.get_all(ACCEPT).iter().filter_map(|line| line.to_str().ok());
    let accepts = |kind: &&str| {
        lines().flat_map(|line| line.split(',')).any(|range| is(range, kind) || is(range, "*/*"))
    };
    if !head.headers.contains_key(ACCEPT) || needed.iter().all(accepts) {
        return Ok(());
    }
    Err(Refusal::new(
        StatusCode::NOT_ACCEPTABLE,
        format!("Accept must list {}", needed.join(" and ")),
    ))
}

pub(super) fn payload(head: &Parts, body: &[u8]) -> Result<Payload, Refusal> {
    if !header(head, &CONTENT_TYPE).is_some_and(|kind| is(kind, "application/json")) {
        let reason = "Content-Type must be application/json";
        return Err(Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, reason));
    }
    Payload::parse(body).map_err(Refusal::bad_request)
}

/// Compares media types, leaving out parameters.
fn is(text: &str, kind: &str) -> bool {
    text.split(';').next().is_some_and(|named| named.trim().eq_ignore_ascii_case(kind))
}
