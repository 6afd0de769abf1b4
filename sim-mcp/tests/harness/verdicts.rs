//! A surveyed server gets the right verdict: each defect is named, and its correct twin passes.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use sim_core::time::sleep;
use sim_core::{Level, Summary, block_on};
use sim_mcp::fault::{Part, Place};
use sim_mcp::message::RpcError;
use sim_mcp::prelude::*;
use sim_mcp::scenario::{self, Program, Report, Start};
use sim_mcp::server::Context;
use sim_mcp::survey::ToolStatus;
use sim_net::process::{self, Command, ExitStatus, Process};

const WORK: Duration = Duration::from_millis(50);
/// Enough for every fixed workload.
const SEEDS: u64 = 40;

fn listing(name: &str, kind: &str) -> Value {
    let schema =
        json!({"type": "object", "properties": {"key": {"type": kind}}, "required": ["key"]});
    json!({"name": name, "inputSchema": schema, "annotations": {"readOnlyHint": true}})
}

fn key(context: &Context) -> String {
    let key = &context.arguments()["key"];
    key.as_str().map_or(key.to_string(), str::to_owned)
}

fn tool_error(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}], "isError": true})
}

/// A server whose first tool is correct, and whose second, `lookup`, has `handler` and a state.
fn server<S: Default + 'static, F: Future<Output = Value> + 'static>(
    kind: &str,
    handler: fn(Rc<S>, String) -> F,
) -> Server {
    let state = Rc::new(S::default());
    let status = async |context: Context| {
        sleep(WORK).await;
        Ok(key(&context))
    };
    Server::new().tool(listing("status", "string"), status).tool(
        listing("lookup", kind),
        move |context| {
            let answer = handler(state.clone(), key(&context));
            async move { Ok(answer.await) }
        },
    )
}

fn try_check(tools: Tools, command: fn() -> Command) -> Result<Report, scenario::Error> {
    let scenario = Scenario::check(Role::Server, Program::new(["server"]), tools);
    let launcher = |_: &Program| Ok(Arc::new(move |_: Option<&Upstream>| command()) as Start);
    scenario.run(scenario.sweep().seeds(0..SEEDS).time_limit(Duration::MAX), &launcher)
}

fn check(command: fn() -> Command) -> Summary {
    try_check(Tools::read_only(), command).unwrap().summary
}

/// The rule of each error, all of which must blame the server.
#[track_caller]
fn errors(summary: &Summary) -> Vec<&str> {
    let findings = summary.failures.iter().map(|failure| &failure.finding);
    assert!(findings.clone().all(|it| it.party.as_deref() == Some("server")), "{summary}");
    findings.map(|finding| &*finding.rule).collect()
}

fn warns(summary: &Summary, rule: &str) -> bool {
    summary.warnings.iter().any(|warning| warning.finding.rule == rule)
}

#[track_caller]
fn passes(summary: &Summary) {
    assert!(summary.failures.is_empty(), "{summary}");
    assert_eq!(summary.tested.as_deref(), Some("2 of 2 tools"));
    assert!(!summary.exercised.untried.contains_key("workloads"), "{summary}");
}

async fn last_key_wins(last: Rc<RefCell<String>>, key: String) -> Value {
    last.replace(key);
    sleep(WORK).await;
    format!("record of {}", last.borrow()).into()
}

