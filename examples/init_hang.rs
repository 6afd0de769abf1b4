//! Two hangs from Chainlit. A web handler waits for a background task to connect to a server.
//!
//! If the server is silent, it waits for ever. The first repair gives up after 30 s, but then
//! awaits the cancelled task, whose clean-up waits for the same silent server. The second repair
//! bounds that too. A hang takes no real time: it is a `deadlock` that names the waiting tasks.

use std::future::pending;
use std::pin::pin;
use std::process::ExitCode;

use futures::channel::oneshot;
use futures::future::select;
use sim_core::time::{Duration, Instant, timeout};
use sim_core::{Node, fault_point, spawn};
use sim_examples::Example;
use sim_mcp::client::{Client, Endpoint, Error};
use sim_mcp::fault::{Gate, When};
use sim_mcp::server::Server;
use sim_mcp::{Revision, Transport};
use sim_net::link;
use sim_net::process::{Command, Process};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(5);

/// The background task: connects, says that it is `ready`, and keeps the session until `stop`.
async fn keep_session(remote: Remote, ready: oneshot::Sender<()>, stop: Gate) {
    // Like the SDK in the incident, this client sets no time limits of its own.
    let options = Client::builder().timeout(None).close_timeout(None);
    let options = options.revision(Revision::V2025_11_25).transport(remote.transport);
    let mut session = None;
    let work = async {
        session.insert(options.connect(remote.endpoint).await?).list_tools().await?;
        let _ = ready.send(());
        pending::<Result<(), Error>>().await
    };
    select(stop, pin!(work)).await;
    if let Some(client) = session {
        let _ = client.close().await;
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Handler {
    AsItWas,
    FirstRepair,
    SecondRepair,
}

impl Handler {
    /// Returns the HTTP status for the browser.
    async fn connect(self, remote: Remote) -> u16 {
        let (stop, (ready, connected)) = (Gate::new(), oneshot::channel());
        let mut task = spawn(keep_session(remote, ready, stop.clone())).named("MCP session");
        let connected = match self {
            Self::AsItWas => Ok(connected.await),
            _ => timeout(CONNECT_TIMEOUT, connected).await,
        };
        if let Ok(connected) = connected {
            return if connected.is_ok() { 200 } else { 502 };
        }
        stop.open();
        if self == Self::FirstRepair {
            let _ = task.await;
        } else if timeout(CLEAN_UP_TIMEOUT, &mut task).await.is_err() {
            task.abort();
        }
        504
    }
}

struct Remote {
    endpoint: Endpoint,
    /// `None` for stdio.
    transport: Option<Transport>,
}

fn start_server(transport: Option<Transport>, is_reachable: bool) -> Remote {
    let endpoint = match transport {
        None if is_reachable => Command::new(Server::new()).name("server").into(),
        None => Command::new(async |_pipes: Process| pending().await).name("server").into(),
        Some(transport) => {
            let server = Node::start("server", || Server::new().serve_http("0.0.0.0:8000"));
            if !is_reachable {
                link(Node::current(), server).black_hole();
            }
            let path = if transport == Transport::HttpSse { "sse" } else { "mcp" };
            format!("http://server:8000/{path}").into()
        }
    };
    Remote { endpoint, transport }
}

/// Once a request for `method` has reached the server, it neither answers nor reads any more.
fn fall_silent_at(method: &str) {
    let arrived = When::message(method).arrived();
    spawn(async {
        arrived.await;
        link(Node::find("server").unwrap(), Node::current()).hold();
    });
}

const NEVER_CONNECTS: &str = "the connection never completes";
const NEVER_ANSWERS: &str = "the server never answers initialize";
const STOPS_ANSWERING: &str = "the server never answers tools/list";
const ANY_TROUBLE: &[&str] = &[NEVER_CONNECTS, NEVER_ANSWERS, STOPS_ANSWERING];

/// The seed picks one of `troubles`, or none.
async fn the_handler_answers(handler: Handler, transport: Option<Transport>, troubles: &[&str]) {
    let trouble = troubles.iter().copied().find(|trouble| fault_point(trouble));
    match trouble {
        Some(NEVER_ANSWERS) => fall_silent_at("initialize"),
        Some(STOPS_ANSWERING) => fall_silent_at("tools/list"),
        _ => {}
    }
    let remote = start_server(transport, trouble != Some(NEVER_CONNECTS));

    let start = Instant::now();
    let status = spawn(handler.connect(remote)).named("web handler").await.unwrap();
    assert_eq!(status, if trouble.is_some() { 504 } else { 200 });
    assert!(start.elapsed() <= CONNECT_TIMEOUT + CLEAN_UP_TIMEOUT);
}

fn example() -> Example {
    use Handler::*;
    let hang = ["deadlock", "\"web handler\"", "\"MCP session\""];
    let hang_in_clean_up = [&hang[..], &["\"close of a session\""]].concat();
    let transports = [
        ("stdio", None),
        ("sse", Some(Transport::HttpSse)),
        ("http", Some(Transport::StreamableHttp)),
    ];
    transports.into_iter().fold(Example::new("init_hang"), |example, (name, transport)| {
        let test = |handler, troubles| move || the_handler_answers(handler, transport, troubles);
        example
            .bug(format!("{name}-never-connects"), &hang, test(AsItWas, &[NEVER_CONNECTS][..]))
            .bug(format!("{name}-never-answers"), &hang, test(AsItWas, &[NEVER_ANSWERS]))
            .bug(format!("{name}-first-repair"), &hang_in_clean_up, test(FirstRepair, ANY_TROUBLE))
            .passes(format!("{name}-second-repair"), test(SecondRepair, ANY_TROUBLE))
    })
}

fn main() -> ExitCode {
    example().main()
}

#[test]
fn bugs_are_found_and_the_repair_passes() {
    example().test();
}
