//! Our client as a real program, for the client scenarios of the official conformance suite.
//!
//! It knows no scenario. It negotiates, then uses everything that the server lists, or makes the
//! calls that the suite names in `MCP_CONFORMANCE_CONTEXT`.

use std::env;
use std::error::Error;
use std::net::Ipv4Addr;

use serde_json::{Value, json};
use sim_mcp::client::{Client, StandaloneStream};

type Outcome = Result<(), Box<dyn Error>>;

fn main() -> Outcome {
    let url = env::args().nth(1).ok_or("usage: conformance-client http://localhost:PORT/PATH")?;
    let context = env::var("MCP_CONFORMANCE_CONTEXT").unwrap_or("{}".into());
    let context = serde_json::from_str(&context)?;
    sim_core::block_on(run(url, context)).map_err(|finding| finding.message)?
}

async fn run(url: String, context: Value) -> Outcome {
    let rest = url.strip_prefix("http://localhost:").ok_or("the server must be on localhost")?;
    let port: u16 = rest.split('/').next().unwrap_or_default().parse()?;
    sim_net::bridge::forward(&format!("localhost:{port}"), (Ipv4Addr::LOCALHOST, port).into())?;
    // The suite's elicitation server asks on the standalone stream, and drops its request if the
    // call has overtaken that stream: the very race that this project began with.
    let client =
        Client::builder().standalone_stream(StandaloneStream::Awaited).connect(url).await?;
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
