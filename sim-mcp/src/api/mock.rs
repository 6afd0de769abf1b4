//! The user's own program behind an API.

use std::time::Duration;

use sim_core::time::timeout;
use sim_core::{Finding, Node};
use sim_net::process::Command;

use super::message::{header_map, headers_of};
use super::{Api, ApiReply, ApiRequest};
use crate::harness::Role;
use crate::http::pool::Pool;

/// A mock on a host of its own.
#[derive(Clone, Copy)]
pub(super) struct Mock(pub Node);

impl Mock {
    pub(super) fn start(command: Command, index: usize) -> Mock {
        let command = command.name(Role::Mock(index).to_string());
        Mock(command.env("PORT", Api::PORT.to_string()).keep_stdin_open().start().node())
    }

    /// The error says what it did instead of listening.
    pub(super) async fn ready(self, limit: Duration) -> Result<(), Finding> {
        let listening = self.0.spawn(sim_net::listening(address())).abort_on_drop();
        let problem = match timeout(limit, listening).await {
            Ok(Ok(Ok(()))) => return Ok(()),
            Ok(_) => "exited before it listened",
            Err(_) => "did not listen",
        };
        let (name, port) = (self.0.name(), Api::PORT);
        let message =
            format!("{name} {problem} on port {port}, which {{port}} and $PORT stand for");
        Err(Finding::unsupported(message).with_party(name))
    }

    /// The mock's reply, or `None` if it broke the connection. It acts even if this is dropped.
    pub(super) async fn answer(self, request: ApiRequest) -> Option<ApiReply> {
        // On the mock's own node, since it may listen on loopback alone.
        let reply = self.0.spawn(ask(request)).named("request to the mock").await.ok().flatten();
        if !self.0.is_up() {
            let name = self.0.name();
            Finding::unsupported(format!("{name} has exited")).with_party(name).fail();
        }
        reply
    }
}

fn address() -> String {
    format!("localhost:{}", Api::PORT)
}

async fn ask(request: ApiRequest) -> Option<ApiReply> {
    let builder = http::Request::builder().method(&*request.method).uri(&request.target);
    let mut sent = builder.body(request.body.into()).ok()?;
    *sent.headers_mut() = header_map(&request.headers);
    if !matches!(&*request.method, "GET" | "HEAD" | "OPTIONS") {
        // Small servers read this header without looking whether it is there.
        let length = bytes::Bytes::len(sent.body());
        sent.headers_mut().insert(http::header::CONTENT_LENGTH, length.into());
    }
    let connection = Pool::new(address(), 0).connection(sent.method()).await.ok()?;
    let (head, body) = connection.send(sent).await.ok()?.into_parts();
    let (status, headers) = (head.status.as_u16(), headers_of(&head.headers));
    Some(ApiReply { status, headers, body: body.read_to_end().await.ok()? })
}
