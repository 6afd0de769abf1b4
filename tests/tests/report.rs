//! The HTML report, driven in headless Chromium by `programs/report.mjs`.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use sim_core::time::Instant;
use sim_core::trace::{Event, TracedMessage};
use sim_core::{Finding, Summary, Sweep, ext, report};
use sim_mcp::Revision;
use sim_mcp::harness::Harness;
use sim_mcp::server::{NoStream, Routing, Server};
use sim_mcp::workload::{Action, Workload};
use sim_net::Faults;
use sim_tests::runtime;

const HOSTILE: &str = "</script><img src=x onerror=\"document.title='taken'\"><b>bold</b>\x1b[2J";

fn race() -> Summary {
    Sweep::new().seeds(0..60).run(|| async {
        let server = Server::new().workload_tools().routing(Routing::ServerWide);
        let harness = Harness::new(server.no_stream(NoStream::Drop)).proxy(|it| it.proxy());
        let harness = harness.revision(Revision::V2025_11_25).faults(Faults::timing());
        harness.run(&Workload::new([Action::Sampling])).await;
    })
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
fn the_page_works_in_a_browser() {
    let Some(node) = runtime::node(runtime::NODE, &["playwright-core@1.64.1"]) else { return };
    let Some(chromium) = runtime::on_path(&["chromium", "chromium-browser", "google-chrome"])
    else {
        return;
    };
    let folder = tempfile::tempdir().unwrap();
    let pages =
        [("race", race()), ("hostile", messages(1, HOSTILE)), ("long", messages(100_000, "m"))];
    for (name, summary) in pages {
        let title = if name == "hostile" { HOSTILE } else { name };
        fs::write(folder.path().join(format!("{name}.html")), report::html(title, &summary))
            .unwrap();
    }
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("programs/report.mjs");
    let mut command = Command::new(node.executable());
    command.arg(script).args([node.folder(), &chromium, folder.path()]).arg(HOSTILE);
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}
