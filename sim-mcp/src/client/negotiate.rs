//! Finding a revision and a transport that the server speaks.

use std::rc::Rc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::Shared;
use serde_json::{Value, json};
use sim_core::time::sleep;

use super::endpoint::Place;
use super::link::Receipt;
use super::session::{Session, client_info};
use super::wait::{Deadline, until};
use super::{Builder, Endpoint, Error, FirstRequest, HandshakePing};
use crate::message::RpcError;
use crate::{Revision, Transport, peer};

const NEWEST_HANDSHAKE: Revision = Revision::V2025_11_25;
const NEWEST: Revision = Revision::V2026_07_28;
/// How long to wait for `server/discover` over stdio, where an older server may never answer it.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);
/// The longest that the handshake waits for the answer to a ping.
const PING_WAIT: Duration = crate::check::GRACE.saturating_add(Duration::from_secs(1));

/// A session that is ready for calls.
#[derive(Clone)]
pub(super) struct Agreement {
    pub(super) session: Rc<Session>,
    pub(super) revision: Revision,
    /// The result of `initialize` or `server/discover`.
    pub(super) server: Rc<Value>,
    /// The receipt of `notifications/initialized`, if the handshake did not wait for it.
    pub(super) initialized: Option<Shared<Receipt>>,
}

impl Agreement {
    fn stateless(session: Rc<Session>, server: Rc<Value>) -> Self {
        Self { session, revision: NEWEST, server, initialized: None }
    }
}

pub(super) struct Negotiation<'a> {
    pub(super) settings: &'a Rc<Builder>,
    pub(super) endpoint: &'a Endpoint,
    pub(super) revision: Option<Revision>,
    pub(super) transport: Option<Transport>,
    pub(super) deadline: Deadline,
}

