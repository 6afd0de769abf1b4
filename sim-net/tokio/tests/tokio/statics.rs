//! A program is not blamed for statics that a real restart would have refreshed, and is for the rest.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use sim_core::time::sleep;
use sim_core::{Summary, Verdict};
use sim_net::process::{self, Command};
use sim_tokio::{Tokio, isolate};
use tokio::sync::{mpsc, oneshot};

use crate::{SECOND, assert_unsupported, finding_of};

fn with_restart(program: fn() -> Tokio) -> Summary {
    sim_tokio::sweep().seeds(0..3).shrink_runs(0).run(|| async {
        let folder = process::scratch().unwrap();
        let child = Command::new(program()).name("app").arg(folder.to_string_lossy()).start();
        sleep(SECOND).await;
        child.node().crash();
        child.node().restart();
        sleep(10 * SECOND).await;
    })
}

async fn install_logger() {
    static LOGGER: OnceLock<()> = OnceLock::new();
    LOGGER.set(()).expect("a logger is installed already");
    std::future::pending().await
}

#[track_caller]
fn assert_excused(summary: &Summary, symptom: &str) {
    assert_eq!(summary.verdict(), Verdict::Passed, "{summary}");
    assert_eq!(summary.exercised.excused()["stale-statics"], 3);
    let warning = &summary.warnings[0].finding;
    assert!(warning.party.is_none() && warning.details[0].contains(symptom), "{summary}");
}

#[test]
fn a_set_up_that_cannot_run_twice_is_excused() {
    isolate(|| assert_excused(&with_restart(|| Tokio::new(install_logger)), "installed already"));
}

#[test]
fn a_channel_to_a_task_of_the_earlier_life_is_excused() {
    async fn ask_worker() {
        static WORKER: OnceLock<mpsc::UnboundedSender<oneshot::Sender<()>>> = OnceLock::new();
        let worker = WORKER.get_or_init(|| {
            let (sender, mut jobs) = mpsc::unbounded_channel::<oneshot::Sender<()>>();
            tokio::spawn(async move { jobs.recv().await.unwrap().send(()) });
            sender
        });
        let (reply, answer) = oneshot::channel();
        worker.send(reply).ok();
        assert!(answer.await.is_ok(), "the worker is gone");
    }
    isolate(|| assert_excused(&with_restart(|| Tokio::new(ask_worker)), "the worker is gone"));
}

#[test]
fn a_file_that_keeps_a_program_from_restarting_is_its_own_bug() {
    async fn claim_folder() {
        let marker = std::path::Path::new(&sim_tokio::args()[0]).join("running");
        std::fs::File::create_new(marker).expect("another instance is running");
        install_logger().await
    }
    isolate(|| {
        let summary = with_restart(|| Tokio::new(claim_folder));
        let finding = &summary.failures[0].finding;
        assert!(finding.message.starts_with("another instance") && summary.warnings.is_empty());
        assert_eq!((finding.party.as_deref(), finding.details.len()), (Some("app"), 0));
    });
}

#[test]
fn a_failure_stands_with_a_doubt_if_fresh_statics_fail_no_later() {
    async fn fail_either_way() {
        static HAS_RUN: AtomicBool = AtomicBool::new(false);
        assert!(!HAS_RUN.swap(true, Ordering::Relaxed), "stale");
        assert!(sim_core::time::Instant::now().since_start() < SECOND, "late");
    }
    isolate(|| {
        let summary = with_restart(|| Tokio::new(fail_either_way));
        let finding = &summary.failures[0].finding;
        assert!(finding.message == "stale" && finding.details[0].contains("shared their statics"));
    });
}

#[test]
fn two_programs_that_clash_over_a_static_are_unsupported() {
    isolate(|| {
        let finding = finding_of(async || {
            sim_tokio::start("gateway", install_logger);
            sim_tokio::start("server", || async { install_logger().await });
            sleep(SECOND).await;
        });
        assert_unsupported(&finding, "clash over a static");
    });
}
