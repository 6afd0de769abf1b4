//! Pins a server's behaviour before its SDK is changed, as the official reference servers did.
//!
//! A `Transcript` is the wire JSON of a run, without what varies from run to run. It knows no SDK's
//! types, so the same snapshot judges the server before and after.

use std::process::ExitCode;

use serde_json::{Value, json};
use sim_core::Node;
use sim_examples::Example;
use sim_mcp::Revision;
use sim_mcp::client::{Client, Endpoint};
use sim_mcp::message::RpcError;
use sim_mcp::server::Server;
use sim_mcp::wire::Transcript;
use sim_net::process::Command;

/// A server whose one tool reports the temperature under the name `field`.
fn weather(field: &'static str) -> Server {
    let schema =
        json!({"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]});
    let listing = json!({"name": "forecast", "inputSchema": schema});
    Server::new().tool(listing, move |call| async move {
        match call.arguments()["city"].as_str() {
            Some("Oslo") => Ok(json!({"content": [], "structuredContent": {field: 4}})),
            Some(_) => {
                Ok(json!({"content": [{"type": "text", "text": "no data"}], "isError": true}))
            }
            None => Err(RpcError::invalid_params("city must be a string")),
        }
    })
}

fn over_stdio(server: Server) -> Endpoint {
    Command::new(server).name("server").into()
}

fn over_http(server: Server) -> Endpoint {
    Node::start("server", move || server.serve_http("0.0.0.0:8000"));
    "http://server:8000/mcp".into()
}

/// Takes the server through its list, a result and every error path.
async fn transcript(server: Endpoint) -> String {
    let transcript = Transcript::record().redact("serverInfo");
    let client = Client::builder().revision(Revision::V2025_11_25).connect(server).await.unwrap();
    // The outcomes need no assertions here: they are all in the transcript.
    let _ = client.list_tools().await;
    let _ = client.call_tool("forecast", json!({"city": "Oslo"})).await;
    let _ = client.call_tool("forecast", json!({"city": "Atlantis"})).await;
    let _ = client.call_tool("forecast", json!({})).await;
    let _ = client.call_tool("horoscope", json!({"city": "Oslo"})).await;
    let _ = client.request("tools/unknown", Value::Null).await;
    transcript.to_string()
}

/// All that a project needs. `cargo insta review` shows a change, and accepts it.
#[test]
fn the_wire_is_unchanged() {
    let transcript = sim_core::block_on(async { transcript(over_stdio(weather("celsius"))).await });
    insta::assert_snapshot!("weather", transcript.unwrap());
}

/// The same comparison for a sweep, where insta would write a file for each mutant.
async fn matches_the_snapshot(server: Endpoint) {
    let file = include_str!("snapshots/wire_snapshot__weather.snap");
    let pinned = file.lines().skip(1).skip_while(|line| *line != "---").skip(1);
    let transcript = transcript(server).await;
    let mut lines = transcript.trim_end().lines();
    for pinned in pinned {
        let line = lines.next().unwrap_or_default();
        assert!(line == pinned, "`{}` became `{}`", pinned.trim(), line.trim());
    }
    assert_eq!(lines.next(), None, "there is more than the snapshot has");
}

fn example() -> Example {
    Example::new("wire_snapshot")
        .passes("unchanged", || matches_the_snapshot(over_stdio(weather("celsius"))))
        .passes("moved-to-http", || matches_the_snapshot(over_http(weather("celsius"))))
        .bug("renamed-field", &[r#"`"celsius": 4` became `"degrees": 4`"#], || {
            matches_the_snapshot(over_stdio(weather("degrees")))
        })
        .bug("ignores-tool-name", &[r#"`"error": {` became `"id": 5,`"#], || {
            matches_the_snapshot(over_stdio(weather("celsius").any_tool()))
        })
}

fn main() -> ExitCode {
    example().main()
}

#[test]
fn changes_are_found_and_the_rest_passes() {
    example().test();
}
