//! Sweeps a server or a proxy with the calls that a survey finds, and says how much that tested.

use sim_core::{Failure, Finding, Level, Summary, Sweep, ext};

use super::assemble::Assembly;
use super::fresh_runs::FreshRuns;
use super::{Component, Error, Report, budget, calm};
use crate::check::{self, Party, Profile, Reliability};
use crate::harness::{Example, Harness, Role};
use crate::survey::{self, Survey, ToolStatus, Tools};
use crate::workload::Workload;
use crate::workload::plan::{Plan, Setting, Source};
use crate::{Revision, Transport, serial};

/// The newest revision with a handshake.
const HANDSHAKE: Revision = Revision::V2025_11_25;
/// The group in which a summary counts the runs of each fixed workload.
const WORKLOADS: &str = "workloads";
const SURVEY_ONLY: &str = "seen in the survey, in a call that no workload makes";

/// A revision, and an HTTP transport or `None` for stdio.
pub(super) type Spoken = (Revision, Option<Transport>);

pub(super) fn check(assembly: &Assembly<'_>, tools: &Tools, sweep: Sweep) -> Result<Report, Error> {
    let scenario = assembly.scenario;
    let mut tools = tools.clone();
    tools.paths.extend(scenario.programs().flat_map(|(_, program)| program.folders()));
    tools.recorded.extend(assembly.documents.iter().flatten().flat_map(|it| it.calls().to_vec()));
    let (mut survey, mut findings) = best_survey(assembly, &tools)?;
    let needed_hosts = survey.needed_hosts();
    let mut other_hosts = survey.outside_hosts.clone();
    other_hosts.retain(|host| !needed_hosts.contains(host));
    if !needed_hosts.is_empty() && !scenario.is_live() {
        // Hangs and outages need no answers, only a node that takes the requests.
        assembly.unserved_hosts.get_or_init(|| needed_hosts.clone());
        (survey, findings) = self::survey(assembly, &tools, Some(survey.revision))?;
    }
    // The survey tries arguments that the sweep then leaves out.
    findings.retain(|finding| finding.rule != "api-unmatched");
    let subject = scenario.subject();
    let nothing = |cause| Error::Survey { cause, role: subject, port: None, output: String::new() };
    let no_tool = survey.demand_a_tool().err();
    if let Some(cause) = no_tool.clone().filter(|_| needed_hosts.is_empty()) {
        return Err(nothing(cause));
    }
    if subject != Role::Server && !survey.has_broken_call() && survey.tools.is_empty() {
        return Err(Error::invalid("the proxy lists no tools, so nothing would cross it"));
    }
    findings.extend(survey.untested(&subject.to_string()));
    assembly.checker.settle_levels(&mut findings);
    let sweep = findings.into_iter().fold(sweep, Sweep::with_finding);
    let setting = Setting {
        is_shared: !scenario.is_stdio(0),
        is_live: scenario.is_live(),
        varies_server: matches!(scenario.server, Component::Ours(_)),
        has_auth: scenario.auth.is_some(),
        may_kill: scenario.proxies.is_empty(),
    };
    let (plan, probe) = (Plan::new(&survey.catalogue, setting), survey.probe());
    let workloads = (plan.fixed(), plan.drawn());
    let (revision, spoken) = (Some(survey.revision), (survey.revision, survey.transport));
    let harness = |workload: &Workload| {
        let harness = assembly.harness(workload).revision(revision).transport(survey.transport);
        let mut harness = survey.catalogue.iter().cloned().fold(harness, Harness::example);
        harness.startup = survey.startup;
        harness.probe(probe.clone())
    };
    let mut summary = FreshRuns::serve(
        || harness(&Workload::default()),
        |fresh_runs| {
            sweep_workloads(assembly, &sweep, workloads, spoken, async |workload| {
                let mut harness = harness(workload);
                fresh_runs.lend_to(&mut harness);
                harness.run(workload).await;
            })
        },
    );
    if summary.seeds > 0 && summary.trace.is_none() {
        summary.exercised.require(serial::WRITES_COMPARED, plan.races().writers());
    }
    drop_repeats_of_survey(&mut summary);
    note_other_hosts(&mut summary, &other_hosts);
    if no_tool.is_some() {
        let hosts = needed_hosts.join(" and ");
        summary
            .untested
            .push(format!("no tool did its real work, for want of answers from {hosts}"));
    }
    summary.notices.extend(notices(&survey.catalogue));
    if summary.seeds > 0 {
        let (tested, all) = (survey.count(ToolStatus::Tested), survey.tools.len());
        summary.tested = Some(format!("{tested} of {all} tools"));
    }
    summary.extra.insert("tools".into(), serde_json::json!(survey.tools));
    Ok(Report { summary, tools: survey.tools, revision })
}

