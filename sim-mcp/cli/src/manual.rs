//! Tests that the README and the manual fit the command.

use std::fs;
use std::path::{Path, PathBuf};

use clap::Parser;

use crate::scenario::ScenarioFile;
use crate::{Cli, rules};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn pages() -> impl Iterator<Item = (PathBuf, String)> {
    let folders = ["", "docs", "docs/recipes"].map(|it| fs::read_dir(root().join(it)).unwrap());
    let files = folders.into_iter().flatten().map(|entry| entry.unwrap().path());
    let pages = files.filter(|path| path.extension() == Some("md".as_ref()));
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
}

fn blocks(language: &str) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for (path, text) in pages() {
        for rest in text.split(&format!("```{language}\n")).skip(1) {
            found.push((path.clone(), rest.split("```").next().unwrap().into()));
        }
    }
    found
}

#[test]
fn each_command_is_accepted() {
    let mut count = 0;
    for (path, block) in blocks("sh") {
        for line in block.replace("\\\n", " ").lines() {
            let words = shlex::split(line).unwrap_or_default().into_iter();
            let words = words.skip_while(|word| word.contains('='));
            let is_ours = |word: &String| !["|", ">", "&&", "||"].contains(&word.as_str());
            let words = Vec::from_iter(words.take_while(is_ours));
            if words.first().is_some_and(|word| word == "sim-mcp") {
                let error = Cli::try_parse_from(words).err().filter(clap::Error::use_stderr);
                assert!(error.is_none(), "{path:?}: {line}\n{}", error.unwrap());
                count += 1;
            }
        }
    }
    assert!(count > 20, "{count}");
}

#[test]
fn each_scenario_and_regression_file_is_read() {
    let (cases, scenarios): (Vec<_>, Vec<_>) =
        blocks("toml").into_iter().partition(|(_, text)| text.contains("[[case]]"));
    assert!(!cases.is_empty() && !scenarios.is_empty());
    for (path, text) in scenarios {
        // Most pages show only the tables that they describe.
        let version = if text.starts_with("format = 1") { "" } else { "format = 1\n" };
        let text = format!("{version}{text}");
        assert_eq!(ScenarioFile::parse(&path, &text).err().map(|error| error.message), None);
    }
    for (path, text) in cases {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, text).unwrap();
        let error = sim_core::Sweep::new().regressions(&file).err();
        assert!(error.is_none(), "{path:?}: {error:?}");
    }
}

#[test]
fn each_link_leads_to_a_file() {
    for (path, text) in pages() {
        let targets = text.split("](").skip(1).filter_map(|rest| rest.split([')', '#']).next());
        for target in targets.filter(|it| !it.contains("://") && !it.contains(' ')) {
            assert!(path.parent().unwrap().join(target).exists(), "{path:?}: {target}");
        }
    }
}

#[test]
fn the_reference_lists_the_rules() {
    let path = root().join("docs/rules.md");
    if std::env::var_os("SIM_TEST_BLESS").is_some() {
        fs::write(&path, rules::reference()).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == rules::reference(), "set SIM_TEST_BLESS=1");
}
