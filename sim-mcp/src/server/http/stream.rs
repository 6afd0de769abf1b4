//! One logical stream of Streamable HTTP, which can outlive its connections.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::{Rc, Weak};
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use futures::channel::oneshot;
use http::{HeaderValue, StatusCode};

use super::Response;
use super::streams::Streams;
use super::style::Style;
use crate::codec::sse::Event;
use crate::http::body::{Body, Sender};
use crate::http::serve::{event_stream, json};
use crate::message::{Id, Message, Response as Answer, RpcError};
use crate::peer::{CANCELLED, Error, Route};
use crate::server::instance::Instance;
use crate::wire::INJECTED_HEADER;

/// How many of its latest events a stream keeps for replay.
const REPLAY_LIMIT: usize = 4096;
/// How long a client is told to wait before it resumes.
const RETRY: Duration = Duration::from_millis(500);
/// The same for a stream that is closed again and again.
const SHORT_RETRY: Duration = Duration::from_millis(100);

pub(in crate::server) struct Stream {
    /// Event ids are `{number}-{index}`.
    number: u64,
    style: Style,
    instance: Rc<Instance>,
    /// The session's streams, if there is a session.
    session_streams: Weak<Streams>,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    /// Sends the stream's first HTTP response. `None` once its status and content type are chosen.
    head: Option<oneshot::Sender<Response>>,
    connection: Option<Sender>,
    /// How many responses are still to be sent. `None` for a standalone stream.
    responses_due: Option<usize>,
    /// How many events there have been. The last of them are in `log`.
    count: usize,
    log: VecDeque<Bytes>,
    /// The value of `count` when an event was last written to a connection.
    written: usize,
    /// The index of the event of each request that a handler sent on a call's stream.
    requests: BTreeMap<Id, usize>,
    /// Dropped when the stream is next resumed.
    resumption: Option<oneshot::Sender<()>>,
}

impl State {
    fn is_connected(&self) -> bool {
        let waiting = self.head.as_ref().is_some_and(|head| !head.is_canceled());
        waiting || self.connection.as_ref().is_some_and(|body| !body.is_closed())
    }
}

impl Stream {
    /// A stream that ends after `responses_due` responses, and the HTTP response that carries it.
    pub(super) fn new(
        instance: &Rc<Instance>,
        session_streams: Weak<Streams>,
        number: u64,
        style: Style,
        responses_due: Option<usize>,
    ) -> (Rc<Self>, impl Future<Output = Response> + use<>) {
        // In the stateless era an error sets the status, so the head waits for the first message.
        let waits = (style.json && responses_due == Some(1)) || style.revision.is_stateless();
        let at_once = !waits || style.disconnects;
        let (head, response) = oneshot::channel();
        let state = RefCell::new(State { head: Some(head), responses_due, ..State::default() });
        let stream =
            Rc::new(Self { number, style, instance: instance.clone(), session_streams, state });
        if at_once {
            stream.start(&mut stream.state.borrow_mut());
        }
        let alive = stream.clone();
        let response = response.map(move |response| {
            drop(alive);
            response.expect("a stream that is alive keeps or uses its sender")
        });
        (stream, response)
    }

    pub(super) fn stateless(
        instance: &Rc<Instance>,
        style: Style,
    ) -> (Rc<Self>, impl Future<Output = Response> + use<>) {
        Self::new(instance, Weak::new(), 0, style, Some(1))
    }

    pub(super) fn number(&self) -> u64 {
        self.number
    }

    pub(super) fn is_connected(&self) -> bool {
        self.state.borrow().is_connected()
    }

    pub(super) fn is_standalone(&self) -> bool {
        self.state.borrow().responses_due.is_none()
    }

    /// Replays what followed event `cursor` and carries on, in place of any older connection.
    pub(super) fn resume(&self, cursor: usize) -> Option<Response> {
        let state = &mut *self.state.borrow_mut();
        let missed = state.count.checked_sub(cursor)?.checked_sub(1)?;
        let first = state.log.len().checked_sub(missed)?;
        let finished = state.responses_due == Some(0);
        if finished && missed == 0 {
            return None;
        }
        let (body, response) = self.connect();
        for event in state.log.range(first..) {
            body.send(event.clone());
        }
        state.written = state.count;
        state.resumption = None;
        state.connection = (!finished).then_some(body);
        Some(response)
    }

    pub(super) fn close(&self) {
        self.state.borrow_mut().connection = None;
    }

    pub(in crate::server) fn close_for_polling(&self) {
        if self.style.primes() {
            self.close();
        }
    }

    /// Gives the client a new cursor and closes the connection, if the stream can be polled. The
    /// result finishes when the client is back.
    pub(in crate::server) fn close_until_resumed(&self) -> Option<impl Future + use<>> {
        let state = &mut *self.state.borrow_mut();
        if !self.style.primes() {
            return None;
        }
        let retry = Some(SHORT_RETRY);
        self.write(state, Event { data: Some(Vec::new()), retry, ..Event::default() });
        let (resumption, resumed) = oneshot::channel();
        (state.connection, state.resumption) = (None, Some(resumption));
        Some(resumed)
    }