impl Negotiation<'_> {
    pub(super) async fn run(&self) -> Result<Agreement, Error> {
        let agreement = self.agree().await?;
        agreement.session.use_ids_from_habits();
        Ok(agreement)
    }

    async fn agree(&self) -> Result<Agreement, Error> {
        let discovers = self.settings.habits.first_request == FirstRequest::Discover;
        let is_oldest = self.revision == Some(Revision::V2024_11_05);
        let usual = if is_oldest { Transport::HttpSse } else { Transport::StreamableHttp };
        let transport = self.transport.unwrap_or(usual);
        let needs_handshake = transport == Transport::HttpSse && !self.is_stdio();
        match self.revision {
            Some(revision) if revision.is_stateless() && needs_handshake => {
                Err(Error::Invalid(format!("revision {revision} cannot travel over HTTP+SSE")))
            }
            Some(revision) if revision.is_stateless() && discovers => {
                self.discover(&self.open(transport).await?, self.deadline).await
            }
            Some(revision) if revision.is_stateless() => {
                Ok(Agreement::stateless(self.open(transport).await?, Rc::default()))
            }
            None if !needs_handshake => {
                let probed = self.probe(self.open(transport).await?).await?;
                if discovers || !probed.revision.is_stateless() {
                    return Ok(probed);
                }
                // Two processes at once might contend for a port or a lock.
                let _ = probed.session.close().await;
                Ok(Agreement::stateless(self.open(transport).await?, probed.server))
            }
            revision => {
                let revision = revision.unwrap_or(NEWEST_HANDSHAKE);
                self.shake_hands(&self.open(transport).await?, revision).await
            }
        }
    }

    fn is_stdio(&self) -> bool {
        matches!(self.endpoint.0, Place::Command(_))
    }

    async fn open(&self, transport: Transport) -> Result<Rc<Session>, Error> {
        self.deadline.bound(Session::open(self.settings, self.endpoint, transport)).await?
    }

    /// Tries `server/discover`, and falls back to `initialize` if the server is not stateless.
    async fn probe(&self, session: Rc<Session>) -> Result<Agreement, Error> {
        let patience =
            self.settings.timeout.map_or(PROBE_TIMEOUT, |all| PROBE_TIMEOUT.min(all / 2));
        let deadline =
            if self.is_stdio() { Deadline::after(Some(patience)) } else { self.deadline };
        let error = match self.discover(&session, deadline).await {
            Ok(agreement) => return Ok(agreement),
            Err(error) => error,
        };
        match &error {
            Error::Rpc(refusal) if is_stateless_error(refusal) => {
                let offered = offers(refusal).filter(|revision| !revision.is_stateless()).max();
                self.shake_hands(&session, offered.ok_or(error)?).await
            }
            // Authorization, timeout and rate-limit errors would hit `initialize` too.
            Error::Status { status: 401 | 403 | 407 | 408 | 429, .. } => Err(error),
            // An older server may fail on a method that it does not know. From 502 on, it is a
            // gateway that could not reach the server.
            Error::Rpc(_)
            | Error::Status { status: 400..=501, .. }
            | Error::Protocol(_)
            | Error::Unsupported(_) => self.shake_hands(&session, NEWEST_HANDSHAKE).await,
            Error::Timeout(_) if self.is_stdio() => {
                match self.shake_hands(&session, NEWEST_HANDSHAKE).await {
                    // It was a stateless server that was slow to start.
                    Err(Error::Rpc(_)) => self.discover(&session, self.deadline).await,
                    outcome => outcome,
                }
            }
            // Some servers exit on anything but `initialize`.
            _ if self.is_stdio() => {
                self.shake_hands(&self.open(session.transport).await?, NEWEST_HANDSHAKE).await
            }
            _ => Err(error),
        }
    }

    async fn discover(
        &self,
        session: &Rc<Session>,
        deadline: Deadline,
    ) -> Result<Agreement, Error> {
        let mut params = Value::Null;
        session.stamp(NEWEST, &mut params);
        let server = match session.request("server/discover", params.clone(), deadline).await {
            Err(Error::Rpc(refusal)) if offers(&refusal).any(|offer| offer == NEWEST) => {
                session.request("server/discover", params, deadline).await?
            }
            outcome => outcome?,
        };
        if !revisions(&server["supportedVersions"]).any(|revision| revision == NEWEST) {
            return Err(Error::Unsupported(format!("revision {NEWEST}")));
        }
        Ok(Agreement::stateless(session.clone(), server.into()))
    }

    /// The handshake, over HTTP+SSE if Streamable HTTP is refused.
    async fn shake_hands(
        &self,
        session: &Rc<Session>,
        offer: Revision,
    ) -> Result<Agreement, Error> {
        let may_fall_back = self.transport.is_none() && session.transport != Transport::HttpSse;
        let (session, server) = match self.initialize(session, offer).await {
            Err(refusal @ Error::Status { status: 400 | 404 | 405, .. }) if may_fall_back => {
                let session = match self.open(Transport::HttpSse).await {
                    // It is not an HTTP+SSE server either, so report the first error.
                    Err(Error::Status { .. } | Error::Protocol(_)) => return Err(refusal),
                    session => session?,
                };
                let server = self.initialize(&session, offer).await?;
                (session, server)
            }
            server => (session.clone(), server?),
        };
        let revision = self.accept(&server["protocolVersion"])?;
        if self.ping_place(&session) == HandshakePing::BeforeInitialized {
            until(sleep(PING_WAIT), session.ping()).await;
        }
        let receipt = session.notify("notifications/initialized", Value::Null);
        let initialized = if self.settings.habits.pipelines && !self.is_stdio() {
            Some(receipt.shared())
        } else {
            self.deadline.bound(receipt).await??;
            None
        };
        Ok(Agreement { session, revision, server: server.into(), initialized })
    }

    fn ping_place(&self, session: &Session) -> HandshakePing {
        let is_streamable = !self.is_stdio() && session.transport == Transport::StreamableHttp;
        match self.settings.habits.ping {
            HandshakePing::Never => HandshakePing::Never,
            _ if is_streamable => HandshakePing::BeforeInitialized,
            place => place,
        }
    }

    async fn initialize(&self, session: &Session, offer: Revision) -> Result<Value, Error> {
        let params = json!({
            "protocolVersion": offer,
            "capabilities": self.settings.capabilities_in(offer),
            "clientInfo": client_info(),
        });
        if self.ping_place(session) == HandshakePing::BeforeInitialize {
            until(sleep(PING_WAIT), session.ping()).await;
        }
        let pending = session.start("initialize", params, peer::Options::default());
        if self.ping_place(session) == HandshakePing::BehindInitialize {
            drop(session.ping());
        }
        session.finish(pending, self.deadline).await
    }

    fn accept(&self, version: &Value) -> Result<Revision, Error> {
        let revision = version.as_str().and_then(|text| text.parse::<Revision>().ok());
        let wanted = match (revision.filter(|revision| !revision.is_stateless()), self.revision) {
            (Some(revision), pinned) if pinned.is_none_or(|pinned| pinned == revision) => {
                return Ok(revision);
            }
            (_, Some(pinned)) => format!("revision {pinned}"),
            (_, None) => "any known revision".to_owned(),
        };
        Err(Error::Unsupported(format!("{wanted}: it offers {version}")))
    }
}

fn is_stateless_error(error: &RpcError) -> bool {
    (RpcError::UNSUPPORTED_VERSION..=RpcError::HEADER_MISMATCH).contains(&error.code)
}

/// The known revisions that an "unsupported version" error lists as supported.
fn offers(error: &RpcError) -> impl Iterator<Item = Revision> {
    let data = error.data.iter().filter(|_| error.code == RpcError::UNSUPPORTED_VERSION);
    data.flat_map(|data| revisions(&data["supported"]))
}

fn revisions(list: &Value) -> impl Iterator<Item = Revision> {
    list.as_array().into_iter().flatten().filter_map(|version| version.as_str()?.parse().ok())
}
