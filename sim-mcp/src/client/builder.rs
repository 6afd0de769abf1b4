//! The client's options.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::LocalBoxFuture;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::link::{self, Pause};
use super::{Client, Endpoint, Error, Habits};
use crate::message::{Id, Notification, RpcError};
use crate::{Revision, Transport};

type Handler = Rc<dyn Fn(Value) -> LocalBoxFuture<'static, Result<Value, RpcError>>>;

/// What a client does about the standalone GET stream of a Streamable HTTP session.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum StandaloneStream {
    /// It is opened and nothing waits for it, as in the TypeScript SDK. A call can overtake it.
    #[default]
    Background,
    /// Connecting waits until the server has answered the GET.
    Awaited,
    /// It is never opened.
    Never,
    /// It is opened once `initialize` is answered, before `notifications/initialized` is sent.
    Early,
}

/// The options of a [`Client`]. One builder can connect any number of clients.
#[derive(Clone)]
#[must_use]
pub struct Builder {
    pub(super) revision: Option<Revision>,
    pub(super) transport: Option<Transport>,
    pub(super) timeout: Option<Duration>,
    pub(super) link: link::Options,
    pub(super) ids: Vec<Id>,
    pub(super) habits: Habits,
    pub(super) capabilities: Value,
    pub(super) handlers: BTreeMap<String, Handler>,
    pub(super) on_notification: Option<Rc<dyn Fn(Notification)>>,
}

impl Default for Builder {
    fn default() -> Self {
        Self {
            revision: None,
            transport: None,
            timeout: Some(Duration::from_secs(60)),
            link: link::Options::default(),
            ids: Vec::new(),
            habits: Habits::default(),
            capabilities: json!({"sampling": {}, "elicitation": {}, "roots": {}}),
            handlers: BTreeMap::new(),
            on_notification: None,
        }
    }
}

impl Builder {
    /// Speaks only this revision. By default the client finds the newest that the server has.
    ///
    /// Over HTTP, 2024-11-05 means HTTP+SSE unless [`Self::transport`] says otherwise.
    pub fn revision(mut self, revision: impl Into<Option<Revision>>) -> Self {
        self.revision = revision.into();
        self
    }

    /// Uses only this transport for a URL. By default the client tries Streamable HTTP, and then
    /// HTTP+SSE if `initialize` gets 400, 404 or 405.
    pub fn transport(mut self, transport: impl Into<Option<Transport>>) -> Self {
        self.transport = transport.into();
        self
    }

    /// The time allowed for connecting and for each call: 60 s by default, no limit with `None`.
    pub fn timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.timeout = timeout.into();
        self
    }

    /// The time allowed for [`Client::close`]: 5 s by default, no limit with `None`.
    pub fn close_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.link.close_timeout = timeout.into();
        self
    }

    /// How many times in a row a broken stream is resumed, or a stateless request re-issued: 8 by
    /// default. With 0 the client repairs nothing: it does not replace a lost session, or wait
    /// out a 429, either.
    pub fn reconnects(mut self, count: u32) -> Self {
        self.link.reconnects = count;
        self
    }

    /// Whether and how the standalone GET stream is opened after the handshake.
    pub fn standalone_stream(mut self, stream: StandaloneStream) -> Self {
        self.link.standalone_stream = stream;
        self
    }

    /// Adds a header to every HTTP request. A `Host` replaces the one from the URL.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.link.headers.push((name.into(), value.into()));
        self
    }

    /// Gets a token when a server asks for one, and renews it when it is refused.
    pub fn oauth(mut self, settings: crate::auth::OAuth) -> Self {
        self.link.oauth = Some(settings);
        self
    }

    /// The ids of a session's first requests, the handshake included. After them, and by default,
    /// ids count from 1. No id is used twice, and at most 1,024 are taken.
    pub fn ids(mut self, ids: impl IntoIterator<Item = impl Into<Id>>) -> Self {
        self.ids = ids.into_iter().map(Into::into).take(1024).collect();
        self
    }

    /// Makes legal choices that servers often do not expect.
    pub fn habits(mut self, habits: Habits) -> Self {
        self.habits = habits;
        self
    }

    /// How long the client's habits pause its reading. Any call may be delayed by that long.
    pub(crate) fn reader_pause(&self) -> Duration {
        self.habits.reader_pause()
    }

    /// The capabilities to declare, in place of sampling, elicitation and roots.
    pub fn capabilities(mut self, capabilities: Value) -> Self {
        self.capabilities = capabilities;
        self
    }

    /// Answers the server's requests for `method`, from their parameters, in place of the stock
    /// answer. It also supplies the inputs of multi round-trip requests.
    pub fn on_request<F>(mut self, method: &str, handler: impl Fn(Value) -> F + 'static) -> Self
    where
        F: Future<Output = Result<Value, RpcError>> + 'static,
    {
        self.handlers.insert(method.into(), Rc::new(move |params| handler(params).boxed_local()));
        self
    }

    /// Calls `listener` with every notification other than progress and cancellation.
    pub fn on_notification(mut self, listener: impl Fn(Notification) + 'static) -> Self {
        self.on_notification = Some(Rc::new(listener));
        self
    }

    /// Connects from the current node, and settles the revision and the transport.
    ///
    /// If this fails or is dropped, what it had opened is closed in the background.
    pub fn connect<E: Into<Endpoint>>(
        &self,
        endpoint: E,
    ) -> impl Future<Output = Result<Client, Error>> + use<E> {
        let mut settings = self.clone();
        settings.link.pause = Pause::default();
        settings.link.pipelines = self.habits.pipelines;
        if let Some(stream) = self.habits.standalone_stream {
            settings.link.standalone_stream = stream;
        }
        if self.habits.accepts_gzip {
            settings = settings.header("accept-encoding", "gzip");
        }
        // Boxed, so that the large handshake future is not inlined into every caller's future.
        Client::open(Rc::new(settings), endpoint.into()).boxed_local()
    }
}
