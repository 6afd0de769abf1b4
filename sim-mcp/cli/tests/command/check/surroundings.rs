//! What a program is given besides its command: the date and variables, which may be secret.

use sim_tests::runtime;

use super::blames;
use crate::support::{Folder, Ran};

/// Writes its variables to every stream that we show, and then breaks the protocol with them.
const TELLER: &str = "
import json, os, sys
told = json.dumps({name: value for name, value in os.environ.items() if name.startswith('MY_')})
print(told, sys.argv, file=sys.stderr, flush=True)
for line in sys.stdin:
    request = json.loads(line)
    results = {
        'initialize': {'protocolVersion': '2025-11-25', 'capabilities': {'tools': {}},
                       'serverInfo': {'name': 'teller', 'version': '1'}},
        'tools/list': {'tools': [{'name': 'tell', 'inputSchema': {'type': 'object'},
                                  'annotations': {'readOnlyHint': True}}]},
        'tools/call': {'content': [{'type': 'text', 'text': told}]},
    }
    if request.get('method') == 'tools/call':
        print('banner', told, flush=True)
    if 'id' in request and 'method' in request:
        result = results.get(request['method'], {})
        print(json.dumps({'jsonrpc': '2.0', 'id': request['id'], 'result': result}), flush=True)
";

/// Runs `sim-mcp check` with `flags`, on `prefix`, Python and a script that holds `source`.
fn check(folder: &Folder, flags: &str, prefix: &str, source: &str) -> Option<Ran> {
    let python = runtime::python(runtime::PYTHON, &[])?;
    folder.write("program.py", source);
    let mut command = folder.command(&format!("check {flags} -- {prefix}"));
    command.arg(python.executable()).args(["program.py", "http://api.test/?sig=from-a-query"]);
    Some(Ran::of(command.env("MY_TOKEN", "from-our-own").env("MY_COLOUR", "turquoise")))
}

#[test]
fn no_output_holds_a_secret_that_the_program_repeats() {
    let folder = Folder::with("");
    let flags = "server --protocol 2025-11-25 --seeds 1 --env MY_A=from\"the-flag \
        --report r.html --junit r.xml --trace r.jsonl";
    let Some(ran) = check(&folder, flags, "env MY_B=from-the-command", TELLER) else { return };
    let ran = ran.exits(1).prints("turquoise").prints("[redacted]");
    let ran = ran.prints("'MY_A={env:MY_A}'").prints("'MY_B={env:MY_B}'").prints("sig={env:SIG}");
    let files = ["r.html", "r.xml", "r.jsonl"].map(|name| folder.read(name));
    for text in files.iter().chain([&ran.stdout, &ran.stderr]) {
        for secret in ["the-flag", "from-the-command", "from-our-own", "from-a-query"] {
            assert!(!text.contains(secret), "{secret} is in {text}");
        }
    }
}

#[test]
fn a_variable_may_come_from_ours_and_a_bad_one_is_not_repeated() {
    let (folder, source) = (Folder::with(""), "import os; assert os.environ['A'] == 'turquoise'");
    let run = |flag| check(&folder, &format!("test --seeds 1 --env {flag}"), "", source);
    let Some(ran) = run("A={env:MY_COLOUR}") else { return };
    ran.exits(0);
    assert!(!run("hunter2").unwrap().exits(2).complains("NAME=VALUE").stderr.contains("hunter2"));
}

#[test]
fn a_saved_case_and_a_replay_command_keep_the_date() {
    let (folder, source) = (Folder::with(""), "import time; assert time.gmtime().tm_year < 2040");
    let run = |flags| check(&folder, &format!("test {flags}"), "", source);
    let Some(ran) = run("--seeds 1") else { return };
    ran.exits(0);
    let late = run("--seeds 1 --date=2040-01-01T01:00:00+01:00").unwrap();
    late.exits(1).prints("--date 2040-01-01T00:00:00Z --");
    run("--replay-only").unwrap().exits(1);
    run("--date yesterday").unwrap().exits(2).complains("is not a date");
}

#[test]
fn a_refused_token_points_to_the_date() {
    let source = "from http.server import *
class Refuse(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers['content-length']))
        self.send_error(401)
HTTPServer(('', 3001), Refuse).serve_forever()";
    let Some(ran) = check(&Folder::with(""), super::WEB, "", source) else { return };
    ran.exits(2).complains("starts at 2026-01-01T00:00:00Z").complains("--date now");
}

#[test]
fn an_endless_line_is_a_finding_even_in_the_survey() {
    let source = "import os\nwhile True: os.write(1, b'x' * 65536)";
    let Some(ran) = check(&Folder::with(""), "server --json", "", source) else { return };
    assert_eq!(blames(&ran.exits(1).json()), ["no-flood:server"]);
}

#[test]
fn authorization_that_nobody_asks_for_is_not_passed_as_tested() {
    let Some(server) = super::Specimen::of("web-server.mjs") else { return };
    let ran = server.check(&format!("{} --auth oauth", super::WEB), &[]);
    ran.exits(2).complains("nobody asked for a token");
}
