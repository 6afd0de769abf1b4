//! Text, JSON, XML and HTML.

use serde_json::Value;
use sim_core::report::{self, Style};
use sim_core::time::{Instant, sleep};
use sim_core::trace::{Event, TracedMessage};
use sim_core::{Finding, Node, Summary, Sweep, Verdict, ext, note};

use crate::kit::{CUT, DELAY, fail_if_cut, millis, only_failure};

const HOSTILE: &str = "</script><img src=x onerror=alert(1)>&]]>\x1b[2J\u{9b}\u{202e}";

fn send(sent: u64, from: &str, to: &str, label: &str, arrived: Option<Instant>) {
    let mut message = TracedMessage::new(to, label);
    (message.arrived, message.stream, message.body) = (arrived, "main stream".into(), label.into());
    message.headers.push(("x".into(), label.into()));
    ext::annotate(Event::message(Instant::START + millis(sent), from, message));
}

/// The question is lost if `call` overtakes `listen`.
async fn race() {
    let at = |time| Some(Instant::START + millis(time));
    let late = DELAY.duration(millis(1)..=millis(20), || "listen".into()).unwrap_or_default();
    send(0, "client", "server", "listen", Some(Instant::START + millis(1) + late));
    send(2, "client", "server", "call", at(3));
    ext::order(late.as_secs().min(1));
    if late <= millis(2) {
        return send(3, "server", "client", "question", at(4));
    }
    ext::annotate(Event::note(Instant::START + millis(3), "server", "dropped"));
    sleep(millis(60_000)).await;
    send(60_000, "server", "client", "cancel", None);
    Finding::error("answered", "no answer").with_party("server").report();
}

#[test]
fn messages_with_one_label_that_change_order_are_told_apart() {
    let effect = |second_sender| {
        let summary = Sweep::new().seeds(0..10).run(|| async move {
            let at = |time| Instant::START + millis(time);
            let late = DELAY.duration(millis(1)..=millis(20), || "call".into()).unwrap_or_default();
            send(0, "client", "server", "call", Some(at(1) + late));
            send(2, second_sender, "server", "call", Some(at(3)));
            assert!(late <= millis(2));
        });
        only_failure(&summary).effects[0].clone()
    };
    assert!(effect("other").starts_with("server gets call from other before the one from client;"));
    assert!(effect("client").starts_with("server gets call number 2 before number 1;"));
}

#[test]
fn a_failure_is_drawn_and_set_against_the_nearest_passing_run() {
    let summary = Sweep::new().seeds(0..10).replay_command("run it").run(race);
    let failure = only_failure(&summary);
    let effects = [
        "server gets call before listen; in the passing run it is the other way round",
        "in the passing run server sends question to client on the main stream; here it is never sent",
        "only in the failing run, server sends cancel to client on the main stream",
    ];
    assert_eq!(failure.effects, effects);
    let diagram = "
    time      client   server
    0ms         |        |      departure: delay 3ms: listen
    0ms         |----    |      listen
    2ms         |------->|      call
    3ms         |        *      dropped
    4ms         |    --->|      listen arrives after 4ms
    60s         |    ----|      cancel (never arrives)
    60s         |        x      answered: no answer
";
    assert!(summary.to_string().contains(diagram), "{summary}");
    assert_eq!(failure.replay, format!("SIM_SEED={} run it", failure.seed));
}

#[test]
fn a_narrow_window_gets_a_list_and_colour_is_optional() {
    let summary = Sweep::new().seeds(0..10).run(race);
    let mut style = Style::default();
    style.width = 44;
    let text = report::text(&summary, style);
    assert!(text.contains("client -> server: call") && !text.contains('\x1b'));
    assert!(text.lines().all(|line| line.chars().count() <= 44), "{text}");
    style.color = true;
    assert!(report::text(&summary, style).contains("\x1b[1;31mFAILED"));
}

#[test]
fn a_long_run_is_drawn_in_part() {
    let summary = Sweep::new().seeds(0..5).run(|| async {
        let server = Node::new("server");
        (0..100).for_each(note);
        let is_cut = CUT.happens(|| "link".into());
        (0..100).for_each(|step| note(if is_cut { -step } else { step }));
        server.stall(millis(1));
        server.restart();
        assert!(!is_cut);
    });
    let text = summary.to_string();
    assert!(text.contains("... 92 more events") && text.lines().count() < 80, "{text}");
    assert!(text.contains("here main says \"-1\" at 0ns; in the passing run main says \"1\""));
}

fn hostile() -> Summary {
    Sweep::new().seed(0).run(|| async {
        ext::secret("hunter2");
        note(format!("{HOSTILE} hunter2"));
        send(0, HOSTILE, "server", &format!("{HOSTILE} hunter2"), Some(Instant::START));
        let finding = Finding::error(HOSTILE, format!("{HOSTILE}\nFAILED hunter2"));
        finding.with_party(HOSTILE).with_method("hunter2").with_detail(HOSTILE).fail();
    })
}

