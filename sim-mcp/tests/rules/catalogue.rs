//! The catalogue as a whole.

use std::collections::BTreeSet;
use std::process::Command;

use sim_mcp::check::{Source, rules};

use crate::script::FOUND;

/// Runs the other tests of this binary, and gathers the rules that their scripts were seen to break.
/// The rules of outcome need real clients, and are tested with the checker and the harness.
#[test]
fn every_judged_rule_has_a_script_that_breaks_it() {
    let mut tests = Command::new(std::env::current_exe().unwrap());
    let output = tests.args(["--skip", "catalogue::", "--show-output"]).output().unwrap();
    let output = String::from_utf8(output.stdout).unwrap();
    let broken: BTreeSet<_> = output.lines().filter_map(|line| line.strip_prefix(FOUND)).collect();
    let judged =
        rules().filter(|rule| rule.impossible().is_none() && rule.source != Source::Outcome);
    let untested: Vec<_> = judged.map(|rule| rule.id).filter(|id| !broken.contains(id)).collect();
    assert_eq!(untested, [""; 0]);
}

#[test]
fn no_two_rules_share_an_id() {
    assert_eq!(rules().map(|rule| rule.id).collect::<BTreeSet<_>>().len(), rules().count());
}

#[test]
fn a_rule_names_its_page_in_each_era_that_it_holds_for() {
    let pages = |id| rules().find(|rule| rule.id == id).unwrap().pages();
    let (old, new) = ("basic/utilities/cancellation", "basic/patterns/cancellation");
    assert_eq!(pages("cancel-not-initialize"), [old]);
    assert_eq!(pages("cancel-own-request"), [old, new]);
    assert_eq!(pages("cancel-by-transport"), [new]);
    assert_eq!(pages("message-well-formed"), ["basic/index"]);
    assert_eq!(pages("call-settles"), [""; 0]);
}
