//! The official Python SDK as stdio server, HTTP server and client.

use std::time::Duration;

use futures::{AsyncReadExt, AsyncWriteExt};
use serde_json::json;
use sim_core::{Node, time};
use sim_guest::Guest;
use sim_mcp::Revision;
use sim_mcp::client::Client;
use sim_mcp::server::Server;
use sim_net::process::{Child, Command};
use sim_net::tap::{self, Channel, Piece, Side, Tap, Treatment};
use sim_tests::runtime::{self, Runtime};

use crate::support::{NEW_SDK, OLD_SDK, guest, program};

const URL: &str = "http://localhost:8000/mcp";

pub(crate) fn work_server(python: &Runtime) -> Guest {
    guest(python, [program("work_server.py")])
}

pub(crate) fn http_client(python: &Runtime, tool: &str) -> Guest {
    guest(python, [program("http_client.py"), URL.into(), tool.into()])
}

pub(crate) async fn start_http_server(server: &Guest, name: &str) -> Child {
    let child = Command::new(server.clone()).args(["--port", "8000"]).name(name).start();
    sim_net::share_host(child.node(), Node::current());
    sim_net::listening("localhost:8000").await.unwrap();
    child
}

/// Whether `holds` is true of the old and of the new SDK.
fn on_both(holds: impl Fn(&Runtime) -> bool) -> Option<[bool; 2]> {
    let [old, new] = [OLD_SDK, NEW_SDK].map(|sdk| runtime::python(runtime::PYTHON, &[sdk]));
    Some([holds(&old?), holds(&new?)])
}

#[test]
fn a_cancel_in_flight_kills_only_the_old_server() {
    let survives = on_both(|python| {
        let server = Command::new(work_server(python));
        let run = sim_core::block_on(async {
            let client = Client::builder().revision(Revision::V2025_11_25);
            let client = client.connect(server).await.unwrap();
            let result = client.call_tool("threaded", json!({})).await.unwrap();
            assert_eq!(result["content"][0]["text"], "finished work");
            let soon = time::sleep(Duration::from_millis(100));
            client.call_tool("threaded", json!({})).cancel_on(soon).await.unwrap_err();
            time::sleep(Duration::from_secs(1)).await;
            client.list_tools().await.is_ok() && client.list_tools().await.is_ok()
        });
        run.unwrap()
    });
    assert!(survives.is_none_or(|survives| survives == [false, true]), "{survives:?}");
}

/// Closes the connection of the first tool call once the head of its response is through.
#[derive(Default)]
struct EndAfterHeaders(Option<u64>);

impl Tap for EndAfterHeaders {
    fn written(&mut self, channel: Channel, from: Side, bytes: &[u8]) -> Vec<Piece> {
        let text = String::from_utf8_lossy(bytes);
        if from == Side::Client && text.contains("tools/call") {
            self.0.get_or_insert(channel.id);
        }
        match text.find("\r\n\r\n").filter(|_| from == Side::Server && self.0 == Some(channel.id)) {
            Some(end) => vec![Piece::new(bytes.len()).verdict(Treatment::Close { at: end + 4 })],
            None => Vec::new(),
        }
    }
}

#[test]
fn a_response_that_ends_after_its_headers_hangs_only_the_old_client() {
    let ends = on_both(|python| {
        let client = Command::new(http_client(python, "test_simple_text"));
        let call = async |is_cut| {
            let server =
                Server::new().conformance_fixtures().replies(sim_mcp::server::Replies::Stream);
            sim_core::spawn(server.serve_http("0.0.0.0:8000"));
            if is_cut {
                tap::install(EndAfterHeaders::default());
            }
            let mut child = client.spawn();
            child.stdin.take().unwrap().close().await.unwrap();
            time::timeout(Duration::from_secs(3600), child.wait()).await.ok()?;
            let mut printed = String::new();
            child.stdout.take().unwrap().read_to_string(&mut printed).await.unwrap();
            Some(printed)
        };
        assert!(sim_core::block_on(call(false)).unwrap().unwrap().contains("Simple text"));
        sim_core::block_on(call(true)).unwrap().is_some()
    });
    assert!(ends.is_none_or(|ends| ends == [false, true]), "{ends:?}");
}

#[test]
fn uvicorn_serves_again_after_a_crash_and_shuts_down_on_a_signal() {
    let shuts_down = on_both(|python| {
        let server = work_server(python);
        let run = sim_core::block_on(async {
            let child = start_http_server(&server, "server").await;
            child.node().restart();
            sim_net::listening("localhost:8000").await.unwrap();
            let client = Client::builder().connect(URL).await.unwrap();
            client.call_tool("threaded", json!({})).await.unwrap();
            client.close().await.unwrap();
            child.terminate();
            child.wait().await;
            sim_net::process::output(child.node())
        });
        run.unwrap().contains("Application shutdown complete")
    });
    assert!(shuts_down.is_none_or(|shuts_down| shuts_down == [true, true]), "{shuts_down:?}");
}
