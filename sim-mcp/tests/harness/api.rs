//! The rules for servers that call an API: each fires on one mistake, and not on a careful server.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use futures::{AsyncReadExt, AsyncWriteExt};
use sim_core::time::{sleep, timeout};
use sim_mcp::api::{ApiFault, ApiReply};
use sim_mcp::prelude::*;
use sim_mcp::server::Context;

pub(crate) const ORIGIN: &str = "http://api.example.com";
const SECOND: Duration = Duration::from_secs(1);

/// The whole response to a request, whose head lacks only its end.
pub(crate) async fn send(head: &str, body: &str) -> io::Result<String> {
    let mut stream = sim_net::TcpStream::connect("api.example.com:80").await?;
    let length = body.len();
    let request = format!("{head}\r\nconnection: close\r\ncontent-length: {length}\r\n\r\n{body}");
    stream.write_all(request.as_bytes()).await?;
    let mut response = String::new();
    stream.read_to_string(&mut response).await.map(|_| response)
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Mistake {
    NoTimeout,
    NoKey,
    NoPause,
    IgnoresRetryAfter,
    IgnoresCancel,
    StaysBroken,
}

async fn request(method: &str, nonce: String, mistake: Option<Mistake>) -> bool {
    let makes = |it| mistake == Some(it);
    let key = if makes(Mistake::NoKey) { "x-note" } else { "idempotency-key" };
    let head = format!("{method} /things/{nonce} HTTP/1.1\r\n{key}: {nonce}");
    let limit = if makes(Mistake::NoTimeout) { 100_000 } else { 5 } * SECOND;
    for _ in 0..4 {
        let response = timeout(limit, send(&head, "")).await.ok().and_then(Result::ok);
        let pause = match response.as_deref().unwrap_or_default() {
            text if text.ends_with("whole") => return true,
            text if text.contains(" 429 ") && !makes(Mistake::IgnoresRetryAfter) => 30 * SECOND,
            _ if makes(Mistake::NoPause) => Duration::ZERO,
            _ => SECOND / 10,
        };
        sleep(pause).await;
    }
    false
}

fn harness(mistake: Option<Mistake>) -> Harness {
    let tool = |method: &'static str| {
        let is_broken = Rc::new(Cell::new(false));
        move |context: Context| {
            let (nonce, is_broken) =
                (context.arguments()["nonce"].to_string().replace('"', ""), is_broken.clone());
            async move {
                let work = request(method, nonce, mistake);
                let worked = match mistake {
                    Some(Mistake::IgnoresCancel) => sim_core::spawn(work).await.unwrap(),
                    _ => !is_broken.get() && work.await,
                };
                is_broken.set(!worked && mistake == Some(Mistake::StaysBroken));
                Ok(json!({"content": [], "isError": !worked}))
            }
        }
    };
    let server = Server::new().tool("read", tool("GET")).tool("write", tool("POST"));
    let examples = ["read", "write"].map(|name| Example::tool(name, json!({"nonce": "{nonce}"})));
    let api = Api::answering(ORIGIN, |_| Some(ApiReply::new(200, "the whole")));
    examples.into_iter().fold(Harness::new(Service::stdio(server)).api(api), Harness::example)
}

fn rules(harness: impl Fn() -> Harness, step: &Step) -> Vec<String> {
    let workload = Workload::new([step.clone(), Action::Idle(10 * SECOND).into()]).with_recheck();
    let outcome = sim_core::run(0, || async { drop(harness().run(&workload).await) });
    outcome.findings.into_iter().map(|finding| finding.rule).collect()
}

#[test]
fn a_scripted_fault_strikes_the_first_request_that_matches() {
    let api = Api::answering(ORIGIN, |_| Some(ApiReply::new(200, "")));
    let api = api.fault("GET /b", ApiFault::Reset);
    assert!(format!("{api:?}").contains(ORIGIN));
    let answered = sim_core::block_on(async {
        Harness::new(Server::new()).api(api).start().await;
        let mut answered = Vec::new();
        for path in ["a", "b", "b"] {
            answered.push(send(&format!("GET /{path} HTTP/1.1"), "").await.is_ok());
        }
        answered
    });
    assert_eq!(answered.unwrap(), [true, false, true]);
}

