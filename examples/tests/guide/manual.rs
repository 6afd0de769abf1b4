//! The Rust fragments of the manual's other pages, each with what it takes to compile.

#![allow(dead_code, unused_variables, reason = "most fragments are compiled and not run")]

use std::time::Duration;

use futures::{AsyncReadExt, AsyncWriteExt, FutureExt};
use serde_json::Value;
use sim_core::Node;
use sim_guest::Guest;
use sim_mcp::check::NotedCall;
use sim_mcp::client::Error;
use sim_mcp::prelude::*;
use sim_mcp::proxy::Proxy;
use sim_mcp::wire::Transcript;
use sim_net::process::Command;
use sim_net::{Fault, Faults, TcpListener, TcpStream};

type MyError = Box<dyn std::error::Error + Send + Sync>;

#[test]
fn the_manual_quotes_this_file() {
    let tokens = |text: &str| text.replace(char::is_whitespace, "");
    let code = tokens(include_str!("manual.rs"));
    let folders =
        ["docs", "docs/recipes"].map(|it| format!("{}/../{it}", env!("CARGO_MANIFEST_DIR")));
    let files = folders.iter().flat_map(std::fs::read_dir).flatten().map(|it| it.unwrap().path());
    let pages =
        files.filter(|it| it.extension() == Some("md".as_ref()) && !it.ends_with("guide.md"));
    let text: String = pages.map(|page| std::fs::read_to_string(page).unwrap()).collect();
    let blocks = text.split("```rust\n").skip(1).filter_map(|rest| rest.split("```").next());
    assert_ne!(blocks.clone().count(), 0);
    for block in blocks {
        assert!(code.contains(&tokens(block)), "no test holds:\n{block}");
    }
}

#[rustfmt::skip]
async fn checker(client: Client, params: Value) {
    Checker::new().allow("delete-when-done").start();

    let call = NotedCall::request("tools/call", &params).deadline(Duration::from_secs(60));
    match client.request("tools/call", params).await {
        Ok(_) => call.succeeded(),
        Err(Error::Timeout(_)) => call.timed_out(),
        Err(error) => call.failed(error),
    }

    let transcript = Transcript::record().redact("version");
    // Connect and make calls.
    insta::assert_snapshot!(transcript);
}

#[rustfmt::skip]
async fn client_and_proxy() -> Result<(), Error> {
    let client = Client::builder().connect("http://server:8000/mcp").await?;   // or a Command, for stdio
    let result = client
        .call_tool("index", json!({"path": "docs"}))
        .timeout(Duration::from_secs(5))
        .on_progress(|params| println!("{}", params["progress"]))
        .await?;
    client.close().await?;

    let proxy = Proxy::new("http://server:8000").standby(2);
    Node::new("proxy").spawn(proxy.serve_http("0.0.0.0:8000"));
    Ok(())
}

#[rustfmt::skip]
#[allow(unused_must_use, reason = "a fragment shows the call alone")]
async fn faults(client: Client, server: Server, arguments: Value) {
    // Let a call overtake the opening of the standalone stream.
    let call = When::message("tools/call").to("server");
    ScriptedFault::new(When::http("GET").to("server"), FaultAction::HoldUntil(call)).inject();

    // Cancel exactly when the call has reached the server.
    let reached = When::message("tools/call").to("server").arrived();
    client.call_tool("slow", arguments).cancel_on(reached).await;

    // Keep a handler parked until a ping has got through.
    let gate = When::message("ping").to("server").arrived();
    server.tool("parked", move |_| gate.clone().map(|()| Ok("released")));
}

#[rustfmt::skip]
fn programs() -> Result<(), MyError> {
    let server = Guest::new(["python", "server.py"])?;   // once, outside the sweep
    let summary = Sweep::new().seeds(0..100).run(|| async {
        let client = Client::builder().connect(Command::new(server.clone()).name("server")).await?;
        client.list_tools().await.map(drop)
    });

    let server = sim_syscall::Binary::new(["./server"])?;   // or env!("CARGO_BIN_EXE_server")
    let summary = Sweep::new().run(|| async {
        let client = Client::builder().connect(Command::new(server.clone()).name("server")).await?;
        client.list_tools().await.map(drop)
    });
    Ok(())
}

#[rustfmt::skip]
fn server() {
    let server = Server::new().workload_tools().tool("greet", |context| async move {
        context.progress(1.0, None);
        Ok(format!("Hello, {}!", context.arguments()["name"]))
    });
    let handle = server.handle();

    let child = Command::new(server.clone()).spawn();                    // stdio
    Node::start("server", move || server.serve_http("0.0.0.0:8000"));    // /mcp and /sse
}