    fn connect(&self) -> (Sender, Response) {
        let (sender, body) = Body::channel();
        let token = self.instance.streams.token();
        (sender, event_stream(body.on_drop(move || drop(token))))
    }

    /// Starts the HTTP response as an event stream, unless the response has already begun.
    fn start(&self, state: &mut State) {
        let Some(head) = state.head.take() else { return };
        let (body, mut response) = self.connect();
        if self.style.disconnects {
            response.headers_mut().insert(INJECTED_HEADER, HeaderValue::from_static("disconnect"));
            body.abort();
        } else {
            state.connection = Some(body);
        }
        // If the client has left, this drops the body, and the connection reads as closed.
        let _ = head.send(response);
        if self.style.primes() {
            self.write(
                state,
                Event { data: Some(Vec::new()), retry: Some(RETRY), ..Event::default() },
            );
        }
    }

    fn write(&self, state: &mut State, mut event: Event) {
        let index = state.count;
        let closes =
            state.responses_due > Some(0) && state.is_connected() && self.style.closes_after(index);
        event.id = self.style.ids.then(|| format!("{}-{index}", self.number));
        event.retry = event.retry.or(closes.then_some(RETRY));
        let bytes = event.encode();
        state.count += 1;
        if state.connection.as_ref().is_some_and(|body| body.send(bytes.clone())) {
            state.written = state.count;
        }
        if self.style.ids {
            state.log.push_back(bytes);
            state.log.drain(..state.log.len().saturating_sub(REPLAY_LIMIT));
        }
        if closes {
            state.connection = None;
        }
    }

    /// Counts one request as over, with its response unless it was cancelled.
    fn settle(&self, response: Option<Message>) {
        let state = &mut *self.state.borrow_mut();
        state.responses_due =
            state.responses_due.map(|responses_due| responses_due.saturating_sub(1));
        let status = response.as_ref().and_then(|response| self.json_status(response));
        match (status, state.head.take_if(|_| status.is_some())) {
            (Some(status), Some(head)) => drop(head.send(json(status, &response))),
            _ => {
                self.start(state);
                if let Some(response) = response {
                    self.write(state, Event::message(response.to_json()));
                }
            }
        }
        if state.responses_due == Some(0) {
            state.connection = None;
            if let Some(session_streams) = self.session_streams.upgrade() {
                session_streams.retire(self.number, self.style.ids);
            }
        }
    }

    /// The HTTP status with which to send `response` as a JSON body, if nothing has been sent
    /// before it. `None` if it goes as an event.
    fn json_status(&self, response: &Message) -> Option<StatusCode> {
        let error = match response {
            Message::Response(Answer { result: Err(error), .. }) => Some(error),
            _ => None,
        };
        match error.filter(|_| self.style.revision.is_stateless()) {
            None => self.style.json.then_some(StatusCode::OK),
            Some(error) => Some(match error.code {
                RpcError::METHOD_NOT_FOUND => StatusCode::NOT_FOUND,
                RpcError::MISSING_CAPABILITY | RpcError::UNSUPPORTED_VERSION => {
                    StatusCode::BAD_REQUEST
                }
                _ => StatusCode::OK,
            }),
        }
    }

    /// Whether a cancellation of our request should leave by the standalone stream: the client has
    /// the request, and may never come back to this stream.
    fn is_stranded(&self, state: &State, cancellation: &Message) -> bool {
        let request = Id::from_value(&cancellation.params()["requestId"]);
        let index = request.and_then(|request| state.requests.get(&request));
        !state.is_connected() && index.is_some_and(|index| *index < state.written)
    }
}

impl Route for Stream {
    fn send(&self, message: Message) -> Result<(), Error> {
        let Some(method) = message.method() else {
            self.settle(Some(message));
            return Ok(());
        };
        let state = &mut *self.state.borrow_mut();
        if method == CANCELLED && self.is_stranded(state, &message) {
            let standalone = self
                .session_streams
                .upgrade()
                .and_then(|session_streams| session_streams.listening());
            if let Some(standalone) = standalone {
                return standalone.send(message);
            }
        }
        let resumable = self.style.ids && state.written > 0;
        if state.responses_due == Some(0) || !(state.is_connected() || resumable) {
            sim_core::note(format!("{method} not sent: the call's stream is closed"));
            return Err(Error::Closed("the call's stream is closed".into()));
        }
        self.start(state);
        if let Some(id) = message.id().filter(|_| state.responses_due.is_some()) {
            state.requests.insert(id.clone(), state.count);
        }
        self.write(state, Event::message(message.to_json()));
        Ok(())
    }

    fn abandon(&self, _request: &Id) {
        self.settle(None);
    }
}
