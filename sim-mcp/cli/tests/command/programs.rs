//! Scenarios whose nodes are real programs.

use std::net::TcpListener;
use std::{fs, os};

use sim_tests::runtime;

use crate::support::{BINARY, Folder, Ran, errors, example, size};

const EVERYTHING: [&str; 2] =
    ["@modelcontextprotocol/server-everything@2025.9.25", "@modelcontextprotocol/sdk@1.32.3"];

/// A live run lasts as long as its patience.
const LIVE: &str = "format = 1\nseeds = 1\npatience = '2s'\nprotocol = '2025-11-25'\n";

const INITIALIZE: &str = r#"{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"a","version":"1"}}}"#;

/// Sends `$MESSAGE` to the URL that it is given, and exits 7 if that is answered.
const PYTHON_CLIENT: &str = "
import os, sys, urllib.request as web
headers = {'content-type': 'application/json', 'accept': 'application/json, text/event-stream'}
request = web.Request(sys.argv[1], os.environ['MESSAGE'].encode(), headers)
sys.exit(7 if b'serverInfo' in web.build_opener(web.ProxyHandler({})).open(request).read() else 1)
";

#[test]
fn the_typescript_sdk_and_its_reference_server_lose_the_sampling_request() {
    let Some(node) = runtime::node(runtime::NODE, &EVERYTHING) else { return };
    let folder = Folder::with("");
    for name in ["sampling-race.toml", "sampling-race.cases.toml", "client.mjs"] {
        folder.write(&format!("race/{name}"), fs::read(example("typescript").join(name)).unwrap());
    }
    os::unix::fs::symlink(node.folder().join("node_modules"), folder.path("race/node_modules"))
        .unwrap();
    let flags = size("--regressions race --replay-only", "");
    let mut command = folder.command(&format!("run race/sampling-race.toml --json {flags}"));
    let summary = Ran::of(command.env("PATH", node.path())).exits(1).json();
    let [failure] = errors(&summary)[..] else { panic!("{summary}") };
    assert_eq!([&failure["rule"], &failure["party"]], ["call-completes", "server"], "{failure}");
    assert!((1..=2).contains(&failure["departures"].as_array().unwrap().len()), "{failure}");
    assert!(failure["effects"].to_string().contains("sampling/createMessage"), "{failure}");
}

#[test]
fn a_client_is_given_the_url_as_a_guest_and_live() {
    let Some(python) = runtime::python(runtime::PYTHON, &[]) else { return };
    for (is_live, expected, status) in [(false, 7, 0), (false, 0, 1), (true, 7, 0)] {
        let folder = Folder::with("");
        folder.write("in/client.py", PYTHON_CLIENT);
        let command = format!("[{:?}, 'client.py', '{{url}}']", python.executable());
        let client = format!("command = {command}\nlive = {is_live}\nexit-status = {expected}");
        folder
            .write("in/s.toml", format!("{LIVE}[client]\n{client}\nenv.MESSAGE = '{INITIALIZE}'"));
        let summary = folder.sim("run in/s.toml --json").exits(status).json();
        assert_eq!(summary["sweep"]["live"], is_live);
    }
}

#[test]
fn a_live_proxy_starts_a_live_server() {
    let folder = Folder::with(format!(
        "{LIVE}workload.steps = [{{ do = 'sampling' }}]
         proxy = [{{ command = ['sh', '-c', 'exec {{server}}'], live = true }}]
         server = {{ command = ['{BINARY}', 'serve'], live = true }}"
    ));
    folder.run("--seed 0").exits(0).prints("proxy: -> server: tools/call sampling");
}

#[test]
fn a_live_server_is_reached_at_its_url_unless_the_port_is_taken() {
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let folder = Folder::with(format!(
        "{LIVE}example = [{{ tool = 'echo', arguments.nonce = 'ping', contains = 'ping' }}]
         [server]
         command = ['{BINARY}', 'serve', '--http', '{port}']
         url = 'http://127.0.0.1:{port}/mcp'
         live = true"
    ));
    folder.run("").exits(3).prints("another process listens");
    drop(taken);
    folder.run("--seed 0").exits(0).prints("client: -> server: tools/call echo");
}
