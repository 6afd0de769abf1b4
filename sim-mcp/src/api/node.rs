//! The node that serves one origin: it terminates TLS, injects faults, and asks the source.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::pending;
use futures::{AsyncRead, AsyncWrite};
use futures_rustls::{TlsAcceptor, rustls};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use sim_core::time::sleep;
use sim_core::{Finding, Node, ext, spawn};
use sim_net::{Stream, TcpListener};

use super::fault::Injector;
use super::log::{self, Exchange};
use super::message::{header_map, headers_of};
use super::mock::Mock;
use super::{Answerer, Api, ApiFault, ApiReply, ApiRequest, Origin, Source, tls};
use crate::http::body::{self, Body};
use crate::wire::{Recorder, now, shorten};

/// What an API takes to answer in the calm run, so that a cancel can arrive meanwhile.
const USUAL_TIME: Duration = Duration::from_millis(10);

enum Answers {
    Mock(Mock),
    Function(Rc<Answerer>),
    Nothing,
}

struct ApiNode {
    node: Node,
    origin: Origin,
    answers: Answers,
    injector: RefCell<Injector>,
}

/// Starts `apis`, and returns the nodes of their mocks. Those at `localhost` are put on `local_host`.
pub(crate) async fn start(
    apis: Vec<Api>,
    local_host: impl Fn() -> Node,
    ready_timeout: Duration,
) -> Result<Vec<Node>, Finding> {
    let mut mocks = Vec::new();
    ext::at_end(|_| {
        let log = log::current();
        let drawn = if ext::is_recording() { &log.borrow().exchanges[..] } else { &[] };
        (1..).zip(drawn).for_each(|(number, exchange)| exchange.draw(number));
    });
    for Api { origin, source, scripted } in apis {
        let refuse = |problem| Finding::unsupported(format!("an API cannot start: {problem}"));
        let origin = Origin::parse(&origin).map_err(refuse)?;
        let node = match origin.is_local() {
            true => local_host(),
            false => Node::find(origin.host()).unwrap_or_else(|| Node::new(origin.host())),
        };
        if !origin.is_local() {
            sim_net::make_public(node);
        }
        set_apart(node);
        let answers = match source {
            Source::Mock(command) => {
                let mock = Mock::start(command, mocks.len());
                set_apart(mock.0);
                mock.ready(ready_timeout).await?;
                mocks.push(mock.0);
                Answers::Mock(mock)
            }
            Source::Function(answer) => Answers::Function(answer),
            Source::Nothing => Answers::Nothing,
        };
        let acceptor = origin.has_tls().then(|| tls::acceptor(origin.host())).transpose();
        let acceptor = acceptor.map_err(|error| refuse(format!("{origin}: {error}")))?;
        let injector = Injector::new(&origin, scripted).into();
        let api = Rc::new(ApiNode { node, origin, answers, injector });
        let (looked_up, ending) = (api.clone(), api.clone());
        if api.origin.has_tls() || !matches!(api.answers, Answers::Nothing) {
            sim_net::fail_lookups_if(node, move || looked_up.fails_lookup());
        }
        ext::at_end(move |findings| findings.extend(ending.injector.borrow().unused()));
        let address = format!("[::]:{}", api.origin.port());
        let listener = node.spawn(async move { TcpListener::bind(address) }).await;
        let listener = listener.map_err(io::Error::other).flatten();
        let listener = listener.map_err(|error| refuse(format!("{}: {error}", api.origin)))?;
        node.spawn(api.accept(listener, acceptor)).named("API");
    }
    Ok(mocks)
}

/// Exempts `node` from network faults and from the wire's recorder. An API injects its own faults
/// and keeps its own log, request by request.
fn set_apart(node: Node) {
    sim_net::keep_calm(node);
    Recorder::shared().borrow_mut().ignore(node);
}

/// Marks the end of an exchange, also when the caller leaves and the answer is dropped.
struct OpenExchange(usize, Rc<RefCell<log::Log>>);

impl OpenExchange {
    fn amend(&self, change: impl FnOnce(&mut Exchange)) {
        change(&mut self.1.borrow_mut().exchanges[self.0]);
    }
}

impl Drop for OpenExchange {
    fn drop(&mut self) {
        if ext::is_reachable() {
            self.amend(|exchange| exchange.end = Some(now()));
        }
    }
}

impl ApiNode {
    fn open(&self, caller: Node, request: ApiRequest, fault: Option<ApiFault>) -> OpenExchange {
        if matches!(self.answers, Answers::Nothing) {
            log::note_outside(self.origin.host());
        }
        let log = log::current();
        log.borrow_mut().exchanges.push(Exchange {
            caller,
            api: self.node,
            origin: self.origin.to_string().into(),
            request,
            start: now(),
            end: None,
            reply: None,
            is_answered: false,
            fault,
            gap: None,
        });
        let index = log.borrow().exchanges.len() - 1;
        OpenExchange(index, log)
    }

    fn fails_lookup(&self) -> bool {
        let fault = self.injector.borrow_mut().choose(None);
        fault.map(|_| self.open(Node::current(), ApiRequest::default(), fault)).is_some()
    }

    async fn accept(self: Rc<Self>, listener: TcpListener, acceptor: Option<TlsAcceptor>) {
        loop {
            let (api, acceptor) = (self.clone(), acceptor.clone());
            let stream = Stream::from(listener.accept().await.0);
            let connection = async move {
                let Some(acceptor) = acceptor else { return api.serve(&stream, &stream).await };
                match acceptor.accept(&stream).await {
                    Ok(plain) => api.serve(plain, &stream).await,
                    Err(error) => api.handshake_failed(stream.peer_node(), &error),
                }
            };
            spawn(connection).named("API connection");
        }
    }

