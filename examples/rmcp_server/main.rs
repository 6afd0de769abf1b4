//! An rmcp stdio server, whose tool calls an HTTPS API, under the stock faults and rules.
//!
//! The API is another node, so its connections are delayed and cut too. The tool may then report
//! an error, but it may not hang, or give one city's forecast for another.

mod stub;
mod weather;

use std::process::ExitCode;

use serde_json::json;
use sim_core::{Summary, Verdict};
use sim_mcp::Revision;
use sim_mcp::harness::{Example, Harness, Service};
use sim_mcp::workload::Workload;
use sim_tokio::Tokio;

async fn simulate(workload: Workload) -> weather::Fallible {
    let tls = stub::start().await?;
    Harness::new(Service::stdio(Tokio::new(move || weather::serve(tls.clone()))))
        .revision(Revision::V2025_11_25)
        .example(forecast("Bergen"))
        .example(forecast("Lima"))
        .run(&workload)
        .await;
    Ok(())
}

fn forecast(city: &'static str) -> Example {
    Example::tool("forecast", json!({"city": city})).expect(move |result| {
        let text = &result["content"][0]["text"];
        if *text == format!("rain in {city}") { Ok(()) } else { Err(format!("it says {text}")) }
    })
}

fn sweep() -> Result<Summary, sim_core::Error> {
    let sweep = sim_tokio::sweep().seeds(0..40).replay_command("cargo run --example rmcp_server");
    Ok(sweep.with_env()?.run_with_serde(Workload::examples, simulate))
}

fn main() -> Result<ExitCode, sim_core::Error> {
    let summary = sweep()?;
    println!("{summary}");
    Ok(if summary.verdict() == Verdict::Passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn the_server_rides_out_faults() {
    sim_tokio::isolate(|| {
        let summary = sweep().unwrap();
        assert_eq!(summary.verdict(), Verdict::Passed, "{summary}");
    });
}
