//! `--record`, against a real server of ours on loopback.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use base64::Engine;

use super::{CHECK, FETCHER, plain_python, statuses};
use crate::support::Ran;

#[test]
fn a_recording_of_a_real_tls_server_replays_and_holds_no_credential() {
    let Some(project) = plain_python() else { return };
    let pem = |name, der: &[u8]| {
        let text = base64::prelude::BASE64_STANDARD.encode(der);
        format!("-----BEGIN {name}-----\n{text}\n-----END {name}-----\n")
    };
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let certificate = pem("CERTIFICATE", identity.cert.der());
    project.folder.write("real.pem", &certificate);
    project
        .folder
        .write("key.pem", certificate + &pem("PRIVATE KEY", &identity.signing_key.serialize_der()));
    let mut real =
        project.shell("python payments.py 0 key.pem").stdout(Stdio::piped()).spawn().unwrap();
    let port = BufReader::new(real.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let check = |flags: &str| {
        let (origin, token) = (format!("https://localhost:{port}"), "--env SHOP_TOKEN=token-value");
        let line = format!("{CHECK} {token} --api {origin}{flags} {FETCHER} {origin}/tea urllib");
        Ran::of(project.shell(&line).env("SSL_CERT_FILE", "real.pem").env("NO_PROXY", "*"))
    };
    let recorded = check(" --record tea.har");
    real.kill().unwrap();
    real.wait().unwrap();
    recorded.exits(0).complains("REAL requests").prints("recorded 1 request");
    let har = project.folder.read("tea.har");
    assert!(har.contains("/tea?api_key=[redacted]&page=2") && !har.contains("-value"), "{har}");
    assert_eq!(statuses(&check("=tea.har --seeds 2 --json").exits(0).json()), ["tested"]);
}

#[test]
fn a_recording_says_what_it_lacks_and_is_not_saved_if_it_is_empty() {
    let Some(project) = plain_python() else { return };
    let tools = r#"
def with_pay():
    return urllib.request.urlopen(URL, b"{}", timeout=5).read().decode()
def with_elsewhere():
    return urllib.request.urlopen("http://elsewhere.example.com", timeout=5).read().decode()
def answer("#;
    project
        .folder
        .write("fetcher.py", project.folder.read("fetcher.py").replace("def answer(", tools));
    let mut real = project.shell("python payments.py 0").stdout(Stdio::piped()).spawn().unwrap();
    let port = BufReader::new(real.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let record = |file: &str, tools: &str| {
        let origin = format!("http://127.0.0.1:{port}");
        let line = format!("{CHECK} --api {origin} --record {file} {FETCHER} {origin} {tools}");
        Ran::of(project.shell(&line).env("NO_PROXY", "*"))
    };
    let recorded = record("some.har", "urllib pay elsewhere");
    real.kill().unwrap();
    real.wait().unwrap();
    let recorded = recorded.exits(0).prints("recorded 2 requests");
    recorded.prints("elsewhere.example.com was tried").prints("it failed with");
    let before = project.folder.read("some.har");
    record("some.har", "urllib").exits(2).complains("no request got a reply");
    assert_eq!(project.folder.read("some.har"), before);
}

#[test]
fn mistakes_are_named_before_anything_is_sent() {
    let Some(project) = plain_python() else { return };
    project.folder.write("mine.har", "not a recording");
    for (flags, tools, complaint) in [
        ("--record fetcher.py", "urllib", "ends in .har"),
        ("--record mine.har", "urllib", "an earlier recording"),
        ("--record absent/a.har", "urllib", "its folder does not exist"),
        ("--record a.har --tool other", "urllib", "other"),
    ] {
        let origin = "http://localhost:9001";
        let line = format!("{CHECK} --api {origin} {flags} {FETCHER} {origin} {tools}");
        project.run(&line).exits(2).complains(complaint);
    }
    let of_client = "--api http://localhost:9001 --record a.har -- python fetcher.py {url}";
    project.run(&format!("sim-mcp check client {of_client}")).exits(2).complains("are recorded");
    let replayed = "--api https://example.com=pages.har --record a.har";
    project.run(&format!("{CHECK} {replayed} {FETCHER} a")).exits(2).complains("name an origin");
}