/// Runs the fixed and the drawn workloads, and notes what the seeds did not get to.
pub(super) fn sweep_workloads(
    assembly: &Assembly<'_>,
    sweep: &Sweep,
    (fixed, drawn): (Vec<(String, Workload)>, Source),
    spoken: Spoken,
    run: impl AsyncFn(&Workload) + Sync,
) -> Summary {
    let sources: Vec<_> = fixed.iter().map(|(_, it)| Source::Fixed(it.clone())).collect();
    let (fixed, run) = (&fixed, &run);
    let mut summary = sweep.run_with_fixed(&sources, &drawn, |workload| async move {
        let name = fixed.iter().find(|(_, known)| *known == workload);
        ext::cover(WORKLOADS, name.map_or("drawn".into(), |(name, _)| name.clone()));
        run(&workload).await;
    });
    if summary.seeds > 0 && summary.trace.is_none() {
        summary.exercised.require(WORKLOADS, fixed.iter().map(|(name, _)| name));
        let has_api = !assembly.scenario.apis.is_empty() || assembly.unserved_hosts.get().is_some();
        let rules = applicable_rules(assembly.scenario.subject(), spoken);
        let is_moot = |id: &str| {
            (!has_api && id.starts_with("api-"))
                || (assembly.scenario.auth.is_none() && check::needs_auth(id))
        };
        summary.exercised.require("rules", rules.filter(|id| !is_moot(id)));
    }
    summary.notices.extend(assembly.scenario.is_live().then(budget::live_notice));
    summary
}

/// The rules that the program under examination could break.
fn applicable_rules(
    subject: Role,
    (revision, transport): Spoken,
) -> impl Iterator<Item = &'static str> {
    let party = match subject {
        Role::Client => Party::Client,
        Role::Proxy(_) => Party::Proxy,
        _ => Party::Server,
    };
    check::rules_for(party, transport, revision).map(|rule| rule.id)
}

/// Surveys the newest revision. If that is stateless and some tools fail, also surveys the newest
/// handshake revision, and keeps the survey that tested more tools. A tool that asks the client
/// something may need a session, although its SDK offers the stateless revision too.
fn best_survey(assembly: &Assembly<'_>, tools: &Tools) -> Result<(Survey, Vec<Finding>), Error> {
    let asked = assembly.scenario.revision;
    let newest = survey(assembly, tools, asked)?;
    let has_failures = newest.0.count(ToolStatus::ErrorPath) > 0;
    if asked.is_some() || !newest.0.revision.is_stateless() || !has_failures {
        return Ok(newest);
    }
    let tested = |(survey, _): &(Survey, _)| survey.count(ToolStatus::Tested);
    let older = survey(assembly, tools, Some(HANDSHAKE)).ok();
    Ok(older.filter(|older| tested(older) > tested(&newest)).unwrap_or(newest))
}

