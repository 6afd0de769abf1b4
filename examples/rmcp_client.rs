//! An rmcp client under the stock workload, faults and rules, against our reference server.

use std::process::ExitCode;

use sim_core::{Summary, Verdict};
use sim_mcp::harness::Harness;
use sim_mcp::server::Server;
use sim_mcp::workload::{Ingredient, Mix, Workload};

/// `()` is rmcp's plainest `ClientHandler`: put yours in its place.
async fn simulate(workload: Workload) {
    Harness::new(Server::new().workload_tools())
        .driver(sim_rmcp::program(|| ()))
        .run(&workload)
        .await;
}

/// This client answers no questions.
fn mix() -> Mix {
    Mix::default()
        .without(Ingredient::Sampling)
        .without(Ingredient::Elicitation)
        .without(Ingredient::Abandon)
}

fn sweep() -> Result<Summary, sim_core::Error> {
    let sweep = sim_tokio::sweep().seeds(0..40).replay_command("cargo run --example rmcp_client");
    Ok(sweep.with_env()?.run_with_serde(|| mix().strategy(), simulate))
}

fn main() -> Result<ExitCode, sim_core::Error> {
    let summary = sweep()?;
    println!("{summary}");
    Ok(if summary.verdict() == Verdict::Passed { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[test]
fn the_client_rides_out_faults() {
    sim_tokio::isolate(|| {
        let summary = sweep().unwrap();
        assert_eq!(summary.verdict(), Verdict::Passed, "{summary}");
    });
}
