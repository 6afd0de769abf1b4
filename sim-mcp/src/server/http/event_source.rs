//! HTTP+SSE: one event stream is the session, and carries everything that the server says.

use std::cell::RefCell;
use std::rc::Rc;

use http::StatusCode;
use http::request::Parts;

use super::table::ServerWideRoute;
use super::{Endpoint, Refusal, Response, admission};
use crate::codec::sse::Event;
use crate::http::body::{Body, Sender};
use crate::http::serve::{event_stream, respond};
use crate::message::Message;
use crate::peer::{Error, Route};

pub(super) struct Events(RefCell<Option<Sender>>);

impl Events {
    fn write(&self, event: &Event) -> bool {
        self.0.borrow().as_ref().is_some_and(|body| body.send(event.encode()))
    }
}

impl Route for Events {
    fn send(&self, message: Message) -> Result<(), Error> {
        let written = self.write(&Event::message(message.to_json()));
        written.then_some(()).ok_or_else(|| Error::Closed("the stream is closed".into()))
    }
}

impl ServerWideRoute for Events {
    fn close(&self) {
        self.0.take();
    }
}

impl Endpoint {
    pub(super) fn open_event_source(&self) -> Result<Response, Refusal> {
        let (sender, body) = Body::channel();
        let events = Rc::new(Events(RefCell::new(Some(sender))));
        let (session, events) = self.event_sources.open(&self.instance, events)?;
        let uri = format!("/messages?sessionId={}", session.id);
        events.write(&Event { name: Some("endpoint".into()), ..Event::message(uri) });
        let token = self.instance.streams.token();
        Ok(event_stream(body.on_drop(move || {
            drop(token);
            session.end();
        })))
    }

    pub(super) fn post_to_event_source(
        &self,
        head: &Parts,
        body: &[u8],
    ) -> Result<Response, Refusal> {
        let (session, _) = self.event_sources.find(session_id(head))?;
        let messages =
            session.unpack(admission::payload(head, body)?).map_err(Refusal::bad_request)?;
        if let Some(rejection) = self.reject(&messages, Some(&session)) {
            return Ok(rejection);
        }
        messages.into_iter().for_each(|message| session.receive(message, None));
        Ok(respond(StatusCode::ACCEPTED, Body::empty()))
    }
}

pub(super) fn session_id(head: &Parts) -> Option<&str> {
    head.uri.query()?.split('&').find_map(|pair| pair.strip_prefix("sessionId="))
}