/// Surveys the program in a run without faults. Returns the survey and the findings of that run.
fn survey(
    assembly: &Assembly<'_>,
    tools: &Tools,
    revision: Option<Revision>,
) -> Result<(Survey, Vec<Finding>), Error> {
    let role = assembly.scenario.subject();
    let calm = calm::run(assembly, async |harness| {
        let upstream = harness.revision(revision).start().await;
        let limits = budget::survey(assembly.scenario);
        let survey = Survey::take(&upstream, assembly.client(), tools, limits).await;
        let survey = survey.map_err(|cause| {
            let address =
                calm::node(role).and_then(|it| sim_net::listening_at(it).first().copied());
            let (port, output) = (address.map(|it| it.port()), calm::last_output(role));
            Error::Survey { cause, role, port, output }
        })?;
        let history = calm::history();
        let mut receivers = history.messages.iter().map(|message| message.receiver().name());
        if !survey.has_broken_call() && !receivers.any(|name| Role::Server.is_played_by(&name)) {
            return Err(Error::invalid(
                "the proxy sent its server nothing, so nothing would be tested; does its \
                 configuration name that server?",
            ));
        }
        if crate::auth::authority::current()
            .is_some_and(|_| history.exchanges.iter().all(|it| it.status != Some(401)))
        {
            return Err(Error::invalid(
                "nobody asked for a token, so authorization would not be tested",
            ));
        }
        Ok(survey)
    })?;
    let survey = calm.output.ok_or_else(|| Error::unsupported("the calm run was cut short"))??;
    // Ignore findings about `server/discover`, which only probes for a revision. Ignore crashes
    // too: a workload will reproduce any that the probe did not cause.
    let is_kept = |finding: &Finding| {
        finding.party == Some(role.to_string())
            && finding.method.as_deref() != Some("server/discover")
            && finding.rule != "no-crash"
    };
    let mut findings: Vec<_> = calm.findings.into_iter().filter(is_kept).collect();
    if findings.iter().all(|finding| finding.level != Level::Error) {
        let unlisted = |failure| Finding::error(survey::RULE, failure).with_party(role.to_string());
        findings.extend(survey.list_failure.as_ref().map(unlisted));
    }
    Ok((survey, findings.into_iter().map(|it| it.with_detail(SURVEY_ONLY)).collect()))
}

/// Drops each finding of the survey that a seed also found, since the seed's has a trace and a
/// replay.
fn drop_repeats_of_survey(summary: &mut Summary) {
    let is_of_survey = |it: &Failure| it.finding.details.iter().any(|line| line == SURVEY_ONLY);
    let of_seeds = summary.failures.iter().chain(&summary.warnings).filter(|it| !is_of_survey(it));
    let shown = of_seeds.flat_map(|it| [&it.finding].into_iter().chain(&it.consequences));
    let rules: Vec<_> = shown.map(|finding| finding.rule.clone()).collect();
    let has_failed_call = rules.iter().any(|rule| rule.starts_with("call-"));
    let is_repeat = |it: &Failure| {
        let is_unlisted = it.finding.rule == survey::RULE && has_failed_call;
        is_of_survey(it) && (rules.contains(&it.finding.rule) || is_unlisted)
    };
    summary.failures.retain(|failure| !is_repeat(failure));
    summary.warnings.retain(|warning| !is_repeat(warning));
}

/// Turns the `outside-host` warnings about `hosts` into notices. No tool needs those hosts (they
/// may serve an update check, say), so refusing them leaves no tool untested.
fn note_other_hosts(summary: &mut Summary, hosts: &[String]) {
    let is_of_other = |it: &Finding| {
        let names =
            |host| ['"', ':'].iter().any(|end| it.message.contains(&format!("\"{host}{end}")));
        it.rule == "outside-host" && hosts.iter().any(names)
    };
    summary.warnings.retain(|warning| !is_of_other(&warning.finding));
    let notice =
        |host| format!("{host} was tried and refused, but no tool that was called needs it");
    summary.notices.extend(hosts.iter().map(notice));
}

/// Which tools are called, and what is not judged of them.
fn notices(catalogue: &[Example]) -> Vec<String> {
    let notice = |what: &str, is_meant: fn(&Profile) -> bool| {
        let tools = catalogue.iter().filter(|example| example.is_of_tool());
        let meant = tools.filter(|example| example.profile.as_deref().is_some_and(is_meant));
        let names: Vec<_> = meant.map(|example| example.name.as_str()).collect();
        (!names.is_empty()).then(|| format!("{what}: {}", names.join(", ")))
    };
    let all = [
        notice("tools called", |it| it.reliability != Reliability::ErrorPath),
        notice("tools that refuse to run twice at a time", |it| it.is_exclusive),
        notice("tools that may depend on other calls, whose errors are not judged", |it| {
            it.reliability == Reliability::DependsOnState
        }),
        notice("tools that show earlier calls, whose results are not compared", |it| {
            it.shows_history
        }),
    ];
    all.into_iter().flatten().collect()
}
