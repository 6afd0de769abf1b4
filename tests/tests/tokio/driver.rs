//! The shipped driver for rmcp clients.

use std::time::Duration;

use rmcp::model::{ElicitRequestParams, ElicitResult, InitializeRequestParams, ProtocolVersion};
use rmcp::service::RequestContext;
use rmcp::{ClientHandler, ErrorData, RoleClient};
use serde_json::{from_value, json};
use sim_mcp::Revision;
use sim_mcp::harness::{Error, Harness, Service};
use sim_mcp::server::Server;

/// A user who takes a second to fill in a form.
struct User;

impl ClientHandler for User {
    fn get_info(&self) -> InitializeRequestParams {
        let mut info = InitializeRequestParams::default();
        info.protocol_version = ProtocolVersion::V_2025_11_25;
        info.capabilities.elicitation = Some(Default::default());
        info
    }

    async fn create_elicitation(
        &self,
        _: ElicitRequestParams,
        context: RequestContext<RoleClient>,
    ) -> Result<ElicitResult, ErrorData> {
        context.ct.run_until_cancelled(tokio::time::sleep(Duration::from_secs(1))).await;
        Ok(from_value(json!({"action": "accept", "content": {"answer": "yes"}})).unwrap())
    }
}

async fn calls_end_as_the_workload_says(service: Service, revision: Revision) {
    let workload = from_value(json!({"steps": [
        {"do": "echo"},
        {"do": "elicitation"},
        {"do": {"silent": "5s"}, "timeout": "1s"},
        {"do": "elicitation", "timeout": "500ms"},
        {"do": {"silent": "5s"}, "cancel": "1s"},
        {"do": "elicitation", "cancel": "500ms"},
    ]}));
    let harness = Harness::new(service).revision(revision).driver(sim_rmcp::program(|| User));
    let outcomes = harness.run(&workload.unwrap()).await;
    let errors = Vec::from_iter(outcomes.into_iter().take(6).map(|it| it.result.err()));
    let (late, cancelled) = (Some(Error::TimedOut), Some(Error::Cancelled));
    assert_eq!(errors, [None, None, late.clone(), late, cancelled.clone(), cancelled]);
}

#[sim_tokio::test(seeds = 1)]
async fn over_http_with_a_handshake() {
    let server = Server::new().workload_tools();
    calls_end_as_the_workload_says(server.into(), Revision::V2025_11_25).await;
}

#[sim_tokio::test(seeds = 1)]
async fn over_stdio_without_one() {
    let server = Service::stdio(Server::new().workload_tools());
    calls_end_as_the_workload_says(server, Revision::V2026_07_28).await;
}

#[sim_tokio::test(seeds = 1)]
async fn a_client_that_closes_gives_up_the_question_that_it_is_answering() {
    let workload = from_value(json!({"steps": [
        {"do": "elicitation", "overlap": true},
        {"do": {"idle": "500ms"}},
        {"do": "reconnect"},
    ]}));
    let harness = Harness::new(Server::new().workload_tools()).revision(Revision::V2026_07_28);
    let outcomes = harness.driver(sim_rmcp::program(|| User)).run(&workload.unwrap()).await;
    assert_eq!(outcomes[0].result, Err(Error::failed("the client was closed")));
}
