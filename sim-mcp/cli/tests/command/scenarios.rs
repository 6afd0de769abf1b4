//! What each part of a scenario does to a run.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::support::{FAILING, Folder, errors, example};

const ECHO: &str = "workload.steps = [{ do = 'echo' }]";

/// The messages of a scenario's calm run, which must pass.
fn messages(scenario: &str) -> Vec<Value> {
    let folder = Folder::with(format!("format = 1\nprotocol = '2025-11-25'\n{scenario}"));
    folder.run("--seed 0 --trace t.jsonl").exits(0);
    let trace = folder.read("t.jsonl");
    let events = trace.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    events.filter(|event| event["type"] == "message").collect()
}

/// Who sent a message whose label starts so to whom.
fn hops(messages: &[Value], label: &str) -> BTreeSet<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let sent = messages.iter().filter(|message| text(&message["label"]).starts_with(label));
    sent.map(|message| format!("{}>{}", text(&message["node"]), text(&message["to"]))).collect()
}

fn has_header(messages: &[Value], name: &str, value: &str) -> bool {
    let mut headers = messages.iter().flat_map(|message| message["headers"].as_array().unwrap());
    headers.any(|header| header[0] == name && header[1] == value)
}

#[test]
fn proxies_are_chained_in_the_order_of_the_file() {
    let chain = "proxy = [{ stdio = true }, { standby = 1, headers.x-key = 'k' }, { buffer = 0 }]";
    let messages = messages(&format!("{ECHO}\n{chain}\nserver.stdio = true"));
    let wanted = ["client>proxy", "proxy2>proxy3", "proxy3>server", "proxy>proxy2"];
    assert_eq!(Vec::from_iter(hops(&messages, "tools/call")), wanted);
    assert!(has_header(&messages, "x-key", "k"));
}

#[test]
fn clients_are_spread_over_replicas() {
    let steps = "workload.steps = [{ do = 'echo' }, { do = 'echo', client = 2 }]";
    let messages =
        messages(&format!("{steps}\nproxy = [{{ sticky = true }}]\nserver.replicas = 2"));
    let wanted = ["client-2>proxy", "client>proxy", "proxy>server", "proxy>server-2"];
    assert_eq!(Vec::from_iter(hops(&messages, "tools/call")), wanted);
}

#[test]
fn options_reach_the_client_and_the_server() {
    let client = "standalone-stream = 'never', headers.x-key = 'k', close-timeout = '1s'";
    let server = "replies = 'json', revisions = ['2025-11-25'], request-timeout = '1s'";
    let messages = messages(&format!("{ECHO}\nclient = {{ {client} }}\nserver = {{ {server} }}"));
    assert!(hops(&messages, "GET").is_empty() && has_header(&messages, "x-key", "k"));
    assert!(!has_header(&messages, "content-type", "text/event-stream"));
    let impatient = Folder::with(format!("{FAILING}client.timeout = '50s'"));
    impatient.run("").exits(1).prints("timed out after 50s");
}

#[test]
fn a_link_has_its_latency_and_follows_its_script() {
    let arrival = |link: &str| {
        let link = format!("{ECHO}\n[[link]]\nbetween = ['client', 'server']\n{link}");
        let messages = messages(&link);
        let first = messages.iter().find(|message| message["label"] == "initialize").unwrap();
        first["arrived"].as_u64().unwrap() / 1_000_000_000
    };
    assert_eq!(arrival(""), 0);
    assert_eq!(arrival("slow-dns = '3s'"), 3);
    assert!(arrival("latency = '2s'") > arrival("latency = '2s'\none-way = true"));
    for (start, end) in [("hold", "release"), ("partition", "repair")] {
        let script = format!("[{{ at = '7s', do = '{end}' }}, {{ at = '0s', do = '{start}' }}]");
        assert_eq!(arrival(&format!("script = {script}")), 7, "{start}");
    }
}

#[test]
fn a_scripted_break_is_no_false_alarm() {
    for action in ["cut", "refuse", "black-hole", "partition"] {
        let folder = Folder::with(format!(
            "format = 1
             workload.steps = [{{ do.silent = '2s' }}, {{ do = 'reconnect' }}, {{ do = 'echo' }}]
             [[link]]
             between = ['server', 'client']
             script = [{{ at = '1s', do = '{action}' }}, {{ at = '5m', do = 'repair' }}]"
        ));
        let broken = folder.run("--seed 0 --json").exits(0).json();
        folder.write("s.toml", folder.read("s.toml").replace(action, "repair"));
        assert_ne!(broken["digest"], folder.json("--seed 0")["digest"], "{action}");
    }
}

#[test]
fn seeds_inject_only_the_faults_that_are_on() {
    let injected = |faults: &str| {
        let summary = Folder::with(format!("format = 1\nseeds = 25\n{ECHO}\n{faults}")).json("");
        let kinds = summary["exercised"]["runs"]["faults"].as_object().cloned();
        kinds.unwrap_or_default().into_iter().map(|(kind, _)| kind).collect::<Vec<_>>()
    };
    assert_eq!(injected("faults.seeded = []"), [""; 0]);
    let split =
        "faults = { seeded = ['split', 'merge'], without = ['merge'], longest-delay = '1s' }";
    assert_eq!(injected(split), ["split"]);
    let link = "link = [{ between = ['client', 'server'], seeded = ['slow-dns'] }]";
    assert_eq!(injected(&format!("faults.seeded = []\n{link}")), ["slow-dns"]);
}

#[test]
fn an_example_judges_its_answer() {
    let scenario = |wanted: &str| {
        let call = "tool = 'echo'\narguments.nonce = 'ping {nonce}'\ntakes = '1s'";
        let workload = "workload = { kinds = ['example'], steps = 1 }";
        format!("format = 1\nseeds = 3\n{workload}\n[[example]]\n{call}\ncontains = '{wanted}'")
    };
    Folder::with(scenario("ping")).run("").exits(0);
    let wrong = Folder::with(scenario("pong")).json("");
    assert_eq!(errors(&wrong)[0]["rule"], "right-answer");
}

#[test]
fn a_file_sets_expectations_and_rules() {
    let expecting = format!("{FAILING}expect = ['call-completes:server']\n");
    Folder::with(&expecting).run("").exits(0).prints("EXPECTED");
    let fixed = expecting.replace("server-wide", "call-stream");
    Folder::with(fixed).run("").exits(1).prints("did not show");
    let warns = FAILING.replace("when.http = 'GET'", "when.method = 'tools/call'");
    let strict = format!("{warns}deny = ['warnings']\n");
    Folder::with(&strict).run("").exits(1);
    Folder::with(format!("{strict}allow = ['get-stream-unrelated']")).run("").exits(0);
}

#[test]
fn the_manuals_scenario_passes() {
    let manual = std::fs::read_to_string(example("../../docs/scenarios.md")).unwrap();
    let scenario = manual.split("```").nth(1).and_then(|block| block.strip_prefix("toml"));
    Folder::with(scenario.unwrap()).run("--seeds 10").exits(0);
}
