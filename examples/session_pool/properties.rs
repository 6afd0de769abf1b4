//! What the pool promises. Seeds delay each message and each process's start by up to 20 ms.

use std::cell::Cell;
use std::rc::Rc;

use futures::future::{join, join_all};
use serde_json::json;
use sim_core::time::{Duration, Instant, sleep};
use sim_core::{Node, fault_point, sometimes};
use sim_mcp::client::{self, Client, Endpoint};
use sim_mcp::fault::{FaultAction, Gate, Part, ScriptedFault, When};
use sim_mcp::server::Server;
use sim_net::process::{Command, ExitStatus, Process, Program};

use crate::pool::{DEFAULT_TIMEOUT, Error, Pool, START_UP_LIMIT, Settings};
use crate::resources::BUDGET;

/// Long enough for a start-up or a call in the calm run, but not under every seed.
const MOMENT: Duration = Duration::from_millis(5);
/// Long enough for anything that has begun to end.
const AGES: Duration = Duration::from_secs(100);

type Outcome = Result<(), Error>;

/// A server whose tool `hello` answers with `name`.
fn server(name: &'static str) -> Server {
    Server::new().tool("hello", move |_| async move { Ok(name) })
}

/// A server whose tool `work` takes `duration`, and a count of the times that it has begun.
fn worker(duration: Duration) -> (Server, Rc<Cell<u32>>) {
    let runs = Rc::new(Cell::new(0));
    let counter = runs.clone();
    let server = server("worker").tool("work", move |_| {
        counter.update(|runs| runs + 1);
        async move {
            sleep(duration).await;
            Ok("done")
        }
    });
    (server, runs)
}

fn stdio(server: impl Program) -> Endpoint {
    Command::new(server).name("server").into()
}

fn http(name: &'static str, path: &str) -> Endpoint {
    Node::start(name, move || server(name).serve_http("0.0.0.0:8000"));
    format!("http://{name}:8000{path}").into()
}

pub(crate) async fn the_timeout_is_configurable(_: Settings) -> Outcome {
    let (given, default) = (Some(Duration::from_millis(2500)), Some(DEFAULT_TIMEOUT));
    for (call_timeout, limit) in [("2.5", given), ("0", None), ("-1", default), ("soon", default)] {
        let pool = Pool::new(Settings { call_timeout, ..Settings::default() });
        let key = pool.start("red", "files", stdio(worker(AGES).0)).await?;
        let expected = limit.map(|limit| Error::Client(client::Error::Timeout(limit)));
        assert_eq!(pool.call(&key, "work").await.err(), expected);
    }
    Ok(())
}

pub(crate) async fn a_timeout_ends_only_its_call(settings: Settings) -> Outcome {
    let pool = Pool::new(Settings { call_timeout: "1", ..settings });
    let (server, runs) = worker(Duration::from_secs(1) - MOMENT);
    let key = pool.start("red", "files", stdio(server)).await?;

    sometimes(pool.call(&key, "work").await.is_err(), "the call times out");
    assert!(pool.call(&key, "hello").await.is_ok(), "the session is unusable");
    assert_eq!(runs.get(), 1, "the tool ran again");
    Ok(())
}

pub(crate) async fn it_falls_back_on_405(settings: Settings) -> Outcome {
    let pool = Pool::new(settings);
    // A POST to this path gets 405, so only HTTP+SSE can succeed.
    let key = pool.start("red", "files", http("server", "/sse")).await?;
    pool.call(&key, "hello").await.map(drop)
}

pub(crate) async fn it_never_falls_back_on_403(settings: Settings) {
    let client = Client::builder().header("Origin", "http://forbidden.invalid");
    let pool = Pool::new(Settings { client, ..settings });
    let fell_back = When::http("GET").arrived();

    let result = pool.start("red", "files", http("server", "/sse")).await;
    assert!(matches!(result, Err(Error::Client(client::Error::Status { status: 403, .. }))));
    assert!(!fell_back.is_open(), "it tried HTTP+SSE");
}

pub(crate) async fn a_new_generation_ends_the_old(settings: Settings) {
    let (pool, server) = (Pool::new(settings), server("files"));
    let names = ["first", "second", "queued"];
    let started = join_all(names.map(|name| pool.start("red", name, stdio(server.clone()))));
    sleep(MOMENT).await;
    pool.advance("red").await;

    sometimes(started.await.contains(&Err(Error::Gone)), "a start-up is cancelled");
    sleep(AGES).await;
    assert!(server.handle().sessions().is_empty(), "a session outlived its generation");
}

/// Advances the generation of "red" a moment after `work` begins.
/// Returns the output of `work`, and whether it came after that.
async fn racing_an_advance<T>(pool: &Pool, work: impl Future<Output = T>) -> (T, bool) {
    let advanced = Gate::new();
    let advance = async {
        sleep(MOMENT).await;
        advanced.open();
        pool.advance("red").await;
    };
    join(async { (work.await, advanced.is_open()) }, advance).await.0
}

