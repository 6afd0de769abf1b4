//! Published servers give one digest, however and from wherever the sweep is run.

use sim_tests::runtime::{self, Runtime};

use crate::support::{Folder, Ran, size};

const NODE: [&str; 6] = [
    "@modelcontextprotocol/server-customer-segmentation@2.0.3",
    "@modelcontextprotocol/server-everything@2026.8.31",
    "@modelcontextprotocol/server-filesystem@2026.8.31",
    "@modelcontextprotocol/server-memory@2026.8.31",
    "@modelcontextprotocol/server-sequential-thinking@2026.8.31",
    "time-mcp@1.0.6",
];
const PYTHON: [&str; 5] = [
    "mcp==1.30.0",
    "mcp-server-calculator==0.2.1",
    "mcp-server-sqlite==2025.4.25",
    "mcp-shell-server==1.1.14",
    "mcp-text-editor==1.0.2",
];
const REPOSITORY: &str = "export GIT_AUTHOR_DATE='2025-01-01T00:00Z' GIT_COMMITTER_DATE='2025-01-01T00:00Z'
    git init -q -b main && git -c user.name=a -c user.email=a@example.com commit -q --allow-empty -m First";

/// Checks `command` twice on one job, on two jobs, and from another folder in another time zone.
fn assert_one_digest(runtime: &Runtime, flags: &[&str], command: &str) {
    let digest = |folder: &Folder, jobs: u8, zone: &str| {
        let line = format!(
            "check server --json --regressions off --shrink-time 1ms --jobs {jobs} --seeds {}",
            size(2, 30)
        );
        let mut check = folder.command(&line);
        check.args(flags).arg("--").args(command.split(' '));
        let ran = Ran::of(check.env("PATH", runtime.path()).env("TZ", zone));
        assert!(matches!(ran.status, Some(0 | 1)), "{command}: {ran:?}");
        let summary = ran.json();
        assert_eq!(summary["seeds"], size(2, 30), "{command}: {summary}");
        summary["digest"].as_str().unwrap().to_owned()
    };
    let (here, there) = (Folder::with(""), Folder::with(""));
    let first = digest(&here, 1, "UTC");
    assert_eq!(digest(&there, 2, "Asia/Tokyo"), first, "{command}, elsewhere on two jobs");
    if size(false, true) {
        assert_eq!(digest(&here, 1, "UTC"), first, "{command}, again");
    }
    println!("{command}: {first}");
}

#[test]
fn the_reference_server_may_tell_its_environment() {
    let Some(node) = runtime::node(runtime::NODE, &NODE) else { return };
    assert_one_digest(&node, size(&["--tool", "get-env"][..], &[]), "mcp-server-everything");
}

#[test]
fn other_node_servers() {
    let Some(node) = size(false, true).then(|| runtime::node(runtime::NODE, &NODE)).flatten()
    else {
        return;
    };
    for command in [
        "mcp-customer-segmentation-server --stdio",
        "env MEMORY_FILE_PATH={scratch}/memory.json mcp-server-memory",
        "mcp-server-sequential-thinking",
        "time-mcp",
    ] {
        assert_one_digest(&node, &["--all-tools"], command);
    }
    // It reports the times of files, which only the syscall host simulates.
    assert_one_digest(&node, &["--all-tools", "--host=syscall"], "mcp-server-filesystem {scratch}");
}

#[test]
fn python_servers() {
    let install = |packages| size(false, true).then(|| runtime::python(runtime::PYTHON, packages));
    let (Some(Some(official)), Some(Some(others))) =
        (install(&super::official::SERVERS[..]), install(&PYTHON))
    else {
        return;
    };
    assert_one_digest(&official, &[], "mcp-server-time");
    let git = ["--setup", REPOSITORY, "--tool", r#"git_log={"repo_path":"/.scratch"}"#];
    assert_one_digest(&official, &git, "mcp-server-git --repository {scratch}");
    let read =
        r#"get_text_file_contents={"files":[{"file_path":"/etc/passwd","ranges":[{"start":1}]}]}"#;
    for (tool, command) in [
        (r#"calculate={"expression":"6*7"}"#, "mcp-server-calculator"),
        (read, "mcp-text-editor"),
        (
            r#"shell_execute={"command":["pwd"],"directory":"/"}"#,
            "env ALLOW_COMMANDS=pwd mcp-shell-server",
        ),
    ] {
        assert_one_digest(&others, &["--tool", tool], command);
    }
    assert_one_digest(&others, &["--all-tools"], "mcp-server-sqlite --db-path {scratch}/data.db");
}
