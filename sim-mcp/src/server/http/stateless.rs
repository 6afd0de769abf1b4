//! Streamable HTTP without sessions: each POST stands alone.

use std::rc::Rc;

use http::StatusCode;
use http::request::Parts;

use super::style::Style;
use super::{Refusal, Response, Stream, header};
use crate::Revision;
use crate::http::body::Body;
use crate::http::headers::{self, VERSION};
use crate::http::serve::respond;
use crate::message::{Id, Malformed, Message, Payload, Request, RpcError};
use crate::peer::Peer;
use crate::server::instance::Instance;
use crate::server::session::Session;
use crate::server::{Server, stateless};

pub(super) async fn post(
    instance: &Rc<Instance>,
    head: &Parts,
    payload: Payload,
) -> Result<Response, Refusal> {
    let request = match payload {
        Payload::Single(Message::Request(request)) => request,
        Payload::Single(Message::Notification(_)) => {
            return Ok(respond(StatusCode::ACCEPTED, Body::empty()));
        }
        _ => {
            let reason = "the stateless era has no batches and no responses from clients";
            return Err(Refusal::new(StatusCode::BAD_REQUEST, reason));
        }
    };
    let id = request.id.clone();
    check_headers(&instance.server, head, &request)
        .map_err(|error| Refusal::bad_request(Malformed { id: Some(id.clone()), error }))?;
    let style = Style::choose(instance.server.replies, Revision::V2026_07_28, &request.method);
    let (stream, response) = Stream::stateless(instance, style);
    let session = Rc::new(Session::unlisted(instance, stream));
    let connection = Connection { peer: session.peer.clone(), id };
    stateless::serve(&session, request);
    Ok(response.await.map(|body| body.on_drop(move || drop(connection))))
}

/// Cancels a request when its client disconnects, before or after the head of the response.
struct Connection {
    peer: Peer,
    id: Id,
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.peer.cancel(&self.id);
    }
}

fn check_headers(server: &Server, head: &Parts, request: &Request) -> Result<(), RpcError> {
    let mismatch = |name, expected: &str| {
        let message = format!("the header {name} must be {expected:?}, as in the body");
        Err(RpcError::new(RpcError::HEADER_MISMATCH, message))
    };
    let version = stateless::version(&request.params)?;
    if header(head, &VERSION) != Some(version) {
        return mismatch(VERSION, version);
    }
    let tool = request.params["name"].as_str().filter(|_| request.method == "tools/call");
    let schema = tool.and_then(|tool| server.catalog.input_schema(tool));
    for (name, expected) in headers::mirror(&request.method, &request.params, schema) {
        let sent = head.headers.get(&name).and_then(headers::decode);
        if !sent.is_some_and(|sent| {
            sent == expected || headers::is_same_number(&name, &sent, &request.params, schema)
        }) {
            return mismatch(name, &expected);
        }
    }
    Ok(())
}
