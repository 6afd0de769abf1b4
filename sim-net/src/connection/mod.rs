//! The one byte stream beneath sockets and pipes: two ends, and a flow from each to the other.
//!
//! No borrow of the state is held while a tap, a waker or a crash hook runs, since any of them may
//! come back into the same connection.

mod arrive;
mod end;
mod flow;
mod write;

use std::cell::{Cell, RefCell, RefMut};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use sim_core::ext;
use sim_core::time::Instant;

use self::end::End;
use self::flow::{Flow, Segment};
use crate::fault::Fault;
use crate::network::Network;
use crate::process::Output;
use crate::seeded::Target;
use crate::stream::Readiness;
use crate::tap::{Channel, ChannelKind, Ending, Event, Side};

const PIPE_LATENCY: Duration = Duration::from_micros(20);

pub(crate) struct Connection {
    pub(crate) network: Rc<Network>,
    channel: Cell<Channel>,
    medium: Medium,
    ends: [RefCell<End>; 2],
    /// Indexed by the side that writes.
    flows: [RefCell<Flow>; 2],
    extra_latency: Cell<Duration>,
    /// Whether a fault has cut the connection, so that nothing more passes between its ends.
    severed: Cell<bool>,
    /// Whether its first bytes began a TLS handshake, once it has had any.
    is_tls: Cell<Option<bool>>,
}

pub(crate) enum Medium {
    /// The addresses of the client and of the server.
    Socket([SocketAddr; 2]),
    Pipe,
    /// A pipe with no process at its other end: writes are collected, and reads find nothing.
    Collected(Rc<Output>),
}

/// The actions on a connection that are hashed into the run's digest.
#[derive(Clone, Copy, Debug)]
enum Step {
    Connects,
    Writes,
    Receives,
    Closes,
    SeesTheEnd,
}

impl Connection {
    pub(crate) fn new(
        network: Rc<Network>,
        channel: Channel,
        medium: Medium,
        capacity: usize,
    ) -> Rc<Self> {
        let flow = |from: Side| {
            Flow::new(network.route(channel.node(from), channel.node(from.other())), capacity)
        };
        let flows = [Side::Client, Side::Server].map(|from| RefCell::new(flow(from)));
        let ends = match channel.kind {
            ChannelKind::Tcp { .. } => [End::socket(), End::socket()],
            ChannelKind::Stdin => [End::pipe_writer(), End::pipe_reader()],
            ChannelKind::Stdout | ChannelKind::Stderr => [End::pipe_reader(), End::pipe_writer()],
        };
        let connection = Rc::new(Self {
            network,
            channel: Cell::new(channel),
            medium,
            ends: ends.map(RefCell::new),
            flows,
            extra_latency: Cell::default(),
            severed: Cell::new(false),
            is_tls: Cell::new(None),
        });
        match connection.medium {
            Medium::Socket(_) => {}
            Medium::Pipe => connection.emit(|channel| Event::Opened { channel }),
            Medium::Collected(_) => connection.end(Side::Server).finished = true,
        }
        connection
    }

    /// Makes reads of a collected pipe wait for ever, instead of finding its end.
    pub(crate) fn keep_open(&self) {
        self.end(Side::Server).finished = false;
    }

    pub(crate) fn channel(&self) -> Channel {
        self.channel.get()
    }

    pub(crate) fn is_socket(&self) -> bool {
        matches!(self.medium, Medium::Socket(_))
    }

