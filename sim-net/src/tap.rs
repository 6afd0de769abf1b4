//! Watching the network, and aiming faults at single messages.
//!
//! A [`Tap`] sees every socket, pipe and process. It may also divide each write into named
//! [`Piece`]s, which is how departures come to be named in a protocol's own terms.
//!
//! ```
//! use sim_net::tap::{self, Channel, Piece, Side, Tap, Treatment};
//!
//! /// Names each line by its first word, and cuts the connection just before a `COMMIT`.
//! struct Lines;
//!
//! impl Tap for Lines {
//!     fn written(&mut self, _: Channel, _: Side, bytes: &[u8]) -> Vec<Piece> {
//!         let piece = |line: &[u8]| {
//!             let text = String::from_utf8_lossy(line);
//!             match text.split_whitespace().next().unwrap_or("blank line") {
//!                 "COMMIT" => Piece::new(line.len()).verdict(Treatment::Reset { at: 0 }),
//!                 word => Piece::new(line.len()).label(word.to_owned()),
//!             }
//!         };
//!         bytes.split_inclusive(|byte| *byte == b'\n').map(piece).collect()
//!     }
//! }
//!
//! # sim_core::block_on(async {
//! tap::install(Lines);
//! # }).unwrap();
//! ```

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use sim_core::Node;

use crate::fault::Fault;
use crate::network::Network;
use crate::process::{ExitStatus, Signal};
pub use crate::verdict::{Piece, Treatment, Valve};

/// The former name of [`ChannelKind`].
#[deprecated = "renamed to `ChannelKind`"]
#[doc(hidden)]
pub use self::ChannelKind as Kind;

/// The former name of [`Treatment`].
#[deprecated = "renamed to `Treatment`"]
#[doc(hidden)]
pub use self::Treatment as Verdict;

/// The former name of [`Valve`].
#[deprecated = "renamed to `Valve`"]
pub type Gate = Valve;

/// An observer of the network. Both methods are called at the instant that the thing happens.
///
/// A tap may script faults and report findings. It must not write to a stream or install a tap.
pub trait Tap: 'static {
    /// Sees the bytes that one write put into a channel, and may divide them into pieces.
    ///
    /// The first tap to return any pieces decides; bytes past its last piece form an unlabelled
    /// one. If no tap does, the write is one piece, labelled `write`.
    fn written(&mut self, _channel: Channel, _from: Side, _bytes: &[u8]) -> Vec<Piece> {
        Vec::new()
    }

    /// Sees everything else.
    fn event(&mut self, _event: &Event) {}
}

impl<T: Tap> Tap for Rc<RefCell<T>> {
    fn written(&mut self, channel: Channel, from: Side, bytes: &[u8]) -> Vec<Piece> {
        self.borrow_mut().written(channel, from, bytes)
    }

    fn event(&mut self, event: &Event) {
        self.borrow_mut().event(event);
    }
}

/// Adds a tap for the rest of the run.
pub fn install(tap: impl Tap) {
    let network = Network::current();
    network.taps.installed.borrow_mut().push(Box::new(tap));
    network.taps.any.set(true);
}

/// Cuts a channel now, if it is still open: both ends see a reset, or else a clean end of stream.
pub fn cut(channel: Channel, reset: bool) {
    let connections = Network::current().between(channel.client, channel.server);
    if let Some(connection) = connections.iter().find(|open| open.channel().id == channel.id) {
        connection.cut(Side::Client, reset);
    }
}

/// A TCP connection or a pipe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Channel {
    /// Counts up from 0 within a run.
    pub id: u64,
    /// What it is.
    pub kind: ChannelKind,
    /// The node that connected, or the parent process.
    pub client: Node,
    /// The node that accepted, or the child process. Until a connection has opened this is a
    /// guess, since several nodes may share the host.
    pub server: Node,
}

impl Channel {
    /// The node at one end.
    pub fn node(&self, side: Side) -> Node {
        match side {
            Side::Client => self.client,
            Side::Server => self.server,
        }
    }
}

/// What a [`Channel`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ChannelKind {
    /// A TCP connection.
    #[non_exhaustive]
    Tcp {
        /// The server's port.
        port: u16,
    },
    /// A child's standard input.
    Stdin,
    /// A child's standard output.
    Stdout,
    /// A child's standard error, if it is piped.
    Stderr,
}

