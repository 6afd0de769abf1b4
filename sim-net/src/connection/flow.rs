//! One direction of a connection: its bytes, and the queue of what is on its way.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use sim_core::time::Instant;
use sim_core::{Node, ext};

use crate::link::Route;
use crate::tap::Valve;

/// Something on its way. Segments arrive in order, so one that is late holds up the rest.
pub(super) enum Segment {
    Dial,
    Accept,
    Refuse,
    /// This many bytes.
    Data(usize),
    Finish,
    Reset,
    /// Carries nothing, and only delays the segments behind it.
    Wait,
    /// A wait that the next write cuts short.
    Linger,
    /// A wait that starts only when all ahead of it has arrived.
    Gap(Duration),
    Hold(Valve),
    Cut {
        reset: bool,
    },
    Outage {
        duration: Duration,
        refuse: bool,
    },
    Stall(Node, Duration),
    Crash(Node, Option<Duration>),
}

pub(super) struct Flow {
    pub(super) route: Rc<Route>,
    /// The most bytes that may be written and not yet read.
    capacity: usize,
    /// The bytes that have arrived and are unread, then those still on their way.
    bytes: VecDeque<u8>,
    arrived: usize,
    read: u64,
    segments: VecDeque<(Instant, Segment)>,
    lingering: bool,
    pub(super) timer: Option<(Instant, ext::TimerId)>,
    /// Whether a cut is queued. Later bytes will be lost, so the seed is offered no faults for
    /// them.
    pub(super) doomed: bool,
    /// Whether a black hole has silenced this flow for good.
    pub(super) lost: bool,
    pub(super) reset_sent: bool,
}

impl Flow {
    pub(super) fn new(route: Rc<Route>, capacity: usize) -> Self {
        Self {
            route,
            capacity,
            bytes: VecDeque::new(),
            arrived: 0,
            read: 0,
            segments: VecDeque::new(),
            lingering: false,
            timer: None,
            doomed: false,
            lost: false,
            reset_sent: false,
        }
    }

    pub(super) fn room(&self) -> usize {
        self.capacity - self.bytes.len()
    }

    pub(super) fn arrived(&self) -> usize {
        self.arrived
    }

    pub(super) fn append(&mut self, bytes: &[u8]) {
        self.bytes.extend(bytes);
    }

    /// Makes more bytes readable, and returns how many have arrived in all.
    pub(super) fn deliver(&mut self, count: usize) -> u64 {
        self.arrived += count;
        self.read + self.arrived as u64
    }

    pub(super) fn peek(&self, buffer: &mut [u8]) -> usize {
        let count = buffer.len().min(self.arrived);
        let (front, back) = self.bytes.as_slices();
        let from_front = count.min(front.len());
        buffer[..from_front].copy_from_slice(&front[..from_front]);
        buffer[from_front..count].copy_from_slice(&back[..count - from_front]);
        count
    }

    /// Drops bytes that were read, and returns the total read so far.
    pub(super) fn consume(&mut self, count: usize) -> u64 {
        self.bytes.drain(..count);
        self.arrived -= count;
        self.read += count as u64;
        self.read
    }

    pub(super) fn push(&mut self, due: Instant, segment: Segment) {
        self.lingering |= matches!(segment, Segment::Linger);
        self.doomed |= matches!(segment, Segment::Cut { .. } | Segment::Outage { .. });
        self.segments.push_back((due, segment));
    }

    pub(super) fn wait_first(&mut self, until: Instant) {
        self.segments.push_front((until, Segment::Wait));
    }

    pub(super) fn pop(&mut self) -> Option<Segment> {
        let (_, segment) = self.segments.pop_front()?;
        self.lingering &= !matches!(segment, Segment::Linger);
        Some(segment)
    }

    /// Lets a piece that waits to be merged arrive with a write that is due at `due`.
    pub(super) fn stop_lingering(&mut self, due: Instant) {
        if std::mem::take(&mut self.lingering)
            && let Some(entry) =
                self.segments.iter_mut().rfind(|(_, segment)| matches!(segment, Segment::Linger))
        {
            *entry = (due, Segment::Wait);
        }
    }

    /// When the first segment can arrive, unless there is none or it is held.
    pub(super) fn next_due(&mut self, is_socket: bool) -> Option<Instant> {
        let (due, segment) = self.segments.front()?;
        self.lost |= is_socket && self.route.black_hole.get();
        let is_held = match segment {
            Segment::Dial | Segment::Accept | Segment::Refuse => false,
            Segment::Hold(valve) => !valve.is_released(),
            _ => self.route.held.get(),
        };
        if is_held || self.lost || (is_socket && self.route.partitioned.get()) {
            return None;
        }
        let outage = self.route.silent_until.get().filter(|_| is_socket);
        Some(outage.map_or(*due, |end| end.max(*due)))
    }

    /// Makes everything on its way due now.
    pub(super) fn hurry(&mut self, now: Instant) {
        self.segments.retain(|(_, segment)| !matches!(segment, Segment::Gap(_)));
        self.segments.iter_mut().for_each(|(due, _)| *due = now);
    }

    /// Loses everything on its way.
    pub(super) fn sever(&mut self) {
        self.segments.clear();
        self.bytes.truncate(self.arrived);
        self.doomed = true;
        // A reset in transit is lost too, so the next write must be able to trigger another.
        self.reset_sent = false;
    }
}