    fn handshake_failed(&self, caller: Node, error: &io::Error) {
        let cause = error.get_ref().and_then(|cause| cause.downcast_ref::<rustls::Error>());
        match (&self.answers, cause) {
            (Answers::Nothing, _) => log::note_outside(self.origin.host()),
            // The caller has left, as it may after a cancel.
            (
                _,
                None | Some(rustls::Error::AlertReceived(rustls::AlertDescription::CloseNotify)),
            ) => {}
            (_, Some(cause)) => {
                let message = format!(
                    "the TLS handshake of {} with {} failed ({cause}); the program must trust the \
                     authority that SSL_CERT_FILE names, and speak HTTP/1.1",
                    caller.name(),
                    self.origin
                );
                Finding::unsupported(message).fail();
            }
        }
    }

    async fn serve(&self, plain: impl AsyncRead + AsyncWrite + Unpin, socket: &Stream) {
        let service = service_fn(|request| async move {
            let response = self.answer(request, socket.peer_node()).await;
            response.ok_or_else(|| {
                socket.reset();
                io::Error::from(io::ErrorKind::ConnectionReset)
            })
        });
        let mut http = http1::Builder::new();
        // The `Date` header would read the real clock. An error ends this connection alone.
        let plain = sim_net::hyper::Io::new(plain);
        http.auto_date_header(false).serve_connection(plain, service).await.ok();
    }

    /// `None` resets the connection.
    async fn answer(
        &self,
        request: http::Request<Incoming>,
        caller: Node,
    ) -> Option<http::Response<Body>> {
        let (head, body) = request.into_parts();
        let request = ApiRequest {
            method: head.method.to_string(),
            target: head.uri.path_and_query().map_or("/", |it| it.as_str()).into(),
            headers: headers_of(&head.headers),
            body: body::read(body).await.ok()?.into(),
        };
        // TLS bytes are left out of the run's digest, so add the decrypted request to it.
        let hash = crate::wire::fingerprint((&request.target, &request.headers, &request.body));
        ext::observe(&[hash], &[], || format!("{} gets {}", self.node.name(), request.label()));
        let fault = self.injector.borrow_mut().choose(Some(&request));
        let open = self.open(caller, request.clone(), fault);
        let reply = match fault {
            Some(ApiFault::Reset | ApiFault::Dns(_)) => return None,
            Some(ApiFault::NoReply) => pending().await,
            Some(ApiFault::RateLimit(left)) => refusal(429, "Too Many Requests")
                .with_header("retry-after", left.as_millis().div_ceil(1000).to_string()),
            Some(ApiFault::ServerError(_)) => refusal(503, "Service Unavailable"),
            _ => self.act(request, &open).await?,
        };
        open.amend(|exchange| exchange.reply = Some(reply.clone()));
        let delay = if let Some(ApiFault::Slow(delay)) = fault { delay } else { Duration::ZERO };
        sleep(USUAL_TIME + delay).await;
        let is_truncated = fault == Some(ApiFault::Truncated);
        if fault == Some(ApiFault::LostReply) || (is_truncated && reply.body.len() < 2) {
            return None;
        }
        open.amend(|exchange| exchange.is_answered = !is_truncated);
        response(reply, is_truncated)
    }

    async fn act(&self, request: ApiRequest, open: &OpenExchange) -> Option<ApiReply> {
        let name =
            format!("{} {}{}", request.method, self.origin, super::har::shown_target(&request));
        let hint = match &self.answers {
            Answers::Mock(mock) => {
                let (mock, log, index) = (*mock, open.1.clone(), open.0);
                // The log must show that the mock has acted, even if the caller has left by then.
                let acting = spawn(async move {
                    let reply = mock.answer(request).await;
                    let exchange = &mut log.borrow_mut().exchanges[index];
                    exchange.reply.clone_from(&reply);
                    exchange.fault = exchange.fault.or(reply.is_none().then_some(ApiFault::Reset));
                    reply
                });
                return acting.await.ok()?;
            }
            Answers::Function(answer) => match answer(&request) {
                Ok(reply) => return Some(reply),
                Err(hint) if hint.is_empty() => hint,
                Err(hint) => format!("; {hint}"),
            },
            Answers::Nothing => String::new(),
        };
        let gap = format!("nothing answers {}{hint}", shorten(&name, 300));
        open.amend(|exchange| {
            let finding = match self.answers {
                Answers::Nothing => {
                    let (caller, host) = (exchange.caller.name(), self.origin.host());
                    let message = format!("{caller} tried to reach {host:?}, which is outside the simulation, and was refused");
                    Finding::warning("outside-host", message)
                }
                _ => Finding::warning("api-unmatched", &gap),
            };
            finding.with_party(exchange.caller.name()).report();
            exchange.gap = Some(gap);
        });
        Some(refusal(501, "the simulated API has no answer to this request"))
    }
}

fn refusal(status: u16, message: &str) -> ApiReply {
    ApiReply::json(status, &serde_json::json!({"error": message, "message": message}))
}

fn response(reply: ApiReply, is_truncated: bool) -> Option<http::Response<Body>> {
    let (mut headers, mut bytes) = (header_map(&reply.headers), Bytes::from(reply.body));
    let body = if is_truncated {
        headers.insert(http::header::CONTENT_LENGTH, bytes.len().into());
        let chunks = [Ok(bytes.split_to(bytes.len() / 2)), Err(io::ErrorKind::BrokenPipe.into())];
        Body::stream(futures::stream::iter(chunks))
    } else {
        bytes.into()
    };
    let mut response = http::Response::builder().status(reply.status).body(body).ok()?;
    *response.headers_mut() = headers;
    Some(response)
}
