//! Applies the rules at the end of a run, and orders the findings with causes first.

use std::collections::{BTreeMap, BTreeSet};

use sim_core::{Finding, Level, Node, ext};

use super::call::{self, Drivers};
use super::judge::{Blame, Breach, Judge};
use super::rule::{Check, Party, Rule, Source};
use super::{Checker, log, outcome, rules};
use crate::wire::{History, Subject};

impl Checker {
    pub(super) fn conclude(&self, history: &History, findings: &mut Vec<Finding>) {
        let drivers = self.drivers(history, findings);
        let mut found = Vec::new();
        let mut breaches = Vec::new();
        for rule in rules().filter(|rule| !self.allows(rule.id)) {
            self.apply(rule, history, &drivers, &mut breaches);
            found.extend(breaches.drain(..).map(|breach| finding(rule.id, breach)));
        }
        found.extend(self.apply_custom(history));
        if ext::is_recording() {
            let marks =
                found.iter().rev().map(|(subject, finding)| (*subject, finding.rule.clone()));
            history.annotate(&marks.collect::<BTreeMap<_, _>>());
        }
        history.report_order();
        let mut found: Vec<_> = found.into_iter().map(|(_, finding)| finding).collect();
        drop_aftermath(&mut found);
        self.adopt(findings, &mut found);
        findings.extend(found.into_iter().chain(undecodable(history)));
        findings.extend(unread(history, &drivers));
        findings.extend(self.broken_invariant(history, &drivers));
        if let Some((name, _)) = self.programs.iter().find(|(name, _)| Node::find(name).is_none()) {
            let message = format!("the node {name:?} is expected to exit, but never started");
            findings.extend(findings.is_empty().then(|| Finding::unsupported(message)));
        }
    }

    /// Applies what is allowed and denied to all findings, and orders them.
    pub(crate) fn settle_levels(&self, findings: &mut Vec<Finding>) {
        findings.retain(|finding| !self.allows(&finding.rule));
        for finding in findings.iter_mut().filter(|finding| finding.level == Level::Warning) {
            if self.deny_warnings || self.denied.contains(&finding.rule) {
                finding.level = Level::Error;
            }
        }
        findings.sort_by_cached_key(|finding| (std::cmp::Reverse(finding.level), rank(finding)));
    }

    pub(crate) fn allows(&self, rule: &str) -> bool {
        self.allowed.iter().any(|allowed| allowed == rule)
    }

    fn drivers(&self, history: &History, findings: &[Finding]) -> Drivers {
        let programs =
            self.programs.iter().filter_map(|(name, status)| Some((Node::find(name)?, *status)));
        let programs: Vec<_> = programs.collect();
        let lives = programs.iter().map(|&(node, status)| outcome::life(history, node, status));
        Drivers {
            calls: lives.chain(call::calls().take()).collect(),
            api: crate::api::log::current().borrow().exchanges.clone(),
            programs,
            trusted: self
                .trusted
                .iter()
                .flat_map(|name| namesakes(name))
                .chain(super::exempt::nodes())
                .collect(),
            names_causes: self.names_causes && !self.allows("call-completes"),
            stuck: findings.iter().any(is_stuck),
        }
    }

    fn apply(
        &self,
        rule: &'static Rule,
        history: &History,
        drivers: &Drivers,
        breaches: &mut Vec<Breach>,
    ) {
        let Check::By(check) = rule.check else { return };
        let mut judge =
            Judge { history, patience: self.patience, drivers, rule, breaches, exercised: false };
        check(&mut judge);
        if judge.exercised {
            ext::cover("rules", rule.id);
        }
        if rule.source == Source::Outcome {
            return;
        }
        // A proxy that passes a breach on has not made one.
        let culprits: Vec<_> = breaches.iter().map(|breach| breach.blame.clone()).collect();
        breaches.retain(|Breach { blame, .. }| {
            let is_origin = |other: &Blame| {
                let methods = other.method.as_ref().zip(blame.method.as_ref());
                other.party != blame.party
                    && methods.is_none_or(|(theirs, ours)| theirs == ours)
                    && (!history.is_proxy(other.party) || other.stamp < blame.stamp)
            };
            let relayed = rule.party != Party::Proxy
                && history.is_proxy(blame.party)
                && culprits.iter().any(is_origin);
            !relayed && !drivers.trusted.contains(&blame.party)
        });
    }

    fn apply_custom(&self, history: &History) -> impl Iterator<Item = (Subject, Finding)> {
        self.custom.iter().filter(|rule| !self.allows(&rule.id)).filter_map(|rule| {
            history.messages.iter().enumerate().find_map(|(index, seen)| {
                let message = (rule.judge)(seen, &history.messages[..index]).err()?;
                Some(finding(
                    &rule.id,
                    Breach { level: Level::Error, blame: seen.blame(), message },
                ))
            })
        })
    }

    fn broken_invariant(&self, history: &History, drivers: &Drivers) -> Option<Finding> {
        if self.invariants.is_empty() {
            return None;
        }
        let calls = log::of(drivers, history);
        let mut invariants = self.invariants.iter().filter(|_| !calls.is_empty());
        let finding = invariants.find_map(|invariant| invariant.0(&calls))?;
        let is_excused = finding.level == Level::Error
            && (drivers.calls.iter().any(|call| call.was_taken_away(history))
                || drivers.calls.iter().any(|call| drivers.failed_of_api_fault(call))
                || calls.iter().any(|call| call.attempts > 1) && history.had_serious_fault()
                || history.lost_state_before(history.end));
        if is_excused {
            ext::excuse("call-taken-away");
        }
        (!is_excused).then_some(finding)
    }

