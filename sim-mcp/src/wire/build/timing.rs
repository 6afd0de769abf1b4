//! Works out when each entry was decided on, sent, delivered and read.

use std::collections::{BTreeMap, VecDeque};

use crate::wire::history::History;
use crate::wire::log::{Entry, Item, Link, Log};
use crate::wire::model::{Ending, Passage, Side, Stamp};

/// Computes the passage of each log entry. A sender acts on what it knew when it decided to send,
/// which can be long before the write: it may have waited for a dial, for room in a buffer, or for
/// the answer to its previous POST.
pub(super) struct Timing<'a> {
    history: &'a History,
    log: &'a Log,
    /// The latest entry of each flow: its passage, and whether it had to queue.
    previous: Vec<[Option<(Passage, bool)>; 2]>,
    /// For each hop, the links whose dials may still be going on, oldest first.
    dials: BTreeMap<(usize, usize), VecDeque<&'a Link>>,
    /// When each request was decided on.
    requests: Vec<Stamp>,
    /// By hop and the time at which its response was read, when a request was decided on.
    answered: BTreeMap<((usize, usize), Stamp), Stamp>,
}

impl<'a> Timing<'a> {
    pub(super) fn passages(history: &'a History, log: &'a Log) -> Vec<Passage> {
        let mut timing = Timing {
            history,
            log,
            previous: vec![[None; 2]; log.links.len()],
            dials: BTreeMap::new(),
            requests: Vec::new(),
            answered: BTreeMap::new(),
        };
        for link in &log.links {
            timing.dials.entry(link.hop.key()).or_default().push_back(link);
        }
        log.entries.iter().map(|entry| timing.passage(entry)).collect()
    }

    fn passage(&mut self, entry: &Entry) -> Passage {
        let link = &self.log.links[entry.link];
        let flow = &link.flows[entry.from as usize];
        let held = self.held_back(entry);
        let mut decided = held.unwrap_or(entry.began);
        let read = flow.read.reached(entry.end);
        match (&entry.item, entry.request) {
            (Item::Request, _) => {
                decided = self.before_waiting(link, entry, decided);
                self.requests.push(decided);
            }
            (Item::Response { .. }, Some(request)) => {
                self.answered
                    .extend(read.map(|read| ((link.hop.key(), read), self.requests[request])));
            }
            (_, Some(request)) if entry.from == Side::Client => decided = self.requests[request],
            _ => {}
        }
        let passage = Passage {
            decided,
            sent: entry.sent,
            delivered: flow.delivered.reached(entry.end),
            read,
        };
        self.previous[entry.link][entry.from as usize] = Some((passage, held.is_some()));
        passage
    }

    /// When the queue began, if this write met a full buffer or stood behind one that did.
    fn held_back(&self, entry: &Entry) -> Option<Stamp> {
        let tried = entry.blocked.map(|blocked| blocked.min(entry.began));
        let writer = self.log.links[entry.link].hop.node(entry.from);
        let follows = |previous: &Passage| {
            let pause = previous.sent.at..tried.unwrap_or(entry.began).at;
            self.history.running_time(writer, pause) < self.history.margin
        };
        match self.previous[entry.link][entry.from as usize] {
            Some((previous, true)) if follows(&previous) => Some(previous.decided),
            _ => tried,
        }
    }

    /// Moves `decided` back past the dial, or the earlier request, that this HTTP request may have
    /// waited for.
    fn before_waiting(&mut self, link: &Link, entry: &Entry, mut decided: Stamp) -> Stamp {
        let history = self.history;
        let prompts = |cause: Stamp, effect: Stamp| {
            history.running_time(link.hop.client, cause.at..effect.at) < history.margin
        };
        if self.previous[entry.link][Side::Client as usize].is_none() {
            decided = decided.min(link.dialed);
        }
        // A pool may dial for a request and then send it on whichever connection is free first.
        let dials = self.dials.entry(link.hop.key()).or_default();
        let is_over = |dial: &mut &Link| {
            // The client learns the outcome of a dial one more one-way trip after it is settled.
            let known = |end: Stamp| Stamp { at: end.at + (end.at - dial.dialed.at), ..end };
            dial.settled.is_some_and(|end| !prompts(known(end), entry.began))
        };
        while dials.pop_front_if(is_over).is_some() {}
        decided = dials.front().map_or(decided, |dial| dial.dialed.min(decided));
        let answer = self.answered.range(..(link.hop.key(), decided)).next_back();
        match answer {
            Some((&(hop, read), &earlier)) if hop == link.hop.key() && prompts(read, decided) => {
                earlier
            }
            _ => decided,
        }
    }
}

/// How `by` stopped writing on `link`.
pub(super) fn close(link: &Link, by: Side) -> Option<Ending> {
    let flow = &link.flows[by as usize];
    let close = flow.closed?;
    let passage = Passage {
        decided: close.stamp,
        sent: close.stamp,
        delivered: flow.ended,
        read: flow.end_read,
    };
    Some(Ending { by, complete: false, injected: close.injected, passage })
}
