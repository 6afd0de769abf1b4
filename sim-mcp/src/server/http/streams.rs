//! The streams of one session, and the routing of messages that belong to no request.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::time::Duration;

use futures::FutureExt;
use serde_json::Value;
use sim_core::time::sleep;

use super::style::Style;
use super::table::ServerWideRoute;
use super::{Response, Stream};
use crate::message::Message;
use crate::peer::{Error, Route};
use crate::server::NoStream;
use crate::server::habits::CLOSINGS;
use crate::server::instance::Instance;

/// How many streams that are over can still be resumed.
const RETIRED_LIMIT: usize = 1024;
/// How many messages can wait for a standalone stream.
const QUEUE_LIMIT: usize = 1024;
/// How long a standalone stream stays open under the habit `closes_streams`.
const SHORT_LIFE: Duration = Duration::from_millis(50);

pub(super) struct Streams {
    instance: Rc<Instance>,
    count: Cell<u64>,
    all: RefCell<BTreeMap<u64, Rc<Stream>>>,
    retired: RefCell<VecDeque<u64>>,
    /// Standalone streams, in the order of their latest connections.
    standalone: RefCell<Vec<Rc<Stream>>>,
    queue: RefCell<Vec<Message>>,
    /// How many more standalone connections the habit `closes_streams` will close.
    closings_left: Cell<u32>,
}

impl Streams {
    pub(super) fn new(instance: &Rc<Instance>) -> Rc<Self> {
        Rc::new(Self {
            instance: instance.clone(),
            count: Cell::new(0),
            all: RefCell::default(),
            retired: RefCell::default(),
            standalone: RefCell::default(),
            queue: RefCell::default(),
            closings_left: Cell::new(if instance.server.habits.closes_streams {
                CLOSINGS
            } else {
                0
            }),
        })
    }

    fn add(
        self: &Rc<Self>,
        style: Style,
        responses_due: Option<usize>,
    ) -> (Rc<Stream>, impl Future<Output = Response> + use<>) {
        let number = self.count.replace(self.count.get() + 1);
        let (stream, response) =
            Stream::new(&self.instance, Rc::downgrade(self), number, style, responses_due);
        self.all.borrow_mut().insert(number, stream.clone());
        (stream, response)
    }

    /// The stream that answers a POST of this many requests.
    pub(super) fn reply(
        self: &Rc<Self>,
        style: Style,
        requests: usize,
    ) -> (Rc<Stream>, impl Future<Output = Response> + use<>) {
        self.add(style, Some(requests))
    }

    pub(super) fn standalone(self: &Rc<Self>, style: Style) -> Response {
        let (stream, response) = self.add(style, None);
        let older = self.standalone.take();
        let (mut open, closed): (Vec<_>, _) =
            older.into_iter().partition(|each| each.is_connected());
        closed.iter().for_each(|stream| self.retire(stream.number(), true));
        self.close_soon_by_habit(&stream);
        open.push(stream);
        self.standalone.replace(open);
        response.now_or_never().expect("a standalone stream starts at once")
    }

    pub(super) fn resume(&self, cursor: &str) -> Option<Response> {
        let (number, index) = cursor.split_once('-')?;
        let stream = self.all.borrow().get(&number.parse().ok()?)?.clone();
        let response = stream.resume(index.parse().ok()?)?;
        if stream.is_standalone() {
            let mut standalone = self.standalone.borrow_mut();
            standalone.retain(|other| !Rc::ptr_eq(other, &stream));
            self.close_soon_by_habit(&stream);
            standalone.push(stream);
        }
        Some(response)
    }

    fn close_soon_by_habit(&self, stream: &Rc<Stream>) {
        if let Some(left) = self.closings_left.get().checked_sub(1) {
            self.closings_left.set(left);
            let stream = stream.clone();
            let closing = sleep(SHORT_LIFE).map(move |()| stream.close());
            drop(sim_core::spawn(closing).named("close of a standalone stream"));
        }
    }

    /// Forgets a finished stream. A resumable one is kept until [`RETIRED_LIMIT`] later ones have
    /// finished.
    pub(super) fn retire(&self, number: u64, resumable: bool) {
        let mut retired = self.retired.borrow_mut();
        retired.extend(resumable.then_some(number));
        let oldest = if retired.len() > RETIRED_LIMIT { retired.pop_front() } else { None };
        if let Some(forgotten) = if resumable { oldest } else { Some(number) } {
            self.all.borrow_mut().remove(&forgotten);
        }
    }

    /// The standalone stream with the newest open connection. An older one may be dead unnoticed.
    pub(super) fn listening(&self) -> Option<Rc<Stream>> {
        self.standalone.borrow().iter().rfind(|stream| stream.is_connected()).cloned()
    }

    /// Sends those waiting messages that are still wanted, if a standalone stream is open.
    pub(super) fn flush(&self, wanted: impl Fn(&str, &Value) -> bool) {
        let Some(stream) = self.listening() else { return };
        for message in self.queue.take() {
            if wanted(message.method().unwrap_or_default(), message.params()) {
                // It is connected, so this cannot fail.
                let _ = stream.send(message);
            }
        }
    }
}

impl Route for Streams {
    fn send(&self, message: Message) -> Result<(), Error> {
        if let Some(stream) = self.listening() {
            return stream.send(message);
        }
        let method = message.method().unwrap_or_default();
        match self.instance.server.no_stream {
            NoStream::Queue if self.queue.borrow().len() < QUEUE_LIMIT => {
                self.queue.borrow_mut().push(message);
                Ok(())
            }
            NoStream::Drop => {
                sim_core::note(format!("{method} dropped: no stream"));
                Ok(())
            }
            NoStream::Queue | NoStream::Fail => {
                sim_core::note(format!("{method} not sent: no stream"));
                Err(Error::Closed("no standalone stream is open".into()))
            }
        }
    }
}

impl ServerWideRoute for Streams {
    fn close(&self) {
        self.standalone.take().iter().for_each(|stream| stream.close());
    }
}
