//! A small gateway from HTTP+SSE to stdio, which can be told to make one well-known mistake.
//!
//! Each session has a child process, which is replaced if it dies. Ids are remapped both ways.

use std::cell::RefCell;
use std::convert::Infallible;
use std::rc::Rc;

use bytes::Bytes;
use futures::channel::mpsc::{UnboundedReceiver, UnboundedSender, unbounded};
use futures::io::BufReader;
use futures::stream::{self, LocalBoxStream, PollNext};
use futures::{AsyncBufReadExt, AsyncWriteExt, StreamExt};
use http::{Method, Request, Response};
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use serde_json::{Value, json};
use sim_core::{Rng, spawn};
use sim_mcp::harness::{Service, Upstream};
use sim_net::TcpListener;
use sim_net::process::{Child, Command, Process};

const CANCELLED: &str = "notifications/cancelled";

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mistake {
    /// A client's cancel keeps its own request id.
    UnmappedCancel,
    /// Progress and responses wait in separate queues.
    SeparateQueues,
    /// Every client gets every response.
    Broadcast,
    /// A new child gets `initialize`, and no `notifications/initialized`.
    HalfHandshake,
}

struct Gateway {
    mistake: Option<Mistake>,
    command: Command,
    sessions: RefCell<Vec<Session>>,
}

#[derive(Clone)]
struct Session {
    target: String,
    /// `None` says that the client has gone.
    inbox: UnboundedSender<Option<Value>>,
    events: UnboundedSender<Value>,
    progress: UnboundedSender<Value>,
}

/// Tells a session when its event stream is dropped.
struct Hangup(UnboundedSender<Option<Value>>);

impl Drop for Hangup {
    fn drop(&mut self) {
        self.0.unbounded_send(None).ok();
    }
}

type Body = StreamBody<LocalBoxStream<'static, Result<Frame<Bytes>, Infallible>>>;

pub(crate) fn service(upstream: &Upstream, mistake: Option<Mistake>) -> Service {
    let command = Command::find(upstream.program().unwrap()).unwrap();
    let program = move |_: Process| {
        let (command, sessions) = (command.clone(), RefCell::default());
        let gateway = Rc::new(Gateway { mistake, command, sessions });
        async move {
            let listener = TcpListener::bind("127.0.0.1:8080").unwrap();
            loop {
                let io = sim_net::hyper::Io::new(listener.accept().await.0);
                let gateway = gateway.clone();
                let answer = move |request| gateway.clone().answer(request);
                let mut http = hyper::server::conn::http1::Builder::new();
                let answer = hyper::service::service_fn(answer);
                spawn(http.auto_date_header(false).serve_connection(io, answer));
            }
        }
    };
    Service::http(program, "http://localhost:8080/sse")
}

fn respond(status: u16, chunks: impl futures::Stream<Item = String> + 'static) -> Response<Body> {
    let body = StreamBody::new(chunks.map(|chunk| Ok(Frame::data(chunk.into()))).boxed_local());
    let (name, value) =
        if status == 200 { ("content-type", "text/event-stream") } else { ("content-length", "0") };
    Response::builder().status(status).header(name, value).body(body).unwrap()
}

impl Gateway {
    async fn answer(self: Rc<Self>, request: Request<Incoming>) -> hyper::Result<Response<Body>> {
        if request.method() == Method::GET {
            return Ok(self.open());
        }
        let target = request.uri().to_string();
        let message = serde_json::from_slice(&request.collect().await?.to_bytes()).unwrap();
        let sessions = self.sessions.borrow();
        let session = sessions.iter().find(|session| session.target == target);
        let taken = session.is_some_and(|it| it.inbox.unbounded_send(Some(message)).is_ok());
        Ok(respond(if taken { 202 } else { 404 }, stream::empty()))
    }

    fn open(self: Rc<Self>) -> Response<Body> {
        let target = format!("/messages?session={:x}", Rng::new("session").next_u64());
        let ((inbox, messages), (events, first), (progress, second)) =
            (unbounded(), unbounded(), unbounded());
        let endpoint = format!("event: endpoint\ndata: {target}\n\n");
        let hangup = Hangup(inbox.clone());
        let session = Session { target, inbox, events, progress };
        self.sessions.borrow_mut().push(session.clone());
        spawn(async move {
            let relay = Relay { gateway: &self, session: &session, waiting: Vec::new(), life: 0 };
            relay.run(messages).await;
            self.sessions.borrow_mut().retain(|other| other.target != session.target);
        });
        let queued = stream::select_with_strategy(first, second, |(): &mut ()| PollNext::Left);
        let events = queued.map(move |message: Value| {
            let _ = &hangup;
            format!("event: message\ndata: {message}\n\n")
        });
        respond(200, stream::iter([endpoint]).chain(events))
    }
}

