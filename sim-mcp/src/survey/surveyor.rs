//! The course of a survey.
//!
//! 1. List the resources, prompts and tools. For each call, find arguments that work, repeat the
//!    call with other arguments, and make it twice at once.
//!    For the tools that need a real path or id, try values from elsewhere.
//! 2. Make each call once more, now that all the others have been made. That shows which tools keep
//!    a history, and which answer from their arguments alone.
//! 3. Try unusual arguments. They come last, because they may bring the server down.

mod links;

use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join;
use serde_json::{Value, json};
use sim_core::time::{Instant, sleep};

use super::arguments::{SAMPLE_TEXT, candidates, may_ask_to_wait};
use super::linking::Known;
use super::observe::{Answer, Observation, Observer};
use super::tools::Tool;
use super::{Error, Limits, Survey, ToolReport, ToolStatus, Tools};
use crate::check::tag::{Haystack, PLACEHOLDER};
use crate::check::{Profile, Reliability, answer, wording};
use crate::harness::{Example, Generator, Upstream};
use crate::wire::{Recorder, Side};
use crate::{Style, api, client, fields, task};

/// Lets what follows the handshake finish, so that the survey races with nothing.
pub(super) const SETTLE: Duration = Duration::from_millis(100);
/// A call that takes longer than its round trip can be hit while its handler is at work.
const ROUND_TRIP: Duration = Duration::from_millis(5);
/// How many different arguments a tool gets in its usual style.
const VARIANTS: u64 = 4;
/// The order in which known arguments are repeated. It has no period, so a tool that rotates its
/// answers does not look stable. It is long enough that a random answer is unlikely to.
const REPEATS: [usize; 12] = [0, 1, 1, 0, 2, 0, 0, 3, 1, 2, 2, 1];

/// One call, and what has been seen of it so far.
struct Entry {
    example: Example,
    profile: Profile,
    is_named: bool,
    /// The calls that were made alone in the usual style, and that succeeded.
    successes: Vec<Observation>,
}

struct Surveyor {
    observer: Observer,
    entries: Vec<Entry>,
    tools: Vec<ToolReport>,
    list_failure: Option<String>,
    known: Known,
    /// Whether the client that will make the calls can follow a task.
    has_tasks: bool,
}

pub(super) async fn survey(
    upstream: &Upstream,
    builder: client::Builder,
    tools: &Tools,
    limits: Limits,
) -> Result<Survey, Error> {
    let builder = builder.revision(upstream.revision()).transport(upstream.transport());
    let start = Instant::now();
    let connecting = builder.timeout(limits.connect).connect(upstream);
    let client = connecting.await.map_err(Error::Unreachable)?;
    let (startup, revision, transport) = (start.elapsed(), client.revision(), client.transport());
    sleep(SETTLE).await;
    let observer = Observer::new(client, limits);
    let known = Known { paths: tools.paths.clone(), contents: Vec::new() };
    let mut surveyor = Surveyor {
        observer,
        entries: Vec::new(),
        tools: Vec::new(),
        list_failure: None,
        known,
        has_tasks: !tools.lacks_tasks,
    };
    surveyor.find_calls(tools).await?;
    surveyor.repeat_calls().await;
    surveyor.try_unusual_arguments().await;
    surveyor.observer.client.close().await.ok();
    let Surveyor { entries, tools, list_failure, .. } = surveyor;
    let outside_hosts = api::log::current().borrow().hosts_since(Instant::default());
    let catalogue = catalogue(entries);
    Ok(Survey { revision, transport, startup, catalogue, tools, list_failure, outside_hosts })
}

impl Entry {
    fn new(example: Example, is_read_only: bool) -> Entry {
        let profile = Profile { is_read_only, ..Profile::default() };
        Entry { example, profile, is_named: false, successes: Vec::new() }
    }

    fn works(&self) -> bool {
        !self.successes.is_empty() && self.profile.reliability != Reliability::Broken
    }
}

