//! A check-then-act race in an rmcp server is found with no assertion.

use std::sync::Arc;
use std::time::Duration;

use rmcp::handler::server::wrapper::Parameters;
use rmcp::{ServerHandler, ServiceExt, schemars, tool, tool_handler, tool_router};
use sim_core::Summary;
use sim_mcp::prelude::*;
use sim_net::process::{Command, Process};
use sim_tokio::Tokio;
use tokio::sync::Mutex;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Booking {
    seat: String,
}

#[derive(Clone, Default)]
struct Seats {
    booked: Arc<Mutex<Vec<String>>>,
    is_repaired: bool,
}

#[tool_router]
impl Seats {
    #[tool]
    async fn book(&self, Parameters(Booking { seat }): Parameters<Booking>) -> String {
        let is_taken = self.booked.lock().await.contains(&seat);
        tokio::time::sleep(Duration::from_millis(10)).await;
        let mut booked = self.booked.lock().await;
        if is_taken || (self.is_repaired && booked.contains(&seat)) {
            return "that seat is taken".into();
        }
        booked.push(seat);
        "booked".into()
    }
}

#[tool_handler]
impl ServerHandler for Seats {}

async fn serve(seats: Seats) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    seats.serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}

fn sweep(seeds: u64, seats: impl Fn() -> Seats + Clone + Send + Sync + 'static) -> Summary {
    sim_tokio::sweep().seeds(0..seeds).run_with_serde(Workload::surveyed, |workload| {
        let seats = seats.clone();
        let server = Service::stdio(Tokio::new(move || serve(seats())));
        async move { drop(Harness::new(server).survey(Tools::all()).run(&workload).await) }
    })
}

#[test]
fn the_race_is_found() {
    sim_tokio::isolate(|| {
        let summary = sweep(100, Seats::default);
        let rules = Vec::from_iter(summary.failures.iter().map(|it| it.finding.rule.as_str()));
        assert_eq!(rules, ["serial-order"], "{summary}");
    });
}

#[test]
fn its_repair_passes() {
    sim_tokio::isolate(|| {
        let seeds = if std::env::var_os("SIM_TEST_LONG").is_some() { 1000 } else { 40 };
        let summary = sweep(seeds, || Seats { is_repaired: true, ..Seats::default() });
        assert_eq!(summary.failed, 0, "{summary}");
        assert!(summary.to_string().contains("writes compared: book"), "{summary}");
    });
}

#[test]
fn state_in_a_sidecar_is_discarded_before_a_serial_run() {
    sim_tokio::isolate(|| {
        let sweep = sim_tokio::sweep().seeds(0..100).stop_early().shrink_runs(0);
        let summary = sweep.run_with_serde(Workload::surveyed, |workload| async move {
            // The seats stand for a database, which is empty each time that it starts.
            let seats = Seats::default();
            let booked = seats.booked.clone();
            let database = Command::new(move |_: Process| {
                booked.try_lock().unwrap().clear();
                std::future::pending()
            });
            let server = Service::stdio(Tokio::new(move || serve(seats.clone())));
            Harness::new(server).sidecar(database).survey(Tools::all()).run(&workload).await;
        });
        let rules = Vec::from_iter(summary.failures.iter().map(|it| it.finding.rule.as_str()));
        assert_eq!(rules, ["serial-order"], "{summary}");
    });
}

#[test]
fn state_that_outlives_a_restart_is_not_judged() {
    static BOOKED: std::sync::LazyLock<Arc<Mutex<Vec<String>>>> =
        std::sync::LazyLock::new(Arc::default);
    sim_tokio::isolate(|| {
        let summary = sweep(40, || Seats { booked: BOOKED.clone(), is_repaired: true });
        assert_eq!(summary.failed, 0, "{summary}");
    });
}
