//! The official SDK's client loses a sampling request when its call overtakes its GET stream.

use std::time::Duration;

use rmcp::ServiceExt;
use rmcp::model::CallToolRequestParams;
use rmcp::transport::StreamableHttpClientTransport;
use serde_json::json;
use sim_core::Node;
use sim_mcp::check::{Checker, NotedCall};
use sim_mcp::proxy::Proxy;
use sim_mcp::server::{NoStream, Routing, Server};

use crate::Fallible;
use crate::programs::Client;

async fn sample_through_the_proxy(routing: Routing) -> Fallible {
    Checker::new().start();
    let server = Server::new().workload_tools().routing(routing).no_stream(NoStream::Drop);
    let server = server.request_timeout(Duration::from_secs(600));
    Node::start("server", move || server.serve_http("0.0.0.0:8000"));
    let proxy = Proxy::new("http://server:8000/mcp");
    Node::start("proxy", move || proxy.serve_http("0.0.0.0:8000"));
    sim_net::listening("server:8000").await?;
    sim_net::listening("proxy:8000").await?;
    sim_tokio::spawn("client", client()).await?
}

async fn client() -> Fallible {
    let transport = StreamableHttpClientTransport::from_uri("http://proxy:8000/mcp");
    let client = Client.serve(transport).await?;
    client.list_tools(None).await?;
    let params = json!({"name": "sampling", "arguments": {"nonce": "nonce-client-1"}});
    let call = NotedCall::request("tools/call", &params);
    let params: CallToolRequestParams = serde_json::from_value(params)?;
    match tokio::time::timeout(Duration::from_secs(60), client.call_tool(params)).await {
        Ok(result) => {
            assert_eq!(json!(result?.content)[0]["text"], "nonce-client-1 hello");
            call.succeeded();
        }
        Err(_) => call.timed_out(),
    }
    client.cancel().await?;
    Ok(())
}

#[sim_tokio::test(seeds = 40, expect = "call-completes:server:tools/call")]
async fn a_server_wide_request_is_lost() -> Fallible {
    sample_through_the_proxy(Routing::ServerWide).await
}

#[sim_tokio::test(seeds = 40)]
async fn a_request_on_the_stream_of_its_call_is_never_lost() -> Fallible {
    sample_through_the_proxy(Routing::CallStream).await
}
