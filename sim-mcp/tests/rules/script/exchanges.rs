//! The steps of HTTP exchanges. Each exchange has a name and a connection of its own.

use super::stage::{Action, Head};
use super::{Hop, Script, Transport, complete};
use crate::messages::{SESSION, V2025_06_18, VERSION, Value, meta_key};

const JSON: &str = "application/json";
const EVENTS: &str = "text/event-stream";

impl Script {
    fn request(mut self, name: &str, method: &str, body: String) -> Self {
        let Hop { client, server, transport, revision, session, is_agreed } = self.here();
        self.exchanges.insert(name.to_owned(), self.current);
        let head =
            Head { line: format!("{method} /mcp HTTP/1.1"), headers: Vec::new(), body: Some(body) };
        let script = self.step(Action::Request { name: name.to_owned(), client, server, head });
        let script = script.header("host", server);
        let script = if is_agreed && revision >= V2025_06_18 {
            script.header(VERSION, revision.as_str())
        } else {
            script
        };
        match (session, transport) {
            (Some(session), Transport::HttpSse) => {
                script.target(&format!("/messages?session={session}"))
            }
            (Some(session), _) => script.header(SESSION, &session),
            (None, _) => script,
        }
    }

    /// The client POSTs any text.
    pub(crate) fn post_text(self, name: &str, body: &str) -> Self {
        let script = self.request(name, "POST", body.to_owned()).header("content-type", JSON);
        script.header("accept", &format!("{JSON}, {EVENTS}"))
    }

    pub(crate) fn post(self, name: &str, message: Value) -> Self {
        let message = complete(&self.here(), message);
        let params = &message["params"];
        let script = self.post_text(name, &message.to_string());
        let Some(version) = params["_meta"][meta_key("protocolVersion")].as_str() else {
            return script;
        };
        let script = script
            .header(VERSION, version)
            .header("mcp-method", message["method"].as_str().unwrap());
        match params["name"].as_str().or(params["uri"].as_str()) {
            Some(name) => script.header("mcp-name", name),
            None => script,
        }
    }

    pub(crate) fn get(self, name: &str) -> Self {
        self.request(name, "GET", String::new()).header("accept", EVENTS)
    }

    /// A GET that resumes after the event `cursor`.
    pub(crate) fn resume(self, name: &str, cursor: &str) -> Self {
        self.get(name).header("last-event-id", cursor)
    }

    pub(crate) fn delete(self, name: &str) -> Self {
        self.request(name, "DELETE", String::new())
    }

    /// Opens the stream of HTTP+SSE, and names the endpoint of `session` on it.
    pub(crate) fn open_endpoint(mut self, session: &str) -> Self {
        let name = self.here().stream();
        self = self.get(&name).target("/sse").stream(&name);
        self.hops[self.current].session = Some(session.to_owned());
        self.raw(&name, &format!("event: endpoint\ndata: /messages?session={session}\n\n"))
    }

    fn respond(self, name: &str, status: u16, body: Option<String>) -> Self {
        let head = Head { line: format!("HTTP/1.1 {status} Status"), headers: Vec::new(), body };
        self.step(Action::Respond { name: name.to_owned(), head })
    }

    /// The server answers with no body.
    pub(crate) fn status(self, name: &str, status: u16) -> Self {
        self.respond(name, status, Some(String::new()))
    }

    /// The server answers with any body, labelled as JSON.
    pub(crate) fn body(self, name: &str, status: u16, body: impl ToString) -> Self {
        self.respond(name, status, Some(body.to_string())).header("content-type", JSON)
    }

    pub(crate) fn json(self, name: &str, message: Value) -> Self {
        let message = self.completed(name, message);
        self.body(name, 200, message)
    }

    /// The server answers with the head of an event stream.
    pub(crate) fn stream(self, name: &str) -> Self {
        self.respond(name, 200, None)
            .header("content-type", EVENTS)
            .header("x-accel-buffering", "no")
    }

    /// The server writes any text on a stream.
    pub(crate) fn raw(self, name: &str, text: &str) -> Self {
        let text = format!("{:x}\r\n{text}\r\n", text.len());
        self.step(Action::Write { name: name.to_owned(), by_server: true, text })
    }

    pub(crate) fn event(self, name: &str, message: Value) -> Self {
        let message = self.completed(name, message);
        self.raw(name, &format!("event: message\ndata: {message}\n\n"))
    }

    pub(crate) fn event_with_id(self, name: &str, id: &str, message: Value) -> Self {
        let message = self.completed(name, message);
        self.raw(name, &format!("id: {id}\ndata: {message}\n\n"))
    }

    /// An event with an id and empty data.
    pub(crate) fn prime(self, name: &str, id: &str) -> Self {
        self.raw(name, &format!("id: {id}\ndata:\n\n"))
    }

    /// The server ends a stream in good order.
    pub(crate) fn end(self, name: &str) -> Self {
        self.raw(name, "")
    }

    fn completed(&self, name: &str, message: Value) -> Value {
        complete(&self.hops[self.exchanges[name]], message)
    }

    fn last_head(&mut self) -> &mut Head {
        match self.steps.last_mut() {
            Some((Action::Request { head, .. } | Action::Respond { head, .. }, _)) => head,
            _ => panic!("the last step wrote no head"),
        }
    }

    /// Sets a header of the request or response in the last step.
    pub(crate) fn header(self, name: &'static str, value: &str) -> Self {
        let mut script = self.without(name);
        script.last_head().headers.push((name, value.to_owned()));
        script
    }

    pub(crate) fn without(mut self, name: &str) -> Self {
        self.last_head().headers.retain(|(other, _)| *other != name);
        self
    }

    /// Sends the request in the last step somewhere else.
    pub(crate) fn target(mut self, target: &str) -> Self {
        let line = &mut self.last_head().line;
        *line = format!("{} {target} HTTP/1.1", line.split(' ').next().unwrap());
        self
    }
}
