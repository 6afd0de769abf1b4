//! What happens when a segment reaches the other end.

use std::io::ErrorKind;
use std::rc::Rc;

use sim_core::ext;
use sim_core::time::Instant;

use super::flow::Segment;
use super::{Connection, Medium, Step};
use crate::fault::Fault;
use crate::link::link;
use crate::tap::{Channel, Event, Side};

impl Connection {
    /// Keeps one timer set for the first segment of a flow.
    pub(crate) fn schedule(self: &Rc<Self>, from: Side) {
        let mut flow = self.flow(from);
        let Some(due) = flow.next_due(self.is_socket()) else { return };
        if self.network.is_over() || flow.timer.as_ref().is_some_and(|(set, _)| *set <= due) {
            return;
        }
        if let Some((_, timer)) = flow.timer.take() {
            ext::cancel(timer);
        }
        let connection = Rc::clone(self);
        let timer = ext::call_at(due, move || {
            connection.flow(from).timer = None;
            connection.deliver_due(from);
        });
        flow.timer = Some((due, timer));
    }

    fn deliver_due(self: &Rc<Self>, from: Side) {
        let now = Instant::now();
        let next = || {
            let mut flow = self.flow(from);
            flow.next_due(self.is_socket()).filter(|due| *due <= now).and_then(|_| flow.pop())
        };
        while let Some(segment) = next() {
            self.arrive(from, segment);
        }
        self.schedule(from);
    }

    fn arrive(self: &Rc<Self>, from: Side, segment: Segment) {
        let to = from.other();
        match segment {
            Segment::Dial => self.answer(),
            Segment::Accept => self.connected(None),
            Segment::Refuse => self.connected(Some(ErrorKind::ConnectionRefused)),
            Segment::Data(_) if self.end(to).is_read_closed() => self.send_reset(to),
            Segment::Data(count) => {
                let offset = self.flow(from).deliver(count);
                self.observe(Step::Receives, to, count, &[]);
                self.emit(|channel| Event::Delivered { channel, from, offset });
                self.notify(to);
            }
            Segment::Finish => self.finish(from, false),
            Segment::Reset => self.finish(from, true),
            Segment::Wait | Segment::Linger | Segment::Hold(_) => {}
            Segment::Gap(gap) => self.flow(from).wait_first(Instant::now() + gap),
            Segment::Cut { reset } => self.cut(from, reset),
            Segment::Outage { duration, refuse } => {
                let channel = self.channel();
                link(channel.node(from), channel.node(to)).outage(duration, refuse);
            }
            Segment::Stall(node, duration) => self.network.stall(node, duration),
            Segment::Crash(node, downtime) => self.network.crash(node, downtime),
        }
    }

    /// The handshake has reached the server's host.
    fn answer(self: &Rc<Self>) {
        let Medium::Socket(addresses) = self.medium else { unreachable!("only sockets dial") };
        let Channel { client, server, .. } = self.channel();
        let host = self.network.host(server);
        let listener = self.network.ports.borrow().find(host, addresses[1], addresses[0].port());
        let owner = listener.as_ref().map(|found| found.node);
        let owner = owner.or(self.network.ports.borrow().last_listener(host, addresses[1].port()));
        if let Some(server) = owner.filter(|owner| *owner != server) {
            self.channel.set(Channel { server, ..self.channel() });
            self.flow(Side::Client).route = self.network.route(client, server);
            self.flow(Side::Server).route = self.network.route(server, client);
        }
        let injected = self.flow(Side::Client).route.refuses();
        match listener.filter(|_| !injected) {
            Some(listener) => {
                self.emit(|channel| Event::Opened { channel });
                self.send(Side::Server, Segment::Accept);
                listener.offer(self, addresses);
            }
            None => {
                self.end(Side::Server).closed = true;
                self.emit(|channel| Event::Refused { channel, injected });
                self.send(Side::Server, Segment::Refuse);
            }
        }
    }

    fn connected(&self, error: Option<ErrorKind>) {
        let mut end = self.end(Side::Client);
        (end.connecting, end.error) = (false, error);
        drop(end);
        self.observe(Step::Receives, Side::Client, 0, &[]);
        self.notify(Side::Client);
    }

    /// The end of the stream from one side, or its reset, reaches the other.
    fn finish(&self, from: Side, reset: bool) {
        let to = from.other();
        let mut end = self.end(to);
        if end.closed || end.error.is_some() || (end.finished && !reset) {
            return;
        }
        end.connecting = false;
        match (reset, end.finished) {
            (false, _) => end.finished = true,
            (true, false) => end.error = Some(ErrorKind::ConnectionReset),
            (true, true) => end.error = Some(ErrorKind::BrokenPipe),
        }
        drop(end);
        self.observe(Step::SeesTheEnd, to, usize::from(reset), &[]);
        self.emit(|channel| Event::Ended { channel, from, reset });
        self.notify(to);
    }

    /// Breaks the connection in the middle: both ends learn of it now, and what was on its way is
    /// lost. `first` is the direction that the fault was aimed at.
    pub(crate) fn cut(&self, first: Side, reset: bool) {
        if self.severed.replace(true) {
            return;
        }
        self.flow(Side::Client).sever();
        self.flow(Side::Server).sever();
        self.injected(if reset { Fault::Reset } else { Fault::Close }, first, None);
        for from in [first, first.other()] {
            // A pipe's reader can only see an end, and its writer only an error.
            let reset = if self.is_socket() { reset } else { self.end(from.other()).writes };
            self.finish(from, reset);
        }
    }

    /// Whether the server's end exists. Until then there is nothing to cut.
    pub(crate) fn is_answered(&self) -> bool {
        let end = self.end(Side::Server);
        end.handles > 0 || end.closed
    }

    /// Delivers everything in transit on a pipe, so that a process's output is readable by the time
    /// its exit is seen.
    pub(crate) fn flush_pipe(self: &Rc<Self>) {
        if !self.is_socket() {
            for from in [Side::Client, Side::Server] {
                self.flow(from).hurry(Instant::now());
                self.deliver_due(from);
            }
        }
    }

    pub(crate) fn lose(&self, from: Side) {
        self.flow(from).lost = true;
    }

    pub(crate) fn valve_released(self: &Rc<Self>, from: Side) {
        self.emit(|channel| {
            let (from, to) = (channel.node(from), channel.node(from.other()));
            Event::Repaired { from, to, channel: Some(channel) }
        });
        self.schedule(from);
    }
}