#[test]
fn each_rule_fires_on_its_mistake_alone() {
    let call = |tool: &str, fault| Step::from(Action::Call(tool.into())).api_fault(fault);
    for (mistake, step, rule) in [
        (Mistake::NoTimeout, call("read", ApiFault::NoReply), "api-timeout"),
        (Mistake::NoKey, call("write", ApiFault::LostReply), "api-once"),
        (Mistake::NoKey, call("write", ApiFault::Truncated), "api-once"),
        (Mistake::NoPause, call("read", ApiFault::ServerError(SECOND)), "api-back-off"),
        (Mistake::IgnoresRetryAfter, call("read", ApiFault::RateLimit(SECOND)), "api-back-off"),
        (
            Mistake::IgnoresCancel,
            call("read", ApiFault::Slow(4 * SECOND)).cancel(SECOND),
            "api-cancel",
        ),
        (Mistake::StaysBroken, call("read", ApiFault::Dns(SECOND)), "recovers-after-healing"),
    ] {
        assert_eq!(rules(|| harness(Some(mistake)), &step), [rule], "{mistake:?}");
        assert_eq!(rules(|| harness(None), &step), [""; 0], "without {mistake:?}");
    }
    // The API never saw the first try.
    assert_eq!(rules(|| harness(Some(Mistake::NoKey)), &call("write", ApiFault::Reset)), [""; 0]);
}

#[test]
fn seeds_find_a_missing_timeout_and_pass_a_careful_server() {
    let sweep = |mistake| {
        let workload = Workload::new([Action::Example(0), Action::Example(1)]).with_recheck();
        Sweep::new().seeds(0..150).run(|| async { drop(harness(mistake).run(&workload).await) })
    };
    let careful = sweep(None);
    assert_eq!(careful.failed, 0, "{careful}");
    let faults = careful.exercised.runs["faults"].keys();
    assert_eq!(faults.filter(|kind| kind.starts_with("api-")).count(), 9, "{careful}");
    let hang = &sweep(Some(Mistake::NoTimeout)).failures[0];
    assert_eq!(hang.departures.len(), 1);
    assert!(hang.departures[0].to_string().starts_with("api-no-reply: api.example.com: "));
}

#[test]
fn an_assertion_sees_each_request_once() {
    let charged_once = Checker::new().allow("api-once").assert(|calls| {
        let requests = calls.iter().take(1).flat_map(|call| &call.api);
        match requests.filter(|it| it.reply.is_some()).count() {
            1 => Ok(()),
            count => Err(format!("{count} writes")),
        }
    });
    let harness = || harness(Some(Mistake::NoKey)).checker(charged_once.clone());
    let write = Step::from(Action::Call("write".into()));
    assert_eq!(rules(harness, &write), [""; 0]);
    assert_eq!(rules(harness, &write.api_fault(ApiFault::LostReply)), ["assertion"]);
}

#[test]
fn a_server_that_does_nothing_else_while_it_waits_is_warned() {
    let rules = |blocks: bool| {
        let outcome = sim_core::run(0, || async move {
            let api = Api::answering(ORIGIN, |_| Some(ApiReply::new(200, "the whole")));
            let server = sim_net::process::Command::new(move |process| serve(process, blocks));
            let slow =
                Step::from(Action::Call("read".into())).api_fault(ApiFault::Slow(3 * SECOND));
            let others = [Action::Idle(SECOND), Action::Call("tools/list".into())].map(Step::from);
            let workload = Workload::new([[slow.overlap()].as_slice(), &others].concat());
            let harness = Harness::new(Service::stdio(server)).revision(Revision::V2025_11_25);
            harness.api(api).survey(Tools::all()).run(&workload).await;
        });
        outcome.findings.iter().any(|finding| finding.rule == "api-blocking")
    };
    assert_eq!([true, false].map(rules), [true, false]);
}

/// A server that answers one request at a time if it `blocks`.
async fn serve(process: sim_net::process::Process, blocks: bool) -> sim_net::process::ExitStatus {
    use futures::{AsyncBufReadExt, StreamExt};
    let (stdin, stdout) = (futures::io::BufReader::new(&process.stdin), &process.stdout);
    let answer = |line: io::Result<String>| async move {
        let message: serde_json::Value = serde_json::from_str(&line.unwrap()).unwrap();
        if message["method"] == "tools/call" {
            send("GET / HTTP/1.1", "").await.unwrap();
        }
        let result = json!({
            "protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "content": [],
            "serverInfo": {"name": "a", "version": "1"},
            "tools": [{"name": "read", "inputSchema": {"type": "object"}}],
        });
        if let Some(id) = message.get("id") {
            let line = format!("{}\n", json!({"jsonrpc": "2.0", "id": id, "result": result}));
            { stdout }.write_all(line.as_bytes()).await.unwrap();
        }
    };
    stdin.lines().for_each_concurrent(blocks.then_some(1), answer).await;
    sim_net::process::ExitStatus::SUCCESS
}
