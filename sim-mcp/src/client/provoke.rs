//! Sends invalid and unusual requests, to test the server rules that ordinary calls never reach.
//!
//! Nothing is judged here: the checker reads the answers from the wire. All of it happens in one
//! session or process of its own, so other clients are not disturbed.

#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures::{AsyncWriteExt, join};
use http::Method;
use http::header::ORIGIN;
use serde_json::{Value, json};
use sim_core::Node;
use sim_core::time::{Instant, sleep, timeout};

use super::link::Irregular;
use super::session::Session;
use super::wait::Deadline;
use super::{Builder, Client, Endpoint, Error, Habits};
use crate::check::{self, DRAINING, GRACE};
use crate::http::headers::{self, SESSION, VERSION};
use crate::message::{Message, meta};
use crate::peer::{self, CANCELLED};
use crate::{Revision, Transport};

/// A name under `.invalid` belongs to nobody, so no server can have allowed it on purpose.
const FOREIGN_ORIGIN: &str = "http://sim-mcp.invalid";
/// How much longer than a rule's time limit to wait, so that the checker sees a violation.
const MARGIN: Duration = Duration::from_secs(1);
/// Long enough for a server to have acted on what it has confirmed.
const SETTLING: Duration = Duration::from_millis(20);

/// Provokes the server at `endpoint`. It fails only if it cannot connect.
///
/// Call it on a node that does nothing else, once the faults have healed: the checker reports no
/// breach by that node. `call` holds the parameters of a `tools/call` that is safe to repeat.
/// Without one, the rules about logs stay untried.
pub(crate) async fn provoke(
    builder: Builder,
    endpoint: Endpoint,
    call: Option<&Value>,
) -> Result<(), Error> {
    let provoker = Provoker::connect(builder, endpoint).await?;
    let tools = provoker.read_lists().await;
    if let Some(call) = call {
        provoker.call_with_log_level(call).await;
    }
    if provoker.client.revision().is_stateless() {
        provoker.stateless_era(call, &tools).await;
    } else {
        provoker.handshake_era().await;
    }
    Ok(())
}

/// Cancels `call` and keeps reading until the server ends its stream, which our client normally
/// does not do. This is separate from [`provoke`] so that a finding there cannot hide a stream that
/// stays open.
pub(crate) async fn read_after_cancel(
    builder: Builder,
    endpoint: Endpoint,
    call: &Value,
) -> Result<(), Error> {
    let provoker = Provoker::connect(builder, endpoint).await?;
    let client = &provoker.client;
    if client.transport() == Some(Transport::StreamableHttp)
        && !client.revision().is_stateless()
        && let Some(took) = provoker.call_with_log_level(call).await
    {
        provoker.cancel_and_keep_reading(call, took).await;
    }
    client.close().await
}

/// Disconnects in the middle of a request's body, like a client that is killed.
pub(crate) async fn abandon_upload(url: &http::Uri) -> std::io::Result<()> {
    let address = format!("{}:{}", url.host().unwrap_or_default(), url.port_u16().unwrap_or(80));
    let mut stream = sim_net::TcpStream::connect(address.clone()).await?;
    let start = format!(
        "POST {} HTTP/1.1\r\nHost: {address}\r\nAccept: application/json, text/event-stream\r\n\
         Content-Type: application/json\r\nContent-Length: 100\r\n\r\n{{",
        url.path()
    );
    stream.write_all(start.as_bytes()).await?;
    sleep(SETTLING).await;
    Ok(())
}

struct Provoker {
    client: Client,
    session: Rc<Session>,
    /// How many irregular requests there have been.
    count: Cell<u32>,
}

impl Provoker {
    async fn connect(builder: Builder, endpoint: Endpoint) -> Result<Provoker, Error> {
        check::exempt(Node::current());
        let client = builder.habits(Habits::default()).connect(endpoint).await?;
        let session = client.state().current.borrow().session.clone();
        Ok(Provoker { client, session, count: Cell::new(0) })
    }

    fn declares(&self, capability: &str) -> bool {
        self.client.server()["capabilities"][capability].is_object()
    }

    /// Reads every page of each declared list, and returns the tools.
    async fn read_lists(&self) -> Vec<Value> {
        for (capability, method) in [
            ("prompts", "prompts/list"),
            ("resources", "resources/list"),
            ("resources", "resources/templates/list"),
        ] {
            if self.declares(capability) {
                let _ = self.client.list(method).await;
            }
        }
        if !self.declares("tools") {
            return Vec::new();
        }
        self.client.list_tools().await.unwrap_or_default()
    }

