//! `right-answer` and `no-foreign-data`: checks of the results of successful calls. A fault excuses
//! a wrong result only if it hit an API, or undid an earlier call on which a user's assertion may
//! rely.

use serde_json::Value;
use sim_core::{Level, ext};

use super::api_evidence::Evidence;
use super::trace::{Finder, excerpt};
use crate::check::call::{Operation, Outcome, Record};
use crate::check::judge::Judge;
use crate::check::tag::Haystack;
use crate::check::{Profile, answer, first_text, wording};
use crate::wire::History;

/// What is wrong with a result.
type Flaw = (Level, String);

pub(super) fn right_answer(judge: &mut Judge<'_>) {
    let tagged = tagged(&judge.drivers.calls);
    let (history, drivers) = (judge.history, judge.drivers);
    // Many tools put an API's failure into an ordinary result.
    let is_api_trouble = |call: &Record| {
        let Some(Evidence::Excuses(excuse)) = drivers.api_evidence(call, history) else {
            return false;
        };
        ext::excuse(excuse.name());
        true
    };
    judge_results(judge, "got a wrong result", |call, result, calls| {
        if let Some(assertion) = &call.expected.assertion {
            let problem = assertion(result).err()?;
            if may_miss_a_write(call, result, calls, history) {
                ext::excuse("call-taken-away");
                return None;
            }
            return (!is_api_trouble(call)).then_some((Level::Error, problem));
        }
        let profile = call.expected.profile.as_ref()?;
        let swapped = foreign_tag(call, result, &tagged).filter(|_| !has_own_tag(call, result));
        let is_swapped = swapped.is_some();
        let flaw = missing_echo(call, profile, result)
            .or(swapped)
            .or_else(|| changed_answer(call, profile, result, calls))
            .or_else(|| garbled_text(call, result))?;
        // Some tools put a refusal into an ordinary result.
        if !is_swapped && !profile.has_refusal_words && wording::is_refusal(first_text(result)) {
            ext::excuse("busy");
            return None;
        }
        (is_swapped || !is_api_trouble(call)).then_some(flaw)
    });
}

/// Whether a user's assertion may have failed because a fault or a cancel undid an earlier call of
/// another tool. That is no excuse if the result holds the tag of another call of the same tool.
fn may_miss_a_write(call: &Record, result: &Value, calls: &[Record], history: &History) -> bool {
    let is_earlier = |other: &&Record| {
        other.operation == Operation::Request && other.start < call.start && !other.is_like(call)
    };
    let is_own = |other: &Record| other.start == call.start;
    let found = Haystack::of(result);
    let is_swapped = calls.iter().filter(|other| other.is_like(call) && !is_own(other));
    let is_swapped = is_swapped.filter_map(|other| other.nonce.as_ref()).any(|tag| found.has(tag));
    let is_undone =
        |other: &Record| other.was_taken_away(history) || history.lost_state_before(call.start);
    !call.expected.is_stock && !is_swapped && calls.iter().filter(is_earlier).any(is_undone)
}

/// Reports a result that holds another call's tag as well as its own. One that holds only the other
/// call's tag breaks `right-answer` instead.
pub(super) fn no_foreign_data(judge: &mut Judge<'_>) {
    let tagged = tagged(&judge.drivers.calls);
    if tagged.len() > 1 {
        judge_results(judge, "got data of another call", |call, result, _| {
            foreign_tag(call, result, &tagged).filter(|_| has_own_tag(call, result))
        });
    }
}

/// The calls that have their tags in their arguments.
fn tagged(calls: &[Record]) -> Vec<(&Record, &str)> {
    calls.iter().filter_map(|call| Some((call, own_tag(call)?))).collect()
}

fn has_own_tag(call: &Record, result: &Value) -> bool {
    call.nonce.as_ref().is_some_and(|tag| Haystack::of(result).has(tag))
}

fn foreign_tag(call: &Record, result: &Value, tagged: &[(&Record, &str)]) -> Option<Flaw> {
    let profile = call.expected.profile.as_ref().filter(|profile| !profile.shows_history)?;
    let (_, own) = tagged.iter().find(|(other, _)| other.start == call.start)?;
    // The server may store the arguments of a writing tool, and show them through other tools.
    let is_private = |other: &Record| {
        other.expected.profile.as_ref().is_some_and(|it| it.is_read_only) || other.is_like(call)
    };
    let found = Haystack::of(result);
    let (other, tag) =
        tagged.iter().find(|(other, tag)| is_private(other) && found.has_foreign(tag, own))?;
    // A writer may name the call that it queued behind, and a tool may list the calls under way.
    let may_list = !other.is_like(call) && other.overlaps(call) && has_own_tag(call, result);
    let level = if profile.is_read_only && !may_list { Level::Error } else { Level::Warning };
    let owner = other.name.as_deref().unwrap_or(&other.method);
    Some((level, format!("{} holds {tag}, from a call of {owner:?}", show(result))))
}

