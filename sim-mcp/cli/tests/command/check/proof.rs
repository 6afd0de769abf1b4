//! Four bugs of published programs. Each shows in one version, and not in a later one.
//!
//! `cargo test` replays their saved cases. The long run also searches for each afresh.

use std::env;
use std::path::PathBuf;

use sim_tests::runtime;

use super::{WEB, blames, check, shared};
use crate::support::{Folder, Ran, errors, size};

const SDK: &str = "@modelcontextprotocol/sdk@1.32.3";
const PYTHON_SDKS: [&str; 2] = ["mcp==1.30.0", "mcp==2.4.1"];

struct Bug {
    flags: String,
    /// Its regression file, without `.toml`.
    saved: &'static str,
    blame: &'static str,
}

impl Bug {
    fn shows_only_in_the_first(&self, commands: [Option<Vec<PathBuf>>; 2]) {
        let [Some(bad), Some(control)] = commands else { return };
        if env::var_os("SIM_MEASURE").is_some() {
            return self.measure(&bad);
        }
        let file = format!("{}.toml", self.saved);
        for (command, is_bad) in [(bad, true), (control, false)] {
            for how in size(&["--replay-only"][..], &["--replay-only", "--seeds 100"]) {
                let folder = Folder::with("");
                if *how == "--replay-only" {
                    let case = std::fs::read(shared("regressions/check").join(&file)).unwrap();
                    folder.write(&format!(".sim-mcp/{file}"), case);
                }
                let summary =
                    check(&folder, &format!("{} {how} --json", self.flags), &command).json();
                let shows = blames(&summary).iter().any(|blame| blame == self.blame);
                assert_eq!(shows, is_bad, "{command:?} {how}: {summary:#}");
                // A control that never met the fault would prove nothing.
                assert!(*how != "--replay-only" || summary["replayed"] == 1, "{summary:#}");
            }
        }
    }

    /// Prints the JSON of the sweep that `.ci/measure.py` asks for, without other findings.
    fn measure(&self, command: &[PathBuf]) {
        let folder = Folder::with("");
        let mut check = folder.command(&format!("check {} --json --", self.flags));
        let steering = env::vars().filter(|(name, _)| name.starts_with("SIM_"));
        let mut summary = Ran::of(check.args(command).envs(steering)).json();
        let errors = errors(&summary).into_iter().zip(blames(&summary));
        let ours = errors.filter(|(_, blame)| blame == self.blame).map(|(error, _)| error.clone());
        summary["findings"] = ours.collect();
        println!("{summary}");
    }
}

fn python(sdk: &str, script: &str, arguments: &str) -> Option<Vec<PathBuf>> {
    let python = runtime::python(runtime::PYTHON, &[sdk])?;
    let start = [python.executable().into(), shared("programs").join(script)];
    Some(start.into_iter().chain(arguments.split_whitespace().map(PathBuf::from)).collect())
}

fn node(packages: &[&str], script: &str, arguments: &str) -> Option<Vec<PathBuf>> {
    let node = runtime::node(runtime::NODE, packages)?;
    let start = ["env".into(), "PORT=3001".into(), node.executable().into(), node.script(script)];
    Some(start.into_iter().chain(arguments.split_whitespace().map(PathBuf::from)).collect())
}

#[test]
fn a_server_drops_a_sampling_request_that_beats_the_standalone_stream() {
    let flags = format!("{WEB} --tool sampleLLM");
    let saved = "server-http-mcp-server-everything";
    let bug = Bug { flags, saved, blame: "call-completes:server" };
    bug.shows_only_in_the_first(["2025.9.25", "2025.11.25"].map(|version| {
        let package = format!("@modelcontextprotocol/server-everything@{version}");
        node(&[&package, SDK], "mcp-server-everything", "streamableHttp")
    }));
}

#[test]
fn a_server_dies_of_a_cancel_in_flight() {
    let flags = "server --tool threaded".into();
    let bug = Bug { flags, saved: "server-stdio-work_server", blame: "no-crash:server" };
    bug.shows_only_in_the_first(PYTHON_SDKS.map(|sdk| python(sdk, "work_server.py", "")));
}

#[test]
fn a_client_hangs_when_a_response_ends_after_its_headers() {
    let flags = "client".into();
    let bug = Bug { flags, saved: "client-http-http_client", blame: "call-settles:client" };
    let client = |sdk| python(sdk, "http_client.py", "{url} test_simple_text");
    bug.shows_only_in_the_first(PYTHON_SDKS.map(client));
}

#[test]
fn a_proxy_does_not_tell_of_the_death_of_its_child() {
    let flags = "proxy --url http://localhost:8000/mcp".into();
    let bug = Bug { flags, saved: "proxy-http-supergateway", blame: "proxy-fails-pending:proxy" };
    let arguments = "--stdio {server} --outputTransport streamableHttp --port 8000";
    let packages = ["supergateway@3.4.3", "supergateway@4.0.0"];
    bug.shows_only_in_the_first(packages.map(|it| node(&[it], "supergateway", arguments)));
}
