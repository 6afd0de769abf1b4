//! `call-settles` and `call-completes`: which request a call became, and whom to blame for it.

use std::collections::BTreeMap;
use std::time::Duration;

use sim_core::Node;
use sim_net::process::ExitStatus;

use super::excuse::Circumstances;
use crate::check::call::{Operation, Outcome, Record};
use crate::check::judge::{Blame, Judge};
use crate::wire::{ExitCause, Fate, History, Message, Request, Side, Stamp, Trail, Transport};

/// How long past its deadline a call may take to clean up.
const CLEAN_UP: Duration = Duration::from_secs(10);

/// The one call of a client that notes none: it should exit with `expected`.
pub(in crate::check) fn life(history: &History, node: Node, expected: ExitStatus) -> Record {
    let mut record = Record::new(node, Operation::Program, "exit", Stamp::default());
    record.end = history.exit_after(node, record.start).map(|exit| {
        let outcome = match (exit.cause, exit.status) {
            (ExitCause::Injected | ExitCause::Signalled, _) => Outcome::Cancelled,
            (_, Some(status)) if status != expected => {
                Outcome::Failed(format!("{status} instead of {expected}"))
            }
            _ => Outcome::Succeeded,
        };
        (exit.stamp, outcome)
    });
    record
}

pub(super) fn settles(judge: &mut Judge<'_>) {
    let history = judge.history;
    let mut finder = Finder::new(history);
    for call in &judge.drivers.calls {
        let until = call.end.as_ref().map_or(history.end, |(end, _)| *end);
        let died = history.exit_after(call.node, call.start).is_some_and(|exit| exit.stamp < until);
        let ran = history.running_time(call.node, call.start.at..until.at);
        let late = call.deadline.filter(|deadline| ran > deadline.saturating_add(CLEAN_UP));
        if died || call.end.is_some() && late.is_none() {
            judge.exercised = true;
            continue;
        }
        let story = finder.story(call, until);
        let calm_since =
            Circumstances::new(history, call, until).last_obstacle().max(story.last_sign_of_life());
        let overdue =
            until.time().saturating_sub(calm_since) >= judge.patience.saturating_add(call.work);
        let culprit = story.trail.filter(|trail| late.is_none() && owes_the_caller(judge, *trail));
        let blame = story.blame(culprit.map_or(call.node, |trail| trail.holder), until);
        judge.require(late.is_none() && !overdue && !judge.drivers.stuck, blame, || match late {
            Some(deadline) => {
                format!("{story} was still waiting {ran:.0?} into its deadline of {deadline:?}")
            }
            None if call.operation == Operation::Program => {
                format!("{story} never exited{}", story.whereabouts())
            }
            None => format!("{story} never returned{}", story.whereabouts()),
        });
    }
}

/// Whether the holder left a waiting caller with nothing to go on. A caller that was told, or whose
/// request was lost, has only itself to blame for waiting.
fn owes_the_caller(judge: &Judge<'_>, trail: Trail) -> bool {
    let history = judge.history;
    let session = &history[history[trail.request].session];
    let owes = match trail.fate {
        Fate::Held => !history.may_have_lost_traffic(trail),
        // To accept a resumption is to promise an answer, whatever else was lost.
        Fate::NotReplayed | Fate::Broken | Fate::Answered => true,
        Fate::Abandoned => {
            session.transport == Transport::Streamable
                && session.end.is_some_and(|end| end.by == Side::Server)
        }
        Fate::InTransit | Fate::Refused(_) | Fate::Rejected => false,
    };
    owes && !judge.drivers.trusted.contains(&trail.holder)
}

pub(super) fn completes(judge: &mut Judge<'_>) {
    let history = judge.history;
    let mut finder = Finder::new(history);
    for call in &judge.drivers.calls {
        let Some((end, outcome)) = &call.end else { continue };
        let is_judged = !matches!(call.operation, Operation::Cancel | Operation::Close);
        if !is_judged || matches!(outcome, Outcome::Succeeded | Outcome::Cancelled) {
            judge.exercised |= is_judged;
            continue;
        }
        let story = finder.story(call, *end);
        let culprit = culprit(judge, &story, outcome);
        let excused = Circumstances::new(history, call, *end).excuse(
            judge.drivers,
            story.request,
            story.trail,
        );
        let lasted = end.at - call.start.at;
        judge.require(
            excused || culprit.is_none(),
            story.blame(culprit.unwrap_or(call.node), *end),
            || match outcome {
                Outcome::Failed(error) => {
                    format!("{story} failed with {error}{}", story.whereabouts())
                }
                _ => format!("{story} timed out after {lasted:.0?}{}", story.whereabouts()),
            },
        );
    }
}

