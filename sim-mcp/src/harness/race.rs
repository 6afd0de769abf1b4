//! Support for `serial-order`: runs a workload's barriers, records its keyed calls, and replays
//! those calls one at a time for comparison.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use futures::future::join_all;
use serde_json::{Value, json};
use sim_core::time::sleep;
use sim_core::{Node, choice, ext};
use sim_net::process;

use super::deploy::Stage;
use super::example::TaggedCall;
use super::script::Script;
use super::service::Form;
use super::{Example, Role};
use crate::check::{self, find_nonce, tag, wording};
use crate::client::{self, Client};
use crate::fields;
use crate::serial::{Answers, Event, Order, Race};
use crate::wire::{History, Recorder, Request, Side, Stamp, now};
use crate::workload::{Action, KeyedCall};

/// Longer than a server takes to finish a cancelled call, or to write back what it has buffered.
const SETTLE_TIME: Duration = Duration::from_secs(65);

const LONGEST_REFUSAL: usize = 160;

/// Replays calls in the given order, in a separate simulation.
pub(crate) type FreshRun = Box<dyn Fn(&Order) -> Option<Answers>>;

/// The keyed calls and the barriers of a run, in the order in which they ended.
#[derive(Default)]
pub(super) struct Journal {
    /// Each event, with its nonce if it is a call.
    events: RefCell<Vec<(Event, Option<String>)>>,
    /// Whether a client failed to connect, so that its server process may have started late.
    pub has_gap: Cell<bool>,
}

impl Journal {
    /// The successful result of `tool` for `key`. Of several, the one whose call had the lowest
    /// `value`.
    pub(super) fn created(&self, tool: &str, key: u32) -> Option<Value> {
        let events = self.events.borrow();
        let made = events.iter().filter_map(|(event, _)| {
            let call = event.call().filter(|call| call.tool == tool && call.key == key)?;
            Some((call.value, event.result.as_ref().filter(|it| it["isError"] != true)?))
        });
        made.min_by_key(|(value, _)| *value).map(|(_, result)| result.clone())
    }

    /// Notes a call that began at `start`, and has just ended.
    pub(super) fn add_call(
        &self,
        (client, example, call): (usize, &Example, &KeyedCall),
        params: &Value,
        start: Stamp,
        result: Option<Value>,
    ) {
        let is_usual = example.profile.as_ref().is_some_and(|it| it.has_refusal_words);
        let is_refusal = result.as_ref().is_some_and(|result| {
            let text = fields::content(result).to_string();
            // Stored data may contain words like "denied". So a result without `isError` counts as
            // a refusal only if it is short and comes from a write.
            let may_refuse = !is_usual && !example.is_read() && text.len() <= LONGEST_REFUSAL;
            (result["isError"] == true || may_refuse) && wording::is_refusal(&text)
        });
        let event = Event {
            client,
            action: Action::Keyed(call.clone()),
            arguments: params.get("arguments").or(params.get("uri")).cloned().unwrap_or_default(),
            result,
            is_read: example.is_read(),
            is_refusal,
            ..barrier(Action::Barrier, start)
        };
        self.events.borrow_mut().push((event, find_nonce(params).map(|it| it.to_string())));
    }
}

fn barrier(action: Action, start: Stamp) -> Event {
    Event {
        client: 1,
        action,
        arguments: Value::Null,
        span: start..now(),
        result: None,
        deliveries: 0,
        is_read: false,
        is_refusal: false,
    }
}

impl Stage {
    /// Performs a barrier action, while all `scripts` wait, and records it in the journal.
    pub(super) async fn pass_barrier(&self, action: &Action, scripts: &[Rc<Script>]) {
        now();
        let start = now();
        match action {
            Action::Settle => {
                self.settle().await;
                sleep(SETTLE_TIME).await;
            }
            Action::Restart | Action::Kill => {
                process::kill_after_file_changes(None);
                if *action == Action::Kill {
                    self.kill_services();
                }
                join_all(scripts.iter().map(|it| it.start(async |it| it.close().await))).await;
                self.restart_services().await;
                Script::connect_all(scripts).await;
            }
            Action::KillAfterFileChanges(changes) => {
                return process::kill_after_file_changes(Some(*changes));
            }
            _ => {}
        }
        self.journal.events.borrow_mut().push((barrier(action.clone(), start), None));
    }

    /// The call, unless it needs an id that its creator did not return.
    pub(super) fn keyed_call(
        journal: &Journal,
        example: &Example,
        call: &KeyedCall,
        tag: &str,
    ) -> Option<TaggedCall> {
        let created = example.creator().and_then(|it| journal.created(&it.name, call.key));
        example.keyed(call, tag, created.as_ref())
    }

