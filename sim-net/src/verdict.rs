//! What a tap or a seed may do to a piece of a write.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::rc::{Rc, Weak};
use std::time::Duration;

use sim_core::Node;

use crate::connection::Connection;
use crate::tap::Side;

/// A run of bytes within one write, usually a message or a part of one.
pub struct Piece {
    pub(crate) length: usize,
    pub(crate) label: Option<Box<dyn fmt::Display>>,
    pub(crate) verdicts: Vec<Treatment>,
}

impl Piece {
    /// The next `length` bytes of the write.
    pub fn new(length: usize) -> Self {
        Self { length, label: None, verdicts: Vec::new() }
    }

    /// Names the piece, and so offers it to seeded departures, which are named after it.
    ///
    /// Leave out ids, ports and times: a saved case finds its piece again by this name.
    #[must_use]
    pub fn label(mut self, label: impl fmt::Display + 'static) -> Self {
        self.label = Some(Box::new(label));
        self
    }

    /// Adds a scripted fault.
    #[must_use]
    pub fn verdict(mut self, verdict: Treatment) -> Self {
        self.verdicts.push(verdict);
        self
    }
}

impl fmt::Debug for Piece {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Piece")
            .field("length", &self.length)
            .field("label", &self.label.as_ref().map(ToString::to_string))
            .field("verdicts", &self.verdicts)
            .finish()
    }
}

/// A fault aimed at one [`Piece`]. Whatever holds a piece up holds up the bytes behind it too.
///
/// Outages, stalls and crashes act as the piece arrives, before its receiver runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Treatment {
    /// The piece arrives this much later.
    Delay(Duration),
    /// The piece waits until the valve is released.
    Hold(Valve),
    /// The piece arrives in two parts.
    Split {
        /// The length of the first part.
        at: usize,
        /// The time between the parts.
        gap: Duration,
    },
    /// The piece waits at most this long for the next write, and arrives with it.
    Merge(Duration),
    /// The connection is cut, and both ends see a reset. A pipe closes instead.
    Reset {
        /// How many bytes of the piece still arrive: none for a cut before it, all for one after.
        at: usize,
    },
    /// The connection is cut, and both ends see a clean end of stream.
    Close {
        /// How many bytes of the piece still arrive.
        at: usize,
    },
    /// Every socket between the two nodes is reset, and their link goes down.
    Outage {
        /// How long the link stays down.
        duration: Duration,
        /// Whether new connections are refused meanwhile, rather than left waiting.
        refuse: bool,
    },
    /// The receiver takes nothing more for this long, so the sender's buffer fills.
    StopReading(Duration),
    /// The node stalls for this long.
    Stall(Node, Duration),
    /// The node crashes. For a child process, that is a kill.
    Crash {
        /// The victim.
        node: Node,
        /// How long until it restarts, if it does.
        restart: Option<Duration>,
    },
}

/// Holds pieces back until it is released. See [`Treatment::Hold`].
#[derive(Clone, Debug, Default)]
pub struct Valve(Rc<Latch>);

#[derive(Debug, Default)]
struct Latch {
    released: Cell<bool>,
    holding: RefCell<Vec<(Weak<Connection>, Side)>>,
}

impl Valve {
    /// A closed valve.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets the held pieces go on, and any that come later.
    pub fn release(&self) {
        self.0.released.set(true);
        for (connection, from) in self.0.holding.take() {
            if let Some(connection) = connection.upgrade() {
                connection.valve_released(from);
            }
        }
    }

    pub(crate) fn is_released(&self) -> bool {
        self.0.released.get()
    }

    pub(crate) fn hold(&self, connection: &Rc<Connection>, from: Side) {
        self.0.holding.borrow_mut().push((Rc::downgrade(connection), from));
    }
}