pub(super) fn answers(judge: &mut Judge<'_>) {
    let history = judge.history;
    let mut finder = Finder::new(history);
    for call in &judge.drivers.calls {
        let Some((end, _)) = call.end else { continue };
        let Some((result, flaw)) = &call.wrong else {
            judge.require(true, Blame::node(call.node, end), String::new);
            continue;
        };
        let story = finder.story(call, end);
        // Whoever passed on the answer to this very call, as it came, did not make it wrong.
        let response = story.request.and_then(|request| history.response(request));
        let asked = |it: &Message| history[history[it.request?].message].nonce.as_ref();
        let relayed = std::iter::successors(response, |it| {
            Some(&history[it.source?]).filter(|source| asked(source) == asked(it))
        });
        let same = relayed.take_while(|it| it.json["result"]["content"] == result["content"]);
        let party = same.last().map_or(call.node, |first| first.sender());
        judge.require(false, story.blame(party, end), || {
            format!("{story} got a wrong result: {flaw}")
        });
    }
}

/// Who made a call fail. `None` if a trusted node did so on purpose.
fn culprit(judge: &Judge<'_>, story: &Story<'_>, outcome: &Outcome) -> Option<Node> {
    let (history, call) = (judge.history, story.call);
    let is_trusted = |node: &Node| judge.drivers.trusted.contains(node);
    let Some(trail) = story.trail else { return Some(story.in_the_way.unwrap_or(call.node)) };
    let is_own = story.request.is_some_and(|request| request.id == trail.request);
    let gave_up = *outcome != Outcome::TimedOut && call.operation != Operation::Program;
    match trail.fate {
        // Nothing on the wire had told the caller to fail.
        Fate::Held if gave_up && is_own => Some(call.node),
        // Unless delays excuse it, an answer that the timeout overtook was sent too late.
        Fate::InTransit if *outcome == Outcome::TimedOut => {
            Some(history.response(&history[trail.request]).map_or(trail.holder, Message::sender))
        }
        Fate::Abandoned if is_trusted(&trail.holder) => None,
        Fate::Refused(_) | Fate::Rejected if is_trusted(&trail.holder) => {
            Some(history[history[trail.request].message].sender())
        }
        _ => Some(trail.holder),
    }
}

/// What the wire shows of one call.
struct Story<'a> {
    history: &'a History,
    call: &'a Record,
    request: Option<&'a Request>,
    trail: Option<Trail>,
    /// For a call that sent no request, the peer that did not let it.
    in_the_way: Option<Node>,
}

impl Story<'_> {
    fn blame(&self, party: Node, stamp: Stamp) -> Blame {
        let message = self.request.map(|request| &self.history[request.message]);
        let inferred = self.request.filter(|_| self.call.operation == Operation::Program);
        let method = inferred.map_or(&self.call.method, |request| &request.method);
        let subject = message.map_or(Blame::node(party, stamp), |message| message.blame()).subject;
        Blame { party, stamp, method: Some(method.clone()), subject }
    }

    fn last_sign_of_life(&self) -> Duration {
        let progress =
            self.request.and_then(|request| self.history.all(&request.progress).next_back());
        progress.map_or(self.call.start, |progress| progress.passage.sent).time()
    }

    fn whereabouts(&self) -> String {
        let Some(Trail { request, holder, fate, .. }) = self.trail else {
            let peer =
                self.in_the_way.map(|peer| format!("; {} did not let it proceed", peer.name()));
            return peer.unwrap_or_default();
        };
        let (holder, method) = (holder.name(), &self.history[request].method);
        match fate {
            Fate::InTransit => format!("; {method} or its answer was lost or still on the way"),
            Fate::Held => format!("; {holder} received {method} and did not answer"),
            Fate::NotReplayed => {
                format!("; {holder} let the stream of {method} be resumed and sent no answer on it")
            }
            Fate::Abandoned => {
                format!("; {holder} ended the stream or session without answering {method}")
            }
            Fate::Refused(status) => format!("; {holder} refused {method} with HTTP {status}"),
            Fate::Rejected => format!("; {holder} answered {method} with an error"),
            Fate::Broken => format!("; {holder} had seen the way for the answer to {method} close"),
            Fate::Answered => format!("; {holder} had been sent the result of {method}"),
        }
    }
}

