//! Follows a request through the hops to the party that last held it.

use std::time::Duration;

use sim_core::Node;

use super::history::{History, RequestId};
use super::model::{
    Ending, Exchange, Kind, Request, SeenMessage, Side, Stamp, StreamKind, Transport,
};

/// A proxy that fails a request which its upstream has held for this long has timed it out.
const PROXY_TIMEOUT: Duration = Duration::from_secs(5);
/// A client that stays away from a paused stream for this long has stopped polling.
const LONGEST_POLL_PAUSE: Duration = Duration::from_secs(45);
/// The most hops and nested requests that are followed.
const DEPTH_LIMIT: usize = 16;

/// Where a request had got to at some point of the run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Trail {
    /// The request on the hop where the trail ends, which may be one nested in the first.
    pub request: RequestId,
    /// The party that had the next move, or that made the failure.
    pub holder: Node,
    pub fate: Fate,
    /// Since when the holder could have acted.
    pub since: Stamp,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    /// It or its answer was still on the way, or lost. The requester is the holder.
    InTransit,
    /// The holder received it and has been silent.
    Held,
    /// The holder accepted a resumption of its stream and still sent no answer.
    NotReplayed,
    /// The holder ended its stream, pipe or session with no answer, and no fault made it.
    Abandoned,
    /// The holder answered its POST with this status.
    Refused(u16),
    /// The holder answered it with an error.
    Rejected,
    /// The holder, who sent it, saw that no answer could come.
    Broken,
    /// The holder, who sent it, was given the result.
    Answered,
}

impl History {
    /// Where `request` had got to by `until`.
    pub(crate) fn trail(&self, request: &Request, until: Stamp) -> Trail {
        Follower { history: self, until }.follow(request, DEPTH_LIMIT)
    }

    /// Whether its receiver has a good reason not to have answered `request`: it was cancelled,
    /// refused or lost to a fault, the requester left, or the next move is somebody else's.
    pub(crate) fn excused(&self, request: &Request) -> bool {
        let message = &self[request.message];
        let session = &self[request.session];
        let left = |end: Ending| end.injected || end.by == request.from;
        let posted = self.exchange_of(request).filter(|_| request.from == Side::Client);
        let dropped = posted
            .and_then(|post| post.end)
            .is_some_and(|end| !end.complete && left(end) || end.injected);
        let gone = [message.sender(), message.receiver()]
            .iter()
            .any(|&node| self.exit_after(node, message.passage.sent).is_some());
        let closed = session.end.is_some_and(|end| left(end) || request.from == Side::Server);
        let trail = self.trail(request, self.end);
        !request.cancels.is_empty()
            || dropped
            || gone
            || closed
            || trail.holder != message.receiver()
            || matches!(trail.fate, Fate::Refused(_) | Fate::Rejected)
            || self.may_have_lost_traffic(trail)
    }

    /// Whether a silent holder may be waiting for something that a fault took: an answer from a
    /// node beyond it, or a message of its own for which it had no stream.
    pub(crate) fn may_have_lost_traffic(&self, trail: Trail) -> bool {
        let request = &self[trail.request];
        let session = &self[request.session];
        let began = self[request.message].passage.sent.time();
        let beyond = self.obstacles.iter().any(|obstacle| {
            let is_its_own = |hop: &super::Hop| {
                hop.client == trail.holder && [obstacle.from, obstacle.to].contains(&hop.server)
            };
            obstacle.destroys
                && obstacle.span.end >= began
                && !self.is_proxy(trail.holder)
                && self.hops.iter().any(is_its_own)
        });
        let is_cut = |exchange: &Exchange| {
            exchange
                .end
                .is_some_and(|end| end.injected && (!end.complete || exchange.status >= Some(500)))
        };
        let stream_cut = self.all(&session.exchanges).any(|exchange| {
            let standalone =
                exchange.stream.is_none_or(|stream| self[stream].kind != StreamKind::Post);
            exchange.method == http::Method::GET && standalone && is_cut(exchange)
        });
        // A task asks its questions apart from the request that waits for it.
        let is_unanswered = |question: &Request| {
            (question.session, question.from) == (request.session, Side::Server)
                && self.response(question).is_none_or(|it| it.passage.delivered.is_none())
        };
        let answer_cut = &*request.method == "tasks/result"
            && self.requests.iter().any(is_unanswered)
            && self.obstacles.iter().any(|it| it.destroys && it.touches(trail.holder));
        matches!(trail.fate, Fate::Held | Fate::NotReplayed) && (beyond || stream_cut || answer_cut)
    }
}