#[test]
fn a_programs_text_stays_text_and_its_secrets_stay_out() {
    let summary = hostile();
    let (seed, trace) = summary.main_trace().unwrap();
    let (page, xml) = (report::html(HOSTILE, &summary), report::junit(HOSTILE, &summary));
    let plain = [summary.to_string(), report::json(&summary), report::json_lines(seed, trace)];
    for output in plain.iter().chain([&xml]) {
        assert!(!output.contains(['\x1b', '\u{9b}']) && !output.contains("\nFAILED h"), "{output}");
    }
    assert!(!page.contains("<img") && !xml.contains("<img") && !xml.contains("]]>"));
    assert!(plain.iter().chain([&page, &xml]).all(|output| !output.contains("hunter2")));
}

#[test]
fn json_has_the_documented_fields_and_a_trace_reads_back() {
    let summary = Sweep::new().seeds(0..10).run(race);
    let json: Value = serde_json::from_str(&report::json(&summary)).unwrap();
    let (finding, failure) = (&json["findings"][0], only_failure(&summary));
    assert_eq!((&json["format"], &json["seeds"]), (&1.into(), &10.into()));
    assert_eq!((&finding["level"], &finding["party"]), (&"error".into(), &"server".into()));
    assert_eq!(finding["seed"], failure.seed.to_string());
    assert_eq!(finding["departures"][0], "delay 3ms: listen");

    let lines = report::json_lines(7, &failure.trace);
    assert_eq!(lines.lines().next(), Some(r#"{"format":1,"seed":"7"}"#));
    let events = lines.lines().skip(1).map(|line| serde_json::from_str::<Event>(line).unwrap());
    assert_eq!(Vec::from_iter(events), failure.trace);
}

#[test]
fn junit_counts_failures_errors_and_missing_bugs() {
    let counts = |summary: Summary| {
        let xml = report::junit("suite", &summary);
        xml.split_once("tests=").unwrap().1.split_once('>').unwrap().0.replace('"', "")
    };
    let expecting = Sweep::new().expect("answered".parse().unwrap());
    assert_eq!(counts(Sweep::new().run(race)), "2 failures=1 errors=0");
    assert_eq!(counts(expecting.run(race)), "2 failures=0 errors=0");
    assert_eq!(counts(expecting.run(|| async {})), "1 failures=1 errors=0");
    let unsupported = Sweep::new().run(|| async { Finding::unsupported("UDP").fail() });
    assert_eq!(counts(unsupported), "2 failures=0 errors=1");
}

fn shard(shard: &str, seeds: &str) -> String {
    let sweep = Sweep::new().with_flags(&[("shard", shard), ("seeds", seeds)]).unwrap();
    report::json(
        &sweep.run_with(|| 0..3_usize, |link| async move { fail_if_cut(["a", "b", "c"][link]) }),
    )
}

#[test]
fn shards_merge_into_the_unsplit_sweep() {
    let shards = ["2/3", "0/3", "1/3"].map(|name| (name, shard(name, "300")));
    let merged = report::merge(shards.iter().map(|(name, json)| (*name, json.as_str()))).unwrap();
    assert_eq!((merged.verdict(), merged.failures.len()), (Verdict::Failed, 3));
    let whole = shard("0/1", "300").replace(r#"{"index":0,"count":1}"#, "null");
    assert_eq!(report::json(&merged), whole);
}

#[test]
fn merging_notices_a_missing_repeated_foreign_or_damaged_shard() {
    let (first, foreign) = (shard("0/2", "10"), shard("1/2", "11"));
    let problem = |second: Option<&str>| {
        let shards = [("a", &*first)].into_iter().chain(second.map(|json| ("b", json)));
        report::merge(shards).unwrap_err().to_string()
    };
    assert_eq!(problem(None), "merge: shard 1/2 is missing");
    assert_eq!(problem(Some(&first)), "b: shard 0/2 is also in a");
    assert!(problem(Some(&foreign)).starts_with("b: not of the same sweep as a"));
    assert!(problem(Some(&first[..50])).starts_with("b: not the JSON of a sweep"));
    assert!(problem(Some(r#"{"format":2}"#)).starts_with("b: format 2 is unknown"));
    assert!(report::merge([]).is_err());
    let edited = first.replace(r#""live":false"#, r#""live":false,"definition":"1""#);
    assert!(problem(Some(&edited)).ends_with("their scenarios differ"));
}

#[test]
fn a_trace_stops_at_its_limit_and_says_so() {
    let line = "x".repeat(100 << 20);
    let outcome = sim_core::run(0, || async {
        (0..4).for_each(|_| ext::annotate(Event::note(Instant::START, "main", line.clone())));
    });
    assert!(outcome.trace.last().unwrap().to_string().contains("its limit of 256 MiB"));
}