#[rustfmt::skip]
fn network(client: Node, proxy: Node, server: Node) {
    sim_net::allow(Faults::all().crashing(server).sparing(client));
    sim_net::link(proxy, server).allow(Faults::timing().with(Fault::Reset));
}

#[sim_core::test]
async fn echo() -> std::io::Result<()> {
    Node::start("server", || async {
        let (stream, _) = TcpListener::bind("0.0.0.0:8000")?.accept().await;
        futures::io::copy(&stream, &mut &stream).await.map(drop)
    });
    let mut stream = TcpStream::connect("server:8000").await?;
    stream.write_all(b"ping").await?;
    stream.read_exact(&mut [0; 4]).await
}

struct Bank;

impl Bank {
    fn open(accounts: u32) -> Bank {
        Bank
    }

    async fn transfer_at_random(&self) -> Result<(), MyError> {
        Ok(())
    }
}

#[sim_core::test(seeds = 500)]
async fn transfers_balance(#[strategy = 1..10_u32] accounts: u32) -> Result<(), MyError> {
    Bank::open(accounts).transfer_at_random().await
}

mod my_gateway {
    pub(super) async fn serve() -> std::io::Result<()> {
        let routes = axum::Router::new().route("/health", axum::routing::get(async || "ok"));
        axum::serve(tokio::net::TcpListener::bind("0.0.0.0:8000").await?, routes).await
    }
}

#[sim_tokio::test]
async fn the_gateway_answers() -> Result<(), Box<dyn std::error::Error>> {
    sim_tokio::start("gateway", my_gateway::serve); // binds 0.0.0.0:8000
    sim_net::listening("gateway:8000").await?;
    let body = sim_tokio::spawn("client", async {
        reqwest::get("http://gateway:8000/health").await?.text().await
    });
    assert_eq!(body.await??, "ok");
    Ok(())
}

#[rustfmt::skip]
mod harness {
    use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
    use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
    use serde_json::Value;
    use sim_mcp::harness::{Driver, DriverRequest, Error};
    use sim_tokio::Tokio;

    #[derive(Clone)]
    struct Adder;

    #[rmcp::tool_router]
    impl Adder {
        #[rmcp::tool]
        async fn add(&self) -> String { "added".into() }
    }

    #[rmcp::tool_handler]
    impl rmcp::ServerHandler for Adder {}

    async fn serve() -> std::io::Result<()> {
        let sessions = std::sync::Arc::new(LocalSessionManager::default());
        let config = StreamableHttpServerConfig::default().with_allowed_origins(["http://localhost:8000"]);
        let service = StreamableHttpService::new(|| Ok(Adder), sessions, config);
        let routes = axum::Router::new().nest_service("/mcp", service);
        axum::serve(tokio::net::TcpListener::bind("localhost:8000").await?, routes).await
    }

    use sim_mcp::prelude::*;

    #[sim_tokio::test]
    async fn my_server(#[strategy = Workload::surveyed()] workload: Workload) {
        Harness::new(Service::http(Tokio::new(serve), "http://localhost:8000/mcp"))
            .survey(Tools::read_only().with("add"))
            .run(&workload)
            .await;
    }

    struct MyClient;

    impl MyClient {
        async fn connect(_: Upstream) -> Result<MyClient, Error> { Ok(MyClient) }
        async fn call(&self, _: DriverRequest) -> Result<Value, Error> { Ok(Value::Null) }
        async fn disconnect(&self) -> Result<(), Error> { Ok(()) }
    }

    #[allow(non_local_definitions, reason = "the manual shows the two together")]
    fn driver(harness: Harness) -> Harness {
        impl Driver for MyClient {
            async fn request(&self, request: DriverRequest) -> Result<Value, Error> { self.call(request).await }
            async fn close(&self) -> Result<(), Error> { self.disconnect().await }
        }

        harness.driver(|remote| Tokio::new(move || remote.clone().serve(MyClient::connect)))
    }

    fn mix() -> impl Sized {
        Mix::new([Ingredient::Echo, Ingredient::Sampling, Ingredient::Overlap]).steps(9).clients(1).strategy()
    }
}

#[derive(Clone)]
struct MyHandler;

impl rmcp::ClientHandler for MyHandler {}

fn rmcp_client(harness: Harness) -> Harness {
    harness.driver(sim_rmcp::program(|| MyHandler))
}
