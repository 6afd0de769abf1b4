//! Our client as a real program, for the client scenarios of the official conformance suite.
//!
//! It knows no scenario. It negotiates, then uses everything that the server lists, or makes the
//! calls that the suite names in `MCP_CONFORMANCE_CONTEXT`.

use std::collections::BTreeSet;
use std::env;
use std::error::Error;
use std::net::Ipv4Addr;

use serde_json::{Value, json};
use sim_mcp::auth::OAuth;
use sim_mcp::client::{Client, StandaloneStream};
use sim_mcp::proxy::Proxy;
use sim_net::tap::{self, ChannelKind, Event, Tap};

type Outcome = Result<(), Box<dyn Error>>;

const USAGE: &str = "usage: conformance-client [--proxy] http://localhost:PORT/PATH";

fn main() -> Outcome {
    let url = env::args().skip(1).next_back().ok_or(USAGE)?;
    let has_proxy = env::args().any(|word| word == "--proxy");
    let context = env::var("MCP_CONFORMANCE_CONTEXT").unwrap_or("{}".into());
    let context = serde_json::from_str(&context)?;
    sim_core::block_on(run(url, context, has_proxy)).map_err(|finding| finding.message)?
}

/// Joins each port that the client dials to the same port of the real loopback.
struct Forwarder {
    /// The simulated ports at which something listens.
    ports: BTreeSet<u16>,
    /// Whether our proxy listens at each, so that no request reaches the suite but through it.
    has_proxy: bool,
}

impl Tap for Forwarder {
    fn event(&mut self, event: &Event) {
        if let Event::Connecting { channel, .. } = event
            && let ChannelKind::Tcp { port, .. } = channel.kind
            && self.ports.insert(port)
        {
            let mut address = format!("localhost:{port}");
            if self.has_proxy {
                let behind = (1024..).find(|it| self.ports.insert(*it)).expect("a port is free");
                let front = std::mem::replace(&mut address, format!("localhost:{behind}"));
                let proxy = Proxy::new(format!("http://{address}")).header("Host", &front);
                sim_core::spawn(proxy.serve_http(front));
            }
            let real = (Ipv4Addr::LOCALHOST, port).into();
            sim_net::bridge::forward(&address, real).expect("the port is free");
        }
    }
}

async fn run(url: String, context: Value, has_proxy: bool) -> Outcome {
    tap::install(Forwarder { ports: BTreeSet::new(), has_proxy });
    let mut oauth =
        OAuth::default().metadata_url("https://conformance-test.local/client-metadata.json");
    if let Some(id) = context["client_id"].as_str() {
        oauth = oauth.registered(id, context["client_secret"].as_str());
    }
    // The suite's elicitation server asks on the standalone stream, and drops its request if the
    // call has overtaken that stream: the very race that this project began with.
    let client = Client::builder()
        .oauth(oauth)
        .standalone_stream(StandaloneStream::Awaited)
        .connect(url)
        .await?;
    use_tools(&client, &context).await?;
    let capabilities = &client.server()["capabilities"];
    for (kind, method, key) in
        [("resources", "resources/read", "uri"), ("prompts", "prompts/get", "name")]
    {
        if capabilities.get(kind).is_some() {
            for item in client.list(&format!("{kind}/list")).await? {
                client.request(method, json!({key: item[key]})).await?;
            }
        }
    }
    // Some scenarios' servers have no proper answer to DELETE, and none is about closing.
    let _ = client.close().await;
    Ok(())
}

async fn use_tools(client: &Client, context: &Value) -> Outcome {
    let tools = client.list_tools().await?;
    let calls = context["toolCalls"].as_array().cloned();
    for call in calls.unwrap_or_else(|| tools.iter().map(example_call).collect()) {
        match client.request("tools/call", call).await {
            // The made-up arguments need not suit the tool.
            Ok(_) | Err(sim_mcp::client::Error::Rpc(_)) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

fn example_call(tool: &Value) -> Value {
    let properties = tool["inputSchema"]["properties"].as_object().into_iter().flatten();
    let arguments = properties.filter_map(|(name, schema)| match schema["type"].as_str()? {
        "integer" | "number" => Some((name, json!(2))),
        "string" => Some((name, json!("example"))),
        _ => None,
    });
    json!({"name": tool["name"], "arguments": Value::from_iter(arguments)})
}
