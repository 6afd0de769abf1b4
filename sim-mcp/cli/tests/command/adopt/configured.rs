//! `--from`, `--write-scenario`, and the names of saved cases.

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
