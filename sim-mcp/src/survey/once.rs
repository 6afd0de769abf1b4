//! Calls each allowed tool once, for a recording. Its requests are real, so nothing is repeated.

use serde_json::{Value, json};
use sim_core::time::sleep;

use super::arguments::first_arguments;
use super::surveyor::SETTLE;
use super::{Error, Limits, ToolReport, ToolStatus, Tools};
use crate::check::first_text;
use crate::client;
use crate::harness::Upstream;
use crate::wire::shorten;

/// What became of each tool. A report's arguments are those of its call.
pub(crate) async fn call_each(
    upstream: &Upstream,
    builder: client::Builder,
    tools: &Tools,
) -> Result<Vec<ToolReport>, Error> {
    let builder = builder.revision(upstream.revision()).transport(upstream.transport());
    let connecting = builder.timeout(Limits::SIMULATED.connect).connect(upstream);
    let client = connecting.await.map_err(Error::Unreachable)?;
    sleep(SETTLE).await;
    let listings = client.list("tools/list").await.map_err(Error::Unreachable)?;
    let mut reports = Vec::new();
    for tool in tools.among(&listings)? {
        let arguments = first_arguments(&tool);
        let (status, reason) = match (tool.obstacle(tools), &arguments) {
            (Some(obstacle), _) => (ToolStatus::Skipped, Some(obstacle.to_owned())),
            (None, Err(problem)) => (ToolStatus::Skipped, Some(problem.clone())),
            (None, Ok(arguments)) => {
                let params = json!({"name": tool.name, "arguments": arguments});
                let error = match client
                    .request("tools/call", params)
                    .as_task(tool.task_support() == "required")
                    .await
                {
                    Ok(result) => (result["isError"] == true).then(|| first_text(&result).into()),
                    Err(error) => Some(error.to_string()),
                };
                let reason =
                    error.map(|it: String| format!("it failed with {:?}", shorten(&it, 200)));
                (if reason.is_some() { ToolStatus::ErrorPath } else { ToolStatus::Tested }, reason)
            }
        };
        reports.push(ToolReport {
            name: tool.name.to_owned(),
            status,
            reason,
            hosts: Vec::new(),
            is_destructive: tool.is_destructive(),
            arguments: arguments.unwrap_or(Value::Object(Default::default())),
            is_named: tool.named.is_some(),
        });
    }
    client.close().await.ok();
    Ok(reports)
}
