//! Finding a revision and a transport that the server speaks.

use std::rc::Rc;
use std::time::Duration;

use serde_json::{Value, json};

use super::endpoint::Place;
use super::session::{Session, client_info};
use super::wait::Deadline;
use super::{Builder, Endpoint, Error};
use crate::message::RpcError;
use crate::{Revision, Transport};

const NEWEST_HANDSHAKE: Revision = Revision::V2025_11_25;
const NEWEST: Revision = Revision::V2026_07_28;
/// Over stdio a server of the handshake era may ignore the probe.
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

/// A session that is ready for calls.
#[derive(Clone)]
pub(super) struct Agreement {
    pub(super) session: Rc<Session>,
    pub(super) revision: Revision,
    /// The result of `initialize` or `server/discover`.
    pub(super) server: Rc<Value>,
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
        let is_oldest = self.revision == Some(Revision::V2024_11_05);
        let usual = if is_oldest { Transport::HttpSse } else { Transport::StreamableHttp };
        let transport = self.transport.unwrap_or(usual);
        let needs_handshake = transport == Transport::HttpSse && !self.is_stdio();
        match self.revision {
            Some(revision) if revision.is_stateless() && needs_handshake => {
                Err(Error::Invalid(format!("revision {revision} cannot travel over HTTP+SSE")))
            }
            Some(revision) if revision.is_stateless() => {
                self.discover(&self.open(transport).await?, self.deadline).await
            }
            None if !needs_handshake => self.probe(self.open(transport).await?).await,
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

    /// Tries the stateless era, and falls back if the server shows no sign of knowing it.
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
            // These are about who asks and when, and another protocol would fare no better.
            Error::Status { status: 401 | 403 | 407 | 408 | 429, .. } => Err(error),
            Error::Rpc(_)
            | Error::Status { status: 400..500, .. }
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
        Ok(Agreement { session: session.clone(), revision: NEWEST, server: server.into() })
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
                    // No such server either, so the first answer is the one that tells why.
                    Err(Error::Status { .. } | Error::Protocol(_)) => return Err(refusal),
                    session => session?,
                };
                let server = self.initialize(&session, offer).await?;
                (session, server)
            }
            server => (session.clone(), server?),
        };
        let revision = self.accept(&server["protocolVersion"])?;
        self.deadline.bound(session.notify("notifications/initialized", Value::Null)).await??;
        Ok(Agreement { session, revision, server: server.into() })
    }

    async fn initialize(&self, session: &Session, offer: Revision) -> Result<Value, Error> {
        let params = json!({
            "protocolVersion": offer,
            "capabilities": self.settings.capabilities_in(offer),
            "clientInfo": client_info(),
        });
        session.request("initialize", params, self.deadline).await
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

/// The known revisions that a refusal of ours names instead.
fn offers(error: &RpcError) -> impl Iterator<Item = Revision> {
    let data = error.data.iter().filter(|_| error.code == RpcError::UNSUPPORTED_VERSION);
    data.flat_map(|data| revisions(&data["supported"]))
}

fn revisions(list: &Value) -> impl Iterator<Item = Revision> {
    list.as_array().into_iter().flatten().filter_map(|version| version.as_str()?.parse().ok())
}
