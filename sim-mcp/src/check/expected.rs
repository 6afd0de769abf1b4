//! What is known of a call's answer before the call is made.

use std::fmt;
use std::sync::Arc;

use serde_json::Value;

/// Judges one result. The error says what is wrong with it.
pub(crate) type Assertion = dyn Fn(&Value) -> Result<(), String> + Send + Sync;

/// What is known of one call in advance, to check its result and to excuse its failure.
#[derive(Clone, Default)]
pub(crate) struct Expected {
    /// From the user's example, or from a stock tool's contract.
    pub assertion: Option<Arc<Assertion>>,
    /// What the survey saw, if the call was found by one.
    pub profile: Option<Arc<Profile>>,
    /// The arguments fit the schema but are unusual, so the tool may turn them down.
    pub has_unusual_arguments: bool,
    /// The call is to one of the built-in workload tools, so findings leave out its arguments.
    pub is_stock: bool,
}

impl fmt::Debug for Expected {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Expected").field("profile", &self.profile).finish_non_exhaustive()
    }
}

/// How a tool behaved when the survey called it alone, with no fault.
#[derive(Clone, Debug, Default)]
pub(crate) struct Profile {
    /// The server marks it as having no side effects.
    pub is_read_only: bool,
    /// The server marks it as safe to repeat.
    pub is_idempotent: bool,
    /// It sends requests to an API.
    pub uses_api: bool,
    /// The server asks the client something while it works.
    pub asks_client: bool,
    /// Each result repeats the tag in the call's arguments.
    pub echoes_tag: bool,
    /// Its results show the arguments of earlier calls on purpose, as a log does.
    pub shows_history: bool,
    /// It is turned down with a JSON-RPC error while another call of it runs.
    pub is_exclusive: bool,
    /// Its ordinary results have words, such as "conflict", that could be taken for a refusal.
    pub has_refusal_words: bool,
    /// A number that the reads showed before any write, such as a balance.
    pub stock: Option<u64>,
    pub reliability: Reliability,
    /// Arguments with the result that they always got. Empty unless the arguments alone decide the
    /// result.
    pub answers: Vec<(Value, Value)>,
}

/// Whether the calls of a tool succeeded in the survey.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Reliability {
    /// Every call did, so a failure is a finding.
    #[default]
    Works,
    /// A tool error may be the right answer, depending on what other calls have written.
    DependsOnState,
    /// It answered with errors only. It must still answer.
    ErrorPath,
    /// It gave no answer, or stopped working. The sweep calls it in order to report that.
    Broken,
}

/// The part of a result that is the tool's answer, without metadata such as timings.
pub(crate) fn answer(result: &Value) -> Value {
    let mut answer = result.clone();
    if let Some(fields) = answer.as_object_mut() {
        fields.remove("_meta");
    }
    answer
}

/// The first text in the result of a tool.
pub(crate) fn first_text(result: &Value) -> &str {
    result["content"][0]["text"].as_str().unwrap_or_default()
}