pub(crate) async fn a_late_result_is_discarded(settings: Settings) -> Outcome {
    let pool = Pool::new(settings);
    let key = pool.start("red", "files", stdio(server("files"))).await?;

    let (result, is_late) = racing_an_advance(&pool, pool.call(&key, "hello")).await;
    sometimes(is_late, "the result is late");
    assert_eq!(result.err(), is_late.then_some(Error::Gone), "a late result was kept");
    Ok(())
}

pub(crate) async fn the_cache_ends_with_its_generation(settings: Settings) -> Outcome {
    let pool = Pool::new(settings);
    let server = Server::new().resource("notes://secret", |_| async { Ok("hush") });
    let key = pool.start("red", "files", stdio(server)).await?;

    let (_, is_late) = racing_an_advance(&pool, pool.read(&key, "notes://secret")).await;
    sometimes(is_late, "the read is late");
    let again = pool.read(&key, "notes://secret").await;
    assert_eq!(again, Err(Error::Gone), "the cache served an old generation");
    Ok(())
}

pub(crate) async fn workspaces_share_nothing(settings: Settings) -> Outcome {
    let pool = Pool::new(settings);
    let start = |workspace| pool.start(workspace, "files", stdio(server(workspace)));
    let (red, blue) = join(start("red"), start("blue")).await;
    let (red, blue) = (red?, blue?);

    assert_eq!(pool.call(&red, "hello").await?["content"][0]["text"], "red");
    pool.advance("red").await;
    assert_eq!(pool.call(&blue, "hello").await?["content"][0]["text"], "blue");
    Ok(())
}

pub(crate) async fn reads_are_confined_bounded_and_cached(settings: Settings) -> Outcome {
    let reads = Rc::new(Cell::new(0));
    let counter = reads.clone();
    let server = Server::new().resource("notes://index", |_| async { Ok("one") });
    let server = server.resource("notes://pages/{id}", move |_| {
        counter.update(|reads| reads + 1);
        let content = json!({"uri": "notes://pages/one", "text": "a".repeat(BUDGET - 2)});
        async move { Ok(json!({"contents": [content, content]})) }
    });
    let pool = Pool::new(settings);
    let key = pool.start("red", "files", stdio(server)).await?;

    assert_eq!(pool.read(&key, "notes://index").await?, ["one"]);
    assert_eq!(pool.read(&key, "notes://pages/../secret").await, Err(Error::Unlisted));
    for _ in 0..2 {
        let texts = pool.read(&key, "notes://pages/one").await?;
        assert_eq!(texts, ["a".repeat(BUDGET - 2), "aa".into()]);
    }
    assert_eq!(reads.get(), 1, "the second read missed the cache");
    Ok(())
}

pub(crate) async fn start_ups_are_limited(settings: Settings) {
    let pool = Pool::new(settings);
    let most = Rc::new(Cell::new(0));
    let (watched, seen) = (pool.clone(), most.clone());
    let endpoint = stdio(move |process: Process| {
        seen.update(|most| watched.tasks().max(most));
        Server::new().run(process)
    });
    let starts = (0..20).map(|number| pool.start("red", &number.to_string(), endpoint.clone()));
    assert!(join_all(starts).await.iter().all(Result::is_ok));
    assert!(most.get() <= START_UP_LIMIT, "{} start-up tasks were alive", most.get());
    assert_eq!(pool.tasks(), 0, "a finished task was kept");
}

pub(crate) async fn finished_tasks_are_forgotten(settings: Settings) {
    let pool = Pool::new(settings);
    let unreliable = async |process: Process| match fault_point("the server exits at once") {
        true => ExitStatus::Code(1),
        false => Server::new().run(process).await,
    };
    sometimes(pool.start("red", "files", stdio(unreliable)).await.is_err(), "a start-up fails");
    assert_eq!(pool.tasks(), 0, "a finished task was kept");
}

pub(crate) async fn shutdown_ends_everything_at_once(settings: Settings) -> Outcome {
    // Neither server's answer to DELETE gets through until the other has had its DELETE.
    let deleted = [("left", "right"), ("right", "left")].map(|(one, other)| {
        let answer = When::http("DELETE").part(Part::ResponseHeaders).from(one);
        ScriptedFault::new(answer, FaultAction::HoldUntil(When::http("DELETE").to(other))).inject();
        When::http("DELETE").to(one).arrived()
    });
    let (pool, latecomer) = (Pool::new(settings), server("latecomer"));
    pool.start("red", "files", http("left", "/mcp")).await?;
    pool.start("blue", "files", http("right", "/mcp")).await?;
    let starting = pool.start("red", "latecomer", stdio(latecomer.clone()));
    sleep(MOMENT).await;

    let start = Instant::now();
    pool.shut_down().await;
    assert!(start.elapsed() < Duration::from_secs(1), "one close waited for another to end");
    assert!(deleted.iter().all(Gate::is_open), "a session was not closed");
    sometimes(starting.await == Err(Error::Gone), "a start-up is cancelled");
    sleep(AGES).await;
    assert!(latecomer.handle().sessions().is_empty(), "a session outlived the pool");
    Ok(())
}