#[test]
fn a_shared_variable_in_the_second_tool_gives_a_wrong_answer() {
    let summary = check(|| server("string", last_key_wins).into());
    assert_eq!(errors(&summary), ["right-answer"]);
    let message = &summary.failures[0].finding.message;
    assert!(message.contains(r#""lookup" with {"key":"nonce-client-"#), "{message}");
    assert!(message.contains("record of nonce-client-"), "{message}");
}

#[test]
fn a_swap_shows_even_where_the_arguments_hold_no_text() {
    let summary = check(|| server("integer", last_key_wins).into());
    assert_eq!(errors(&summary), ["right-answer"]);
    assert!(summary.failures[0].finding.message.contains("that is the result for"), "{summary}");
}

#[test]
fn results_may_take_turns_whatever_the_arguments() {
    async fn next_backend(turn: Rc<Cell<u32>>, _: String) -> Value {
        turn.update(|turn| turn + 1);
        sleep(WORK).await;
        format!("backend {}", turn.get() % 2).into()
    }
    passes(&check(|| server("integer", next_backend).into()));
}

#[test]
fn another_calls_data_is_a_finding_unless_the_tool_keeps_a_history() {
    async fn all_running(running: Rc<RefCell<Vec<String>>>, key: String) -> Value {
        running.borrow_mut().push(key.clone());
        sleep(WORK).await;
        let text = running.borrow().join(" ");
        running.borrow_mut().retain(|other| *other != key);
        text.into()
    }
    async fn last_three(log: Rc<RefCell<Vec<String>>>, key: String) -> Value {
        log.borrow_mut().push(key);
        sleep(WORK).await;
        Vec::from_iter(log.borrow().iter().rev().take(3).cloned()).join(" ").into()
    }
    assert_eq!(errors(&check(|| server("string", all_running).into())), ["no-foreign-data"]);
    passes(&check(|| server("string", last_three).into()));
}

#[test]
fn a_cache_that_ignores_its_key_is_found() {
    async fn first_key(cache: Rc<RefCell<Option<String>>>, key: String) -> Value {
        cache.borrow_mut().get_or_insert(key).clone().into()
    }
    assert_eq!(errors(&check(|| server("string", first_key).into())), ["right-answer"]);
}

#[test]
fn a_tool_that_fails_only_when_overlapped_is_named_so() {
    async fn shared_connection(is_open: Rc<Cell<bool>>, key: String) -> Value {
        is_open.set(true);
        sleep(WORK).await;
        if is_open.replace(false) { key.into() } else { tool_error("KeyError: 'connection'") }
    }
    assert_eq!(errors(&check(|| server("string", shared_connection).into())), ["overlap-safe"]);
}

/// Holds a lock, and releases it when the handler is dropped.
struct Guard(Rc<Cell<bool>>);

impl Drop for Guard {
    fn drop(&mut self) {
        self.0.set(false);
    }
}

#[test]
fn a_tool_may_be_busy_but_not_for_ever() {
    async fn releases(is_locked: Rc<Cell<bool>>, key: String) -> Value {
        if is_locked.replace(true) {
            return tool_error("busy");
        }
        let _guard = Guard(is_locked);
        sleep(WORK).await;
        key.into()
    }
    async fn leaks_on_cancel(is_locked: Rc<Cell<bool>>, key: String) -> Value {
        if is_locked.replace(true) {
            return tool_error("busy");
        }
        sleep(WORK).await;
        is_locked.set(false);
        key.into()
    }
    let summary = check(|| server("string", releases).into());
    passes(&summary);
    assert!(summary.exercised.excused().contains_key("busy"), "{summary}");
    let summary = check(|| server("string", leaks_on_cancel).into());
    assert_eq!(errors(&summary), ["recovers-after-healing"]);
    assert!(summary.failures[0].finding.message.contains("a cancelled call"), "{summary}");
}

#[test]
fn a_read_only_tool_that_works_once_is_a_failed_call() {
    async fn single_use(is_spent: Rc<Cell<bool>>, key: String) -> Value {
        if is_spent.replace(true) { tool_error("connection closed") } else { key.into() }
    }
    assert_eq!(errors(&check(|| server("string", single_use).into())), ["call-completes"]);
}

#[test]
fn a_child_for_each_call_is_a_leak_unless_it_ends() {
    async fn spawn(lifetime: Duration, key: String) -> Value {
        let helper = move |_: Process| async move {
            sleep(lifetime).await;
            ExitStatus::SUCCESS
        };
        drop(Command::new(helper).name("helper").spawn());
        key.into()
    }
    let leaking = check(|| server("string", |_: Rc<()>, key| spawn(WORK * 10_000_000, key)).into());
    assert!(warns(&leaking, "no-leaked-children"), "{leaking}");
    let ending = check(|| server("string", |_: Rc<()>, key| spawn(WORK, key)).into());
    assert!(!warns(&ending, "no-leaked-children"), "{ending}");
}

#[test]
fn descriptors_may_fill_a_pool_and_must_then_stop_growing() {
    async fn open(most: usize, count: Rc<Cell<usize>>, key: String) -> Value {
        count.update(|count| most.min(count + 1));
        process::count_descriptors_with(move || Some(count.get()));
        key.into()
    }
    let leaking = check(|| server("string", |count, key| open(usize::MAX, count, key)).into());
    assert!(warns(&leaking, "no-leaked-descriptors"), "{leaking}");
    let pooling = check(|| server("string", |count, key| open(30, count, key)).into());
    assert!(!warns(&pooling, "no-leaked-descriptors"), "{pooling}");
}

async fn echo(_: Rc<()>, key: String) -> Value {
    key.into()
}

/// A correct server that does `afterwards` once its input has ended.
fn ending<F: Future<Output = ExitStatus> + 'static>(afterwards: fn() -> F) -> Command {
    Command::new(move |process: Process| async move {
        process::Program::run(&server("string", echo), process).await;
        afterwards().await
    })
}

#[test]
fn a_server_must_exit_cleanly_when_its_input_ends() {
    assert_eq!(errors(&check(|| ending(|| async { ExitStatus::Code(1) }))), ["exits-on-eof"]);
    let staying = check(|| ending(std::future::pending));
    let warning = staying.warnings.iter().find(|it| it.finding.message.contains("kept running"));
    assert_eq!(warning.map(|it| &*it.finding.rule), Some("exits-on-eof"), "{staying}");
    let leaving = check(|| ending(|| async { ExitStatus::SUCCESS }));
    passes(&leaving);
    assert!(!leaving.to_string().contains("kept running"), "{leaving}");
}

fn mixed_tools() -> Command {
    let broken = async |_| Err::<Value, _>(RpcError::invalid_params("no such key"));
    let server = server("string", echo).tool(listing("broken", "string"), broken);
    server.tool("purge", async |_| Ok("done")).into()
}

#[test]
fn the_verdict_says_which_tools_were_not_tested() {
    use ToolStatus::*;
    let Report { summary, tools, .. } = try_check(Tools::read_only(), mixed_tools).unwrap();
    let status = |name| tools.iter().find(|tool| tool.name == name).unwrap().status;
    assert_eq!(["lookup", "broken", "purge"].map(status), [Tested, ErrorPath, Skipped]);
    assert_eq!((summary.failed, summary.tested.as_deref()), (0, Some("2 of 4 tools")));
    assert!(warns(&summary, "tool-untested"), "{summary}");
    let named = try_check(Tools::read_only().with("broken"), mixed_tools).unwrap().summary;
    assert_eq!(errors(&named), ["tool-untested"]);
    assert!(!warns(&check(|| server("string", echo).into()), "tool-untested"));
}

#[test]
fn a_harness_takes_a_survey_within_its_run() {
    let sweep = |make: fn() -> Server| {
        Sweep::new().seeds(0..SEEDS).run_with_serde(Workload::surveyed, |workload| async move {
            Harness::new(make()).survey(Tools::read_only()).run(&workload).await;
        })
    };
    assert!(errors(&sweep(|| server("string", last_key_wins))).contains(&"right-answer"));
    assert_eq!(sweep(|| server("string", echo)).failed, 0);
}

#[test]
fn a_cut_excuses_the_call_that_it_hit_and_no_error_long_after() {
    let run = |is_poisoned_by_a_cut: bool| async move {
        let calls = Cell::new(0);
        let server = Server::new().tool("work", move |_| {
            calls.update(|calls| calls + 1);
            let fails = is_poisoned_by_a_cut && calls.get() > 2;
            async move { Ok(if fails { tool_error("pool exhausted") } else { "done".into() }) }
        });
        let reply = When::message("tools/call").part(Part::Response);
        let (work, idle) = (Action::Call("work".into()), Action::Idle(WORK * 1000));
        let harness = Harness::new(server).example(Example::tool("work", json!({})));
        let harness = harness.fault(ScriptedFault::new(reply, FaultAction::Cut(Place::Before)));
        harness.run(&Workload::new([work.clone(), idle, work.clone(), work])).await
    };
    assert!(block_on(run(false)).is_ok());
    let found = block_on(run(true)).unwrap_err();
    assert_eq!(crate::verdict(&found), ("recovers-after-healing", "server"));
}

#[test]
fn an_assertion_sees_every_call_with_its_result_and_its_times() {
    let checker = Checker::new().assert(|calls| {
        let slow = &calls[0];
        assert_eq!(slow.params["name"], "slow");
        assert_eq!(slow.result.as_ref().unwrap()["content"][0]["text"], "nonce-client-1");
        assert!(slow.ended.unwrap() - slow.started >= WORK);
        assert_eq!((slow.attempts, &*slow.client.name()), (1, "client"));
        Err(format!("{} calls", calls.len()))
    });
    let harness = Harness::new(Server::new().workload_tools()).checker(checker);
    let found = block_on(harness.run(&Workload::new([Action::Slow(WORK)]))).unwrap_err();
    // The second call is the probe.
    assert_eq!(
        (&*found.rule, &*found.message, found.level),
        ("assertion", "2 calls", Level::Error)
    );
}
