//! A reverse proxy, which forwards each HTTP exchange on its own and reads no JSON.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;

use bytes::Bytes;
use http::header::{CONNECTION, EXPECT, TE, TRAILER, TRANSFER_ENCODING, UPGRADE};
use http::{HeaderMap, HeaderName, Method, Request, Response, StatusCode};
use hyper::body::Incoming;

use super::{Proxy, refuse};
use crate::codec::sse;
use crate::http::body::{self, Body, ReadError};
use crate::http::headers::{self, EVENT_STREAM};
use crate::http::pool::{Connection, Pool, Reply};
use crate::http::url::Url;

const KEEP_ALIVE: HeaderName = HeaderName::from_static("keep-alive");

struct Replica {
    url: Url,
    headers: HeaderMap,
    pool: Rc<Pool>,
}

pub(super) struct Transparent {
    replicas: Vec<Replica>,
    sticky: bool,
    turn: Cell<usize>,
    /// The replica of each session, by its id or, on HTTP+SSE, by the target of its POSTs.
    owners: RefCell<BTreeMap<Vec<u8>, usize>>,
}

impl Transparent {
    pub(super) fn new(first: &str, proxy: &Proxy) -> Result<Self, String> {
        let mut replicas = Vec::new();
        for url in std::iter::once(first).chain(proxy.replicas.iter().map(String::as_str)) {
            let url = Url::parse(url)?;
            let headers = proxy.link.headers_for(&url).map_err(|error| error.to_string())?;
            replicas.push(Replica { pool: Pool::new(url.address(), proxy.standby), url, headers });
        }
        let sticky = proxy.sticky && replicas.len() > 1;
        Ok(Self { replicas, sticky, turn: Cell::new(0), owners: RefCell::default() })
    }

    pub(super) async fn answer(self: Rc<Self>, request: Request<Incoming>) -> Response<Body> {
        let (head, content) = request.into_parts();
        let request = match read(content).await {
            Ok(content) => Request::from_parts(head, content),
            Err(refusal) => return *refusal,
        };
        let failed =
            |error| refuse(StatusCode::BAD_GATEWAY, format!("the upstream failed: {error}"));
        self.forward(request).await.unwrap_or_else(failed)
    }

    async fn forward(self: Rc<Self>, mut request: Request<Bytes>) -> io::Result<Response<Body>> {
        let session = request.headers().get(headers::SESSION).map(|id| id.as_bytes().to_vec());
        let key = session.unwrap_or_else(|| request.uri().to_string().into());
        let owner = self.owners.borrow().get(&key).copied();
        let method = request.method().clone();
        let (index, connection) = self.connect(owner, &method).await?;
        strip_hop_by_hop(request.headers_mut());
        request.headers_mut().extend(self.replicas[index].headers.clone());
        // Whatever goes wrong from here on, the request may have run, and is not repeated.
        let (mut head, reply) = connection.send(request).await?.into_parts();
        strip_hop_by_hop(&mut head.headers);
        let is_deleted = method == Method::DELETE && head.status.is_success();
        if is_deleted || head.status == StatusCode::NOT_FOUND {
            self.owners.borrow_mut().remove(&key);
        } else if let Some(session) = head.headers.get(headers::SESSION).filter(|_| self.sticky) {
            self.owners.borrow_mut().insert(session.as_bytes().to_vec(), index);
        }
        let may_name_endpoint = self.sticky
            && method == Method::GET
            && owner.is_none()
            && headers::has_type(&head.headers, EVENT_STREAM);
        let watch = may_name_endpoint.then(|| EndpointWatch::new(self, index, &key));
        Ok(Response::from_parts(head, pass_on(reply, watch)))
    }

    /// Connects to the session's replica, or else to the next that can be reached.
    async fn connect(
        &self,
        owner: Option<usize>,
        method: &Method,
    ) -> io::Result<(usize, Connection)> {
        let count = self.replicas.len();
        let (mut index, mut spare) = match owner {
            Some(owner) => (owner, 0),
            None => (self.turn.replace((self.turn.get() + 1) % count), count - 1),
        };
        loop {
            match self.replicas[index].pool.connection(method).await {
                Err(_) if spare > 0 => (index, spare) = ((index + 1) % count, spare - 1),
                connection => return Ok((index, connection?)),
            }
        }
    }
}

/// The body of a request, or the response that refuses it.
pub(super) async fn read(content: Incoming) -> Result<Bytes, Box<Response<Body>>> {
    body::read(content).await.map_err(|error| match error {
        ReadError::TooLarge => refuse(StatusCode::PAYLOAD_TOO_LARGE, error).into(),
        ReadError::Broken(_) => refuse(StatusCode::BAD_REQUEST, error).into(),
    })
}

/// A body that is read only as fast as the client takes it. A close on either side closes the other.
fn pass_on(reply: Reply, watch: Option<EndpointWatch>) -> Body {
    if reply.is_complete() {
        return Body::empty();
    }
    Body::stream(futures::stream::try_unfold((reply, watch), async |(mut reply, mut watch)| {
        let chunk = reply.chunk().await?;
        if let Some((watch, chunk)) = watch.as_mut().zip(chunk.as_ref()) {
            watch.see(chunk);
        }
        Ok(chunk.map(|chunk| (chunk, (reply, watch))))
    }))
}

fn strip_hop_by_hop(headers: &mut HeaderMap) {
    let lists = headers.get_all(CONNECTION).iter().filter_map(|list| list.to_str().ok());
    let named = lists.flat_map(|list| list.split(',')).filter_map(|name| name.trim().parse().ok());
    let standard = [CONNECTION, EXPECT, KEEP_ALIVE, TE, TRAILER, TRANSFER_ENCODING, UPGRADE];
    for name in named.chain(standard).collect::<Vec<HeaderName>>() {
        headers.remove(name);
    }
}

/// Ties an HTTP+SSE session to its replica for as long as its stream lasts.
struct EndpointWatch {
    proxy: Rc<Transparent>,
    replica: usize,
    stream_target: String,
    /// Present until the first event with data.
    decoder: Option<sse::Decoder>,
    key: Vec<u8>,
}

impl EndpointWatch {
    fn new(proxy: Rc<Transparent>, replica: usize, stream_target: &[u8]) -> Self {
        let stream_target = String::from_utf8_lossy(stream_target).into_owned();
        Self { proxy, replica, stream_target, decoder: Some(sse::Decoder::default()), key: vec![] }
    }

    fn see(&mut self, mut chunk: &[u8]) -> Option<()> {
        let decoder = self.decoder.as_mut()?;
        let mut events = std::iter::from_fn(|| decoder.decode(&mut chunk).ok().flatten());
        let (name, data) = events.find_map(|event| Some((event.name, event.data?)))?;
        self.decoder = None;
        name.filter(|name| name == "endpoint")?;
        let stream = self.proxy.replicas[self.replica].url.join(&self.stream_target).ok()?;
        let endpoint = stream.join(String::from_utf8_lossy(&data).trim()).ok()?;
        self.key = endpoint.target.to_string().into();
        self.proxy.owners.borrow_mut().insert(self.key.clone(), self.replica);
        Some(())
    }
}

impl Drop for EndpointWatch {
    fn drop(&mut self) {
        self.proxy.owners.borrow_mut().remove(&self.key);
    }
}
