//! The tap that keeps the log. One serves the whole run, whoever asks for it.

mod events;
mod writes;

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use sim_core::time::Instant;
use sim_core::{Node, ext};
use sim_net::tap::{self, Channel, Event, Piece, Tap, Treatment};

use super::framing::Framer;
use super::history::{ConnectionId, History};
use super::label::WrittenPiece;
use super::log::Log;
use super::model::{Side, Stamp};

/// Follows the traffic as it is decoded, and may act on it.
pub(crate) trait Watcher {
    /// What to do to a piece that is being written.
    fn see(&mut self, piece: &WrittenPiece<'_>) -> Option<Treatment>;

    /// What `sender` wrote on `channel` has arrived up to `offset`.
    fn delivered(&mut self, channel: Channel, sender: Node, offset: u64);
}

#[derive(Default)]
pub(crate) struct Recorder {
    installed: bool,
    log: Log,
    steps: u64,
    /// The link of each channel, by its id.
    channels: BTreeMap<u64, usize>,
    /// The decoding state of each link.
    decoders: Vec<Decoder>,
    /// The server, port and path of every URL that has been sent an MCP message.
    endpoints: Vec<(Node, u16, String)>,
    /// The method of each request, by a hash of where it travelled and of its id.
    methods: BTreeMap<u64, Arc<str>>,
    /// What the log holds, roughly, in bytes.
    size: usize,
    processes: BTreeMap<usize, events::Process>,
    /// For each node, when its latest run of lookups began and when that ends.
    lookups: BTreeMap<usize, (Stamp, Instant)>,
    /// The obstacles that last until they are repaired, with their channel.
    unrepaired: Vec<(usize, Option<u64>)>,
    /// The times of each node's latest refused connections.
    refusals: BTreeMap<Node, VecDeque<Instant>>,
    watchers: Vec<Box<dyn Watcher>>,
    /// The nodes whose connections are not decoded.
    ignored: Vec<Node>,
}

struct Decoder {
    directions: [Direction; 2],
    /// The request that is being written.
    writing: Option<usize>,
    /// The requests whose responses are not yet complete.
    unanswered: VecDeque<usize>,
    /// The response that is being written is an event stream.
    streaming: bool,
    /// How many entries of garbage, or of traffic not known to be MCP, have been seen.
    unrecognised: usize,
}

struct Direction {
    framer: Framer,
    /// When the first byte of the unfinished frame was written.
    began: Option<Stamp>,
    /// The unfinished message has been shown to the watchers.
    announced: bool,
}

impl Recorder {
    /// The run's recorder. It decodes the connections that are opened from its first use on.
    pub(crate) fn shared() -> Rc<RefCell<Recorder>> {
        let shared = ext::local::<RefCell<Recorder>>();
        if !std::mem::replace(&mut shared.borrow_mut().installed, true) {
            tap::install(shared.clone());
            let recorder = shared.clone();
            ext::on_crash(move |node| recorder.borrow_mut().crashed(node));
        }
        shared
    }

    pub(crate) fn watch(&mut self, watcher: impl Watcher + 'static) {
        self.watchers.push(Box::new(watcher));
    }

    /// Leaves the connections of `node` out of the history.
    pub(crate) fn ignore(&mut self, node: Node) {
        self.ignored.push(node);
    }

    /// The present, later than all that is recorded.
    pub(crate) fn stamp(&mut self) -> Stamp {
        self.steps += 1;
        Stamp { step: self.steps, at: Instant::now() }
    }

    pub(crate) fn channel(&self, connection: ConnectionId) -> Channel {
        self.log.links[connection.0].channel
    }

    /// The traffic so far. See [`History::margin`].
    pub(crate) fn history(&self, margin: Duration) -> History {
        History::build(&self.log, margin)
    }
}

/// The present, later than all that the run has recorded.
pub(crate) fn now() -> Stamp {
    Recorder::shared().borrow_mut().stamp()
}

impl Tap for Recorder {
    fn written(&mut self, channel: Channel, from: Side, bytes: &[u8]) -> Vec<Piece> {
        match self.channels.get(&channel.id) {
            Some(&link) => self.write(channel, link, from, bytes),
            None => Vec::new(),
        }
    }

    fn event(&mut self, event: &Event) {
        self.note(event);
    }
}
