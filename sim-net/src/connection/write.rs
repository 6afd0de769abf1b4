//! Turns a write into segments, applying the faults that taps and the seed choose.

use std::fmt::Display;
use std::io::{self, ErrorKind};
use std::rc::Rc;
use std::time::Duration;

use sim_core::time::Instant;

use super::flow::Segment;
use super::{Connection, Medium, Step};
use crate::fault::Fault;
use crate::seeded::{Place, Target};
use crate::tap::{ChannelKind, Event, Side, Treatment};

/// A gap of no time would not let the receiver run between the parts of a split.
const SHORTEST_GAP: Duration = Duration::from_micros(1);

/// The type and the major version of a TLS handshake record.
const TLS_START: &[u8] = &[22, 3];

impl Connection {
    pub(crate) fn write(self: &Rc<Self>, from: Side, bytes: &[u8]) -> io::Result<usize> {
        if let Some(error) = self.end(from).write_error() {
            return Err(error.into());
        }
        if bytes.is_empty() || self.network.is_over() {
            return Ok(bytes.len());
        }
        if let Medium::Collected(output) = &self.medium {
            output.append(bytes);
            return Ok(bytes.len());
        }
        if self.end(from).connecting {
            return Err(ErrorKind::WouldBlock.into());
        }
        let accepted = &bytes[..bytes.len().min(self.flow(from).room())];
        if !accepted.is_empty() {
            self.accept(from, accepted);
        }
        if accepted.len() < bytes.len() {
            self.emit(|channel| Event::Blocked { channel, from });
        }
        if accepted.is_empty() { Err(ErrorKind::WouldBlock.into()) } else { Ok(accepted.len()) }
    }

    fn accept(self: &Rc<Self>, from: Side, bytes: &[u8]) {
        let is_tls = self.is_tls.get().unwrap_or(self.is_socket() && bytes.starts_with(TLS_START));
        self.is_tls.set(Some(is_tls));
        // Shims cannot seed OpenSSL, so ciphertext differs between runs. Hash only its length.
        self.observe(Step::Writes, from, bytes.len(), if is_tls { &[] } else { bytes });
        let pieces = self.network.taps.divide(self.channel(), from, bytes);
        let due = self.arrival(from);
        self.flow(from).stop_lingering(due);
        self.flow(from).append(bytes);
        let rest_label = pieces.is_empty().then_some(&"write" as &dyn Display);
        let mut left = bytes.len();
        for piece in pieces {
            let length = piece.length.min(left);
            if length > 0 {
                let place = Place { length, first: left == bytes.len(), last: length == left };
                self.queue(from, due, place, piece.label.as_deref(), piece.verdicts);
                left -= length;
            }
        }
        if left > 0 {
            let place = Place { length: left, first: left == bytes.len(), last: true };
            self.queue(from, due, place, rest_label, Vec::new());
        }
        self.schedule(from);
    }

    /// Queues one piece, with its faults at their places among its bytes.
    fn queue(
        self: &Rc<Self>,
        from: Side,
        due: Instant,
        place: Place,
        label: Option<&dyn Display>,
        scripted: Vec<Treatment>,
    ) {
        let mut verdicts: Vec<_> = scripted.into_iter().map(|verdict| (None, verdict)).collect();
        let channel = self.channel();
        let matters = channel.kind != ChannelKind::Stderr && !self.flow(from).doomed;
        if let Some(label) = label.filter(|_| matters && !self.end(from.other()).closed) {
            let faults = self.network.faults_on(&self.flow(from).route);
            let target = Target::on(&faults, channel, from, label);
            target.piece(&self.network, channel, place, &mut verdicts);
        }
        if verdicts.is_empty() {
            return self.flow(from).push(due, Segment::Data(place.length));
        }
        let mut marks: Vec<_> = verdicts
            .into_iter()
            .filter_map(|(fault, verdict)| self.mark(from, place, fault, verdict))
            .collect();
        // A cut loses what is behind it, so it goes last among the faults at its place.
        marks.sort_by_key(|(at, _, segment)| {
            (*at, matches!(segment, Segment::Cut { .. } | Segment::Outage { .. }))
        });
        let mut flow = self.flow(from);
        let mut sent = 0;
        for (at, delay, segment) in marks {
            if at > sent {
                flow.push(due, Segment::Data(at - sent));
                sent = at;
            }
            flow.push(due + delay, segment);
        }
        if sent < place.length {
            flow.push(due, Segment::Data(place.length - sent));
        }
    }

    /// Converts a verdict to a segment, with its byte offset in the piece and its extra delay.
    ///
    /// Taps are told of delays, holds and splits here, and of the other faults when they take
    /// effect.
    fn mark(
        self: &Rc<Self>,
        from: Side,
        place: Place,
        reported_as: Option<Fault>,
        verdict: Treatment,
    ) -> Option<(usize, Duration, Segment)> {
        let wait = |fault, delay, segment| {
            self.injected(reported_as.unwrap_or(fault), from, Some(delay));
            Some((0, delay, segment))
        };
        let strike = |at: usize, segment| Some((at.min(place.length), Duration::ZERO, segment));
        match verdict {
            Treatment::Delay(delay) => wait(Fault::Delay, delay, Segment::Wait),
            Treatment::StopReading(delay) => wait(Fault::StopReading, delay, Segment::Wait),
            Treatment::Merge(longest) if place.last => wait(Fault::Merge, longest, Segment::Linger),
            Treatment::Merge(_) => None,
            Treatment::Hold(valve) if valve.is_released() => None,
            Treatment::Hold(valve) => {
                valve.hold(self, from);
                self.injected(Fault::Hold, from, None);
                strike(0, Segment::Hold(valve))
            }
            Treatment::Split { at, gap } => {
                self.injected(Fault::Split, from, Some(gap));
                strike(at, Segment::Gap(gap.max(SHORTEST_GAP)))
            }
            Treatment::Reset { at } => strike(at, Segment::Cut { reset: true }),
            Treatment::Close { at } => strike(at, Segment::Cut { reset: false }),
            Treatment::Outage { duration, refuse } => {
                strike(place.length, Segment::Outage { duration, refuse })
            }
            Treatment::Stall(node, duration) => {
                strike(place.length, Segment::Stall(node, duration))
            }
            Treatment::Crash { node, restart } => {
                strike(place.length, Segment::Crash(node, restart))
            }
        }
    }
}