/// One end of a [`Channel`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Side {
    /// The end that connected, or the parent's.
    Client,
    /// The end that accepted, or the child's.
    Server,
}

impl Side {
    /// The opposite end.
    #[must_use]
    pub fn other(self) -> Self {
        match self {
            Self::Client => Self::Server,
            Self::Server => Self::Client,
        }
    }
}

/// How one side ended its part in a channel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ending {
    /// It will write no more, but still reads. A close may follow.
    Shutdown,
    /// It closed its end.
    Close,
    /// It aborted the connection.
    Reset,
}

/// Something that happened on the network.
///
/// `from` names a direction by the side that writes it, and an `offset` counts all the bytes of
/// that direction so far.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's text covers its fields")]
pub enum Event {
    /// A node began to look up a name.
    #[non_exhaustive]
    Resolving { node: Node, name: Rc<str> },
    /// The client began its handshake.
    #[non_exhaustive]
    Connecting { channel: Channel },
    /// The handshake reached a listener, or a pipe was made.
    #[non_exhaustive]
    Opened { channel: Channel },
    /// The handshake found no listener or, if `injected`, a link that refuses.
    #[non_exhaustive]
    Refused { channel: Channel, injected: bool },
    /// A write found the buffer full.
    #[non_exhaustive]
    Blocked { channel: Channel, from: Side },
    /// Bytes reached the receiver's buffer.
    #[non_exhaustive]
    Delivered { channel: Channel, from: Side, offset: u64 },
    /// The receiver took bytes from its buffer.
    #[non_exhaustive]
    Read { channel: Channel, from: Side, offset: u64 },
    /// One side ended its part: by its own act or, if `injected`, because we crashed its node.
    #[non_exhaustive]
    Closed { channel: Channel, by: Side, how: Ending, injected: bool },
    /// The end of the stream, or a reset, reached the receiver.
    #[non_exhaustive]
    Ended { channel: Channel, from: Side, reset: bool },
    /// A read returned that end or reset, for the first time.
    #[non_exhaustive]
    EndRead { channel: Channel, from: Side },
    /// A fault struck, seeded or scripted: one channel, else the link, else (`from == to`) a node.
    /// One that lasts and has no `duration` ends with [`Event::Repaired`].
    #[non_exhaustive]
    Injected {
        fault: Fault,
        from: Node,
        to: Node,
        channel: Option<Channel>,
        duration: Option<Duration>,
    },
    /// A hold was released, or a link repaired.
    #[non_exhaustive]
    Repaired { from: Node, to: Node, channel: Option<Channel> },
    /// A process started or restarted. `name` is its command's; the node's may have a number added.
    #[non_exhaustive]
    Spawned { parent: Option<Node>, child: Node, name: Rc<str> },
    /// A node sent a signal to a process.
    #[non_exhaustive]
    Signalled { child: Node, by: Node, signal: Signal },
    /// A process ended: by its own act, by a signal or, if `injected`, because we crashed it.
    #[non_exhaustive]
    Exited { child: Node, status: ExitStatus, injected: bool },
}

/// The installed taps. Events that a tap causes are queued, so that no tap is re-entered.
#[derive(Default)]
pub(crate) struct Taps {
    installed: RefCell<Vec<Box<dyn Tap>>>,
    queue: RefCell<VecDeque<Event>>,
    any: Cell<bool>,
}

impl Taps {
    pub(crate) fn emit(&self, event: impl FnOnce() -> Event) {
        if self.any.get() {
            self.queue.borrow_mut().push_back(event());
            self.drain();
        }
    }

    pub(crate) fn divide(&self, channel: Channel, from: Side, bytes: &[u8]) -> Vec<Piece> {
        let mut pieces = Vec::new();
        if self.any.get() {
            for tap in self.installed.borrow_mut().iter_mut() {
                let offered = tap.written(channel, from, bytes);
                if pieces.is_empty() {
                    pieces = offered;
                }
            }
            self.drain();
        }
        pieces
    }

    fn drain(&self) {
        let Ok(mut taps) = self.installed.try_borrow_mut() else { return };
        let next = || self.queue.borrow_mut().pop_front();
        while let Some(event) = next() {
            taps.iter_mut().for_each(|tap| tap.event(&event));
        }
    }

    pub(crate) fn clear(&self) {
        self.any.set(false);
        self.installed.take();
    }
}
