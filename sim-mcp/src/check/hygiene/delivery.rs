//! A proxy delivers each message once, to the party that it is for. Only matches that are certain
//! are judged, since these rules fail a run.

use std::collections::{BTreeMap, BTreeSet};

use sim_core::Level::Error;

use super::{PROMPT, rule};
use crate::check::judge::{Blame, Judge};
use crate::check::rule::{EVERY_REVISION, Party::Proxy, Rule};
use crate::wire::{History, Kind, Request, SeenMessage, Side, Stamp, Transport, fingerprint};

pub(super) const RULES: &[Rule] = &[
    rule(
        "proxy-no-loss",
        (Error, Proxy),
        EVERY_REVISION,
        no_loss,
        "An answer that a proxy has read reaches the requester who still waits for it, and so does \
         the progress before it, unless the proxy passes on no progress at all.",
    ),
    rule(
        "proxy-no-duplicate",
        (Error, Proxy),
        EVERY_REVISION,
        no_duplicate,
        "A proxy passes a message on once, and does not silently repeat a call that may have run.",
    ),
    rule(
        "proxy-maps-ids",
        (Error, Proxy),
        EVERY_REVISION,
        maps_ids,
        "A proxy keeps the ids of its clients apart, and maps the id in a cancel as it mapped the \
         request's. Otherwise the cancel hits nothing, or another client's request.",
    ),
    rule(
        "proxy-isolates-clients",
        (Error, Proxy),
        EVERY_REVISION,
        isolates_clients,
        "What answers or belongs to one client's call reaches no other client.",
    ),
];

impl History {
    /// The copy of `request` that a proxy sent on the next hop, if the match is certain. If the
    /// proxy retried, it is the last copy.
    pub(super) fn twin(&self, request: &Request) -> Option<&Request> {
        let onward = self.all(&self[request.message].onward).next_back()?;
        onward.request.filter(|_| onward.certain).map(|twin| &self[twin])
    }

    /// When the requester cancelled, or the POST or session that would carry the answer ended.
    pub(super) fn out_of_reach(&self, request: &Request) -> Option<Stamp> {
        let post = self.exchange_of(request).filter(|post| {
            request.from == Side::Client && post.transport == Some(Transport::Streamable)
        });
        let refused = self.exchange_of(request).filter(|post| post.status >= Some(400));
        let ends = [
            post.and_then(|post| post.end),
            refused.and_then(|post| post.end),
            self[request.session].end,
        ];
        let cancels = self.all(&request.cancels).map(|cancel| cancel.passage.sent);
        ends.into_iter().flatten().map(|end| end.passage.sent).chain(cancels).min()
    }
}

fn no_loss(judge: &mut Judge<'_>) {
    let history = judge.history;
    let progress = history.messages.iter().filter(|message| message.is("notifications/progress"));
    let relayed = progress.filter(|message| message.source.is_some());
    let pass_progress: BTreeSet<_> = relayed.map(SeenMessage::sender).collect();
    let broken = history.obstacles.iter().any(|obstacle| obstacle.destroys);
    for request in judge.requests() {
        let Some(twin) = history.twin(request) else { continue };
        let Some(answer) = history.response(twin) else { continue };
        let is_http = history[request.message].transport != Transport::Stdio;
        match history.response(request) {
            // A client answers a server in a new POST, which any fault can destroy.
            None if request.from == Side::Server && is_http && broken => {}
            None => answer_is_passed(judge, request, answer),
            // Progress may have been meant for a standalone stream that a fault took.
            Some(_) if is_http && broken || !pass_progress.contains(&answer.receiver()) => {}
            Some(passed) => progress_is_passed(judge, request, twin, passed),
        }
    }
}

fn answer_is_passed(judge: &mut Judge<'_>, request: &Request, answer: &SeenMessage) {
    let history = judge.history;
    let Some(read) = history.receipt(answer).and_then(|receipt| receipt.read) else { return };
    // A server drops a POST whose sender has gone by the time that it reads it.
    let post = answer.exchange.map(|post| &history[post]).filter(|post| post.status.is_none());
    let was_withdrawn = post.and_then(|post| post.end).is_some_and(|end| {
        end.by == Side::Client && end.passage.sent.at <= read.at + history.margin
    });
    let lost = !was_withdrawn
        && answer.json["result"]["resultType"] != "input_required"
        && !history.is_backed_up(request)
        && history.lingered(answer.receiver(), read, history.out_of_reach(request), PROMPT);
    judge.require(!lost, answer.blame_side(answer.from.other()), || {
        format!("read the answer to {} and never passed it on", request.method)
    });
}

