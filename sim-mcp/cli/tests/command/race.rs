//! The sampling race of `examples/scenarios`, found, shrunk and replayed.

use std::fs;

use serde_json::Value;

use crate::support::{BINARY, Folder, Ran, errors, example, size};

const VARIANTS: [&str; 4] =
    ["sampling-race", "sampling-race-direct", "sampling-race-warm-pool", "sampling-race-fixed"];

fn digest(summary: &Value) -> u64 {
    u64::from_str_radix(summary["digest"].as_str().unwrap(), 16).unwrap()
}

#[test]
fn the_demo_finds_the_race_and_its_command_replays_it() {
    let folder = Folder::with("");
    let demo = Ran::of(folder.command("demo").env("SIM_SEEDS", size("30", "200"))).exits(0);
    let demo = demo.prints("FAILED    call-completes (server)").prints("dropped: no stream");
    let replay = demo.stdout.lines().filter_map(|line| line.strip_prefix("  replay")).next_back();
    let again = Ran::of(folder.start("sh").args(["-c", replay.unwrap()]));
    again.exits(1).prints("trace of seed").prints("call-completes (server)");
}

#[test]
fn the_demo_fails_if_it_does_not_find_the_race() {
    let calm = Ran::of(Folder::with("").command("demo").env("SIM_SEEDS", "1"));
    calm.exits(1).prints("The demo failed");
}

#[test]
fn the_variants_differ_only_in_topology_pool_and_routing() {
    let rest = |name| {
        let text = fs::read_to_string(example(&format!("{name}.toml"))).unwrap();
        let mut table: toml::Table = text.parse().unwrap();
        table.remove("proxy");
        table["server"].as_table_mut().unwrap().remove("routing");
        table
    };
    assert!(VARIANTS.iter().all(|name| rest(name) == rest(&VARIANTS[0])));
    assert!(!rest(&VARIANTS[0]).contains_key("expect"));
    let race = fs::read_to_string(example("sampling-race.toml")).unwrap();
    assert_eq!(race, include_str!("../../src/demo.toml"));
}

#[test]
fn a_cold_proxy_widens_the_window_and_a_warm_pool_does_not_close_it() {
    let failed = |name| {
        let summary = Folder::with_example(name).json(size("--seeds 200", "--seeds 2000"));
        assert!(errors(&summary).iter().all(|error| error["rule"] == "call-completes"));
        summary["failed"].as_u64().unwrap()
    };
    let (cold, direct, warm) = (failed(VARIANTS[0]), failed(VARIANTS[1]), failed(VARIANTS[2]));
    println!("cold proxy {cold}, direct {direct}, warm pool {warm}");
    assert!(cold > warm && warm > 0 && cold > direct, "{cold} {direct} {warm}");
}

#[test]
fn the_fix_has_no_finding() {
    let fixed = Folder::with_example("sampling-race-fixed");
    let summary = fixed.run(size("--json --seeds 100", "--json --seeds 20000")).exits(0).json();
    assert_eq!(summary["findings"], Value::Array(Vec::new()));
}

#[test]
fn every_failing_seed_shrinks_to_one_call_and_two_departures() {
    let (race, wanted) = (Folder::with_example("sampling-race"), size(3, 50));
    let summaries = (0..2000).map(|seed| race.json(&format!("--seed {seed}")));
    let failures: Vec<_> = summaries.filter(|it| it["failed"] == 1).take(wanted).collect();
    assert_eq!(failures.len(), wanted);
    for failure in failures.iter().map(|summary| errors(summary)[0]) {
        assert_eq!(failure["input"], "[Sampling]", "{failure}");
        assert!((1..=2).contains(&failure["departures"].as_array().unwrap().len()), "{failure}");
    }
}

/// A sweep's digest is the sum of those of its seeds.
#[test]
fn a_seed_has_one_digest_alone_and_on_any_number_of_jobs() {
    let (fixed, seeds) = (Folder::with_example("sampling-race-fixed"), size(10..18, 0..300));
    let alone = seeds.clone().map(|seed| digest(&fixed.json(&format!("--seed {seed}"))));
    let sum = alone.fold(0, u64::wrapping_add);
    for flags in ["--jobs 1", "--jobs 2 --twice"] {
        assert_eq!(digest(&fixed.json(&format!("--seeds {seeds:?} {flags}"))), sum, "{flags}");
    }
}

/// After a change to what seeds mean, `SIM_TEST_BLESS=1` writes the file anew.
#[test]
fn golden_digests_hold_in_every_build() {
    let stock = Folder::with("format = 1\n[[proxy]]\n");
    let folders = VARIANTS.map(|name| (name, Folder::with_example(name)));
    let lines = folders.iter().map(|(name, folder)| (*name, folder)).chain([("stock", &stock)]);
    let lines = lines.map(|(name, it)| format!("{:016x} {name}\n", digest(&it.json("--seeds 20"))));
    let digests: String = lines.collect();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/command/digests.txt");
    if std::env::var_os("SIM_TEST_BLESS").is_some() {
        fs::write(path, &digests).unwrap();
    }
    assert_eq!(digests, fs::read_to_string(path).unwrap(), "if meant, set SIM_TEST_BLESS=1");
}

#[test]
fn shards_merge_into_the_unsplit_sweep() {
    let (race, seeds) = (Folder::with_example("sampling-race"), size(30, 2000));
    for index in 0..3 {
        let shard = race.run(&format!("--seeds {seeds} --json --shard={index}/3 --jobs 1"));
        race.write(&format!("{index}.json"), shard.stdout);
    }
    let whole = race.json(&format!("--seeds {seeds}"));
    let merged = race.sim("merge 2.json 0.json 1.json --json").exits(1).json();
    for field in ["verdict", "seeds", "failed", "digest", "findings"] {
        assert_eq!(merged[field], whole[field], "{field}");
    }
    race.sim("merge 0.json 1.json").exits(2).complains("shard 2/3 is missing");
    race.sim("merge 0.json 0.json").exits(2).complains("shard 0/3 is also in 0.json");
    race.sim("merge s.toml").exits(2).complains("s.toml: not the JSON of a sweep");
}

#[test]
fn the_replay_command_survives_an_awkward_file_name() {
    let (race, name) = (Folder::with_example("sampling-race"), "it's a\n$(race).toml");
    race.write(name, race.read("s.toml"));
    let found = Ran::of(race.start(BINARY).args(["run", name, "--seeds", "30", "--json"])).json();
    let failure = errors(&found)[0];
    let replay = format!("{} --json", failure["replay"].as_str().unwrap());
    assert_eq!(replay.lines().count(), 1);
    let again = Ran::of(race.start("sh").args(["-c", &replay])).exits(1).json();
    assert_eq!(again["seeds"], 1);
    assert_eq!(errors(&again)[0]["departures"], failure["departures"]);
}
