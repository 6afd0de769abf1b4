//! The calls that a survey makes, and what can be concluded from their answers.

use std::cell::Cell;
use std::ops::Range;
use std::time::Duration;

use serde_json::Value;
use sim_core::time::{Instant, sleep};

use super::Limits;
use crate::Style;
use crate::check::tag::{self, Haystack};
use crate::check::{first_text, wording};
use crate::client::{self, Client};
use crate::harness::{Example, TaggedCall};
use crate::wire::shorten;
use crate::workload::KeyedCall;

/// How long to wait before each further try of a call that the server asks us to repeat later.
const RETRY_WAITS: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(65)];
/// A tool may take time in proportion to the size of its arguments.
const LARGE_CALL_FACTOR: u32 = 6;
const SHOWN_BYTES: usize = 200;

/// How a request fared.
pub(super) enum Answer {
    Result(Value),
    ToolError(String),
    /// A JSON-RPC error, or an HTTP status that blames the request.
    Rejected(String),
    /// The server sent a request that no simulated API could answer. The text says which.
    Unserved(String),
    TimedOut,
    /// The connection broke, or the server died.
    Lost,
}

/// One call of a survey.
pub(super) struct Observation {
    pub tag: String,
    pub params: Value,
    pub span: Range<Instant>,
    pub answer: Answer,
}

impl Observation {
    pub(super) fn result(&self) -> Option<&Value> {
        match &self.answer {
            Answer::Result(result) => Some(result),
            _ => None,
        }
    }

    pub(super) fn error(&self) -> Option<&str> {
        match &self.answer {
            Answer::ToolError(text) | Answer::Rejected(text) | Answer::Unserved(text) => Some(text),
            _ => None,
        }
    }

    pub(super) fn used_api(&self) -> bool {
        let log = crate::api::log::current();
        log.borrow().since(self.span.start).any(|exchange| exchange.start.at < self.span.end)
    }

    pub(super) fn is_unanswered(&self) -> bool {
        matches!(self.answer, Answer::TimedOut | Answer::Lost)
    }

    pub(super) fn takes(&self) -> Duration {
        self.span.end - self.span.start
    }

    /// Whether the tag is in the arguments, and comes back in the result.
    pub(super) fn echoes_tag(&self) -> bool {
        Haystack::of(&self.params).has(&self.tag)
            && self.result().is_some_and(|result| Haystack::of(result).has(&self.tag))
    }
}

/// Makes the calls of a survey, each with a tag of its own.
pub(super) struct Observer {
    pub client: Client,
    pub limits: Limits,
    calls: Cell<usize>,
}

impl Observer {
    pub(super) fn new(client: Client, limits: Limits) -> Observer {
        Observer { client, limits, calls: Cell::new(0) }
    }

    /// Calls `example` while nothing else runs, and waits out a rate limit.
    pub(super) async fn alone(
        &self,
        example: &Example,
        turn: usize,
        style: Option<Style>,
    ) -> Observation {
        let mut waits = RETRY_WAITS.into_iter().filter(|wait| *wait < self.limits.call);
        loop {
            let observation = self.once(example, turn, style).await;
            let says_later = |text| wording::is_rate_limit(text) || wording::is_busy(text);
            match waits.next().filter(|_| observation.error().is_some_and(says_later)) {
                Some(wait) => sleep(wait).await,
                None => return observation,
            }
        }
    }

    pub(super) async fn once(
        &self,
        example: &Example,
        turn: usize,
        style: Option<Style>,
    ) -> Observation {
        if example.creator().is_none() {
            let tag = self.new_tag();
            return self.make(example.tagged(&tag, turn, style), tag, style).await;
        }
        let (key, mut created) = (100 + self.calls.get() as u32, None);
        for creator in example.creators() {
            created = self.keyed(creator, key, 0, created).await.result().cloned();
        }
        self.keyed(example, key, 1, created).await
    }

    async fn keyed(
        &self,
        example: &Example,
        key: u32,
        value: u32,
        created: Option<Value>,
    ) -> Observation {
        let (tag, call) = (self.new_tag(), KeyedCall::new(&example.name, key, value));
        match example.keyed(&call, &tag, created.as_ref()) {
            Some(call) => self.make(call, tag, None).await,
            None => {
                let answer = Answer::ToolError("no id, since its creator returned none".into());
                Observation {
                    tag,
                    params: Value::Null,
                    span: Instant::now()..Instant::now(),
                    answer,
                }
            }
        }
    }

    fn new_tag(&self) -> String {
        self.calls.update(|calls| calls + 1);
        // Every number has as many digits, so that no tag is the start of another.
        tag::new("survey", 10_000 + self.calls.get())
    }

    async fn make(&self, call: TaggedCall, tag: String, style: Option<Style>) -> Observation {
        let is_large = style == Some(Style::Large) && !self.limits.is_live;
        let timeout = self.limits.call * if is_large { LARGE_CALL_FACTOR } else { 1 };
        let quote = |text: &str| format!("{:?}", shorten(text, SHOWN_BYTES));
        let start = Instant::now();
        let request = self
            .client
            .request(call.method, call.params.clone())
            .timeout(timeout)
            .as_task(call.is_task);
        let outcome = request.on_progress(drop).await;
        let gap = crate::api::log::current().borrow().gap_since(start);
        let answer = match outcome {
            // Whatever the tool made of that, its real work has not run.
            Ok(_) | Err(client::Error::Rpc(_)) if gap.is_some() => {
                Answer::Unserved(gap.unwrap_or_default())
            }
            Ok(result) if result["isError"] == true => {
                Answer::ToolError(quote(first_text(&result)))
            }
            Ok(result) => Answer::Result(result),
            Err(
                error @ (client::Error::Rpc(_) | client::Error::Status { status: 400..500, .. }),
            ) => Answer::Rejected(quote(&error.to_string())),
            Err(client::Error::Timeout(_)) => Answer::TimedOut,
            Err(_) => Answer::Lost,
        };
        Observation { tag, params: call.params, span: start..Instant::now(), answer }
    }
}
