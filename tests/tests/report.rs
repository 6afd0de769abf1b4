//! The HTML report, driven in headless Chromium by `programs/report.mjs`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use serde_json::json;
use sim_core::time::Instant;
use sim_core::trace::{Event, TracedMessage};
use sim_core::{Finding, Summary, Sweep, Verdict, ext, report};
use sim_mcp::Revision;
use sim_mcp::harness::Harness;
use sim_mcp::scenario::{Calls, Component, NoPrograms, Scenario, ServerOptions};
use sim_mcp::server::{NoStream, Routing, Server};
use sim_mcp::survey::Tools;
use sim_mcp::workload::{Action, Workload};
use sim_net::Faults;
use sim_tests::runtime;

const HOSTILE: &str = "</script><img src=x onerror=\"document.title='taken'\"><b>bold</b>\x1b[2J";

/// The sampling race. It breaks `call-completes`, and as a consequence `cancel-own-request`.
fn race(sweep: Sweep) -> Summary {
    sweep.replay_command("sim-mcp run race.toml").run(|| async {
        let server = Server::new().workload_tools().routing(Routing::ServerWide);
        let harness = Harness::new(server.no_stream(NoStream::Drop)).proxy(|it| it.proxy());
        let harness = harness.revision(Revision::V2025_11_25).faults(Faults::timing());
        harness.run(&Workload::new([Action::Sampling])).await;
    })
}

fn expecting(bugs: &[&str]) -> Sweep {
    bugs.iter().map(|bug| bug.parse().unwrap()).fold(Sweep::new().seeds(0..20), Sweep::expect)
}

fn merged() -> Summary {
    let shard = |part| race(Sweep::new().with_flags(&[("seeds", "20"), ("shard", part)]).unwrap());
    let shards = ["0/2", "1/2"].map(|part| (part, report::json(&shard(part))));
    report::merge(shards.iter().map(|(part, json)| (*part, json.as_str()))).unwrap()
}

/// A survey of our own server, with a rule silenced.
fn passing() -> Summary {
    let mut scenario = Scenario::default();
    let mut server = ServerOptions::default();
    // Among these tools, some are not read-only and one always fails.
    server.conformance_fixtures = true;
    (scenario.server, scenario.calls) =
        (Component::Ours(server), Calls::Surveyed(Tools::read_only()));
    scenario.revision = Some(Revision::V2025_11_25);
    scenario.allow.push("response-once".into());
    let mut summary = scenario.run(Sweep::new().seeds(0..2), &NoPrograms).unwrap().summary;
    summary.notices.push(HOSTILE.into());
    summary
}

/// A suite that fails only for what it did not test.
fn suite() -> Summary {
    let mut summary = Sweep::new().seeds(0..1).run(|| async {});
    summary.untested.push("a saved case no longer applies".into());
    let tests = json!([
        { "id": "test_add", "status": "steady", "seeds": 1 },
        { "id": "test_udp", "status": "not-simulated", "reason": "it uses UDP", "seeds": 0 },
    ]);
    summary.extra.insert("tests".into(), tests);
    summary
}

/// A failure with `count` messages, all of whose text is `text`.
fn messages(count: u64, text: &str) -> Summary {
    Sweep::new().seeds(0..1).run(|| async {
        for index in 0..count {
            let sent = Instant::START + Duration::from_millis(index);
            let mut message = TracedMessage::new(text, format!("{text} {index}"));
            (message.arrived, message.stream) = (Some(sent), format!("{text} {}", index % 4));
            (message.body, message.headers) = (text.into(), vec![(text.into(), text.into())]);
            ext::annotate(Event::message(sent, "client", message));
        }
        Finding::error(text, text).with_party(text).with_detail(text).report();
    })
}

#[test]
fn an_expected_bug_that_shows_as_a_consequence_is_not_missing() {
    let summary = race(expecting(&["call-completes", "cancel-own-request:server"]));
    assert!(summary.failures.iter().all(|it| it.finding.rule == "call-completes"), "{summary}");
    assert_eq!((summary.verdict(), summary.missing.len()), (Verdict::Passed, 0), "{summary}");
    let other_party = race(expecting(&["call-completes", "cancel-own-request:client"]));
    assert_eq!((other_party.verdict(), other_party.missing.len()), (Verdict::Failed, 1));
}

#[test]
fn the_page_works_in_a_browser() {
    let Some(node) = runtime::node(runtime::NODE, &["playwright-core@1.64.1"]) else { return };
    let Some(chromium) = runtime::on_path(&["chromium", "chromium-browser", "google-chrome"])
    else {
        return;
    };
    // The pages stay there, for whoever works on their looks.
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("report");
    fs::create_dir_all(&folder).unwrap();
    let pages = [
        ("race", race(expecting(&[]))),
        ("expected", race(expecting(&["call-completes"]))),
        ("missing", race(expecting(&["call-completes", "no-crash"]))),
        ("live", race(expecting(&[]).live(3))),
        ("merged", merged()),
        ("passing", passing()),
        ("suite", suite()),
        ("hostile", messages(1, HOSTILE)),
        ("long", messages(100_000, "m")),
    ];
    for (name, summary) in pages {
        let title = if name == "hostile" { HOSTILE } else { name };
        fs::write(folder.join(format!("{name}.html")), report::html(title, &summary)).unwrap();
    }
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("programs/report.mjs");
    let mut command = Command::new(node.executable());
    command.arg(script).args([node.folder(), &chromium, &folder]).arg(HOSTILE);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