impl std::fmt::Display for Story<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match (self.call.operation, &self.call.name) {
            (Operation::Program, _) => formatter.write_str(&self.call.node.name()),
            (_, Some(name)) => write!(formatter, "{} {name:?}", self.call.method),
            (_, None) => formatter.write_str(&self.call.method),
        }
    }
}

/// Finds the requests of calls. Most runs never need it, so it indexes on first use.
struct Finder<'a> {
    history: &'a History,
    /// The requests of each node and nonce, in the order sent.
    sent: BTreeMap<(Node, Option<&'a str>), Vec<&'a Request>>,
}

impl<'a> Finder<'a> {
    fn new(history: &'a History) -> Finder<'a> {
        Finder { history, sent: BTreeMap::new() }
    }

    fn story(&mut self, call: &'a Record, until: Stamp) -> Story<'a> {
        let history = self.history;
        let request = self.request(call, until);
        let trail = request.map(|request| {
            history.trail(request, self.given_up(request).unwrap_or(until).min(until))
        });
        let in_the_way = if request.is_none() { self.in_the_way(call, until) } else { None };
        Story { history, call, request, trail, in_the_way }
    }

    /// Just before the caller cancelled. What follows a cancel says nothing of why it waited.
    fn given_up(&self, request: &Request) -> Option<Stamp> {
        let mut cancels =
            self.history.all(&request.cancels).filter(|cancel| cancel.from == request.from);
        cancels.next().map(|cancel| cancel.passage.sent)
    }

    fn request(&mut self, call: &'a Record, until: Stamp) -> Option<&'a Request> {
        let history = self.history;
        if self.sent.is_empty() {
            for request in history.requests.iter().filter(|request| request.from == Side::Client) {
                let nonce = history[request.message].nonce.as_deref();
                for nonce in [None].into_iter().chain(nonce.map(Some)) {
                    self.sent.entry((request.hop.client, nonce)).or_default().push(request);
                }
            }
        }
        let sent = self.sent.get(&(call.node, call.nonce.as_deref()))?;
        let before =
            |stamp| sent.partition_point(|request| history[request.message].passage.sent < stamp);
        let during = sent[before(call.start)..before(until)].iter().copied();
        let mut fitting = during.filter(|request| match call.operation {
            Operation::Request => request.method == call.method,
            Operation::Connect | Operation::Program => &*request.method != "subscriptions/listen",
            Operation::Cancel | Operation::Close => false,
        });
        let is_unfulfilled = |request: &&Request| {
            let result =
                history.response(request).filter(|response| response.json.get("result").is_some());
            result
                .and_then(|result| history.arrival(result).delivered)
                .is_none_or(|arrived| arrived > until)
        };
        match call.operation {
            Operation::Request if call.nonce.is_none() => {
                fitting.clone().find(is_unfulfilled).or(fitting.next())
            }
            Operation::Program => fitting
                .rfind(is_unfulfilled)
                .filter(|request| &*request.method != "server/discover"),
            _ => fitting.next_back(),
        }
    }

    /// A peer that has not read what it was sent earlier, or has not served a connect's GET.
    fn in_the_way(&self, call: &Record, until: Stamp) -> Option<Node> {
        let history = self.history;
        let unread = history
            .messages
            .iter()
            .rev()
            .find(|message| message.sender() == call.node && message.passage.sent < until);
        let unread = unread.filter(|last| {
            last.passage.delivered.is_some() && last.passage.read.is_none_or(|read| read > until)
        });
        let opening = history.exchanges.iter().rfind(|exchange| {
            call.operation == Operation::Connect
                && exchange.hop.client == call.node
                && (call.start..until).contains(&exchange.request.passage.sent)
        });
        let opening = opening
            .filter(|last| last.request.passage.delivered.is_some() && last.events.is_empty());
        // A service that has left refuses every connection.
        let gone = history.exits.iter().rfind(|exit| {
            let is_service = exit.parent.is_none() && exit.node != call.node;
            let served = history.hops.iter().any(|hop| hop.server == exit.node);
            is_service && served && exit.cause != ExitCause::Injected && exit.stamp < until
        });
        let opening = opening.map(|exchange| exchange.hop.server);
        opening.or(unread.map(|message| message.receiver())).or(gone.map(|exit| exit.node))
    }
}
