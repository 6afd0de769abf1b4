//! Which tools are called, and what a user who has got something wrong is told.

use super::{Specimen, WEB, check};
use crate::support::Folder;

#[test]
fn only_read_only_tools_and_named_ones_are_called() {
    let Some(server) = Specimen::of("notes.py") else { return };
    let notices = |flags: &str| {
        let summary =
            server.check(&format!("server --seeds 1 --json {flags}"), &[]).exits(0).json();
        summary["notices"].to_string()
    };
    let usual = notices("--protocol 2025-03-26");
    assert!(
        usual.contains("tools called: define\"")
            && usual.contains("add (may be destructive), purge"),
        "{usual}"
    );
    assert!(usual.contains("only revision 2025-03-26"), "{usual}");
    let summary = server.check("server --seeds 1 --json --all-tools", &[]).json();
    let purge = &summary["tools"][2];
    assert_eq!([&purge["name"], &purge["status"]], ["purge", "error-path"]);
    let ran = server.check("server --seeds 1 --all-tools", &[]).exits(0);
    ran.prints("2 of 3 tools").prints("tool-untested").prints("say please");
    let named = notices(r#"--tool purge={"word":"please"}"#);
    assert!(named.contains("tools called: purge, define\""), "{named}");
    let all = notices("--all-tools");
    assert!(
        all.contains("tools called: define, add\"") && all.contains("judged: define, add"),
        "{all}"
    );
    assert!(all.contains("purge (may be destructive) ran only its error path"), "{all}");
}

#[test]
fn a_server_none_of_whose_tools_can_be_called_does_not_pass() {
    let Some(server) = Specimen::of("notes.py") else { return };
    let server = server.with("\"readOnlyHint\": True", "");
    let ran = server.check("server", &[]).exits(2).complains("no tool is marked read-only");
    ran.complains(r#"--tool 'define={"word":"sample-00"}'"#);
    let ran = server.check("server --tool purge", &[]).exits(2);
    ran.complains("no call of a tool succeeded").complains("say please");
    server.check("server --tool defin", &[]).exits(2).complains("did you mean `define`?");
}

#[test]
fn a_temporary_folder_that_is_missing_is_named() {
    let folder = crate::support::Folder::with("");
    folder.write("server.py", "");
    let mut command = folder.command("check server --host shim -- python3 server.py");
    let ran = crate::support::Ran::of(command.env("TMPDIR", folder.path("missing")));
    assert!(ran.status > Some(1) && (ran.stdout + &ran.stderr).contains("missing"));
}

#[test]
fn a_server_without_tools_is_pinged() {
    let Some(server) = Specimen::of("notes.py") else { return };
    let server = server.with("{\"tools\": {}}", "{}").with("\"tools/list\"", "\"unknown\"");
    server.check("server --seed 0", &[]).exits(0).prints("ping");
}

#[test]
fn a_banner_on_standard_output_is_quoted() {
    let Some(server) = Specimen::of("notes.py") else { return };
    let ran = server.with(", file=sys.stderr", "").check("server --seeds 1", &[]);
    ran.exits(1).prints("notes is ready").prints("the calm run shows it");
}

#[test]
fn a_program_that_exits_at_once_has_its_last_words_shown() {
    let Some(program) = Specimen::of("notes.py") else { return };
    let program = program.with("import json", "import a_missing_module");
    for (flags, argument) in [("server", None), (WEB, None), ("client", Some("{url}"))] {
        program.check(flags, argument.as_slice()).exits(2).complains("a_missing_module");
    }
}

#[test]
fn a_wrong_address_is_answered_with_the_right_one() {
    let Some(server) = Specimen::of("web-server.mjs") else { return };
    let refused = |flags| server.check(flags, &[]).exits(2);
    refused("server --url http://localhost:3000/mcp").complains("it listens at [::]:3001");
    refused("server --url http://localhost:3001/").complains("is the path of --url right?");
    refused("server").complains("add --url http://localhost:3001/mcp");
}

#[test]
fn a_client_that_always_fails_does_not_pass() {
    let Some(client) = Specimen::of("web_client.py") else { return };
    let client = client.with("send(\"DELETE\").close()", "sys.exit(4)");
    client
        .check("client --seeds 1", &["{url}"])
        .exits(2)
        .complains("exit code 4 even in the calm run");
}

#[test]
fn a_client_that_dies_after_the_handshake_does_not_pass() {
    let Some(client) = Specimen::of("web_client.py") else { return };
    let ran = client.with("print(ask(", "print(1 / 0, ask(").check("client", &["{url}"]);
    ran.exits(2).complains("made no call").complains("ZeroDivisionError");
}

#[test]
fn a_proxy_that_lists_no_tools_does_not_pass() {
    let Some(proxy) = Specimen::of("relay.mjs") else { return };
    let hide = "JSON.parse(line, (key, value) => (key === 'tools' && value.length ? [] : value))";
    let ran = proxy.with("JSON.parse(line)", hide).check("proxy", &["{server}"]);
    ran.exits(2).complains("the proxy lists no tools");
}

#[test]
fn a_command_line_that_cannot_work_is_refused() {
    let cases = [
        ("server", "no-such-program", "command not found: no-such-program"),
        ("server", "a {url}", "for a client or a proxy"),
        ("client", "a", "put {url} or {server} in its command"),
        ("proxy", "a {url} {server}", "not both"),
        ("client --url http://localhost:1/", "a {url}", "--url is where"),
        ("client --tool add", "a {url}", "--tool is for"),
        ("server --url https://localhost/mcp", "a", "plain HTTP URL"),
        ("server --url http://localhost:99999/mcp", "a", "plain HTTP URL"),
        ("server --tool add=[1]", "a", "a JSON object"),
        ("server --tool ={}", "a", "the name of a tool"),
    ];
    for (flags, command, complaint) in cases {
        let command: Vec<_> = command.split(' ').collect();
        check(&Folder::with(""), flags, &command).exits(2).complains(complaint);
    }
}
