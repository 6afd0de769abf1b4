//! Every reason for which a failed call is no finding.
//!
//! An excuse ties one failure to one fact that can explain it. How much can be explained depends on
//! how the call failed:
//!
//! - A **timeout** is explained by delays that took up the time, or by a cut after which no party
//!   could have said anything.
//! - An **error that a server chose to send** is explained only by what that server knew: the call's
//!   own connection broke, it was stalled, or it had lost its state or the session.
//! - **Any other failure**, such as a broken connection or a proxy's error, is explained by a fault
//!   on the call's way whose effect may have lasted until the call.

use std::time::Duration;

use super::api_evidence::Evidence;
use super::circumstances::Circumstances;
use super::crash::lost_child;
use super::trace::ErrorAnswer;
use crate::check::call::{Drivers, Operation, Outcome, Purpose, Record};
use crate::check::{Reliability, wording};
use crate::wire::{Fate, Obstacle, Side, Trail};

/// Delays account for a timeout if they took one part in this many of the time it allowed.
const SHARE: u32 = 10;
/// Less delay than this trips no reasonable timer other than the caller's own.
const NOTICEABLE: Duration = Duration::from_millis(100);
/// A party that could have spoken for this long, or for half the call, has kept silent.
const AMPLE: Duration = Duration::from_secs(5);

/// Why a call may fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Excuse {
    /// The caller closed while the call was under way.
    OwnClose,
    /// Delays took up the time that the caller, a proxy or the server allows.
    Delay,
    /// A connection of the call was cut, or a node on its way crashed, while it was under way.
    Cut,
    /// An earlier fault ended the call's session, or took its server's state.
    SessionLost,
    /// An earlier cut took the stream on which the server would have asked the client something.
    StreamLost,
    /// An earlier fault took a proxy's link to the server.
    UpstreamLost,
    /// A bridge exited with its child, and left the restart to a supervisor, which we do not play.
    NoSupervisor,
    /// The server told the caller to make fewer calls.
    RateLimit,
    /// The server told the caller to wait, while other work was under way.
    Busy,
    /// The tool's answer depends on what other calls have written.
    DependsOnState,
    /// The tool turned down unusual arguments.
    UnusualArguments,
    /// The server was still recovering, and the harness tried again later.
    TriedAgain,
    /// A node that is part of the test broke off the call on purpose.
    TrustedParty,
    /// A fault struck a request to an API while the call was under way.
    ApiFault,
    /// An API had failed shortly before, and the server may still be keeping away from it.
    ApiRecovery,
    /// The API's source had no answer to one of the call's requests.
    ApiUnmatched,
    /// The API's source itself refused one of the call's requests.
    ApiRefused,
    /// The API refused a request that works only once, and whose first reply this process never had.
    ApiReplyLost,
}

impl Excuse {
    /// The name under which reports count it.
    pub(super) fn name(self) -> &'static str {
        match self {
            Excuse::OwnClose => "own-close",
            Excuse::Delay => "delay",
            Excuse::Cut => "cut",
            Excuse::SessionLost => "session-lost",
            Excuse::StreamLost => "stream-lost",
            Excuse::UpstreamLost => "upstream-lost",
            Excuse::NoSupervisor => "no-supervisor",
            Excuse::RateLimit => "rate-limit",
            Excuse::Busy => "busy",
            Excuse::DependsOnState => "depends-on-state",
            Excuse::UnusualArguments => "unusual-arguments",
            Excuse::TriedAgain => "tried-again",
            Excuse::TrustedParty => "trusted-party",
            Excuse::ApiFault => "api-fault",
            Excuse::ApiRecovery => "api-recovery",
            Excuse::ApiUnmatched => "api-unmatched",
            Excuse::ApiRefused => "api-refused",
            Excuse::ApiReplyLost => "api-reply-lost",
        }
    }
}

