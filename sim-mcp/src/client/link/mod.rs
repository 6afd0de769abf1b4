//! The client's side of each transport: sends and receives whole messages.
//!
//! A link carries one session and knows nothing of calls, so the proxy's bridges use it too.

mod events;
mod exchange;
mod fetch;
mod irregular;
mod process;
mod resume;
mod web;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use futures::future::LocalBoxFuture;
use http::{HeaderMap, HeaderName, HeaderValue};
use sim_core::time::{Instant, sleep};

use super::endpoint::Place;
use super::{Endpoint, Error, StandaloneStream};
use crate::Transport;
use crate::auth::OAuth;
use crate::http::url::Url;
use crate::message::{Id, Message};

pub(crate) use irregular::Irregular;
pub(crate) use process::ProcessLink;

/// What a link reports to its owner.
pub(crate) enum Event {
    Message(Message),
    /// The response to this request will not come.
    Failed(Id, Error),
    /// The server has forgotten the session. Requests under way still get their own outcomes.
    Expired,
    /// The connection or the process is gone, and no more events will follow.
    Lost(Error),
}

pub(crate) type Sink = Box<dyn Fn(Event)>;

/// Finishes when a notification or a response has been handed over. Dropping it changes nothing.
pub(crate) type Receipt = LocalBoxFuture<'static, Result<(), Error>>;

pub(crate) trait Link {
    /// Starts to send a message. A request's failure comes later, as an [`Event`].
    fn send(self: Rc<Self>, message: Message) -> Receipt;

    /// Why the request was deferred or its stream broke, if the link is still retrying it.
    fn interruption(&self, _request: &Id) -> Option<Error> {
        None
    }

    /// Sends a deliberately invalid HTTP request, even after a close. Does nothing over stdio.
    fn send_irregular(self: Rc<Self>, _request: Irregular) -> LocalBoxFuture<'static, ()> {
        Box::pin(async {})
    }

    /// Ends the session in the transport's way, within the close timeout.
    fn close(self: Rc<Self>) -> Receipt;
}

/// The settings that concern transports.
#[derive(Clone)]
pub(crate) struct Options {
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) close_timeout: Option<Duration>,
    pub(crate) reconnects: u32,
    pub(crate) standalone_stream: StandaloneStream,
    /// Whether POSTs may overtake `notifications/initialized`.
    pub(crate) pipelines: bool,
    pub(crate) pause: Pause,
    /// In a run with an authorization server, a link gets tokens even without these settings.
    pub(crate) oauth: Option<OAuth>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            headers: Vec::new(),
            close_timeout: Some(Duration::from_secs(5)),
            reconnects: 8,
            standalone_stream: StandaloneStream::default(),
            pipelines: false,
            pause: Pause::default(),
            oauth: None,
        }
    }
}

impl Options {
    /// The headers of every request to `url`.
    pub(crate) fn headers_for(&self, url: &Url) -> Result<HeaderMap, Error> {
        let mut headers = HeaderMap::new();
        for (name, value) in &self.headers {
            // The value stays out of the message: it may be a credential.
            let bad =
                |part| Error::Invalid(format!("the {part} of the header {name:?} is invalid"));
            let name = HeaderName::try_from(name).map_err(|_| bad("name"))?;
            headers.append(name, HeaderValue::try_from(value).map_err(|_| bad("value"))?);
        }
        headers.entry(http::header::HOST).or_insert_with(|| url.host());
        Ok(headers)
    }
}

/// A time during which links read nothing.
#[derive(Clone, Default)]
pub(crate) struct Pause(Rc<Cell<Option<(Instant, Duration)>>>);

impl Pause {
    pub(crate) fn start(&self, duration: Duration) {
        self.0.set(Some((Instant::now(), duration)));
    }

    async fn wait(&self) {
        while let Some((started, duration)) = self.0.get()
            && started.elapsed() < duration
        {
            sleep(duration.saturating_sub(started.elapsed())).await;
        }
    }
}

/// Opens a link. Only HTTP+SSE waits here, for its `endpoint` event. For a command, `transport` is
/// ignored.
pub(crate) async fn open(
    endpoint: &Endpoint,
    transport: Transport,
    options: &Options,
    sink: Sink,
) -> Result<Rc<dyn Link>, Error> {
    match &endpoint.0 {
        Place::Command(command) => Ok(ProcessLink::spawn(command, options, sink)),
        Place::Url(url) => {
            let url = Url::parse(url).map_err(Error::Invalid)?;
            Ok(web::WebLink::open(url, transport, options, sink).await?)
        }
    }
}
