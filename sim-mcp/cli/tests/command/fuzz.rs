//! Fuzzes the files that the command reads. Each gives a result or a message, and never a panic.

use std::fs;

use sim_core::Rng;

use crate::support::{FAILING, Folder, example, size};

const WORDS: &str = r#"0 -1 1e99 18446744073709551615 9223372036854775807 4294967296 null true [] {}
    "" "é" "0s" "500years" "-1" "server" "\u0000" [[case]] [[proxy]] [[fault]] [ { " = # ."#;

/// `text` with a word replaced, a line dropped or repeated, or its end cut off.
fn mutate(text: &str, rng: &mut Rng) -> String {
    let mut pick = |count: usize| rng.below(count as u64) as usize;
    let by_line = pick(4) == 0;
    let is_end = |it: char| it == '\n' || !by_line && " ,:[]{}".contains(it);
    let mut parts: Vec<_> = text.split_inclusive(is_end).map(str::to_owned).collect();
    let (index, other) = (pick(parts.len()), parts[pick(parts.len())].clone());
    let words: Vec<_> = WORDS.split_whitespace().collect();
    match pick(12) {
        0 => parts.truncate(index),
        1 => drop(parts.remove(index)),
        2 | 3 => parts.insert(index, other),
        _ => {
            let length = parts[index].trim_end_matches(is_end).len();
            parts[index].replace_range(..length, words[pick(words.len())]);
        }
    }
    parts.concat()
}

fn fuzz(folder: &Folder, file: &str, arguments: &str) {
    let whole = folder.read(file);
    let mut rng = sim_core::block_on(async { Rng::new(file) }).unwrap();
    let mut refused = 0;
    for _ in 0..size(25, 2000) {
        let text = mutate(&whole, &mut rng);
        folder.write(file, &text);
        let ran = folder.sim(arguments);
        let has_panicked = ran.stderr.contains("panicked") || ran.stdout.contains("panic ");
        assert!(matches!(ran.status, Some(0..=3)) && !has_panicked, "{text}\n{ran:?}");
        refused += u32::from(ran.status == Some(2) && ran.stderr.contains(file));
    }
    assert!(refused > 0);
}

#[test]
fn scenario_files() {
    let race = fs::read_to_string(example("sampling-race-warm-pool.toml")).unwrap();
    for scenario in [FAILING, &race] {
        let text = scenario.lines().filter(|line| !line.starts_with('#'));
        fuzz(&Folder::with(Vec::from_iter(text).join("\n")), "s.toml", "run s.toml --seed 0");
    }
}

#[test]
fn regression_files() {
    let folder = Folder::with_example("sampling-race");
    folder.run("--seeds 30 --regressions .").exits(1);
    fuzz(&folder, "s.cases.toml", "run s.toml --regressions . --replay-only");
}

#[test]
fn shards() {
    let folder = Folder::with_example("sampling-race");
    for shard in 0..2 {
        let json = folder.run(&format!("--seeds 30 --shard {shard}/2 --json")).stdout;
        folder.write(&format!("{shard}.json"), json);
    }
    fuzz(&folder, "1.json", "merge 0.json 1.json --report r.html --junit j.xml");
}