struct Backend {
    input: UnboundedSender<Value>,
    output: LocalBoxStream<'static, Value>,
    _child: Child,
}

impl Backend {
    fn start(command: &Command) -> Backend {
        let mut child = command.spawn();
        let (mut stdin, stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        let (input, mut queue) = unbounded::<Value>();
        spawn(async move {
            while let Some(message) = queue.next().await {
                stdin.write_all(format!("{message}\n").as_bytes()).await.ok();
            }
        });
        let parse = async |line: std::io::Result<String>| serde_json::from_str(&line.ok()?).ok();
        let output = BufReader::new(stdout).lines().filter_map(parse).boxed_local();
        Backend { input, output, _child: child }
    }

    fn send(&self, message: Value) {
        self.input.unbounded_send(message).ok();
    }
}

struct Relay<'a> {
    gateway: &'a Gateway,
    session: &'a Session,
    /// The client's open requests.
    waiting: Vec<Value>,
    /// How many children have died.
    life: u32,
}

impl Relay<'_> {
    fn makes(&self, mistake: Mistake) -> bool {
        self.gateway.mistake == Some(mistake)
    }

    async fn run(mut self, mut messages: UnboundedReceiver<Option<Value>>) -> Option<()> {
        use futures::future::{Either, select};
        let mut backend = Backend::start(&self.gateway.command);
        let (mut initialize, mut initialized) = (None, None);
        loop {
            match select(messages.next(), backend.output.next()).await {
                Either::Left((message, _)) => {
                    let message = message.flatten()?;
                    match message["method"].as_str() {
                        Some("initialize") => initialize = Some(message.clone()),
                        Some("notifications/initialized") => initialized = Some(message.clone()),
                        _ => {}
                    }
                    self.for_child(message).into_iter().for_each(|message| backend.send(message));
                }
                Either::Right((Some(message), _)) => drop(self.pass_to_client(message)),
                Either::Right((None, _)) => {
                    self.fail_waiting();
                    let (initialize, initialized) = initialize.clone().zip(initialized.clone())?;
                    backend = Backend::start(&self.gateway.command);
                    backend.send(initialize);
                    backend.output.next().await?;
                    if !self.makes(Mistake::HalfHandshake) {
                        backend.send(initialized);
                    }
                }
            }
        }
    }

    fn fail_waiting(&mut self) {
        self.life += 1;
        for id in self.waiting.drain(..) {
            let error = json!({"code": -32603, "message": "the server died"});
            let failure = json!({"jsonrpc": "2.0", "id": id, "error": error});
            self.session.events.unbounded_send(failure).ok();
        }
    }

    fn wrap(&self, id: &mut Value) {
        *id = format!("{}|{id}", self.life).into();
    }

    /// Fails for the answer to a child that has died.
    fn unwrap(&self, id: &mut Value) -> Option<()> {
        *id = id.as_str()?.strip_prefix(&format!("{}|", self.life))?.parse().ok()?;
        Some(())
    }

    fn finish(&mut self, id: &Value) -> Option<Value> {
        Some(self.waiting.remove(self.waiting.iter().position(|other| other == id)?))
    }

    fn for_child(&mut self, mut message: Value) -> Option<Value> {
        if message["method"] == CANCELLED {
            self.finish(&message["params"]["requestId"])?;
            if !self.makes(Mistake::UnmappedCancel) {
                self.wrap(&mut message["params"]["requestId"]);
            }
        } else if message["method"].is_null() {
            self.unwrap(&mut message["id"])?;
        } else if let Some(id) = message.get_mut("id") {
            self.waiting.push(id.clone());
            self.wrap(id);
        }
        Some(message)
    }

    fn pass_to_client(&mut self, mut message: Value) -> Option<()> {
        let mut queue = &self.session.events;
        if message["method"] == CANCELLED {
            self.wrap(&mut message["params"]["requestId"]);
        } else if message["method"].is_null() {
            self.unwrap(&mut message["id"])?;
            self.finish(&message["id"])?;
            let sessions = self.gateway.sessions.borrow();
            let others = sessions.iter().filter(|other| other.target != self.session.target);
            for other in others.filter(|_| self.makes(Mistake::Broadcast)) {
                other.events.unbounded_send(message.clone()).ok();
            }
        } else if let Some(id) = message.get_mut("id") {
            self.wrap(id);
        } else if self.makes(Mistake::SeparateQueues) {
            queue = &self.session.progress;
        }
        queue.unbounded_send(message).ok()
    }
}
