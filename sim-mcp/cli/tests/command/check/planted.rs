//! Correct programs pass, and each mistake that is planted in one is found and blamed on it.

use super::{Specimen, WEB, blames};
use crate::support::size;

#[track_caller]
fn finds(specimen: &Specimen, flags: &str, arguments: &[&str], blame: &str) {
    let summary = specimen.check(&format!("{flags} --json"), arguments).exits(1).json();
    let (found, party) = (blames(&summary), &blame[blame.find(':').unwrap()..]);
    assert!(found.iter().any(|it| it == blame), "{summary:#}");
    assert!(found.iter().all(|it| it.ends_with(party)), "{summary:#}");
}

#[test]
fn correct_programs_pass() {
    let programs = [
        ("notes.py", "server", None, 30),
        ("web-server.mjs", WEB, None, 6),
        ("web_client.py", "client", Some("{url}"), 30),
        ("relay.mjs", "proxy", Some("{server}"), 6),
    ];
    for (name, role, argument, seeds) in programs {
        let Some(specimen) = Specimen::of(name) else { continue };
        let flags = format!("{role} --seeds {}", size(seeds, 300));
        specimen.check(&flags, argument.as_slice()).exits(0);
    }
}

#[test]
fn a_sweep_says_whether_it_tried_each_fault_at_each_place() {
    let Some(server) = Specimen::of("notes.py") else { return };
    let notices = |seeds: &str| {
        let summary = server.check(&format!("server --json --seeds {seeds}"), &[]).exits(0).json();
        summary["notices"].to_string()
    };
    let short = notices("2");
    let (_, advice) = short.split_once("a place; --seeds ").expect(&short);
    assert!(!notices(advice.split(' ').next().unwrap()).contains("not tried: "));
}

#[test]
fn calls_that_share_a_variable_get_a_wrong_answer() {
    let Some(server) = Specimen::of("notes.py") else { return };
    let server = server.with("    word = arguments", "    global word\n    word = arguments");
    finds(&server, "server --seeds 1", &[], "right-answer:server");
}

#[test]
fn a_cancel_that_crosses_the_answer_kills_a_server_and_is_replayed_first_next_time() {
    let Some(server) = Specimen::of("notes.py") else { return };
    let server = server.with("running.get(message", "running.pop(message");
    let server = server.with("await asyncio.sleep(0.2)", "pass");
    finds(&server, "server --seeds 30", &[], "no-crash:server");
    assert!(server.folder.read(".sim-mcp/server-stdio-notes.toml").contains("no-crash:server"));
    server.check("server --seeds 1", &[]).exits(1).prints("a saved case").prints("KeyError");
}

#[test]
fn a_server_that_takes_a_read_for_a_line_dies_of_a_split() {
    let Some(server) = Specimen::of("notes.py") else { return };
    finds(&server.with("readline()", "read(65536)"), "server --seeds 8", &[], "no-crash:server");
}

#[test]
fn a_server_that_leaves_is_blamed_once_for_all_that_follows() {
    for (status, blame) in [(1, "no-crash:server"), (0, "call-completes:server")] {
        let Some(server) = Specimen::of("web-server.mjs") else { return };
        let leave = format!("setTimeout(() => process.exit({status}), 1000); createServer((");
        let ran =
            server.with("createServer((", &leave).check(&format!("{WEB} --seed 0 --json"), &[]);
        let summary = ran.exits(1).json();
        assert_eq!(blames(&summary), [blame]);
        let others = summary["findings"][0]["consequences"].as_array().unwrap();
        assert!(others.iter().all(|it| status == 0 && it["party"] == "server"), "{others:#?}");
    }
}

#[test]
fn a_tool_may_refuse_to_run_twice_at_a_time() {
    let Some(server) = Specimen::of("notes.py") else { return };
    let busy =
        "if running.keys() - {min(running)}: return {'error': {'code': 1, 'message': 'busy'}}";
    let server = server
        .with("await asyncio.sleep(0.2)", &format!("await asyncio.sleep(0.2)\n        {busy}"));
    server.check("server --seeds 20", &[]).exits(0).prints("twice at a time: define");
}

#[test]
fn a_breach_in_a_call_that_only_the_survey_makes_is_reported() {
    let Some(server) = Specimen::of("notes.py") else { return };
    let twice = "'survey' in word and send({'id': 'nobody', 'result': {}}) or text(\"say please\"";
    let server = server.with("text(\"say please\"", twice);
    let ran = server.check("server --all-tools --seeds 1", &[]);
    ran.exits(1).prints("seen in the survey");
}

#[test]
fn a_tool_that_never_answers_is_a_finding_and_no_mistake_of_usage() {
    let Some(server) = Specimen::of("notes.py") else { return };
    let server = server.with("asyncio.sleep(0.2)", "asyncio.Event().wait()");
    finds(&server, "server --seeds 1", &[], "call-completes:server");
}

#[test]
fn a_tool_may_wait_for_ever_if_a_switch_asks_for_it_but_not_because_of_its_text() {
    let server = |condition: &str| {
        let wait =
            format!("    if {condition}: await asyncio.Event().wait()\n    if name == \"define");
        let switch = r#""string"}, "follow": {"type": "boolean"}}"#;
        Some(
            Specimen::of("notes.py")?
                .with(r#""string"}}"#, switch)
                .with("    if name == \"define", &wait),
        )
    };
    let Some(follower) = server("'follow' in arguments") else { return };
    follower.check("server --seeds 30", &[]).exits(0);
    let choker = server("not word.isascii()").unwrap();
    finds(&choker, "server --seeds 30", &[], "call-completes:server");
}

#[test]
fn a_client_that_reads_only_streams_fails_on_a_json_reply() {
    let Some(client) = Specimen::of("web_client.py") else { return };
    let client = client.with("return json.load(response)", "pass");
    finds(&client, "client --seeds 40", &["{url}"], "call-completes:client");
}

#[test]
fn a_client_that_goes_on_waiting_after_a_cut_hangs() {
    let Some(client) = Specimen::of("web_client.py") else { return };
    let client = client.with("sys.exit(", "__import__('threading').Event().wait()  # (");
    finds(&client, "client --seeds 40", &["{url}"], "call-settles:client");
}

#[test]
fn a_proxy_that_outlives_its_child_leaves_the_call_unanswered() {
    let Some(proxy) = Specimen::of("relay.mjs") else { return };
    let proxy = proxy.with("process.stdin.destroy()", "{}");
    finds(&proxy, "proxy --seeds 40", &["{server}"], "call-completes:proxy");
}
