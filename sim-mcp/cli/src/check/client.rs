//! Checks a client, which drives itself against our server.

use std::collections::BTreeSet;

use sim_core::{Summary, Sweep};
use sim_mcp::harness::Harness;
use sim_net::process::ExitStatus;

use super::calm;
use super::subject::Subject;
use crate::error::Error;

const OPENING: [&str; 3] = ["server/discover", "initialize", "notifications/initialized"];

pub(super) fn check(subject: &Subject, sweep: &Sweep) -> Result<Summary, Error> {
    let life = async |harness: Harness, expected| {
        harness.run_program(|upstream| subject.program.command(Some(upstream)), expected).await
    };
    let calm = calm::run(subject, async |harness| {
        (life(harness, ExitStatus::SUCCESS).await, calm::last_words(subject))
    })?;
    let (status, output) = calm.output.unwrap_or_default();
    let methods: BTreeSet<_> = calm.sent.into_iter().map(|sent| sent.method).collect();
    let has_failed = status.is_some_and(|status| !status.success());
    if methods.is_empty() || has_failed && methods.iter().all(|it| OPENING.contains(&it.as_str())) {
        let end = status.map_or("went on waiting".into(), |status| format!("ended with {status}"));
        let problem = format!("the client made no call of our server, and {end}");
        return Err(Error::input(problem + &output));
    }
    let expected = status.unwrap_or(ExitStatus::SUCCESS);
    let mut summary = sweep.run(|| async {
        life(subject.harness(), expected).await;
    });
    let methods = Vec::from_iter(methods).join(", ");
    summary.notices.push(format!("only what the client sends is covered: {methods}"));
    if !expected.success() {
        let notice = format!("the client ends with {expected} even in the calm run{output}");
        summary.notices.push(notice);
    }
    Ok(summary)
}