struct Follower<'a> {
    history: &'a History,
    until: Stamp,
}

impl Follower<'_> {
    fn by_then(&self, stamp: Option<Stamp>) -> Option<Stamp> {
        stamp.filter(|stamp| *stamp <= self.until)
    }

    fn follow(&self, request: &Request, depth: usize) -> Trail {
        let history = self.history;
        let message = &history[request.message];
        let at = |holder, fate, since| Trail { request: request.id, holder, fate, since };
        let (requester, responder) = (message.sender(), message.receiver());
        let response =
            history.response(request).filter(|response| response.passage.sent <= self.until);
        if let Some(response) = response
            && let Some(arrived) =
                self.by_then(history.receipt(response).and_then(|receipt| receipt.delivered))
        {
            // An answer on another call's stream does not make up for the end of its own.
            let carrier = history.all(&response.replays).next_back().unwrap_or(response).exchange;
            let is_astray = message.transport == Transport::Streamable
                && self.attempts(request).all(|attempt| Some(attempt.id) != carrier);
            let abandoned = is_astray.then(|| self.follow_transport(request)).flatten();
            if let Some(trail) = abandoned.filter(|trail| trail.fate == Fate::Abandoned) {
                return trail;
            }
            return match response.json.get("error") {
                None => at(requester, Fate::Answered, arrived),
                Some(_) => self.blame_failure(
                    request,
                    at(responder, Fate::Rejected, response.passage.sent),
                    depth,
                ),
            };
        }
        if let Some(trail) = self.follow_transport(request) {
            return match trail.fate {
                Fate::Broken => trail,
                _ => self.blame_failure(request, trail, depth),
            };
        }
        let arrived = self.by_then(history.receipt(message).and_then(|receipt| receipt.delivered));
        let resumed = self.resumption(request);
        match (arrived, response, resumed) {
            (_, Some(response), Some(resumed))
                if self.by_then(self.in_flight(response)).is_none() =>
            {
                self.blame_failure(request, at(responder, Fate::NotReplayed, resumed), depth)
            }
            (None, ..) | (_, Some(_), _) => at(requester, Fate::InTransit, message.passage.sent),
            (Some(arrived), None, _) => {
                let next = self.onward(message).or_else(|| self.nested(request, arrived));
                match (next.filter(|_| depth > 0), resumed) {
                    (Some(next), _) => self.follow(next, depth - 1),
                    (None, Some(resumed)) => at(responder, Fate::NotReplayed, resumed),
                    (None, None) => at(responder, Fate::Held, arrived),
                }
            }
        }
    }

    /// When the latest copy of `response` set out, unless that copy's connection has broken.
    fn in_flight(&self, response: &SeenMessage) -> Option<Stamp> {
        let copy = self.history.all(&response.replays).next_back().unwrap_or(response);
        let end = copy.exchange.and_then(|exchange| self.history[exchange].end);
        let broken = end.is_some_and(|end| !end.complete && end.passage.sent <= self.until);
        (!broken).then_some(copy.passage.sent)
    }

    /// A proxy's failure is its upstream's, if that is where the trouble began.
    fn blame_failure(&self, request: &Request, own: Trail, depth: usize) -> Trail {
        let Some(next) = self.onward(&self.history[request.message]).filter(|_| depth > 0) else {
            return own;
        };
        let until = if own.fate == Fate::NotReplayed { self.until } else { own.since };
        let beyond = Follower { history: self.history, until }.follow(next, depth - 1);
        let waited = until.time().saturating_sub(beyond.since.time());
        match beyond.fate {
            Fate::Abandoned | Fate::Refused(_) | Fate::Rejected | Fate::NotReplayed => beyond,
            Fate::Held | Fate::InTransit if waited >= PROXY_TIMEOUT => beyond,
            _ => own,
        }
    }

    fn onward(&self, message: &SeenMessage) -> Option<&Request> {
        let mut copies = self.history.all(&message.onward);
        Some(&self.history[copies.rfind(|copy| copy.passage.sent <= self.until)?.request?])
    }

    /// A request of the responder's own that it may be waiting on.
    fn nested(&self, request: &Request, arrived: Stamp) -> Option<&Request> {
        let history = self.history;
        let own_stream = history.exchange_of(request).and_then(|exchange| exchange.stream);
        let requests = &history[request.session].requests;
        let later = &requests[requests.partition_point(|&other| other <= request.id)..];
        history.all(later).take(1024).find(|nested| {
            let message = &history[nested.message];
            let elsewhere = message.stream.is_some_and(|stream| {
                history[stream].kind == StreamKind::Post && Some(stream) != own_stream
            });
            let settled = history
                .all(&nested.responses)
                .filter_map(|response| history.receipt(response)?.delivered);
            let given_up = history.all(&nested.cancels).map(|cancel| cancel.passage.sent);
            nested.from == Side::Server
                && request.from == Side::Client
                && &*nested.method != "ping"
                && (arrived..=self.until).contains(&message.passage.sent)
                && !elsewhere
                && self.by_then(settled.chain(given_up).min()).is_none()
        })
    }

    /// The POST of `request`, and then each GET that resumed its stream.
    fn attempts(&self, request: &Request) -> impl DoubleEndedIterator<Item = &Exchange> + Clone {
        let history = self.history;
        let post = history.exchange_of(request).filter(|_| request.from == Side::Client);
        let resumes = post
            .and_then(|post| post.stream)
            .map_or(&[][..], |stream| &history[stream].exchanges[1..]);
        let until = self.until;
        post.into_iter()
            .chain(history.all(resumes))
            .filter(move |attempt| attempt.request.passage.sent <= until)
    }

    /// When the responder last accepted a resumption, if none has failed since.
    fn resumption(&self, request: &Request) -> Option<Stamp> {
        let answered = self.attempts(request).rfind(|attempt| {
            self.by_then(attempt.response.as_ref().and_then(|head| head.passage.delivered))
                .is_some()
        })?;
        let head = answered.response.as_ref()?;
        let cut = answered.end.is_some_and(|end| !end.complete && end.passage.sent <= self.until);
        (answered.cursor.is_some() && answered.status == Some(200) && !cut)
            .then_some(head.passage.sent)
    }

    /// What became of an unanswered request, if the way for its answer has closed.
    fn follow_transport(&self, request: &Request) -> Option<Trail> {
        let history = self.history;
        let message = &history[request.message];
        let at = |holder, fate, since| Some(Trail { request: request.id, holder, fate, since });
        let by_responder = |end: Ending| end.by != request.from && !end.injected;
        let ended = |end: Ending, abandoned: bool| match abandoned {
            true => at(message.receiver(), Fate::Abandoned, end.passage.sent),
            false => at(
                message.sender(),
                Fate::Broken,
                end.passage.delivered.unwrap_or(end.passage.sent),
            ),
        };
        let is_seen = |end: &Ending| self.by_then(end.passage.delivered).is_some();
        let last = self.attempts(request).next_back();
        let refusal =
            last.filter(|last| last.status >= Some(400)).and_then(|last| last.response.as_ref());
        if let (Some(last), Some(head)) = (last, refusal)
            && last.cursor.is_none()
            && self.by_then(head.passage.delivered).is_some()
        {
            return at(message.receiver(), Fate::Refused(last.status?), head.passage.sent);
        }
        if message.transport != Transport::Streamable
            || message.kind == Kind::Request && request.from == Side::Server
        {
            let session = &history[request.session];
            let back = session
                .connection
                .map_or(session.end, |pipes| history[pipes].closed[request.from.other() as usize]);
            let post = last.filter(|post| post.status.is_none()).and_then(|post| post.end);
            let end = back.filter(is_seen).or(post.filter(is_seen))?;
            return ended(end, by_responder(end));
        }
        let end = last?.end.filter(is_seen)?;
        // Between two polls of a stream, the one that keeps closing it still owes the answer.
        let invites_back =
            history.all(&last?.events).any(|it| it.has_cursor() || it.retry.is_some());
        let is_polling = !invites_back || self.until.at - end.passage.sent.at < LONGEST_POLL_PAUSE;
        if end.complete && self.resumption(request).is_some() && is_polling {
            return None;
        }
        let undisturbed =
            self.attempts(request).all(|attempt| attempt.end.is_none_or(by_responder));
        // A stream with a cursor is only paused, until its resumption is refused.
        let mut events = self.attempts(request).flat_map(|attempt| history.all(&attempt.events));
        let paused = refusal.is_none() && events.any(|event| event.has_cursor());
        ended(end, undisturbed && !paused)
    }
}