    fn end(&self, side: Side) -> RefMut<'_, End> {
        self.ends[side as usize].borrow_mut()
    }

    fn flow(&self, from: Side) -> RefMut<'_, Flow> {
        self.flows[from as usize].borrow_mut()
    }

    fn emit(&self, event: impl FnOnce(Channel) -> Event) {
        if !matches!(self.medium, Medium::Collected(_)) {
            self.network.taps.emit(|| event(self.channel()));
        }
    }

    fn injected(&self, fault: Fault, from: Side, duration: Option<Duration>) {
        self.emit(|channel| {
            let (from, to) = (channel.node(from), channel.node(from.other()));
            Event::Injected { fault, from, to, channel: Some(channel), duration }
        });
    }

    fn observe(&self, step: Step, side: Side, amount: usize, bytes: &[u8]) {
        let channel = self.channel();
        // Logs stay out of the digest: they hold paths and process ids.
        if channel.kind != ChannelKind::Stderr {
            ext::observe(&[step as u64, channel.id, side as u64, amount as u64], bytes, || {
                let (node, peer) = (channel.node(side).name(), channel.node(side.other()).name());
                let action = match step {
                    Step::Connects => "connects".to_owned(),
                    Step::Writes if bytes.is_empty() => format!("writes {amount} bytes of TLS"),
                    Step::Writes => format!("writes {amount} bytes, {}", excerpt(bytes)),
                    Step::Receives => format!("receives {amount} bytes"),
                    Step::Closes => "closes".to_owned(),
                    Step::SeesTheEnd => "gets the end of the stream".to_owned(),
                };
                format!("{node} {action} (channel {} with {peer})", channel.id)
            });
        }
    }

    /// When something sent now would arrive, if nothing held it up.
    fn arrival(&self, from: Side) -> Instant {
        let usual = if self.is_socket() { self.network.latency.get() } else { PIPE_LATENCY };
        let latency = self.flow(from).route.latency.get().unwrap_or(usual);
        Instant::now() + latency + self.extra_latency.get()
    }

    fn send(self: &Rc<Self>, from: Side, segment: Segment) {
        let due = self.arrival(from);
        self.flow(from).stop_lingering(due);
        self.flow(from).push(due, segment);
        self.schedule(from);
    }

    /// Starts the handshake.
    pub(crate) fn dial(self: &Rc<Self>) {
        self.end(Side::Client).connecting = true;
        self.observe(Step::Connects, Side::Client, 0, &[]);
        self.emit(|channel| Event::Connecting { channel });
        let faults = self.network.faults_on(&self.flow(Side::Client).route);
        let mut delay = Duration::ZERO;
        let target = Target::on(&faults, self.channel(), Side::Client, &"connection");
        for (fault, duration) in target.connection() {
            let Some(duration) = duration else { continue };
            self.injected(fault, Side::Client, Some(duration));
            match fault {
                Fault::SlowConnection => self.extra_latency.set(duration),
                _ => delay += duration,
            }
        }
        let due = self.arrival(Side::Client) + delay;
        self.flow(Side::Client).push(due, Segment::Dial);
        self.schedule(Side::Client);
    }

    pub(crate) fn read(&self, side: Side, buffer: &mut [u8], peek: bool) -> io::Result<usize> {
        let from = side.other();
        let count = self.flow(from).peek(buffer);
        if count == 0 && !buffer.is_empty() {
            let outcome = self.end(side).when_drained();
            let waits = outcome == Err(ErrorKind::WouldBlock);
            if !waits && !std::mem::replace(&mut self.end(side).end_read, true) {
                self.emit(|channel| Event::EndRead { channel, from });
            }
            return Ok(outcome?);
        }
        if !peek && count > 0 {
            let was_full = self.flow(from).room() == 0;
            let offset = self.flow(from).consume(count);
            self.emit(|channel| Event::Read { channel, from, offset });
            if was_full {
                self.notify(from);
            }
        }
        Ok(count)
    }

    pub(crate) fn readiness(&self, side: Side) -> Readiness {
        let available = self.flow(side.other()).arrived();
        self.end(side).readiness(available, self.flow(side).room())
    }

    pub(crate) fn poll_readable(&self, side: Side, context: &Context<'_>) -> Poll<()> {
        if self.readiness(side).readable {
            return Poll::Ready(());
        }
        self.wake_reader_later(side, context.waker());
        Poll::Pending
    }

    pub(crate) fn poll_writable(&self, side: Side, context: &Context<'_>) -> Poll<()> {
        if self.readiness(side).writable {
            return Poll::Ready(());
        }
        self.wake_writer_later(side, context.waker());
        Poll::Pending
    }

    pub(crate) fn wake_reader_later(&self, side: Side, waker: &Waker) {
        self.end(side).reader = Some(waker.clone());
    }

    pub(crate) fn wake_writer_later(&self, side: Side, waker: &Waker) {
        self.end(side).writer = Some(waker.clone());
    }

    pub(crate) fn watch(&self, side: Side, handle: u64, waker: Option<Waker>) {
        let watchers = &mut self.end(side).watchers;
        watchers.retain(|(watcher, _)| *watcher != handle);
        watchers.extend(waker.map(|waker| (handle, waker)));
    }

    /// Wakes one end's watchers, and its reader and writer if they can proceed.
    fn notify(&self, side: Side) {
        let Readiness { readable, writable, .. } = self.readiness(side);
        let mut end = self.end(side);
        end.changes += 1;
        let wakers = [end.reader.take_if(|_| readable), end.writer.take_if(|_| writable)];
        let watchers = end.watchers.clone();
        drop(end);
        wakers.into_iter().flatten().for_each(Waker::wake);
        watchers.into_iter().for_each(|(_, waker)| waker.wake());
    }

    /// Counts one more handle to an end.
    pub(crate) fn retain(&self, side: Side) {
        self.end(side).handles += 1;
    }

    /// Counts one handle less, and closes the end with its last.
    pub(crate) fn release(self: &Rc<Self>, side: Side, injected: bool) {
        self.end(side).handles -= 1;
        if self.end(side).handles == 0 {
            self.close(side, Ending::Close, injected);
        }
    }

    pub(crate) fn close(self: &Rc<Self>, by: Side, how: Ending, injected: bool) {
        // A pipe has one direction, so it can neither half-close nor abort.
        let how = if self.is_socket() { how } else { Ending::Close };
        let unread = self.flow(by.other()).arrived() > 0;
        let mut end = self.end(by);
        if end.closed || (how == Ending::Shutdown && end.shut_down) {
            return;
        }
        // Closing with bytes unread resets the connection, as it does in a kernel.
        let aborts = how == Ending::Reset || (how == Ending::Close && unread) || !end.writes;
        let was_shut_down = std::mem::replace(&mut end.shut_down, true);
        let is_heard = end.error.is_none() && !self.severed.get();
        let has_peer = end.error != Some(ErrorKind::ConnectionRefused)
            && !matches!(self.medium, Medium::Collected(_));
        end.closed = how != Ending::Shutdown;
        drop(end);
        if has_peer {
            self.observe(Step::Closes, by, how as usize, &[]);
            self.emit(|channel| Event::Closed { channel, by, how, injected });
            if is_heard && aborts {
                self.send_reset(by);
            } else if is_heard && !was_shut_down {
                self.send(by, Segment::Finish);
            }
        }
        self.notify(by);
    }

    fn send_reset(self: &Rc<Self>, from: Side) {
        if !std::mem::replace(&mut self.flow(from).reset_sent, true) {
            self.send(from, Segment::Reset);
        }
    }
}

fn excerpt(bytes: &[u8]) -> String {
    const LIMIT: usize = 200;
    let ellipsis = if bytes.len() > LIMIT { "..." } else { "" };
    format!("\"{}\"{ellipsis}", bytes[..bytes.len().min(LIMIT)].escape_ascii())
}
