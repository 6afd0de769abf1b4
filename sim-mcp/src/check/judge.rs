//! What a rule's check is given: the history, narrowed to the rule's revisions, and a list for the
//! breaches that it finds.

use std::sync::Arc;
use std::time::Duration;

use sim_core::{Level, Node};

use super::call::Drivers;
use super::rule::{EVERY_REVISION, Rule};
use crate::Revision;
use crate::wire::{Exchange, History, Request, SeenMessage, Session, Side, Stamp, Stream, Subject};

/// Who broke a rule, when, and with what.
#[derive(Clone, Debug)]
pub(crate) struct Blame {
    pub party: Node,
    pub stamp: Stamp,
    /// Part of a failure's identity, so it must not change as the case shrinks.
    pub method: Option<Arc<str>>,
    pub subject: Subject,
}

impl Blame {
    /// Blames `party` for something that is no message, such as an omission.
    pub(crate) fn node(party: Node, stamp: Stamp) -> Blame {
        Blame { party, stamp, method: None, subject: Subject::None }
    }
}

impl SeenMessage {
    /// Blames its sender.
    pub(crate) fn blame(&self) -> Blame {
        self.blame_side(self.from)
    }

    /// Blames the given end of the hop, such as the receiver for not answering.
    pub(crate) fn blame_side(&self, side: Side) -> Blame {
        Blame {
            party: self.hop.node(side),
            stamp: self.passage.sent,
            method: self.method.clone(),
            subject: Subject::Message(self.id),
        }
    }
}

impl Exchange {
    /// Blames the client for the request, or the server for the response.
    pub(crate) fn blame(&self, side: Side) -> Blame {
        let response = self.response.as_ref().filter(|_| side == Side::Server);
        Blame {
            party: self.hop.node(side),
            stamp: response.unwrap_or(&self.request).passage.sent,
            method: self.rpc_method.clone(),
            subject: Subject::Head(self.id, side),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Breach {
    pub level: Level,
    pub blame: Blame,
    pub message: String,
}

/// The context in which one rule is checked. Its iterators borrow the history and not the judge, so
/// a check can report breaches while it iterates.
pub(crate) struct Judge<'a> {
    pub history: &'a History,
    /// How long a party that is free to act may take before its silence counts.
    pub patience: Duration,
    pub drivers: &'a Drivers,
    pub(super) rule: &'static Rule,
    pub(super) breaches: &'a mut Vec<Breach>,
    pub(super) exercised: bool,
}

impl<'a> Judge<'a> {
    /// The messages of the rule's revisions, without replayed copies.
    pub(crate) fn messages(&self) -> impl Iterator<Item = &'a SeenMessage> + use<'a> {
        let applies = self.applies();
        let messages = self.history.messages.iter();
        messages.filter(move |message| message.replay_of.is_none() && applies(message.revision))
    }

    pub(crate) fn requests(&self) -> impl Iterator<Item = &'a Request> + use<'a> {
        let applies = self.applies();
        self.history.requests.iter().filter(move |request| applies(request.revision))
    }

    /// The MCP exchanges of the rule's revisions, on either HTTP transport.
    pub(crate) fn exchanges(&self) -> impl Iterator<Item = &'a Exchange> + use<'a> {
        let applies = self.applies();
        let exchanges = self.history.exchanges.iter();
        exchanges.filter(move |exchange| exchange.transport.is_some() && applies(exchange.revision))
    }

    pub(crate) fn streams(&self) -> impl Iterator<Item = &'a Stream> + use<'a> {
        let applies = self.applies();
        self.history.streams.iter().filter(move |stream| applies(stream.revision))
    }

    pub(crate) fn sessions(&self) -> impl Iterator<Item = &'a Session> + use<'a> {
        let applies = self.applies();
        self.history.sessions.iter().filter(move |session| applies(session.revision))
    }

    /// Traffic of an unknown revision is judged only by rules that hold for all.
    fn applies(&self) -> impl Fn(Option<Revision>) -> bool + use<> {
        let revisions = &self.rule.revisions;
        move |revision| {
            revision.map_or(*revisions == EVERY_REVISION, |known| revisions.contains(&known))
        }
    }

    /// Whether `party` has been up and running for longer than our patience after `since`.
    pub(crate) fn overdue(&self, party: Node, since: Stamp) -> bool {
        self.history.time_after(party, since) >= self.patience
    }

    /// Counts the rule as exercised, and as broken unless it `holds`.
    pub(crate) fn require(&mut self, holds: bool, blame: Blame, message: impl FnOnce() -> String) {
        self.require_at(self.rule.level, holds, blame, message);
    }

    /// [`Self::require`] for a case that is judged more or less harshly than the rule's others.
    pub(crate) fn require_at(
        &mut self,
        level: Level,
        holds: bool,
        blame: Blame,
        message: impl FnOnce() -> String,
    ) {
        self.exercised = true;
        if !holds && !self.repeats(level, &blame) {
            self.breaches.push(Breach { level, blame, message: message() });
        }
    }

    /// Whether to drop a breach as redundant. At each level, a party gets one breach per method and
    /// eight in all, so that a noisy peer cannot fill the memory.
    fn repeats(&self, level: Level, blame: &Blame) -> bool {
        let mut earlier = self
            .breaches
            .iter()
            .filter(|breach| breach.level == level && breach.blame.party == blame.party);
        earlier.clone().count() >= 8 || earlier.any(|breach| breach.blame.method == blame.method)
    }
}
