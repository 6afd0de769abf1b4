//! Multi round-trip requests: results that ask for input, and the retries that bring it.

use std::collections::BTreeMap;

use serde_json::Value;
use sim_core::Level;

use super::evidence::{LOOK_BACK, lacking_in_client, meta_of, name, quote};
use super::stateless::{answered, stateless_requests};
use crate::check::judge::Judge;
use crate::check::rule::{Check, Party, Rule, STATELESS_ERA, Source, Transports};
use crate::message::meta;
use crate::wire::SeenMessage;

const PAGE: Source = Source::Spec("basic/patterns/mrtr");

pub(super) const RULES: &[Rule] = &[
    Rule {
        id: "mrtr-result-valid",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Server,
        transports: Transports::All,
        source: PAGE,
        reason: "Only a tool call, a prompt or a read may ask for input. The result has input \
                 requests, state or both, and asks only for sampling, elicitation or roots that \
                 the request declared.",
        check: Check::By(result_valid),
    },
    Rule {
        id: "mrtr-retry-valid",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Client,
        transports: Transports::All,
        source: PAGE,
        reason: "A retry has a new id, every input that was asked for, and exactly the state that \
                 it was given. The server keeps nothing else to continue from.",
        check: Check::By(retry_valid),
    },
    Rule {
        id: "mrtr-no-crosstalk",
        level: Level::Error,
        revisions: STATELESS_ERA,
        party: Party::Client,
        transports: Transports::All,
        source: PAGE,
        reason: "State and inputs go only on the retry of the request that asked for them. On \
                 another, a user's answer would approve something that they never saw.",
        check: Check::By(no_crosstalk),
    },
];

fn asks_for_input(response: &SeenMessage) -> bool {
    response.json["result"]["resultType"] == "input_required"
}

fn result_valid(judge: &mut Judge<'_>) {
    for (request, response) in answered(judge).filter(|(_, response)| asks_for_input(response)) {
        let flaw = result_flaw(request, &response.json["result"]);
        judge.require(flaw.is_none(), response.blame(), || {
            format!("{} asks for input, but {}", name(response), flaw.unwrap_or_default())
        });
    }
}

fn result_flaw(request: &SeenMessage, result: &Value) -> Option<String> {
    if !matches!(request.method(), Some("tools/call" | "prompts/get" | "resources/read")) {
        return Some("that method cannot".to_owned());
    }
    let Some(inputs) = result["inputRequests"].as_object() else {
        let has_state = result["requestState"].is_string();
        return (!has_state).then(|| "has neither inputRequests nor requestState".to_owned());
    };
    let declared = meta_of(request, meta::CAPABILITIES);
    inputs.values().find_map(|input| match input["method"].as_str() {
        Some(method @ ("sampling/createMessage" | "elicitation/create" | "roots/list")) => {
            let lacking = lacking_in_client(declared, method, &input["params"])?;
            Some(format!("the request did not declare the capability {lacking}"))
        }
        other => Some(format!("{} is no kind of input", quote(other))),
    })
}

/// A result that asked for input, with the request that it answered.
#[derive(Clone, Copy)]
struct InputRequired<'a> {
    request: &'a SeenMessage,
    result: &'a Value,
}

