//! Finds the request that a noted call sent, and how far that request got.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::Value;
use sim_core::Node;

use crate::check::call::{Operation, Record};
use crate::check::judge::Blame;
use crate::task;
use crate::wire::{ExitCause, Fate, History, Request, SeenMessage, Side, Stamp, Trail, shorten};

/// What the wire shows of one call.
pub(super) struct CallTrace<'a> {
    pub history: &'a History,
    pub call: &'a Record,
    /// When the call ended, or else the run.
    pub until: Stamp,
    pub request: Option<&'a Request>,
    pub trail: Option<Trail>,
    /// For a call that sent no request, or whose handshake was refused, the peer that blocked it.
    pub in_the_way: Option<Node>,
}

/// An error with which a party answered a call, as opposed to a timeout or a broken connection.
#[derive(Clone, Copy)]
pub(super) struct ErrorAnswer<'a> {
    /// The party that first sent it. Proxies that passed it on are not to blame.
    pub origin: Node,
    /// The request as `origin` received it.
    pub request: &'a Request,
    /// The HTTP status, if that is an error.
    pub status: Option<u16>,
    /// The JSON-RPC code. A tool error has none.
    pub code: Option<i64>,
}

impl ErrorAnswer<'_> {
    pub(super) fn is_tool_error(&self) -> bool {
        self.status.is_none() && self.code.is_none()
    }

    /// Whether the origin says that the fault is its own.
    pub(super) fn is_internal(&self) -> bool {
        const INTERNAL_ERROR: i64 = -32603;
        self.code == Some(INTERNAL_ERROR) || self.status >= Some(500)
    }
}

impl<'a> CallTrace<'a> {
    pub(super) fn error_answer(&self) -> Option<ErrorAnswer<'a>> {
        let (history, trail) = (self.history, self.trail?);
        let request = &history[trail.request];
        let response = history.response(request);
        let code = response.and_then(|response| response.json["error"]["code"].as_i64());
        let status = history.exchange_of(request).and_then(|post| post.status);
        let status = status.filter(|status| *status >= 400);
        match trail.fate {
            Fate::Refused(_) | Fate::Rejected => {
                Some(ErrorAnswer { origin: trail.holder, request, status, code })
            }
            Fate::Answered if self.call.result.as_ref()?["isError"] == true => {
                let first = self.first_to_send(self.call.result.as_ref()?)?;
                let request = &history[first.request?];
                Some(ErrorAnswer { origin: first.sender(), request, status: None, code: None })
            }
            _ => None,
        }
    }

    /// The response in which `result` first appeared, found by following unchanged copies back
    /// through the proxies. Its sender made the result.
    pub(super) fn first_to_send(&self, result: &Value) -> Option<&'a SeenMessage> {
        let history = self.history;
        let response = history.response(self.request?);
        let tag = |answer: &SeenMessage| history[history[answer.request?].message].nonce.as_ref();
        let relayed = std::iter::successors(response, |copy| {
            Some(&history[copy.source?]).filter(|source| tag(source) == tag(copy))
        });
        let holds = |answer: &Value| {
            [answer, &answer["result"]].iter().any(|it| it["content"] == result["content"])
        };
        relayed.take_while(|copy| holds(&copy.json["result"])).last()
    }

    pub(super) fn blame(&self, party: Node, stamp: Stamp) -> Blame {
        let message = self.request.map(|request| &self.history[request.message]);
        let inferred = self.request.filter(|_| self.call.operation == Operation::Program);
        let method = inferred.map_or(&self.call.method, |request| &request.method);
        let subject = message.map_or(Blame::node(party, stamp), |message| message.blame()).subject;
        Blame { party, stamp, method: Some(method.clone()), subject }
    }

    pub(super) fn last_sign_of_life(&self) -> Duration {
        let progress =
            self.request.and_then(|request| self.history.all(&request.progress).next_back());
        progress.map_or(self.call.start, |progress| progress.passage.sent).time()
    }

    pub(super) fn whereabouts(&self) -> String {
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
            Fate::Answered if &**method == "tasks/get" => "; its task did not complete".into(),
            Fate::Answered => format!("; {holder} had been sent the result of {method}"),
        }
    }
}

