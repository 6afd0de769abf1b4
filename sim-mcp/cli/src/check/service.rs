//! Checks a server or a proxy, which our client drives.

use sim_core::{Summary, Sweep};
use sim_mcp::Revision;

use super::plan::Plan;
use super::subject::Subject;
use super::survey::Survey;
use super::tools::Choice;
use crate::error::Error;

/// The newest revision with a handshake.
const HANDSHAKE: Revision = Revision::V2025_11_25;

pub(super) fn check(subject: &Subject, choice: &Choice, sweep: &Sweep) -> Result<Summary, Error> {
    let survey = best_survey(subject, choice)?;
    choice.demand_a_call(&survey)?;
    let plan = Plan::new(&survey, subject.listens);
    let mut summary = sweep.run(|| async {
        let harness = subject.harness().revision(survey.revision).transport(survey.transport);
        plan.run(harness).await;
    });
    summary.notices.extend(survey.notices());
    if let Some(revision) = survey.revision {
        summary.notices.push(format!("only revision {revision} was spoken; see --protocol"));
    }
    Ok(summary)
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