/// The first excuse in `candidates` whose condition holds.
fn first(candidates: impl IntoIterator<Item = (bool, Excuse)>) -> Option<Excuse> {
    candidates.into_iter().find_map(|(holds, excuse)| holds.then_some(excuse))
}

impl Circumstances<'_> {
    /// Why the call's failure is no finding, if it is none.
    pub(super) fn excuse(&self, drivers: &Drivers) -> Option<Excuse> {
        let call = self.trace.call;
        let connected = self.connected(&drivers.calls);
        let is_own_close = |other: &Record| {
            (other.node, other.operation) == (call.node, Operation::Close)
                && (connected..self.trace.until).contains(&other.start)
        };
        if drivers.calls.iter().any(is_own_close) {
            return Some(Excuse::OwnClose);
        }
        match drivers.api_evidence(call, self.trace.history) {
            Some(Evidence::Excuses(excuse)) => return Some(excuse),
            Some(Evidence::SentTwice(_)) => return None,
            None => {}
        }
        let answer = self.trace.error_answer();
        if let Some(refusal) = answer.and_then(|answer| self.refusal(answer, drivers)) {
            return Some(refusal);
        }
        let remembered = self.remembered(&drivers.calls);
        if call.outcome() == Some(&Outcome::TimedOut) {
            return self.of_timeout(&remembered);
        }
        let excuse = match answer.filter(|answer| self.depends_on_nobody(answer, drivers)) {
            Some(answer) => self.of_server_error(answer, &remembered),
            None => self.of_other_failure(&remembered),
        };
        let may_be_recovering = call.purpose == Purpose::Recheck { is_last_try: false }
            && self.earlier_trouble(drivers).is_some();
        excuse.or(may_be_recovering.then_some(Excuse::TriedAgain))
    }

    /// An error that the server is entitled to send, whatever the faults.
    fn refusal(&self, answer: ErrorAnswer<'_>, drivers: &Drivers) -> Option<Excuse> {
        let (call, calls) = (self.trace.call, &drivers.calls);
        if answer.status == Some(429) {
            return Some(Excuse::RateLimit);
        }
        // A user who wrote an example has said that it must succeed.
        let profile = call.expected.profile.as_ref()?;
        let text = match call.outcome() {
            Some(Outcome::Failed(text)) => text.as_str(),
            _ => "",
        };
        let has_other_work = calls.iter().any(|other| other.overlaps(call))
            || self.earlier_trouble(drivers).is_some();
        // A server that is still busy long after all work has ended has leaked something.
        let may_be_busy = has_other_work && call.purpose != Purpose::Recheck { is_last_try: true };
        let says_busy = wording::is_busy(text) || matches!(answer.status, Some(409 | 503));
        let has_worked =
            |it: &&Record| it.is_like(call) && it.outcome() == Some(&Outcome::Succeeded);
        // A tool that writes may use up what it needs, as payments do a balance.
        let is_used_up = !profile.is_read_only
            && !profile.asks_client
            && !wording::names_exception(text)
            && calls.iter().find(has_worked).is_some_and(|first| first.start < call.start);
        // What such a tool reads is kept by the API, which has not said no.
        let reads_api = profile.is_read_only && profile.uses_api;
        let is_broken_by_api = reads_api && drivers.api_fault_before(call.start).is_some();
        let depends_on_state =
            (profile.reliability == Reliability::DependsOnState && !is_broken_by_api) || is_used_up;
        let is_unusual = call.expected.has_unusual_arguments && !wording::is_about_encoding(text);
        first([
            (wording::is_rate_limit(text), Excuse::RateLimit),
            (says_busy && may_be_busy, Excuse::Busy),
            (depends_on_state && answer.is_tool_error(), Excuse::DependsOnState),
            (is_unusual, Excuse::UnusualArguments),
        ])
    }

    fn of_timeout(&self, remembered: &[&Obstacle]) -> Option<Excuse> {
        if self.is_slow() {
            return Some(Excuse::Delay);
        }
        if self.trace.trail.is_some_and(|trail| self.holder_kept_silent(trail)) {
            return None;
        }
        self.of_loss(remembered.iter().copied().filter(|obstacle| obstacle.destroys))
    }

    fn of_server_error(&self, answer: ErrorAnswer<'_>, remembered: &[&Obstacle]) -> Option<Excuse> {
        let (history, call) = (self.trace.history, self.trace.call);
        let any = |holds: &dyn Fn(&Obstacle) -> bool| remembered.iter().any(|it| holds(it));
        let is_on_server = |it: &Obstacle| (it.from, it.to) == (answer.origin, answer.origin);
        let was_cut = any(&|obstacle| obstacle.destroys && self.hit_the_call(obstacle));
        // A stall lets the server's own timers run out. 408 is its timer for a slow request.
        let was_stalled = any(&|obstacle| {
            is_on_server(obstacle)
                && self.hit_the_call(obstacle)
                && obstacle.span.end - obstacle.span.start >= NOTICEABLE
        });
        let timed_request_out = answer.status == Some(408) && self.delay() >= NOTICEABLE;
        let lost_state = any(&|obstacle| is_on_server(obstacle) && obstacle.is_loss_of_state());
        // Servers refuse a session that has ended with 404, and many with 400.
        let ended_session = matches!(answer.status, Some(400..500)) && any(&Obstacle::is_serious);
        let may_ask = call.expected.profile.as_ref().is_none_or(|profile| profile.asks_client);
        let lost_stream = history.all(&history[answer.request.session].exchanges).any(|get| {
            get.method == http::Method::GET
                && get.end.is_some_and(|end| end.injected && get.status != Some(405))
        });
        first([
            (was_cut, Excuse::Cut),
            (was_stalled || timed_request_out, Excuse::Delay),
            (lost_state || ended_session, Excuse::SessionLost),
            (may_ask && lost_stream, Excuse::StreamLost),
        ])
    }

    fn of_other_failure(&self, remembered: &[&Obstacle]) -> Option<Excuse> {
        let is_spared = self.was_spared_by_cuts();
        let serious = remembered.iter().copied().filter(|obstacle| {
            obstacle.is_serious() && !(is_spared && obstacle.destroys && obstacle.takes_time())
        });
        let was_delayed = (self.is_slow() && self.delay() >= NOTICEABLE)
            || serious.clone().any(|obstacle| !obstacle.destroys && self.hit_the_call(obstacle));
        match self.of_loss(serious) {
            Some(Excuse::Cut) => Some(Excuse::Cut),
            _ if was_delayed => Some(Excuse::Delay),
            _ if self.awaits_supervisor() => Some(Excuse::NoSupervisor),
            earlier => earlier,
        }
    }

    /// Whether the server itself ended the call's intact stream, or its accepted resumption, in a
    /// session that lives on. A tool that asks the client nothing needs no other connection.
    fn was_spared_by_cuts(&self) -> bool {
        let (history, call) = (self.trace.history, self.trace.call);
        let Some(trail) = self.trace.trail else { return false };
        let request = &history[trail.request];
        let is_intact =
            history.exchange_of(request).and_then(|post| post.end).is_some_and(|end| end.complete);
        (trail.fate == Fate::NotReplayed || trail.fate == Fate::Abandoned && is_intact)
            && call.expected.profile.as_ref().is_some_and(|profile| !profile.asks_client)
            && history[request.session].end.is_none_or(|end| end.passage.sent > self.trace.until)
            && request.hop.client == call.node
            && !history.is_proxy(trail.holder)
    }

    /// Names what these obstacles took from the call, if there are any.
    fn of_loss<'o>(&self, obstacles: impl Iterator<Item = &'o Obstacle>) -> Option<Excuse> {
        let (history, caller) = (self.trace.history, self.trace.call.node);
        let is_next_to_caller = |obstacle: &Obstacle| {
            let mut peers = history.hops.iter().filter(|hop| hop.client == caller);
            obstacle.touches(caller)
                || peers.any(|hop| (obstacle.from, obstacle.to) == (hop.server, hop.server))
        };
        let obstacles: Vec<_> = obstacles.collect();
        first([
            (obstacles.iter().any(|it| it.destroys && self.hit_the_call(it)), Excuse::Cut),
            (obstacles.iter().any(|it| is_next_to_caller(it)), Excuse::SessionLost),
            (!obstacles.is_empty(), Excuse::UpstreamLost),
        ])
    }

    /// Whether the origin of `answer` could serve the call with no help from any other node.
    fn depends_on_nobody(&self, answer: &ErrorAnswer<'_>, drivers: &Drivers) -> bool {
        let (history, origin) = (self.trace.history, answer.origin);
        let received = history[answer.request.message].passage.sent;
        let asked_client = history.all(&history[answer.request.session].requests).any(|request| {
            request.from == Side::Server
                && (received..self.trace.until).contains(&history[request.message].passage.sent)
        });
        let dialled = history.hops.iter().any(|hop| hop.client == origin)
            || history.failed_dials.iter().any(|(dialler, _)| *dialler == origin);
        answer.request.from == Side::Client
            && !asked_client
            && !dialled
            && !drivers.trusted.contains(&origin)
    }

    fn lasted(&self) -> Duration {
        self.trace.until.at - self.start().at
    }

    /// Whether delays took a real share of the time that the call had to spare.
    fn is_slow(&self) -> bool {
        let delay = self.delay();
        !delay.is_zero() && delay * SHARE >= self.lasted().saturating_sub(self.trace.call.work)
    }

    fn awaits_supervisor(&self) -> bool {
        let history = self.trace.history;
        history.exits.iter().any(|exit| {
            // A stdio bridge is its client's to start again.
            let is_gone =
                exit.parent.is_none() && !exit.node.is_up() && exit.stamp < self.trace.until;
            is_gone && self.reach.contains(&exit.node) && lost_child(history, exit)
        })
    }

    /// A cut or a crash may make a call fail, but it does not excuse a party that knew where the
    /// call stood and said nothing until it timed out.
    fn holder_kept_silent(&self, trail: Trail) -> bool {
        let (history, until) = (self.trace.history, self.trace.until);
        let request = &history[trail.request];
        let sent = history[request.message].passage.sent;
        // A bridge may wait for a server that is down, to resume the stream.
        let may_recover = || {
            history.exchange_of(request).is_some_and(|post| history.is_resumable(post))
                && history.crashed(request.hop.server, sent..until)
        };
        let mut crashes =
            self.obstacles().filter(|it| it.is_loss_of_state() && self.hit_the_call(it));
        let could_speak = match trail.fate {
            // The client could not poll again while a node on the way was down.
            Fate::NotReplayed if crashes.next().is_some() => false,
            Fate::Held | Fate::NotReplayed => !history.may_have_lost_traffic(trail),
            Fate::Broken => trail.holder != self.trace.call.node && !may_recover(),
            Fate::Answered | Fate::Abandoned => true,
            Fate::InTransit | Fate::Refused(_) | Fate::Rejected => false,
        };
        // A call that a fault made start again has less time left than its tool may need.
        let is_at_work =
            matches!(trail.fate, Fate::Held | Fate::NotReplayed) && !history.is_proxy(trail.holder);
        let work_left =
            self.trace.call.work.saturating_sub(trail.since.time().saturating_sub(sent.time()));
        let silence = AMPLE.min(self.lasted() / 2).saturating_add(if is_at_work {
            work_left
        } else {
            Duration::ZERO
        });
        could_speak
            && request.from == Side::Client
            && !history.crashed(trail.holder, sent..until)
            && history.lingered(trail.holder, trail.since, Some(until), silence)
    }
}
