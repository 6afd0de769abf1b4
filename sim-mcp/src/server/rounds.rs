//! Multi round-trip requests: how a stateless server asks its client.
//!
//! The server keeps nothing between rounds. The answers so far travel in `requestState`, and the
//! handler runs again from its start, so any replica can take any round.

use std::cell::{Cell, RefCell};
use std::future::{pending, poll_fn};
use std::task::{Poll, Waker};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::{Map, Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::context::Call;
use crate::message::RpcError;

type Answers = Map<String, Value>;

/// One run of a handler.
#[derive(Default)]
pub(super) struct Round {
    /// The client's answers, from this request and from earlier rounds.
    offered: Answers,
    /// The answers that the handler used. They go into `requestState`, for its next run.
    used: RefCell<Answers>,
    questions: RefCell<Map<String, Value>>,
    waker: Cell<Option<Waker>>,
}

impl Round {
    pub(super) fn open(call: &Call) -> Result<Self, RpcError> {
        let mut offered = match call.params.get("inputResponses") {
            None => Answers::new(),
            Some(Value::Object(answers)) if answers.values().all(Value::is_object) => {
                answers.clone()
            }
            Some(_) => {
                return Err(RpcError::invalid_params("inputResponses must map keys to results"));
            }
        };
        if let Some(state) = call.params.get("requestState") {
            offered.extend(unseal(state, call).ok_or_else(|| {
                RpcError::invalid_params("requestState was changed, or is another request's")
            })?);
        }
        Ok(Self { offered, ..Self::default() })
    }

    /// Returns the client's answer for `key`. If there is none yet, records the question and never
    /// returns; the call then ends with `input_required`.
    pub(super) async fn ask(&self, key: &str, method: &str, params: Value) -> Value {
        if let Some(answer) = self.offered.get(key) {
            self.used.borrow_mut().insert(key.to_owned(), answer.clone());
            return answer.clone();
        }
        let params = if params.is_null() { json!({}) } else { params };
        let question = json!({"method": method, "params": params});
        self.questions.borrow_mut().insert(key.to_owned(), question);
        if let Some(waker) = self.waker.take() {
            waker.wake();
        }
        pending().await
    }

    /// Waits until the handler has asked a question that the client has not answered.
    pub(super) async fn needs_input(&self) {
        poll_fn(|context| {
            self.waker.set(Some(context.waker().clone()));
            if self.questions.borrow().is_empty() { Poll::Pending } else { Poll::Ready(()) }
        })
        .await;
    }

    pub(super) fn input_required(&self, call: &Call) -> Value {
        let answers = URL_SAFE_NO_PAD.encode(Value::from(self.used.take()).to_string());
        json!({
            "resultType": "input_required",
            "inputRequests": self.questions.take(),
            "requestState": format!("{answers}.{}", checksum(&answers, call)),
        })
    }
}

fn unseal(state: &Value, call: &Call) -> Option<Answers> {
    let (answers, _) =
        state.as_str()?.split_once('.').filter(|(answers, sum)| *sum == checksum(answers, call))?;
    serde_json::from_slice(&URL_SAFE_NO_PAD.decode(answers).ok()?).ok()
}

/// Detects a `requestState` that was damaged or belongs to another call. It needs no secret: the
/// state holds only the client's own answers, which a forger could as well send in
/// `inputResponses`.
fn checksum(answers: &str, Call { method, params, .. }: &Call) -> String {
    let arguments = params["arguments"].as_object().filter(|arguments| !arguments.is_empty());
    let mut subject = json!([answers, method, params["name"], params["uri"], arguments]);
    subject.sort_all_objects();
    format!("{:016x}", xxh3_64(subject.to_string().as_bytes()))
}
