//! The known bugs, each with a test that replays its saved case and one that finds it afresh.

use std::cell::Cell;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use sim_core::{Expectation, Finding, Level, Verdict, ext, report};
use sim_mcp::workload::Workload;
use sim_net::tap::{self, Event, Tap};

use crate::VERSION;
use crate::setup::Ends::{Both, Client, Server};
use crate::setup::Wire::{Http, Stdio};
use crate::setup::{HANDSHAKE, STATELESS, Setup, checker, sweep};

/// A run that hangs polls until the checker's patience ends, so a hunt has less. A replay has it all.
const PATIENCE: Duration = Duration::from_secs(90);
const MOST_DEPARTURES: usize = 3;
/// A hunt shrinks one case only, so it can afford more than a sweep.
const HUNT_SHRINK_RUNS: u32 = 300;

struct Bug {
    name: &'static str,
    /// The version that has it. The cases of 3.1.4 pass on 3.16.0.
    version: &'static str,
    setup: Setup,
    /// Rule and party.
    finding: &'static str,
    /// Part of the finding's message, since several bugs break one rule.
    symptom: &'static str,
    trigger: Trigger,
}

#[derive(PartialEq)]
enum Trigger {
    Fault,
    /// The workload alone shows it. After a serious fault, its symptom may be another bug's.
    Workload,
}

/// Notes whether a serious fault has struck.
struct Struck(Rc<Cell<bool>>);

impl Tap for Struck {
    fn event(&mut self, event: &Event) {
        if matches!(event, Event::Injected { fault, .. } if !fault.is_timing()) {
            self.0.set(true);
        }
    }
}

macro_rules! bugs {
    ($($name:ident: $version:literal, $setup:expr, $trigger:ident, $finding:literal, $symptom:literal;)*) => {$(
        #[cfg(any(feature = $version, feature = "3.16.0"))]
        mod $name {
            use super::*;

            const BUG: Bug = Bug {
                name: stringify!($name),
                version: $version,
                setup: $setup,
                finding: $finding,
                symptom: $symptom,
                trigger: Trigger::$trigger,
            };

            #[test]
            fn replay() {
                sim_tokio::isolate(|| BUG.replay());
            }

            #[cfg(feature = $version)]
            #[test]
            fn hunt() {
                sim_tokio::isolate(|| BUG.hunt());
            }
        }
    )*};
}

bugs! {
    resume_repeats_event: "3.1.4", Setup(Server, Http, HANDSHAKE), Fault,
        "replay-complete:server", "went back to";
    result_lost_in_disconnect: "3.1.4", Setup(Both, Http, HANDSHAKE), Fault,
        "call-settles:server", "be resumed and sent no answer";
    idle_timer_ends_busy_session: "3.1.4", Setup(Server, Http, HANDSHAKE), Workload,
        "call-completes:server", "the stream ended before the response";
    timeout_blocks_on_cancellation: "3.1.4", Setup(Client, Stdio, HANDSHAKE), Fault,
        "call-settles:client", "into its deadline";
    pending_post_blocks_client: "3.1.4", Setup(Both, Http, STATELESS), Workload,
        "call-settles:client", "into its deadline";
    cancel_hits_wrong_direction: "3.1.4", Setup(Client, Stdio, HANDSHAKE), Workload,
        "call-completes:client", "failed with cancelled";
    expired_stream_polls_for_ever: "3.16.0", Setup(Both, Http, HANDSHAKE), Fault,
        "call-settles:server", "be resumed and sent no answer";
    resumed_handshake_gets_no_result: "3.16.0", Setup(Server, Http, HANDSHAKE), Fault,
        "call-completes:server", "the stream of initialize be resumed";
    cancelled_result_takes_wrong_stream: "3.16.0", Setup(Server, Http, HANDSHAKE), Fault,
        "no-response-on-get:server", "on the standalone stream";
}

impl Bug {
    fn is(&self, finding: &Finding) -> bool {
        let expectation: Expectation = self.finding.parse().unwrap();
        expectation.matches(finding) && finding.message.contains(self.symptom)
    }

    fn file(&self, folder: &Path) -> PathBuf {
        folder.join(self.name.replace('_', "-")).with_extension("toml")
    }

    fn replay(&self) {
        let file = self.file(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../regressions"));
        let summary = (sweep(0).regressions(file).unwrap().replay_only())
            .run_with_serde(Workload::stock, |workload| self.setup.run(workload, checker()));
        println!("{summary}");
        // A case whose departures hit nothing is not counted, so it cannot pass for that reason.
        assert_eq!(summary.replayed, 1);
        if self.version != VERSION {
            assert_eq!(summary.verdict(), Verdict::Passed);
        } else {
            let failure = summary.failures.first().expect("the case should fail");
            assert!(self.is(&failure.finding));
            assert!(failure.departures.len() <= MOST_DEPARTURES);
        }
    }

    /// Sweeps until this bug is the primary finding of a seed. `SIM_REGRESSIONS` saves its case.
    fn hunt(&'static self) {
        let mut sweep = sweep(5000).stop_early().shrink_runs(HUNT_SHRINK_RUNS);
        if let Some(folder) = std::env::var_os("SIM_REGRESSIONS").filter(|it| it != "off") {
            sweep = sweep.regressions(self.file(folder.as_ref())).unwrap();
        }
        let summary = sweep.run_with_serde(Workload::stock, |workload| async move {
            let struck = Rc::new(Cell::new(false));
            tap::install(Struck(struck.clone()));
            self.setup.run(workload, checker().patience(PATIENCE)).await;
            last_of_all(move |findings| self.drop_other_failures(findings, struck.get()));
        });
        if std::env::var_os("SIM_MEASURE").is_some() {
            return print!("{}", report::json(&summary));
        }
        println!("{summary}");
        let failure = summary.failures.first().expect("the bug should be found");
        assert!(self.is(&failure.finding) && failure.departures.len() <= MOST_DEPARTURES);
    }

    fn drop_other_failures(&self, findings: &mut Vec<Finding>, was_struck: bool) {
        let is_doubtful = was_struck && self.trigger == Trigger::Workload;
        if is_doubtful || !findings.first().is_some_and(|primary| self.is(primary)) {
            findings.retain(|finding| finding.level == Level::Unsupported);
        }
    }
}

/// Hooks that are added at the end of a run come after the rest, and the harness adds one so.
fn last_of_all(hook: impl FnOnce(&mut Vec<Finding>) + 'static) {
    ext::at_end(|_| ext::at_end(|_| ext::at_end(hook)));
}