impl Surveyor {
    async fn find_calls(&mut self, tools: &Tools) -> Result<(), Error> {
        let resources = self.list("resources").await;
        self.known.contents.extend(resources.iter().map(|it| json!({"uri": it["uri"]})));
        if let Some(resource) = resources.first() {
            self.add_request("resources/read", json!({"uri": resource["uri"]})).await;
        }
        if let Some(prompt) = self.list("prompts").await.first() {
            let all = prompt["arguments"].as_array().into_iter().flatten();
            let required = all.filter(|argument| argument["required"] == true);
            let arguments: serde_json::Map<_, _> = required
                .filter_map(|it| Some((it["name"].as_str()?.to_owned(), PLACEHOLDER.into())))
                .collect();
            let params = json!({"name": prompt["name"], "arguments": arguments});
            self.add_request("prompts/get", params).await;
        }
        let listings = self.list("tools").await;
        if self.list_failure.is_none() {
            let listed = tools.among(&listings)?;
            let allowed = Vec::from_iter(listed.iter().filter(|it| it.obstacle(tools).is_none()));
            self.read_first_state(&allowed).await;
            for tool in &listed {
                self.add_tool(tool, tool.obstacle(tools)).await;
            }
            self.link_tools(&allowed).await;
        }
        if self.entries.is_empty() {
            let is_stateless = self.observer.client.revision().is_stateless();
            let method = if is_stateless { "server/discover" } else { "ping" };
            self.entries.push(Entry::new(Example::request(method, Value::Null), true));
        }
        let is_writer = |entry: &Entry| entry.works() && !entry.profile.is_read_only;
        let writers = self.entries.iter().filter(|entry| is_writer(entry)).count();
        for entry in self.entries.iter_mut().filter(|it| it.works() && it.example.is_of_tool()) {
            // It may depend on what another tool writes, and the seed may cancel that one.
            if writers > usize::from(is_writer(entry)) {
                entry.profile.reliability = Reliability::DependsOnState;
            }
        }
        Ok(())
    }

    /// The server's tools, resources or prompts.
    async fn list(&mut self, capability: &str) -> Vec<Value> {
        let (client, method) = (&self.observer.client, format!("{capability}/list"));
        // Some servers have tools and forget to say so.
        let is_declared = client.server()["capabilities"].get(capability).is_some();
        if !is_declared && capability != "tools" {
            return Vec::new();
        }
        let (start, listed) = (Instant::now(), client.list(&method).await);
        let mut entry = Entry::new(Example::request(&method, Value::Null), true);
        match &listed {
            Ok(_) => {
                entry.example.takes = start.elapsed();
                entry.profile.uses_api = api::log::current().borrow().since(start).next().is_some();
            }
            Err(client::Error::Rpc(_)) if capability != "tools" => return Vec::new(),
            Err(_) if !is_declared => return Vec::new(),
            Err(error) => {
                entry.profile.reliability = Reliability::Broken;
                self.list_failure.get_or_insert(format!("{method} failed with {error}"));
            }
        }
        self.entries.push(entry);
        listed.unwrap_or_default()
    }

    /// Adds a request to the catalogue, unless the server turns it down.
    async fn add_request(&mut self, method: &str, params: Value) {
        let mut entry = Entry::new(Example::request(method, params), true);
        if self.learn(&mut entry).await.is_ok() {
            self.entries.push(entry);
        }
    }

    async fn add_tool(&mut self, tool: &Tool<'_>, obstacle: Option<&str>) {
        let (start, candidates) = (Instant::now(), candidates(tool));
        let suggestion = candidates
            .iter()
            .flatten()
            .next()
            .map(|example| example.tagged(SAMPLE_TEXT, 0, None).params["arguments"].take());
        let (status, reason) = match (obstacle, candidates) {
            (Some(obstacle), _) => (ToolStatus::Skipped, Some(obstacle.to_owned())),
            (None, Err(problem)) => (ToolStatus::Skipped, Some(problem)),
            (None, Ok(candidates)) => match self.add_first_that_works(tool, candidates).await {
                Ok(()) => (ToolStatus::Tested, None),
                Err(reason) if tool.has_invalid_arguments() => {
                    (ToolStatus::ErrorPath, Some(reason + "; the arguments do not fit its schema"))
                }
                Err(reason) => (ToolStatus::ErrorPath, Some(reason)),
            },
        };
        let (name, is_named) = (tool.name.to_owned(), tool.named.is_some());
        let arguments = suggestion.unwrap_or_else(|| json!({}));
        let hosts = match status {
            ToolStatus::ErrorPath => api::log::current().borrow().hosts_since(start),
            _ => Vec::new(),
        };
        let is_destructive = tool.is_destructive();
        let report =
            ToolReport { name, status, reason, hosts, is_destructive, arguments, is_named };
        // A tool that is named twice has one report, which a failure takes.
        match self.tools.iter_mut().find(|known| known.name == report.name) {
            Some(known) if status != ToolStatus::Tested => *known = report,
            Some(_) => {}
            None => self.tools.push(report),
        }
    }

