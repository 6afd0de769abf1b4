//! The whole of a run's traffic, and the questions that rules ask of it.

use std::ops::{Index, IndexMut, Range};
use std::time::Duration;

use sim_core::Node;
use sim_core::time::Instant;

use super::model::{
    Connection, Event, Exchange, Exit, ExitCause, Garbage, Hop, Obstacle, Passage, Request,
    SeenMessage, Session, Side, Stamp, Stream, Transport,
};

/// Everything that the taps saw, each table in the order sent. Index it by any id.
#[derive(Debug, Default)]
pub(crate) struct History {
    pub connections: Vec<Connection>,
    pub exchanges: Vec<Exchange>,
    pub events: Vec<Event>,
    pub streams: Vec<Stream>,
    pub messages: Vec<SeenMessage>,
    pub requests: Vec<Request>,
    pub sessions: Vec<Session>,
    pub garbage: Vec<Garbage>,
    pub exits: Vec<Exit>,
    /// Each failed dial: its node, and the span from its start to its failure or the end of the
    /// run. A message that waited for such a dial may have been lost before it reached the wire.
    pub failed_dials: Vec<(Node, Range<Stamp>)>,
    /// The node that ended the run by exceeding a limit, and a description of that limit.
    pub flood: Option<(Node, String)>,
    /// In order of their start.
    pub obstacles: Vec<Obstacle>,
    /// Every pair of nodes with a connection or a pipe, MCP or not.
    pub hops: Vec<Hop>,
    /// In order of their start.
    pub stalls: Vec<(Node, Range<Instant>)>,
    /// The nodes that serve MCP on one hop and are its client on another.
    pub proxies: Vec<Node>,
    /// The end of the run, later than all else.
    pub end: Stamp,
    /// How long a node must have run after reading something before the rules assume that it knows
    /// it.
    pub margin: Duration,
}

macro_rules! tables {
    ($($id:ident => $table:ident: $record:ty),* $(,)?) => {$(
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) struct $id(pub usize);

        impl Index<$id> for History {
            type Output = $record;

            fn index(&self, id: $id) -> &$record {
                &self.$table[id.0]
            }
        }

        impl IndexMut<$id> for History {
            fn index_mut(&mut self, id: $id) -> &mut $record {
                &mut self.$table[id.0]
            }
        }
    )*};
}

tables! {
    ConnectionId => connections: Connection,
    ExchangeId => exchanges: Exchange,
    EventId => events: Event,
    StreamId => streams: Stream,
    MessageId => messages: SeenMessage,
    RequestId => requests: Request,
    SessionId => sessions: Session,
}

