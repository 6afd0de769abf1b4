//! Rejects a valid tool call, as an injected fault.

use std::rc::Rc;

use http::header::RETRY_AFTER;
use http::{HeaderValue, StatusCode};

use super::{Endpoint, Refusal, Response};
use crate::http::serve::respond;
use crate::message::Message;
use crate::server::Rejection;
use crate::server::session::Session;
use crate::wire::INJECTED_HEADER;

impl Endpoint {
    /// The response in place of serving `messages`, if the server's habits turn them away.
    pub(super) fn reject(
        &self,
        messages: &[Message],
        session: Option<&Rc<Session>>,
    ) -> Option<Response> {
        if messages.iter().all(|message| message.method() != Some("tools/call")) {
            return None;
        }
        let page = |status: StatusCode| respond(status, status.to_string().into());
        let deferral = |status| {
            let mut response = page(status);
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(1));
            response
        };
        Some(marked(match self.instance.server.habits.take_rejection()? {
            Rejection::TooManyRequests => deferral(StatusCode::TOO_MANY_REQUESTS),
            Rejection::Unavailable => deferral(StatusCode::SERVICE_UNAVAILABLE),
            Rejection::InternalError => page(StatusCode::INTERNAL_SERVER_ERROR),
            Rejection::SessionLost => {
                let session = session?;
                // Tell the recorder directly, since the marked 404 may never reach the wire.
                crate::wire::Recorder::shared().borrow_mut().lose_session();
                session.end();
                self.lost_session.replace(Some(session.id.clone()));
                Refusal::unknown_session().into_response()
            }
        }))
    }

    /// Marks the later 404s of a session that was lost on purpose as part of that fault.
    pub(super) fn mark_if_lost(&self, session: Option<&str>, response: Response) -> Response {
        let is_lost = session.is_some() && session == self.lost_session.borrow().as_deref();
        if is_lost && response.status() == StatusCode::NOT_FOUND {
            marked(response)
        } else {
            response
        }
    }
}

fn marked(mut response: Response) -> Response {
    response.headers_mut().insert(INJECTED_HEADER, HeaderValue::from_static("rejection"));
    response
}