fn progress_is_passed(
    judge: &mut Judge<'_>,
    request: &Request,
    twin: &Request,
    passed: &SeenMessage,
) {
    let history = judge.history;
    let Some(answer) = passed.source.map(|answer| &history[answer]) else { return };
    let could_pass = history[request.message].params()["_meta"].get("progressToken").is_some()
        && (passed.event.is_some() || passed.transport == Transport::Stdio)
        && history.out_of_reach(request).is_none_or(|until| until > passed.passage.sent)
        && history.end.at - passed.sent() >= history.margin;
    let came_first =
        |progress: &&SeenMessage| progress.id < answer.id && progress.exchange == answer.exchange;
    for progress in history.all(&twin.progress).filter(came_first).filter(|_| could_pass) {
        judge.require(
            !progress.onward.is_empty(),
            progress.blame_side(progress.from.other()),
            || format!("passed on the answer to {} but not the progress before it", request.method),
        );
    }
}

fn no_duplicate(judge: &mut Judge<'_>) {
    let history = judge.history;
    for message in judge.messages() {
        let copies = history.all(&message.onward).filter(|copy| copy.certain);
        for (earlier, copy) in copies.clone().zip(copies.skip(1)) {
            let repeated = match message.kind {
                Kind::Request => message.is("tools/call") && history.may_have_run(earlier),
                _ => {
                    message.request.is_some()
                        && earlier.session == copy.session
                        && earlier.passage.read.is_some()
                }
            };
            judge.require(!repeated, copy.blame(), || {
                format!("passed on one {} twice", message.describe())
            });
        }
    }
}

impl History {
    /// Whether the receiver read `request` and may have run it, so that a resend could run it
    /// twice. A resend is fine after a refusal or an error, and in the stateless era.
    pub(super) fn may_have_run(&self, request: &SeenMessage) -> bool {
        let refused =
            request.exchange.is_some_and(|post| matches!(self[post].status, Some(400..500 | 503)));
        let answer = request.request.and_then(|request| self.response(&self[request]));
        let rejected = answer.is_some_and(|answer| answer.json.get("error").is_some());
        let stateless = request.revision.is_some_and(|revision| revision.is_stateless());
        request.passage.read.is_some() && !refused && !rejected && !stateless
    }
}

fn maps_ids(judge: &mut Judge<'_>) {
    let history = judge.history;
    let mut latest = BTreeMap::new();
    for message in judge.messages() {
        let Some(source) = message.source.map(|source| &history[source]) else { continue };
        let session = &history[message.session];
        if message.is("notifications/cancelled") {
            let twin = source.request.and_then(|request| history.twin(&history[request]));
            let twin = twin
                .map(|twin| &history[twin.message])
                .filter(|twin| Some(twin.passage.sent) < source.passage.read);
            let (Some(twin), named) = (twin, &message.params()["requestId"]) else { continue };
            let is_unmapped = *named == source.params()["requestId"] && *named != twin.json["id"];
            judge.require(!is_unmapped || twin.session != message.session, message.blame(), || {
                format!(
                    "passed on a cancel of request {named}, which it had sent as {}",
                    twin.json["id"]
                )
            });
        } else if message.kind == Kind::Request
            && (session.key.is_some() || session.connection.is_some())
        {
            let key = fingerprint((message.session.0, message.from, &message.json["id"]));
            let clashes = latest.insert(key, (message, source)).is_some_and(
                |(earlier, earlier_source): (&SeenMessage, &SeenMessage)| {
                    let over =
                        earlier.request.and_then(|request| history.settled(&history[request]));
                    message.certain
                        && earlier.certain
                        && earlier_source.session != source.session
                        && over.is_none_or(|over| over > message.passage.sent)
                },
            );
            judge.require(!clashes, message.blame(), || {
                format!("sent two clients' requests under the one id {}", message.json["id"])
            });
        }
    }
}

fn isolates_clients(judge: &mut Judge<'_>) {
    let history = judge.history;
    let nonce_of = |message: &SeenMessage| history[history[message.request?].message].nonce.clone();
    let mut owners = BTreeMap::new();
    for message in judge.messages().filter(|_| !history.proxies.is_empty()) {
        let Some(nonce) = &message.nonce else { continue };
        if message.from == Side::Client && message.kind == Kind::Request {
            owners.insert((message.hop.server, nonce), message.hop.client);
        }
        let source =
            message.source.filter(|_| message.from == Side::Server).map(|source| &history[source]);
        let (Some(source), Some(owner)) = (source, owners.get(&(message.sender(), nonce))) else {
            continue;
        };
        let strayed = match message.kind {
            // A result may quote the nonce of an earlier call.
            Kind::Response => {
                nonce_of(source).as_ref() == Some(nonce)
                    && nonce_of(message).as_ref() != Some(nonce)
            }
            Kind::Request => *owner != message.receiver(),
            _ => false,
        };
        let blame = Blame { method: source.method.clone(), ..message.blame() };
        judge.require(!strayed, blame, || {
            format!(
                "sent {} the {} that belongs to {}'s call {nonce}",
                message.receiver().name(),
                source.describe(),
                owner.name()
            )
        });
    }
}
