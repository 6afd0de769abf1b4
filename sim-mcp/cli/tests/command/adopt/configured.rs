//! `--from`, `--write-scenario`, and the names of saved cases.

use serde_json::json;
use sim_tests::runtime;

use super::{Project, shared};
use crate::support::Ran;

const CHECK: &str = "sim-mcp check server --all-tools --seeds 3";

/// A project whose `notes/server.py` has a race if it is given `racy`.
fn project() -> Option<Project> {
    let project = Project::new(runtime::python(runtime::PYTHON, &[])?, &[]);
    let source = std::fs::read_to_string(shared("verdicts/stateful/notes.py")).unwrap();
    project
        .folder
        .write("notes/server.py", source.replace("from . import", "from stateful import"));
    Some(project)
}

fn run(project: &Project, line: &str) -> Ran {
    let mut command = project.shell(line);
    Ran::of(command.env("PYTHONPATH", shared("verdicts")).env("NOTES_KEY", "s3cret-value"))
}

#[test]
fn an_editors_file_is_read_as_it_is_saved() {
    let Some(project) = project() else { return };
    let text = "\u{feff}{\r\n // mine\r\n \"inputs\": [], \"servers\": {\r\n\
        \"my notes\": {\"type\": \"stdio\", \"command\": \"python\",\r\n\
          \"args\": [\"-B\", \"${workspaceFolder}/notes/server.py\", \"${MODE:-racy}\",],\r\n\
          \"env\": {\"KEY\": \"${env:NOTES_KEY}\", \"LIMIT\": 3}, /* more */ },\r\n\
        \"asks\": {\"command\": \"x\", \"env\": {\"KEY\": \"${input:key}\"}},\r\n\
        \"unset\": {\"command\": \"${env:NO_SUCH_VARIABLE}\"},\r\n\
        \"far\": {\"type\": \"http\", \"url\": \"https://example.com/mcp\"},\r\n}}";
    project.folder.write(".vscode/mcp.json", text);
    let from = |name: &str| run(&project, &format!("{CHECK} --from '.vscode/mcp.json{name}'"));
    from(":my notes").exits(1).prints("serial-order").prints("server-stdio-my_notes.toml");
    from("").exits(2).complains(r#""my notes""#).complains("--from .vscode/mcp.json:NAME");
    from(":fa").exits(2).complains("no server \"fa\"");
    from(":far").exits(2).complains("only a URL");
    from(":asks").exits(2).complains("${input:key}; add --env KEY=VALUE");
    from(":unset").exits(2).complains("NO_SUCH_VARIABLE is not set");
    from(":far' --report '.vscode/mcp.json").exits(2);
    project.folder.write(".vscode/mcp.json", "{\"mcpServers\": {\n\"a\": }}");
    from("").exits(2).complains(".vscode/mcp.json").complains("line 2");
}

#[test]
fn an_entry_may_name_a_folder_and_a_file_of_variables() {
    let Some(project) = project() else { return };
    let servers = json!({"mcpServers": {
        "notes": {
            "command": "python", "args": ["-B", "server.py", "racy"],
            "cwd": "${userHome}${/}..${/}${workspaceFolderBasename}/notes",
            "env": {"UNSET": null}, "envFile": ".env",
        },
        "empty": {},
        "odd": {"command": ["python"]},
    }});
    project.folder.write("mcp.json", servers.to_string());
    project.folder.write(".env", "# OLD=1\nexport FIRST=a\nSECOND=b\n");
    let from =
        |rest: &str| run(&project, &format!("env HOME=\"$PWD\" {CHECK} --from mcp.json{rest}"));
    from(":notes --env FIRST=a").exits(2).complains("give SECOND by --env");
    from(":notes --env FIRST=a --env SECOND=b").exits(1).prints("serial-order");
    from(":empty").exits(2).complains("no \"command\"");
    from(":odd").exits(2).complains("server \"odd\"").complains("expected a string");
}

#[test]
fn a_written_scenario_gives_the_result_of_its_check() {
    let Some(project) = project() else { return };
    let flags = "--json --regressions off";
    let line = format!(
        "{CHECK} {flags} --write-scenario saved/notes.toml --env 'API_KEY={{env:NOTES_KEY}}' \
         --tool 'create_note={{\"text\": \"b\"}}' -- python -B notes/server.py racy"
    );
    let checked = run(&project, &line).exits(1).json();
    let text = project.folder.read("saved/notes.toml");
    assert!(text.contains("# create_note") && !text.contains("s3cret"), "{text}");

    let again = format!("sim-mcp run saved/notes.toml --seeds 3 {flags}");
    run(&project, &again).exits(2).complains("the variable API_KEY is not set");
    let ran = run(&project, &format!("env API_KEY=s3cret-value {again}")).exits(1).json();
    assert_eq!((&ran["digest"], &ran["tools"]), (&checked["digest"], &checked["tools"]));
    run(&project, &line).exits(2).complains("the file exists");
}

#[track_caller]
fn assert_written_whole(project: &Project, role: &str, rest: &str) {
    let flags = "--json --regressions off --seeds 3";
    let checked = run(
        project,
        &format!(
            "sim-mcp check {role} {flags} --write-scenario a.toml --env KEY=s3cret-value {rest}"
        ),
    );
    let digest = checked.exits(0).json()["digest"].take();
    let again = run(
        project,
        &format!("env KEY=s3cret-value ARGUMENT_1=s3cret-value sim-mcp run a.toml {flags}"),
    );
    assert_eq!(again.exits(0).json()["digest"], digest);
    assert!(!project.folder.read("a.toml").contains("s3cret"));
    std::fs::remove_file(project.folder.path("a.toml")).unwrap();
}

#[test]
fn a_written_scenario_holds_each_role() {
    let Some(python) = runtime::python(runtime::PYTHON, &[]) else { return };
    let project = Project::new(python, &["check/notes.py", "check/web_client.py"]);
    assert_written_whole(&project, "client", "-- python web_client.py {url}");
    assert_written_whole(
        &project,
        "server",
        "--host shim -- python notes.py --token {env:NOTES_KEY}",
    );
    let Some(project) = Project::node(&["check/relay.mjs"]) else { return };
    assert_written_whole(&project, "proxy", "--ready-timeout 9s -- node relay.mjs {server}");
}

#[test]
fn a_written_scenario_holds_what_the_program_depends_on() {
    let Some(python) = runtime::python(runtime::PYTHON, &[]) else { return };
    let project = Project::new(python, &["api/fetcher.py", "api/payments.py", "api/pages.har"]);
    let rest = "--protocol 2025-11-25 --sidecar 'python payments.py 9000' \
        --api 'https://pay.example.com=python payments.py {port}' \
        --api https://example.com=pages.har --api https://unused.example.com \
        -- python fetcher.py https://pay.example.com urllib";
    assert_written_whole(&project, "server", rest);
}

#[test]
fn a_scenario_that_would_hold_a_secret_or_lose_a_null_is_not_written() {
    let Some(project) = project() else { return };
    for (flags, complaint) in [
        ("--setup \"echo $NOTES_KEY\"", "holds a secret"),
        ("--tool 'create_note={\"text\": null}'", "TOML cannot hold a null"),
        ("--env 'A={env:NO_SUCH_VARIABLE}'", "--env A"),
    ] {
        let line = format!("{CHECK} --write-scenario a.toml {flags} -- python -B notes/server.py");
        run(&project, &line).exits(2).complains(complaint);
        assert!(!project.folder.path("a.toml").exists());
    }
}

#[test]
fn a_race_is_found_in_a_server_that_stops_working_at_a_later_date() {
    let Some(project) = project() else { return };
    let expiry = "import time\nassert time.gmtime()[:4] == (2026, 1, 1, 0)\n";
    let source = project.folder.read("notes/server.py");
    project.folder.write("notes/server.py", expiry.to_owned() + &source);
    run(&project, &format!("{CHECK} -- python -B notes/server.py racy"))
        .exits(1)
        .prints("serial-order");
}

#[test]
fn cases_that_were_saved_under_a_common_name_still_replay() {
    let Some(project) = project() else { return };
    let line = |flags| {
        format!("sim-mcp check server --all-tools {flags} -- python -B notes/server.py racy")
    };
    run(&project, &line("--seeds 3")).exits(1).prints(".sim-mcp/server-stdio-notes-server.toml");
    let path = |name| project.folder.path(&format!(".sim-mcp/server-stdio-{name}.toml"));
    std::fs::rename(path("notes-server"), path("server")).unwrap();
    run(&project, &line("--replay-only")).exits(1).prints("1 saved case replayed");
}
