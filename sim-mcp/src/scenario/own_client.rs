//! Sweeps a client program, which makes its own calls.

use std::collections::BTreeSet;

use sim_core::{Summary, Sweep};
use sim_net::process::ExitStatus;

use super::assemble::Assembly;
use super::surveyed::sweep_workloads;
use super::{Error, Report, calm};
use crate::harness::{Harness, Role};
use crate::workload::{Workload, plan};
use crate::{Revision, Transport, wire};

const OPENING: [&str; 3] = ["server/discover", "initialize", "notifications/initialized"];

fn expected_status(assembly: &Assembly<'_>) -> ExitStatus {
    let status = assembly.scenario.client.program().and_then(|program| program.exit_status);
    ExitStatus::Code(status.unwrap_or(0).into())
}

/// Runs the client to its end. Returns how it ended, or `None` if it hung.
async fn run_client(assembly: &Assembly<'_>, harness: Harness) -> Option<ExitStatus> {
    let command = |upstream: &_| assembly.client_command(upstream);
    harness.run_program(command, expected_status(assembly)).await
}

pub(super) fn run(assembly: &Assembly<'_>, sweep: &Sweep) -> Summary {
    sweep.run(|| async {
        run_client(assembly, assembly.harness(&Workload::default())).await;
    })
}

/// Makes sure that the client works in a calm run, and sweeps it against each habit of our server.
pub(super) fn check(assembly: &Assembly<'_>, sweep: Sweep) -> Result<Report, Error> {
    let calm = calm::run(assembly, async |harness| {
        let status = run_client(assembly, harness).await;
        let history = calm::history();
        let sent = history.messages.iter().filter(|message| {
            Role::Client.is_played_by(&message.sender().name()) && !message.is_response()
        });
        let methods: BTreeSet<_> = sent.filter_map(|it| Some(it.method()?.to_owned())).collect();
        let spoken = history.sessions.iter().rev().find_map(|session| {
            let transport = match session.transport {
                wire::Transport::Stdio => None,
                wire::Transport::Sse => Some(Transport::HttpSse),
                wire::Transport::Streamable => Some(Transport::StreamableHttp),
            };
            Some((session.revision?, transport))
        });
        (status, methods, spoken, calm::last_output(Role::Client))
    })?;
    let (status, methods, spoken, output) = calm.output.unwrap_or_default();
    let failure = status.filter(|status| *status != expected_status(assembly));
    let made_no_call = methods.iter().all(|method| OPENING.contains(&method.as_str()));
    if methods.is_empty() || (failure.is_some() && made_no_call) {
        let end = status.map_or("went on waiting".into(), |status| format!("ended with {status}"));
        return Err(Error::invalid(format!(
            "the client made no call of our server, and {end}{output}"
        )));
    }
    // It may be checking results that only its real server gives, so this is no finding.
    if let Some(status) = failure {
        return Err(Error::invalid(format!(
            "the client ends with {status} even in the calm run, so its exit status would tell \
             nothing of the faults{output}"
        )));
    }
    let spoken = spoken.unwrap_or((Revision::V2025_11_25, None));
    let (fixed, drawn) =
        plan::for_own_client(assembly.scenario.is_live(), assembly.scenario.auth.is_some());
    let mut summary = sweep_workloads(assembly, &sweep, (fixed, drawn), spoken, async |workload| {
        run_client(assembly, assembly.harness(workload)).await;
    });
    let methods = Vec::from_iter(methods).join(", ");
    summary.notices.push(format!("only what the client sends is covered: {methods}"));
    Ok(summary.into())
}
