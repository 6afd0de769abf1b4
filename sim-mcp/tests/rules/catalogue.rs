//! The catalogue as a whole.

use std::fs;
use std::path::Path;

use sim_mcp::check::{Source, rules};

/// The source of these tests, without white space.
fn sources() -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/rules");
    let files = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let texts = files.filter(|path| path.is_file()).map(|path| fs::read_to_string(path).unwrap());
    texts.collect::<String>().split_whitespace().collect()
}

#[test]
fn every_judged_rule_has_a_script_that_breaks_it() {
    let sources = sources();
    let is_broken = |id: &str| {
        ["breaks", "warns"].iter().any(|end| sources.contains(&format!(".{end}(\"{id}\",")))
    };
    let judged =
        rules().filter(|rule| rule.impossible().is_none() && rule.source != Source::Outcome);
    let untested: Vec<_> = judged.map(|rule| rule.id).filter(|id| !is_broken(id)).collect();
    assert_eq!(untested, [""; 0]);
}

#[test]
fn the_specification_gives_81_rules_and_few_are_impossible_to_judge() {
    assert_eq!(rules().filter(|rule| matches!(rule.source, Source::Spec(_))).count(), 81);
    assert!(rules().filter(|rule| rule.impossible().is_some()).count() <= 8);
}