    /// Calls the tool with the log level set to `emergency`. Returns how long a success took.
    async fn call_with_log_level(&self, call: &Value) -> Option<Duration> {
        if self.client.set_log_level("emergency").await.is_ok() {
            sleep(SETTLING).await;
        }
        let started = Instant::now();
        self.client.request("tools/call", call.clone()).on_progress(drop).await.ok()?;
        Some(started.elapsed())
    }

    async fn handshake_era(&self) {
        self.ping_and_cancel_late().await;
        let ping = || self.request("ping", Value::Null);
        self.send(Irregular::post(ping()).with(ORIGIN, FOREIGN_ORIGIN)).await;
        if self.client.transport() != Some(Transport::StreamableHttp) {
            let _ = self.client.close().await;
            return;
        }
        match self.client.revision() {
            Revision::V2024_11_05 => {}
            Revision::V2025_03_26 => self.send(Irregular::batch(vec![ping(), ping()])).await,
            _ => self.send(Irregular::post(ping()).with(VERSION, "1999-01-01")).await,
        }
        self.send(Irregular::post(ping()).without(SESSION)).await;
        if self.client.close().await.is_ok() {
            sleep(SETTLING).await;
            self.send(Irregular::post(ping())).await;
        }
    }

    /// Cancels a ping that has been answered. To the server, this looks like a cancel that was sent
    /// before the response arrived.
    async fn ping_and_cancel_late(&self) {
        let pending = self.session.start("ping", Value::Null, peer::Options::default());
        let cancel = Message::notification(CANCELLED, json!({"requestId": pending.id()}));
        if self.session.finish(pending, Deadline::after(Some(GRACE + MARGIN))).await.is_ok() {
            match self.client.transport() {
                Some(_) => self.send(Irregular::post(cancel)).await,
                None => drop(self.session.link().send(cancel)),
            }
            sleep(SETTLING).await;
        }
    }

    async fn cancel_and_keep_reading(&self, call: &Value, took: Duration) {
        let request = self.request("tools/call", call.clone());
        let cancel = Message::notification(CANCELLED, json!({"requestId": request.id()}));
        let reading = self.session.link().send_irregular(Irregular::post(request));
        let cancelling = async {
            sleep((took / 2).max(SETTLING)).await;
            self.send(Irregular::post(cancel)).await;
        };
        let _ = join!(timeout(2 * took + DRAINING + MARGIN, reading), cancelling);
    }

    async fn stateless_era(&self, call: Option<&Value>, tools: &[Value]) {
        let _ = timeout(GRACE, self.client.watch_lists()).await;
        let method = if self.declares("tools") { "tools/list" } else { "server/discover" };
        let valid = self.stamped(Value::Null);
        let (mut unsupported, mut incomplete) = (valid.clone(), valid.clone());
        meta::set(&mut unsupported, meta::VERSION, "2999-01-01");
        meta::object(&mut incomplete["_meta"]).remove(meta::CAPABILITIES);
        for (method, params) in
            [(method, unsupported), (method, incomplete), ("sim-mcp/unknown", valid.clone())]
        {
            let _ = self.session.request(method, params, Deadline::after(Some(GRACE))).await;
        }
        let post = || Irregular::post(self.request(method, valid.clone()));
        self.send(post().with(ORIGIN, FOREIGN_ORIGIN)).await;
        self.send(post().with(headers::METHOD, "prompts/list")).await;
        if let Some(call) = call {
            self.mirror_an_argument_wrongly(call, tools).await;
        }
        if self.client.server()["supportedVersions"] == json!([self.client.revision()]) {
            self.send(Irregular::bare(Method::GET)).await;
            self.send(Irregular::bare(Method::DELETE)).await;
        }
        let _ = self.client.close().await;
    }

    async fn mirror_an_argument_wrongly(&self, call: &Value, tools: &[Value]) {
        let tool = tools.iter().find(|tool| tool["name"] == call["name"]);
        let mirrored = headers::mirror("tools/call", call, tool.map(|tool| &tool["inputSchema"]));
        let mut names = mirrored.into_iter().map(|(name, _)| name);
        if let Some(name) = names.find(|name| name.as_str().starts_with("mcp-param-")) {
            let request = self.request("tools/call", self.stamped(call.clone()));
            self.send(Irregular::post(request).with(name, "another value")).await;
        }
    }

    fn stamped(&self, mut params: Value) -> Value {
        self.session.stamp(self.client.revision(), &mut params);
        params
    }

    fn request(&self, method: &str, params: Value) -> Message {
        self.count.update(|count| count + 1);
        Message::request(&*format!("provocation-{}", self.count.get()), method, params)
    }

    async fn send(&self, request: Irregular) {
        let _ = timeout(GRACE + MARGIN, self.session.link().send_irregular(request)).await;
    }
}
