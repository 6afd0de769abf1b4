//! Published MCP programs, unmodified.

use serde_json::json;
use sim_core::block_on;
use sim_guest::Guest;
use sim_mcp::server::Server;
use sim_net::listening;
use sim_net::process::{self, Command};
use sim_tests::runtime::{NODE, Runtime, node};

use super::{guest, succeed, versions_when_long};
use crate::determinism::assert_repeats;

const SDK: &str = "@modelcontextprotocol/sdk@1.32.3";
const EVERYTHING: [&str; 2] = ["@modelcontextprotocol/server-everything@2025.9.25", SDK];
const SLOW_CALL: [&str; 2] = ["longRunningOperation", r#"{"duration": 20, "steps": 2}"#];
const SLOW_RESULT: &str = "Long running operation completed. Duration: 20 seconds, Steps: 2.\n";

fn sdk_client(runtime: &Runtime, call: [&str; 2], target: &str) -> Guest {
    guest(runtime, &["node", "sdk-client.cjs", call[0], call[1], target])
}

async fn call_over_http(client: Guest, server: Guest) -> String {
    // As a child it has an open input, without which supergateway exits.
    let _server = Command::new(server).name("server").env("PORT", "3001").spawn();
    listening("localhost:3001").await.unwrap();
    succeed(client).await
}

#[test]
fn the_sdk_client_and_the_reference_server_repeat() {
    for runtime in versions_when_long(&EVERYTHING) {
        let client = sdk_client(&runtime, SLOW_CALL, "http://localhost:3001/mcp");
        let server = guest(&runtime, &["mcp-server-everything", "streamableHttp"]);
        assert_repeats(runtime.executable(), [client, server], async |[client, server]| {
            assert_eq!(call_over_http(client.clone(), server.clone()).await, SLOW_RESULT);
        });
    }
}

#[test]
fn the_sdk_client_starts_its_server_over_stdio() {
    let Some(runtime) = node(NODE, &EVERYTHING) else { return };
    let client = sdk_client(&runtime, SLOW_CALL, "mcp-server-everything");
    assert_eq!(block_on(succeed(client)).unwrap(), SLOW_RESULT);
}

#[test]
fn supergateway_starts_our_server_through_a_shell() {
    let Some(with_sdk) = node(NODE, &EVERYTHING) else { return };
    let arguments = json!({"nonce": "through"}).to_string();
    for package in ["supergateway@3.4.3", "supergateway@4.0.0"] {
        let Some(runtime) = node(NODE, &[package]) else { return };
        let line = "supergateway --stdio reference --outputTransport streamableHttp --port 3001";
        let gateway = guest(&runtime, &line.split(' ').collect::<Vec<_>>());
        let client = sdk_client(&with_sdk, ["echo", &arguments], "http://localhost:3001/mcp");
        let output = block_on(async {
            process::install("reference", Server::new().workload_tools());
            call_over_http(client, gateway).await
        });
        assert_eq!(output.unwrap(), "through\n", "{package}");
    }
}
