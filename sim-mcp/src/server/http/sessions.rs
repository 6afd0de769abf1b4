//! Streamable HTTP with sessions.

use std::rc::Rc;

use http::request::Parts;
use http::{HeaderValue, StatusCode};

use super::streams::Streams;
use super::style::Style;
use super::{Endpoint, Refusal, Response, admission, header};
use crate::Revision;
use crate::http::body::Body;
use crate::http::headers::{LAST_EVENT_ID, SESSION, VERSION};
use crate::http::serve::respond;
use crate::message::{Malformed, Message, Payload, Request};
use crate::server::session::{Session, negotiate};

impl Endpoint {
    pub(super) async fn post_in_session(
        &self,
        head: &Parts,
        payload: Payload,
    ) -> Result<Response, Refusal> {
        let payload = match payload {
            Payload::Single(Message::Request(request))
                if request.method == "initialize" && !self.names_session(head) =>
            {
                return self.initialize(request).await;
            }
            other => other,
        };
        let (session, streams, revision) = self.session(head)?;
        let messages = session.unpack(payload).map_err(Refusal::bad_request)?;
        if let Some(rejection) = self.reject(&messages, Some(&session)) {
            return Ok(rejection);
        }
        Ok(self.deliver(&session, &streams, revision, messages).await)
    }

    fn names_session(&self, head: &Parts) -> bool {
        head.headers.contains_key(SESSION) && self.instance.server.newest(false).is_some()
    }

    async fn initialize(&self, request: Request) -> Result<Response, Refusal> {
        let revision = negotiate(&self.instance.server, &request.params).map_err(|error| {
            Refusal::bad_request(Malformed { id: Some(request.id.clone()), error })
        })?;
        let (session, streams) =
            self.sessions.open(&self.instance, Streams::new(&self.instance))?;
        let messages = vec![Message::Request(request)];
        let mut response = self.deliver(&session, &streams, revision, messages).await;
        let id = HeaderValue::from_str(&session.id).expect("an id is hexadecimal digits");
        response.headers_mut().insert(SESSION, id);
        Ok(response)
    }

    async fn deliver(
        &self,
        session: &Rc<Session>,
        streams: &Rc<Streams>,
        revision: Revision,
        messages: Vec<Message>,
    ) -> Response {
        let requests = || messages.iter().filter(|message| matches!(message, Message::Request(_)));
        let Some(method) = requests().find_map(Message::method) else {
            messages.into_iter().for_each(|message| session.receive(message, None));
            return respond(StatusCode::ACCEPTED, Body::empty());
        };
        let style = Style::choose(self.instance.server.replies, revision, method);
        let (stream, response) = streams.reply(style, requests().count());
        messages.into_iter().for_each(|message| session.receive(message, Some(&stream)));
        response.await
    }

    /// Opens the standalone stream, or resumes any stream.
    pub(super) fn open_stream(&self, head: &Parts) -> Result<Response, Refusal> {
        admission::check_accept(head, &["text/event-stream"])?;
        let (session, streams, revision) = self.session(head)?;
        let response = match header(head, &LAST_EVENT_ID) {
            Some(cursor) => streams.resume(cursor).ok_or_else(|| {
                // Not 404, which would say that the session has ended.
                Refusal::new(StatusCode::BAD_REQUEST, format!("nothing follows event {cursor:?}"))
            })?,
            None => streams.standalone(Style::standalone(self.instance.server.replies, revision)),
        };
        streams.flush(|method, params| session.wants(method, params));
        Ok(response)
    }

    pub(super) fn delete(&self, head: &Parts) -> Result<Response, Refusal> {
        self.session(head)?.0.end();
        Ok(respond(StatusCode::OK, Body::empty()))
    }

    fn session(&self, head: &Parts) -> Result<(Rc<Session>, Rc<Streams>, Revision), Refusal> {
        let unknown = |version: &&str| self.instance.server.spoken(version).is_none();
        if let Some(version) = header(head, &VERSION).filter(unknown) {
            // Not the stateless era's code for this, which would tell a client not to fall back.
            let reason = format!("unsupported protocol version {version:?}");
            return Err(Refusal::new(StatusCode::BAD_REQUEST, reason));
        }
        let (session, streams) = self.sessions.find(header(head, &SESSION))?;
        let revision = session.revision().expect("initialize opened the session");
        Ok((session, streams, revision))
    }
}
