//! Files that a released version saved still open, and their cases still replay.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use serde_json::Value;
use sim_tests::runtime;

use crate::support::{Folder, Ran, errors};

const REPLAY: &str = "--replay-only --regressions . --json";

/// A copy of the files of 70bf7f1, so that nothing can write to them.
fn saved_files() -> Folder {
    let folder = Folder::with("");
    let saved = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/released/70bf7f1");
    for entry in fs::read_dir(saved).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), folder.path(entry.file_name().to_str().unwrap())).unwrap();
    }
    folder
}

/// Runs the command where `python3` is our pinned Python.
fn with_python(folder: &Folder, arguments: &str) -> Option<Ran> {
    let python = runtime::python(runtime::PYTHON, &[])?;
    Some(Ran::of(folder.command(arguments).env("PATH", python.path())))
}

/// Every case in `file` was replayed, and broke the rule that it was saved for, by the same party.
/// A newer rule may head the finding.
#[track_caller]
fn assert_replayed(folder: &Folder, file: &str, summary: &Value) {
    let saved: toml::Table = folder.read(file).parse().unwrap();
    let cases = saved["case"].as_array().unwrap();
    assert_eq!(summary["replayed"], cases.len(), "{summary:#}");
    for case in cases {
        let key: Vec<_> = case["finding"].as_str().unwrap().split(':').collect();
        let shows_the_bug = |finding: &Value| {
            let mut breaches = finding["consequences"].as_array().unwrap().iter().chain([finding]);
            finding["party"] == key[1] && breaches.any(|breach| breach["rule"] == key[0])
        };
        assert!(errors(summary).into_iter().any(shows_the_bug), "no {key:?} in {summary:#}");
    }
}

/// The path and the JSON type of every value under `value`, other than null.
fn fields(path: &str, value: &Value) -> BTreeSet<String> {
    let leaf = |kind: &str| BTreeSet::from([format!("{path}: {kind}")]);
    match value {
        Value::Null => BTreeSet::new(),
        Value::Bool(_) => leaf("boolean"),
        Value::Number(_) => leaf("number"),
        Value::String(_) => leaf("string"),
        Value::Array(items) => {
            items.iter().flat_map(|item| fields(&format!("{path}[]"), item)).collect()
        }
        // Its keys are the names of faults and rules, which are data.
        Value::Object(_) if path.ends_with(".exercised.runs") => leaf("object"),
        Value::Object(members) => {
            members.iter().flat_map(|(name, it)| fields(&format!("{path}.{name}"), it)).collect()
        }
    }
}

#[track_caller]
fn assert_no_field_is_gone(old: &BTreeSet<String>, new: &BTreeSet<String>) {
    let gone: Vec<_> = old.difference(new).collect();
    assert!(gone.is_empty(), "these fields are gone, or have another type: {gone:#?}");
}

#[test]
fn cases_of_check_fail_on_the_bug_and_pass_on_its_fix() {
    let folder = saved_files();
    for (role, upstream) in [("server", ""), ("client", "{server}"), ("proxy", "{server}")] {
        let check = format!("check {role} {REPLAY} -- python3 {role}.py {upstream}");
        let Some(broken) = with_python(&folder, &check) else { return };
        let summary = broken.exits(1).json();
        assert_replayed(&folder, &format!("{role}-stdio-{role}.toml"), &summary);

        let fixed = with_python(&folder, &format!("{check} fixed")).unwrap().exits(0);
        assert_eq!(fixed.json()["replayed"], summary["replayed"]);
        assert!(!fixed.stdout.contains("no longer applies"), "{}", fixed.stdout);
    }
}

#[test]
fn cases_of_run_replay_with_their_workloads() {
    let folder = saved_files();
    for name in ["race", "examples"] {
        let Some(ran) = with_python(&folder, &format!("run {name}.toml {REPLAY}")) else { return };
        assert_replayed(&folder, &format!("{name}.cases.toml"), &ran.exits(1).json());
    }
}

#[test]
fn a_scenario_with_every_table_still_passes() {
    let summary = saved_files().sim("run every-table.toml --json").exits(0).json();
    assert_eq!(summary["seeds"], 3);
}

#[test]
fn saved_shards_merge_into_the_same_summary() {
    let folder = saved_files();
    let old: Value = serde_json::from_str(&folder.read("merged.json")).unwrap();
    let new = folder.sim("merge shard-0.json shard-1.json --json").exits(1).json();
    for field in ["verdict", "seeds", "failed", "digest"] {
        assert_eq!(new[field], old[field], "{field}");
    }
    for field in ["rule", "party", "message", "count", "seed", "case", "replay"] {
        assert_eq!(new["findings"][0][field], old["findings"][0][field], "{field}");
    }
}

#[test]
fn a_summary_keeps_every_field() {
    let folder = saved_files();
    let old = serde_json::from_str(&folder.read("merged.json")).unwrap();
    let new = folder.sim("run race.toml --seeds 20 --json").exits(1).json();
    assert_no_field_is_gone(&fields("", &old), &fields("", &new));
}

#[test]
fn a_trace_keeps_every_field() {
    let folder = saved_files();
    folder.sim(&format!("run race.toml {REPLAY} --trace new.jsonl")).exits(1);
    let [old, new] = ["race.jsonl", "new.jsonl"].map(|name| {
        let trace = folder.read(name);
        let events = trace.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        events.flat_map(|event| fields(event["type"].as_str().unwrap_or("head"), &event)).collect()
    });
    assert_no_field_is_gone(&old, &new);
}