    /// If no candidate works, adds the first for its error path, and says how that one failed.
    async fn add_first_that_works(
        &mut self,
        tool: &Tool<'_>,
        candidates: Vec<Example>,
    ) -> Result<(), String> {
        let namesakes = self.entries.iter().filter(|it| it.example.params["name"] == tool.name);
        let copy = namesakes.filter(|entry| entry.example.is_of_tool()).count() + 1;
        let mut failed = None;
        let has_extension = task::has_extension(&self.observer.client.server()["capabilities"]);
        // With the extension it is the server that decides, call by call.
        let may_be_task =
            has_extension || matches!(tool.task_support().as_str(), Some("required" | "optional"));
        for mut example in candidates {
            example.is_task = may_be_task && self.has_tasks;
            if copy > 1 {
                example.name = format!("{}#{copy}", tool.name);
            }
            let is_named = tool.named.is_some();
            let mut entry = Entry { is_named, ..Entry::new(example, tool.is_read_only()) };
            entry.profile.is_idempotent = tool.listing["annotations"]["idempotentHint"] == true;
            match self.learn(&mut entry).await {
                Ok(()) => {
                    self.entries.push(entry);
                    return Ok(());
                }
                Err(reason) => drop(failed.get_or_insert((entry, reason))),
            }
        }
        let (mut entry, reason) = failed.ok_or("no arguments that fit its schema were found")?;
        (entry.profile.reliability, entry.successes) = (Reliability::ErrorPath, Vec::new());
        self.entries.push(entry);
        Err(reason)
    }

    /// Makes a call with several arguments in turn, with the first again, and then twice at once.
    /// The error says why the call is of no use.
    async fn learn(&self, entry: &mut Entry) -> Result<(), String> {
        let first = self.observer.alone(&entry.example, 0, None).await;
        entry.profile.uses_api = first.used_api();
        if first.is_unanswered() {
            entry.profile.reliability = Reliability::Broken;
            return Ok(());
        }
        entry.example.takes = first.takes();
        if let Answer::Unserved(gap) = first.answer {
            return Err(gap);
        }
        if let Some(error) = first.error() {
            return Err(format!("it failed with {error}"));
        }
        entry.successes.push(first);
        self.add_variants(entry).await;
        let again = self.observer.alone(&entry.example, 0, None).await;
        match (&again.answer, entry.profile.is_read_only) {
            (Answer::Result(_), _) => entry.successes.push(again),
            (Answer::ToolError(_), false) => {
                entry.profile.reliability = Reliability::DependsOnState
            }
            (Answer::Rejected(error), false) => {
                return Err(format!("called again, it failed with {error}"));
            }
            _ => entry.profile.reliability = Reliability::Broken,
        }
        entry.example.takes =
            entry.successes.iter().map(Observation::takes).max().unwrap_or_default();
        let mut results = entry.successes.iter().filter_map(Observation::result);
        entry.profile.has_refusal_words =
            results.next().is_some_and(|it| wording::is_refusal(&fields::content(it).to_string()));
        entry.profile.stock = self.known.stock();
        entry.profile.echoes_tag = entry.successes.iter().all(Observation::echoes_tag);
        if entry.works() {
            let [one, other] = [0, 1].map(|turn| self.observer.once(&entry.example, turn, None));
            let both: [Observation; 2] = join(one, other).await.into();
            entry.profile.is_exclusive =
                both.iter().any(|call| matches!(call.answer, Answer::Rejected(_)));
        }
        Ok(())
    }

    /// Finds further numbers with which the generated arguments work.
    async fn add_variants(&self, entry: &mut Entry) {
        let Some(generator) = entry.example.generator.clone() else {
            let second = self.observer.alone(&entry.example, 1, None).await;
            return entry.successes.extend(second.result().is_some().then_some(second));
        };
        let mut numbers = generator.numbers.clone();
        for number in (1..VARIANTS).map(|offset| generator.numbers[0] + offset) {
            let mut variant = entry.example.clone();
            variant.generator = Some(Generator { numbers: vec![number], ..generator.clone() });
            let observation = self.observer.alone(&variant, 0, None).await;
            // The sweep reports arguments that get no answer.
            if observation.error().is_none() {
                numbers.push(number);
            }
            if observation.is_unanswered() {
                break;
            }
            entry.successes.extend(observation.result().is_some().then_some(observation));
        }
        entry.example.generator = Some(Generator { numbers, ..generator });
    }

    async fn repeat_calls(&mut self) {
        for entry in self.entries.iter_mut().filter(|entry| entry.works()) {
            let again = self.observer.alone(&entry.example, 0, None).await;
            entry.successes.extend(again.result().is_some().then_some(again));
        }
        let histories: Vec<_> = self.entries.iter().map(|it| self.shows_history(it)).collect();
        for (entry, shows_history) in self.entries.iter_mut().zip(histories) {
            entry.profile.shows_history = shows_history;
            // A tool that echoes its tag needs no table of answers: the tag already identifies each
            // result.
            let is_candidate = entry.works()
                && entry.profile.is_read_only
                && !entry.profile.echoes_tag
                && entry.example.link.is_none();
            if is_candidate && !self.observer.limits.is_live {
                entry.profile.answers = steady_answers(&self.observer, entry).await;
            }
        }
    }