    /// Merges the findings of `sim_core` with the checker's: a panic becomes `no-crash`, and a
    /// deadlock or livelock becomes the details of `call-settles`.
    fn adopt(&self, core: &mut Vec<Finding>, found: &mut [Finding]) {
        for finding in core.iter_mut() {
            // A panic on the node `main` is the test's own, not a crash of a program under test.
            if finding.rule == "panic" && finding.party.as_deref() != Some("main") {
                finding.rule = "no-crash".into();
                finding.message.insert_str(0, "panicked: ");
            }
        }
        // The recorder ends a flooded run as unsupported, and `no-flood` replaces that finding. If
        // `no-flood` is allowed, the run stays unsupported, since half a run proves nothing.
        let flooded = found.iter().any(|finding| finding.rule == "no-flood");
        core.retain(|finding| !flooded || finding.level != Level::Unsupported);

        let Some(hang) = found.iter_mut().find(|finding| finding.rule == "call-settles") else {
            return;
        };
        match core.iter().position(is_stuck).map(|index| core.remove(index)) {
            Some(stuck) => hang.details.extend([stuck.message].into_iter().chain(stuck.details)),
            None => hang.details = ext::waiting_tasks(),
        }
    }
}

/// The node of this name, and the later processes of the same command.
fn namesakes(name: &str) -> impl Iterator<Item = Node> {
    let later = (2..).map_while(move |number| Node::find(&format!("{name}-{number}")));
    Node::find(name).into_iter().chain(later)
}

/// Drops the failed calls that are blamed on a program after it crashed. The crash explains them.
fn drop_aftermath(found: &mut Vec<Finding>) {
    let deaths = found.iter().filter(|finding| finding.rule == "no-crash");
    let deaths: Vec<_> = deaths.map(|death| (death.party.clone(), death.at)).collect();
    found.retain(|finding| {
        let follows = |(party, at): &(_, _)| finding.party == *party && finding.at >= *at;
        !outcome::FAILED_CALL.contains(&&*finding.rule) || !deaths.iter().any(follows)
    });
}

fn is_stuck(finding: &Finding) -> bool {
    matches!(finding.rule.as_str(), "deadlock" | "livelock")
}

fn finding(rule: &str, Breach { level, blame, message }: Breach) -> (Subject, Finding) {
    let mut finding = Finding::error(rule, message).with_party(blame.party.name());
    (finding.level, finding.at) = (level, blame.stamp.at);
    finding.method = blame.method.as_deref().map(str::to_owned);
    (blame.subject, finding)
}

/// Causes come before their consequences. The order is by rule and not by time, so that the primary
/// finding stays the same while a case shrinks.
fn rank(finding: &Finding) -> usize {
    const FIRST: &[&str] = &[
        "no-flood",
        "no-crash",
        "api-timeout",
        "proxy-isolates-clients",
        "proxy-maps-ids",
        "proxy-no-duplicate",
        "proxy-no-loss",
        "proxy-preserves-results",
        "proxy-forwards-requests",
        "replay-complete",
        "serial-order",
        "crash-safe",
        "right-answer",
        "no-foreign-data",
        "call-settles",
        "recovers-after-healing",
        "clients-isolated",
        "overlap-safe",
        "call-completes",
        "acts-on-stream-end",
        "livelock",
    ];
    let ids = FIRST.iter().copied().chain(rules().map(|rule| rule.id));
    ids.into_iter().position(|id| id == finding.rule).unwrap_or(usize::MAX)
}

/// Warns of a client whose calls succeeded although no MCP was decoded on its links. It must have
/// used TLS or HTTP/2.
fn unread(history: &History, drivers: &Drivers) -> Option<Finding> {
    let succeeded = |call: &&call::Record| matches!(call.end, Some((_, call::Outcome::Succeeded)));
    let callers: BTreeSet<_> = drivers.calls.iter().filter(succeeded).map(|it| it.node).collect();
    let is_unread = |node: &Node| {
        history.hops.iter().any(|hop| hop.client == *node)
            && history.sessions.iter().all(|session| session.hop.client != *node)
    };
    let name = callers.into_iter().find(is_unread)?.name();
    let message =
        format!("no MCP could be read on the links of {name}; TLS and HTTP/2 are not judged");
    Some(Finding::warning("wire-unread", message).with_party(name))
}

/// Compressed MCP cannot be judged, and must not pass as if it had been.
fn undecodable(history: &History) -> Option<Finding> {
    let mut exchanges = history.exchanges.iter().filter(|exchange| exchange.transport.is_some());
    exchanges.find_map(|exchange| {
        let encoding = exchange.encoding()?;
        let (client, server) = (exchange.hop.client.name(), exchange.hop.server.name());
        Some(Finding::unsupported(format!(
            "MCP traffic between {client} and {server} has Content-Encoding {encoding:?}, which \
             the checker does not decode; turn compression off for the test"
        )))
    })
}