    /// Compares the run's keyed calls with their serial orders. The clients must have closed.
    pub(super) async fn judge_race(&self, clients: usize, has_planned_stops: bool) {
        let history = Recorder::shared().borrow().history(Duration::ZERO);
        let with_deliveries = |(mut event, tag): (Event, Option<String>)| {
            let tag = tag.unwrap_or_default();
            if let Some(text) = own_error(&history, &tag).filter(|_| event.result.is_none()) {
                event.result = Some(json!({"isError": true, "content": [{"text": text}]}));
                event.is_refusal = wording::is_refusal(text);
            }
            Event { deliveries: deliveries(&history, &tag), ..event }
        };
        let mut events: Vec<_> =
            self.journal.events.take().into_iter().map(with_deliveries).collect();
        events.sort_by_key(|event| event.span.start);
        let Some(end) = events.iter().map(|event| event.span.end).max() else { return };
        if self.journal.has_gap.get() || (!has_planned_stops && history.lost_state_before(end)) {
            return ext::excuse("state-lost");
        }
        // A tool that makes several requests may rightly have done a part of its work.
        let api = crate::api::log::current();
        if api.borrow().exchanges.iter().any(|exchange| exchange.met_fault()) {
            return ext::excuse("api-fault");
        }
        let had_fault = !has_planned_stops && self.watch.had_serious_fault();
        let perform = async |order: &Order| match &self.harness.fresh_run {
            Some(run) => run(order),
            None => {
                check::stop_watching();
                self.start_afresh().await;
                self.perform(order).await
            }
        };
        let is_process_per_client =
            self.front.url().is_none() && matches!(self.harness.server.form, Form::Stdio(_));
        let race = Race { events, clients, had_fault, is_process_per_client };
        if let Some(finding) = race.judge(perform).await {
            let server = self.harness.server.name.clone();
            finding.with_party(server.unwrap_or(Role::Server.to_string())).report();
        }
    }

    /// Makes the calls of `order` from the current node. `None` if one gets no answer.
    pub(super) async fn perform(&self, order: &Order) -> Option<Answers> {
        let _calm = choice::pause();
        self.front.admit(Node::current());
        let (journal, mut answers) = (Journal::default(), Vec::new());
        let mut clients = self.connect(order.clients).await?;
        for (number, action) in &order.steps {
            let mut answer = Value::Null;
            match action {
                Action::Keyed(call) => {
                    sleep(order.pause).await;
                    for read in &order.extra_reads {
                        self.call_alone(&clients[number - 1], &journal, read).await?;
                    }
                    answer = self.call_alone(&clients[number - 1], &journal, call).await?;
                }
                Action::Settle => sleep(SETTLE_TIME).await,
                // In a serial replay, a kill is a clean restart that loses no data.
                Action::Restart | Action::Kill => {
                    sleep(SETTLE_TIME).await;
                    join_all(clients.iter().map(Client::close)).await;
                    self.restart_services().await;
                    clients = self.connect(order.clients).await?;
                }
                _ => {}
            }
            answers.push(answer);
        }
        join_all(clients.iter().map(Client::close)).await;
        Some(answers)
    }

    async fn connect(&self, count: usize) -> Option<Vec<Client>> {
        let builder = self.harness.client.clone().timeout(self.harness.timeout + self.startup());
        let builder = builder.revision(self.front.revision()).transport(self.front.transport());
        let clients = join_all((0..count).map(|_| builder.clone().connect(&self.front))).await;
        sleep(super::script::PAUSE_AFTER_CONNECT).await;
        clients.into_iter().map(Result::ok).collect()
    }

    async fn call_alone(
        &self,
        client: &Client,
        journal: &Journal,
        call: &KeyedCall,
    ) -> Option<Value> {
        let example = self.harness.find(&Action::Keyed(call.clone()))?;
        let (start, failed) = (now(), json!({"isError": true}));
        let tag = tag::new("serial", journal.events.borrow().len());
        let Some(tagged) = Stage::keyed_call(journal, example, call, &tag) else {
            return Some(failed);
        };
        let request = client.request(tagged.method, tagged.params.clone()).as_task(tagged.is_task);
        let result =
            match request.timeout(self.harness.timeout + tagged.takes).on_progress(drop).await {
                Ok(result) => result,
                Err(client::Error::Rpc(_)) => failed,
                Err(_) => return None,
            };
        journal.add_call((1, example, call), &tagged.params, start, Some(result.clone()));
        Some(result)
    }
}

/// The message of the JSON-RPC error that the call with this tag got, unless a fault or a cancel
/// may have caused it.
fn own_error<'a>(history: &'a History, tag: &str) -> Option<&'a str> {
    let is_own = |it: &&Request| history[it.message].nonce.as_deref() == Some(tag);
    let request = history.requests.iter().find(is_own)?;
    let is_calm = request.cancels.is_empty() && !history.had_serious_fault();
    history.response(request).filter(|_| is_calm)?.json["error"]["message"].as_str()
}

/// The most times that one node was sent the call with this tag.
fn deliveries(history: &History, tag: &str) -> usize {
    let requests = history.requests.iter().filter(|request| {
        request.from == Side::Client && history[request.message].nonce.as_deref() == Some(tag)
    });
    let count = |node| requests.clone().filter(|request| request.hop.server == node).count();
    requests.clone().map(|request| count(request.hop.server)).max().unwrap_or_default()
}