/// Reports each successful call in whose result `find` sees a flaw.
fn judge_results(
    judge: &mut Judge<'_>,
    verb: &str,
    find: impl Fn(&Record, &Value, &[Record]) -> Option<Flaw>,
) {
    let (calls, mut finder) = (&judge.drivers.calls, Finder::new(judge.history));
    for call in calls {
        let (Some((end, Outcome::Succeeded)), Some(result)) = (&call.end, &call.result) else {
            continue;
        };
        judge.exercised = true;
        let Some((level, flaw)) = find(call, result, calls) else { continue };
        let trace = finder.trace(call, *end);
        let party = trace.first_to_send(result).map_or(call.node, |first| first.sender());
        let flaw = crate::wire::shorten(&flaw, 500);
        judge.require_at(level, false, trace.blame(party, *end), || {
            format!("{trace} {verb}: {flaw}")
        });
    }
}

/// The tag of a surveyed call, if it is in the arguments and not only in `_meta`.
fn own_tag(call: &Record) -> Option<&str> {
    call.expected.profile.as_ref()?;
    call.nonce.as_deref().filter(|tag| Haystack::of(&call.params).has(tag))
}

fn missing_echo(call: &Record, profile: &Profile, result: &Value) -> Option<Flaw> {
    let should_echo =
        profile.echoes_tag && !profile.shows_history && !call.expected.has_unusual_arguments;
    let tag = own_tag(call).filter(|tag| should_echo && !Haystack::of(result).has(tag))?;
    let flaw = format!("{} lacks {tag}, which the tool repeats when called alone", show(result));
    Some((Level::Error, flaw))
}

/// Compares with the result that the same arguments always got in the survey.
fn changed_answer(
    call: &Record,
    profile: &Profile,
    result: &Value,
    calls: &[Record],
) -> Option<Flaw> {
    let arguments = &call.params["arguments"];
    let (_, usual) = profile.answers.iter().find(|(known, _)| known == arguments)?;
    let got = answer(result);
    // A result may change with the time or after a restart. So a difference counts only if the same
    // arguments get the usual result again later in this run.
    let is_usual_again = |later: &Record| {
        later.is_like(call)
            && later.start > call.start
            && later.params["arguments"] == *arguments
            && later.result.as_ref().is_some_and(|result| answer(result) == *usual)
    };
    if got == *usual || !calls.iter().any(is_usual_again) {
        return None;
    }
    let flaw = format!("{}, where alone it gets {}", show(result), show(usual));
    Some(match profile.answers.iter().find(|(_, known)| *known == got) {
        Some((other, _)) => (
            Level::Error,
            format!("{flaw}; that is the result for {}", excerpt(&other.to_string())),
        ),
        None if first_text(result).is_empty() && !first_text(usual).is_empty() => {
            (Level::Error, flaw)
        }
        // The result may mention the load on the server.
        None => (Level::Warning, flaw),
    })
}

/// Finds non-ASCII arguments that came back damaged: read as Latin-1, or with the U+FFFD that a
/// decoder writes when a read ends inside a character.
fn garbled_text(call: &Record, result: &Value) -> Option<Flaw> {
    const REPLACEMENT: char = '\u{fffd}';
    let text = call.expected.has_unusual_arguments.then(|| result.to_string())?;
    // UTF-8 that is read as Latin-1 has a character for each byte.
    let sent = call.params.to_string();
    let first = sent.chars().find(|it| !it.is_ascii()).map(String::from);
    let misread: Option<String> = first.map(|it| it.bytes().map(char::from).collect());
    if misread.is_some_and(|misread| text.contains(&misread)) {
        return Some((Level::Error, "the UTF-8 of the arguments came back as Latin-1".into()));
    }
    // At the very end of some text it may only mean that the tool cut that text short.
    let mut after = text.split(REPLACEMENT).skip(1);
    let is_within = after.any(|rest| rest.starts_with(|it: char| !it.is_ascii() && it != '…'));
    (is_within && !call.params.to_string().is_ascii())
        .then(|| (Level::Error, "a character of the arguments came back as U+FFFD".into()))
}

/// A result as a finding quotes it: its text, if that is all it has.
fn show(result: &Value) -> String {
    match result["content"].as_array().map(Vec::as_slice) {
        Some([only]) if only["text"].is_string() => excerpt(&only["text"].to_string()),
        _ => excerpt(&answer(result).to_string()),
    }
}
