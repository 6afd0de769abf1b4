//! An rmcp server keeps its `https://` URL, and reqwest its own roots of trust.

use rmcp::{ServerHandler, ServiceExt, tool, tool_handler, tool_router};
use sim_core::Summary;
use sim_mcp::api::{Api, ApiFault, ApiReply};
use sim_mcp::prelude::*;
use sim_tokio::Tokio;

use crate::Fallible;

const ORIGIN: &str = "https://weather.example.com";

#[derive(Clone)]
struct Weather(reqwest::Client);

#[tool_router]
impl Weather {
    #[tool(annotations(read_only_hint = true))]
    async fn forecast(&self) -> Result<String, String> {
        let fetch = async { self.0.get(ORIGIN).send().await?.error_for_status()?.text().await };
        fetch.await.map_err(|error| error.to_string())
    }
}

#[tool_handler]
impl ServerHandler for Weather {}

async fn serve(has_timeout: bool) -> Fallible {
    // It lacks post-quantum key exchange, but builds much faster than the default.
    #[allow(deprecated)]
    let provider = tokio_rustls::rustls::crypto::ring::default_provider();
    provider.install_default().ok();
    let mut client = reqwest::Client::builder();
    if has_timeout {
        client = client.timeout(std::time::Duration::from_secs(10));
    }
    Weather(client.build()?).serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}

/// The second request, after one that works, never gets a reply.
fn sweep(has_timeout: bool) -> Summary {
    sim_tokio::sweep().seeds(0..4).run(|| async move {
        let api = Api::answering(ORIGIN, |_| Some(ApiReply::json(200, &json!("sunny"))));
        let harness = Harness::new(Service::stdio(Tokio::new(move || serve(has_timeout))));
        let harness = harness.api(api).example(Example::tool("forecast", json!({})));
        let mut hung = Step::from(Action::Example(0));
        hung.api_fault = Some(ApiFault::NoReply);
        let idle = Action::Idle(std::time::Duration::from_secs(1));
        harness.run(&Workload::new([Action::Example(0).into(), hung, idle.into()])).await;
    })
}

#[test]
fn a_request_of_reqwest_needs_a_timeout() {
    sim_tokio::isolate(|| {
        let summary = sweep(false);
        let rules = Vec::from_iter(summary.failures.iter().map(|it| it.finding.rule.as_str()));
        assert_eq!(rules, ["api-timeout"], "{summary}");
        let summary = sweep(true);
        assert_eq!(summary.failed, 0, "{summary}");
    });
}
