//! Checks a server or a proxy, which our client drives.

use sim_core::{Finding, Summary, Sweep, ext};
use sim_mcp::Revision;

use super::Role;
use super::plan::Plan;
use super::subject::Subject;
use super::survey::{Call, Survey};
use super::tools::Choice;
use crate::error::Error;

/// The newest revision with a handshake.
const HANDSHAKE: Revision = Revision::V2025_11_25;

pub(super) fn check(subject: &Subject, choice: &Choice, sweep: &Sweep) -> Result<Summary, Error> {
    let survey = best_survey(subject, choice)?;
    choice.demand_a_call(&survey)?;
    if subject.role == Role::Proxy
        && !survey.is_broken()
        && !survey.calls.iter().any(Call::is_of_tool)
    {
        return Err(Error::input("the proxy lists no tools, so nothing would cross it"));
    }
    let plan = Plan::new(&survey, subject.listens);
    let mut summary = sweep.run(|| async {
        let harness = subject.harness().revision(survey.revision).transport(survey.transport);
        plan.run(harness).await;
        carry_over(&survey.findings);
    });
    summary.notices.extend(survey.notices());
    if let Some(revision) = survey.revision {
        summary.notices.push(format!("only revision {revision} was spoken; see --protocol"));
    }
    Ok(summary)
}

/// Has this run report what only the survey could see, such as a malformed refusal.
fn carry_over(surveyed: &[Finding]) {
    let mut surveyed = surveyed.to_vec();
    ext::at_end(move |findings| {
        surveyed.retain(|old| findings.iter().all(|new| new.rule != old.rule));
        let mark = |it: Finding| {
            it.with_detail("seen in the survey, in a call that the workload does not make")
        };
        findings.extend(surveyed.into_iter().map(mark));
    });
}

/// A tool that asks the client something may work only with a session, although its SDK offers the
/// stateless revision too.
fn best_survey(subject: &Subject, choice: &Choice) -> Result<Survey, Error> {
    let newest = Survey::take(subject, choice, subject.revision)?;
    let is_stateless = newest.revision.is_some_and(Revision::is_stateless);
    if subject.revision.is_some() || !is_stateless || !newest.has_refusals() {
        return Ok(newest);
    }
    let older = Survey::take(subject, choice, Some(HANDSHAKE)).ok();
    Ok(older.filter(|older| older.calls.len() > newest.calls.len()).unwrap_or(newest))
}