impl History {
    /// The records behind a list of ids.
    pub(crate) fn all<'a, I: Copy>(
        &'a self,
        ids: &'a [I],
    ) -> impl DoubleEndedIterator<Item = &'a <Self as Index<I>>::Output> + Clone
    where
        Self: Index<I>,
    {
        ids.iter().map(|&id| &self[id])
    }

    /// A message's passage, counting the first of its replayed copies to get through.
    pub(crate) fn arrival(&self, message: &SeenMessage) -> Passage {
        let copies = self.all(&message.replays).chain([message]);
        Passage {
            delivered: copies.clone().filter_map(|copy| copy.passage.delivered).min(),
            read: copies.filter_map(|copy| copy.passage.read).min(),
            ..message.passage
        }
    }

    /// [`Self::arrival`], unless we cut its POST before any response. A server may drop what it has
    /// read from a connection that broke.
    pub(crate) fn receipt(&self, message: &SeenMessage) -> Option<Passage> {
        let post =
            message.exchange.filter(|_| message.from == Side::Client).map(|post| &self[post]);
        let is_cut =
            |post: &Exchange| post.status.is_none() && post.end.is_some_and(|end| end.injected);
        (!post.is_some_and(is_cut)).then(|| self.arrival(message))
    }

    /// Whether `party` had read `fact`, and had had time to act on it, by `at`.
    ///
    /// To judge something that it sent, pass that thing's `decided` stamp, or use [`Self::knew`].
    pub(crate) fn knows(&self, party: Node, fact: &Passage, at: Stamp) -> bool {
        fact.read.is_some_and(|read| self.running_time(party, read.at..at.at) >= self.margin)
    }

    /// Whether the sender of `act` knew `fact` when it sent that. A proxy knows nothing of what it
    /// only passes on.
    pub(crate) fn knew(&self, fact: &Passage, act: &SeenMessage) -> bool {
        act.source.is_none() && self.knows(act.sender(), fact, act.passage.decided)
    }

    /// How long `node` could run between `since` and the end of the run, or its own end.
    pub(crate) fn time_after(&self, node: Node, since: Stamp) -> Duration {
        let until = self.exit_after(node, since).map_or(self.end, |exit| exit.stamp).at;
        self.running_time(node, since.at..until)
    }

    /// The part of `span` in which `node` was not stalled.
    pub(crate) fn running_time(&self, node: Node, span: Range<Instant>) -> Duration {
        let (mut from, until) = (span.start.since_start(), span.end.since_start());
        let mut running = Duration::ZERO;
        for (_, stall) in self.stalls.iter().filter(|(stalled, _)| *stalled == node) {
            running += stall.start.since_start().min(until).saturating_sub(from);
            from = from.max(stall.end.since_start());
        }
        running + until.saturating_sub(from)
    }

    /// How much of `span` was taken up by the obstacles that `count`.
    pub(crate) fn obstructed(
        &self,
        span: Range<Stamp>,
        count: impl Fn(&Obstacle) -> bool,
    ) -> Duration {
        let (mut from, until) = (span.start.time(), span.end.time());
        let mut total = Duration::ZERO;
        for obstacle in
            self.obstacles.iter().filter(|obstacle| obstacle.takes_time() && count(obstacle))
        {
            let end = obstacle.span.end.min(until);
            total += end.saturating_sub(obstacle.span.start.max(from));
            from = from.max(end);
        }
        total
    }

    /// Whether `node` had at least `bound` to act between `since` and `until`, not counting time
    /// lost to obstacles. The span also ends with the node's exit, or with the run.
    pub(crate) fn lingered(
        &self,
        node: Node,
        since: Stamp,
        until: Option<Stamp>,
        bound: Duration,
    ) -> bool {
        let until = until.unwrap_or(self.end);
        if until.at - since.at < bound {
            return false;
        }
        let until = self.exit_after(node, since).map_or(until, |exit| exit.stamp.min(until));
        until.at - since.at
            >= bound + self.obstructed(since..until, |obstacle| obstacle.touches(node))
    }

    /// The first exit or crash of `node` after `since`.
    pub(crate) fn exit_after(&self, node: Node, since: Stamp) -> Option<&Exit> {
        self.exits.iter().find(|exit| exit.node == node && exit.stamp > since)
    }

    /// Whether the stream that answers `exchange` carried an event id to resume from.
    pub(crate) fn is_resumable(&self, exchange: &Exchange) -> bool {
        self.all(&exchange.events).any(Event::has_cursor)
    }

    /// Whether we crashed `node` within `span`.
    pub(crate) fn crashed(&self, node: Node, span: Range<Stamp>) -> bool {
        self.exits.iter().any(|exit| {
            exit.node == node && exit.cause == ExitCause::Injected && span.contains(&exit.stamp)
        })
    }

    pub(crate) fn is_proxy(&self, node: Node) -> bool {
        self.proxies.contains(&node)
    }

    /// The attempts at `method` on `hop` that were turned away, and so are not among the messages.
    pub(crate) fn turned_away(&self, hop: Hop, method: &str) -> impl Iterator<Item = &Exchange> {
        let on_hop = self.exchanges.iter().filter(move |exchange| exchange.hop == hop);
        on_hop.filter(move |exchange| exchange.turned_away_method() == Some(method))
    }

    /// The first response to `request`.
    pub(crate) fn response(&self, request: &Request) -> Option<&SeenMessage> {
        request.responses.first().map(|&first| &self[first])
    }

    /// When `request` was first answered or cancelled.
    pub(crate) fn settled(&self, request: &Request) -> Option<Stamp> {
        let endings = self.all(&request.responses).chain(self.all(&request.cancels));
        endings.map(|message| message.passage.sent).min()
    }

    /// Whether the buffer of the connection that carries the answer to `request` was ever full, so
    /// that its writer had to wait.
    pub(crate) fn is_backed_up(&self, request: &Request) -> bool {
        let message = &self[request.message];
        let stream = self
            .all(&self[request.session].exchanges)
            .next()
            .filter(|_| message.transport == Transport::Sse);
        let connection = stream.map_or(message.connection, |stream| stream.connection);
        self[connection].blocked[request.from.other() as usize]
    }

    /// The POST that carried `request`, or the exchange on whose stream it travelled.
    pub(crate) fn exchange_of(&self, request: &Request) -> Option<&Exchange> {
        self[request.message].exchange.map(|id| &self[id])
    }
}

impl History {
    /// Whether a fault struck that can make a call fail.
    pub(crate) fn had_serious_fault(&self) -> bool {
        self.obstacles.iter().any(super::Obstacle::is_serious)
    }

    /// Whether a fault had by then ended a server or a session, with what that held in memory.
    pub(crate) fn lost_state_before(&self, moment: super::Stamp) -> bool {
        let crashed =
            |it: &super::Obstacle| it.is_loss_of_state() && it.span.start <= moment.time();
        let mut ends = self.sessions.iter().filter_map(|session| session.end);
        self.obstacles.iter().any(crashed)
            || (self.had_serious_fault()
                && ends.any(|end| {
                    end.passage.sent < moment && (end.injected || end.by == super::Side::Server)
                }))
    }
}