    /// Whether a tool's results showed the tags of earlier calls in a way that looks meant. A result
    /// that has one earlier tag of the same tool in place of its own is a stale answer instead.
    fn shows_history(&self, entry: &Entry) -> bool {
        entry.successes.iter().any(|call| {
            let found = Haystack::of(call.result().unwrap_or(&Value::Null));
            let count = |of: &Entry| {
                of.successes.iter().filter(|it| found.has_foreign(&it.tag, &call.tag)).count()
            };
            let (own_tool, all) = (count(entry), self.entries.iter().map(count).sum::<usize>());
            all > 1
                || all > own_tool
                || (all == 1 && (call.echoes_tag() || !entry.profile.is_read_only))
        })
    }

    async fn try_unusual_arguments(&mut self) {
        let styles = [Style::Unicode, Style::Large, Style::Plain, Style::Optional, Style::Edge];
        for style in styles {
            for entry in self.entries.iter_mut().filter(|entry| entry.works()) {
                // To a tool that writes, an empty filter or a zero may mean "everything".
                if style == Style::Edge && !entry.profile.is_read_only {
                    continue;
                }
                if entry.example.link.is_some() {
                    continue;
                }
                let mut trial = entry.example.clone();
                let Some(generator) = trial.generator.as_mut().filter(|it| it.is_new(style)) else {
                    continue;
                };
                generator.unusual_styles.push((style, Duration::ZERO));
                let observation = self.observer.alone(&trial, 0, Some(style)).await;
                let takes = match observation.answer {
                    Answer::Unserved(_) => continue,
                    Answer::TimedOut if may_ask_to_wait(&trial, style) => continue,
                    Answer::TimedOut | Answer::Lost => Duration::ZERO,
                    _ => observation.takes(),
                };
                if let Some(generator) = &mut entry.example.generator {
                    generator.unusual_styles.push((style, takes));
                }
            }
        }
    }
}

/// The arguments tried so far with their results, if the results differ between arguments and are
/// the same on every repeat. Otherwise it is empty.
async fn steady_answers(observer: &Observer, entry: &Entry) -> Vec<(Value, Value)> {
    let mut answers: Vec<(Value, Value)> = Vec::new();
    for call in &entry.successes {
        let (arguments, result) = (&call.params["arguments"], call.result().map(answer));
        if answers.len() < VARIANTS as usize && answers.iter().all(|(known, _)| known != arguments)
        {
            answers.extend(result.clone().map(|result| (arguments.clone(), result)));
        }
        // The last of these calls came after those of all other tools.
        if answers.iter().any(|(known, usual)| known == arguments && Some(usual) != result.as_ref())
        {
            return Vec::new();
        }
    }
    if answers.iter().all(|(_, result)| *result == answers[0].1) {
        return Vec::new();
    }
    let mut example = entry.example.clone();
    example.profile = Some(Arc::new(Profile { answers: answers.clone(), ..Profile::default() }));
    for turn in REPEATS {
        let again = observer.alone(&example, turn, None).await;
        if again.result().map(answer).as_ref() != Some(&answers[turn % answers.len()].1) {
            return Vec::new();
        }
    }
    answers
}

/// Completes the entries, and puts first the call that gives faults the most to hit.
fn catalogue(mut entries: Vec<Entry>) -> Vec<Example> {
    let history = Recorder::shared().borrow().history(Duration::ZERO);
    let questions =
        history.requests.iter().filter(|it| it.from == Side::Server && &*it.method != "ping");
    let asked: Vec<_> = questions.map(|it| history[it.message].passage.sent.at).collect();
    for entry in &mut entries {
        entry.profile.asks_client =
            entry.successes.iter().any(|call| asked.iter().any(|at| call.span.contains(at)));
    }
    entries.sort_by_key(|Entry { example, profile, is_named, .. }| {
        let is_slow = example.takes > ROUND_TRIP;
        let interest = (example.is_of_tool(), profile.asks_client, is_slow, profile.echoes_tag);
        let failing =
            [Reliability::ErrorPath, Reliability::Broken].map(|it| profile.reliability == it);
        // Named tools keep the user's order.
        (failing, example.link.is_some(), (!is_named).then_some(Reverse(interest)))
    });
    let complete = |Entry { mut example, profile, .. }| {
        example.profile = Some(Arc::new(profile));
        example
    };
    entries.into_iter().map(complete).collect()
}