impl std::fmt::Display for CallTrace<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let call = self.call;
        match (call.operation, &call.name) {
            (Operation::Program, _) => return formatter.write_str(&call.node.name()),
            (_, Some(name)) => write!(formatter, "{} {name:?}", call.method)?,
            (_, None) => formatter.write_str(&call.method)?,
        }
        let arguments = &call.params["arguments"];
        match arguments.as_object().is_some_and(|it| !it.is_empty() && !call.expected.is_stock) {
            true => write!(formatter, " with {}", excerpt(&arguments.to_string())),
            false => Ok(()),
        }
    }
}

/// The start of a value that a finding quotes.
pub(super) fn excerpt(text: &str) -> String {
    const LONGEST: usize = 160;
    if text.len() <= LONGEST { text.into() } else { format!("{}...", shorten(text, LONGEST)) }
}

/// Finds the requests of calls. Most runs never need it, so it indexes on first use.
pub(super) struct Finder<'a> {
    history: &'a History,
    /// The requests of each node and nonce, in the order sent.
    sent: BTreeMap<(Node, Option<&'a str>), Vec<&'a Request>>,
}

impl<'a> Finder<'a> {
    pub(super) fn new(history: &'a History) -> Finder<'a> {
        Finder { history, sent: BTreeMap::new() }
    }

    pub(super) fn trace(&mut self, call: &'a Record, until: Stamp) -> CallTrace<'a> {
        let history = self.history;
        let request =
            self.request(call, until).map(|it| self.latest_of_task(it, until).unwrap_or(it));
        // A handshake whose request succeeded can still fail at its notification.
        let refusal = self.refused_notification(call, until);
        let trail = request.map(|request| {
            history.trail(request, self.given_up(request).unwrap_or(until).min(until))
        });
        let (trail, in_the_way) = match (request, refusal) {
            (_, Some(refuser)) => (None, Some(refuser)),
            (None, None) => (None, self.in_the_way(call, until)),
            (Some(_), None) => (trail, None),
        };
        CallTrace { history, call, until, request, trail, in_the_way }
    }

    /// If `request` began a task, the request about it that the caller was waiting for, or made last.
    fn latest_of_task(&self, request: &Request, until: Stamp) -> Option<&'a Request> {
        let history = self.history;
        let id = &task::created(&history.response(request)?.json["result"])?["taskId"];
        let about = history.requests.iter().filter(|it| {
            let message = &history[it.message];
            (it.hop, &message.params()["taskId"]) == (request.hop, id)
                && &*it.method != "tasks/cancel"
                && message.passage.sent < until
        });
        about.max_by_key(|it| {
            let answer = history
                .response(it)
                .filter(|answer| answer.passage.delivered.is_some_and(|at| at < until));
            let has_failed = answer.is_some_and(|answer| answer.json.get("error").is_some());
            (has_failed, answer.is_none(), &*it.method == "tasks/result")
        })
    }

    /// The peer that refused the `notifications/initialized` with which a connect ended.
    fn refused_notification(&self, call: &Record, until: Stamp) -> Option<Node> {
        let last = self.history.exchanges.iter().rfind(|exchange| {
            exchange.hop.client == call.node
                && exchange.rpc_method.is_some()
                && (call.start..until).contains(&exchange.request.passage.sent)
        })?;
        let is_refused = call.operation == Operation::Connect
            && last.rpc_method.as_deref() == Some("notifications/initialized")
            && last.status >= Some(400);
        let onward = std::iter::successors(Some(last), |it| Some(&self.history[it.onward?]));
        let origin = onward.take_while(|copy| copy.status == last.status).last()?;
        is_refused.then_some(origin.hop.server)
    }

    /// When the caller cancelled `request`. The trail stops there, since later traffic does not
    /// explain why the caller had been waiting.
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

    /// The peer that kept a call from sending its request: it did not serve a connect's GET, did
    /// not read an earlier message, or has exited.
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