impl InputRequired<'_> {
    /// Whether `retry` repeats the request that got this result.
    fn is_repeated_by(self, retry: &SeenMessage) -> bool {
        let (first, again) = (self.request.params(), retry.params());
        let is_empty = |it: &Value| it.as_object().is_none_or(|members| members.is_empty());
        self.request.method == retry.method
            && (&first["name"], &first["uri"]) == (&again["name"], &again["uri"])
            && (first["arguments"] == again["arguments"]
                || (is_empty(&first["arguments"]) && is_empty(&again["arguments"])))
    }

    /// What is wrong with `retry` as an answer to this result.
    fn flaw(self, retry: &SeenMessage) -> Option<String> {
        let params = retry.params();
        let mut asked = self.result["inputRequests"].as_object().into_iter().flatten();
        if params["requestState"] != self.result["requestState"] {
            Some("its requestState is not the one that it was given".to_owned())
        } else if let Some((key, _)) =
            asked.find(|(key, _)| params["inputResponses"][key].is_null())
        {
            Some(format!("it lacks the input {}", quote(key.as_str())))
        } else {
            // A new process has new ids.
            let is_same = retry.session == self.request.session
                && retry.json["id"] == self.request.json["id"];
            is_same.then(|| "it has the same id".to_owned())
        }
    }

    /// Whether `retry` carries the state of this result or, if it had none, just its inputs.
    fn is_answered_by(self, retry: &SeenMessage) -> bool {
        let (state, params) = (&self.result["requestState"], retry.params());
        let both =
            self.result["inputRequests"].as_object().zip(params["inputResponses"].as_object());
        let same_keys = both.is_some_and(|(asked, given)| {
            asked.len() == given.len() && asked.keys().all(|key| given.contains_key(key))
        });
        params["requestState"] == *state && (state.is_string() || same_keys)
    }
}

enum Verdict<'a> {
    Sound,
    Flawed(String),
    /// The retry carries the state or inputs that were asked of this other request.
    Crossed(&'a SeenMessage),
}

/// Each retry, judged against the `input_required` results of its client's earlier requests.
fn retries<'a>(judge: &Judge<'a>) -> Vec<(&'a SeenMessage, Verdict<'a>)> {
    let history = judge.history;
    let mut rounds = BTreeMap::<_, Vec<InputRequired<'a>>>::new();
    let mut found = Vec::new();
    for request in stateless_requests(judge).filter(|it| !history.is_proxy(it.hop.client)) {
        let message = &history[request.message];
        let rounds = rounds.entry(request.hop.client.index()).or_default();
        let params = message.params();
        let is_retry = !params["inputResponses"].is_null() || !params["requestState"].is_null();
        if is_retry && !request.method.starts_with("tasks/") {
            found.push((message, judge_retry(message, rounds)));
        }
        if let Some(response) = history.response(request).filter(|it| asks_for_input(it)) {
            rounds.push(InputRequired { request: message, result: &response.json["result"] });
        }
    }
    found
}

fn judge_retry<'a>(retry: &SeenMessage, rounds: &[InputRequired<'a>]) -> Verdict<'a> {
    let recent = rounds.iter().copied().rev().take(LOOK_BACK);
    let own = recent.clone().filter(|round| round.is_repeated_by(retry));
    if rounds.len() > LOOK_BACK || own.clone().any(|round| round.flaw(retry).is_none()) {
        return Verdict::Sound;
    }
    // The result that the retry answers gives the most precise account of its flaw.
    let answered = own.clone().find(|round| round.is_answered_by(retry));
    match recent.clone().find(|round| round.is_answered_by(retry)) {
        Some(other) if answered.is_none() => Verdict::Crossed(other.request),
        // State that we never saw issued may have been kept from before the run.
        _ => answered
            .into_iter()
            .chain(own)
            .find_map(|it| it.flaw(retry))
            .map_or(Verdict::Sound, Verdict::Flawed),
    }
}

fn retry_valid(judge: &mut Judge<'_>) {
    for (retry, verdict) in retries(judge) {
        let flaw = if let Verdict::Flawed(flaw) = verdict { Some(flaw) } else { None };
        judge.require(flaw.is_none(), retry.blame(), || {
            format!("{} is a retry, but {}", name(retry), flaw.unwrap_or_default())
        });
    }
}

fn no_crosstalk(judge: &mut Judge<'_>) {
    for (retry, verdict) in retries(judge) {
        let other = if let Verdict::Crossed(other) = verdict { Some(other) } else { None };
        judge.require(other.is_none(), retry.blame(), || {
            let other = other.map(name).unwrap_or_default();
            format!("{} carries the state or inputs meant for {other}", name(retry))
        });
    }
}
