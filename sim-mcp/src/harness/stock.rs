//! The calls of the stock tools, whose answers are known.

use std::time::Duration;

use serde_json::{Value, json};

use super::Example;
use crate::Revision;
use crate::check::first_text;
use crate::fixtures::STEP;
use crate::wire::shorten;
use crate::workload::Action;

/// The call of a stock tool that `action` stands for, if it stands for one.
pub(super) fn example(action: &Action, revision: Option<Revision>, tag: &str) -> Option<Example> {
    let can_elicit = revision.is_none_or(|revision| revision >= Revision::V2025_06_18);
    let timed = |name, time: Duration| {
        call(name, json!({"milliseconds": time.as_millis() as u64}), tag, 0).takes(time)
    };
    Some(match *action {
        Action::Echo => call("echo", json!({}), tag, 0),
        Action::Slow(time) => timed("slow", time),
        Action::Silent(time) => timed("silent", time),
        Action::Progress(steps) => {
            call("progress", json!({"steps": steps}), tag, 0).takes(STEP * steps)
        }
        Action::Elicitation if can_elicit => call("elicitation", json!({}), tag, 0),
        // Our client delays its answer by `takes`, so it answers after the server has given up.
        Action::Abandon(time) if can_elicit => {
            timed("elicitation", time).takes(time + Duration::from_millis(100))
        }
        Action::Sampling | Action::Elicitation | Action::Abandon(_) => {
            call("sampling", json!({}), tag, 0)
        }
        Action::Upload(bytes) => {
            call("echo", json!({"padding": "x".repeat(bytes as usize)}), tag, 0)
        }
        Action::Download(bytes) => call("large", json!({"bytes": bytes}), tag, bytes),
        _ => return None,
    })
}

/// A call whose answer is its tag and at least `padding` bytes more.
fn call(name: &str, mut arguments: Value, tag: &str, padding: u32) -> Example {
    arguments["nonce"] = tag.into();
    let tag = tag.to_owned();
    Example::tool(name, arguments).expect(move |result| {
        let text = first_text(result);
        let rest = text.strip_prefix(&tag).filter(|_| result["isError"] != true);
        match rest.filter(|rest| !rest.starts_with(|next: char| next.is_ascii_digit())) {
            None => Err(format!("{:?} does not begin with {tag}", shorten(text, 60))),
            Some(rest) if rest.len() < padding as usize => {
                Err(format!("it has {} of {padding} bytes", rest.len()))
            }
            Some(_) => Ok(()),
        }
    })
}
