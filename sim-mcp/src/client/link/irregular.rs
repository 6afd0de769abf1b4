//! HTTP requests that no correct client sends, to test that a server rejects them.

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderName, HeaderValue, Method, Request};

use super::web::WebLink;
use crate::http::headers::{EVENT_STREAM, JSON, JSON_OR_EVENT_STREAM};
use crate::message::{Message, Payload};

/// A request that goes out as it is, outside the link's tracking of requests.
pub(crate) struct Irregular {
    method: Method,
    payload: Option<Payload>,
    /// Replaces the link's own header of that name. `None` leaves it out.
    header: Option<(HeaderName, Option<&'static str>)>,
}

impl Irregular {
    pub(crate) fn post(message: Message) -> Self {
        Self { payload: Some(Payload::Single(message)), ..Self::bare(Method::POST) }
    }

    pub(crate) fn batch(messages: Vec<Message>) -> Self {
        Self { payload: Some(Payload::Batch(messages)), ..Self::bare(Method::POST) }
    }

    pub(crate) fn bare(method: Method) -> Self {
        Self { method, payload: None, header: None }
    }

    pub(crate) fn with(self, name: HeaderName, value: &'static str) -> Self {
        Self { header: Some((name, Some(value))), ..self }
    }

    pub(crate) fn without(self, name: HeaderName) -> Self {
        Self { header: Some((name, None)), ..self }
    }
}

impl WebLink {
    /// Sends the request, and reads the response of a POST to its end. The checker judges it.
    pub(super) async fn exchange_irregular(&self, irregular: Irregular) {
        let prepare = |request: &mut Request<Bytes>| {
            request.headers_mut().insert(ACCEPT, HeaderValue::from_static(EVENT_STREAM));
            if let Some(payload) = &irregular.payload {
                let headers = request.headers_mut();
                headers.insert(ACCEPT, HeaderValue::from_static(JSON_OR_EVENT_STREAM));
                headers.insert(CONTENT_TYPE, HeaderValue::from_static(JSON));
                payload.messages().iter().for_each(|message| self.mirror(message, headers));
                let body = serde_json::to_vec(payload).expect("JSON values always serialise");
                *request.body_mut() = body.into();
            }
            if let Some((name, value)) = &irregular.header {
                request.headers_mut().remove(name);
                let value = value.map(HeaderValue::from_static);
                request.headers_mut().extend(value.map(|value| (name.clone(), value)));
            }
        };
        if let Ok(response) = self.fetch(irregular.method.clone(), None, prepare).await
            && irregular.method == Method::POST
        {
            let _ = response.into_body().read_to_end().await;
        }
    }
}
