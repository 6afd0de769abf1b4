//! The official time, git and fetch servers: what they put on the wire, and that they pass.

use std::process;

use futures::{AsyncBufReadExt, AsyncWriteExt, StreamExt, future, io::BufReader};
use serde_json::{Value, json};
use sim_core::Node;
use sim_guest::Guest;
use sim_mcp::client::Client;
use sim_mcp::wire::Transcript;
use sim_net::TcpListener;
use sim_net::process::Command;
use sim_tests::runtime;

use super::check;
use crate::support::{Folder, size};

pub(super) const SERVERS: [&str; 3] =
    ["mcp-server-git==2026.10.19", "mcp-server-time==2026.10.19", "mcp-server-fetch==2026.10.24"];

/// The server's command, in a folder where git knows nothing of the user.
fn server(folder: &Folder, name: &str) -> Option<process::Command> {
    Some(isolated(folder.start(runtime::python(runtime::PYTHON, &SERVERS)?.script(name))))
}

fn isolated(mut command: process::Command) -> process::Command {
    command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
    command
}

/// The wire of a calm run that makes `calls`, with a web host at `docs.test`.
fn transcript(command: &process::Command, calls: &[(&str, Value)]) -> String {
    let guest = Guest::from_command(command).unwrap();
    let run = sim_core::block_on(async {
        let transcript = Transcript::record().redact("version");
        Node::start("docs.test", web_host);
        let client = Client::builder().connect(Command::new(guest).name("server")).await.unwrap();
        for (tool, arguments) in calls {
            let result = client.call_tool(tool, arguments.clone()).await.unwrap();
            assert_ne!(result["isError"], true, "{result}");
        }
        client.close().await.unwrap();
        transcript.to_string()
    });
    run.unwrap()
}

/// Answers every request with a page of plain text, which is also a `robots.txt` that bars nobody.
async fn web_host() {
    const PAGE: &[u8] =
        b"HTTP/1.1 200 OK\r\ncontent-type: text/plain\r\nconnection: close\r\n\r\n# Hello\n";
    let listener = TcpListener::bind("0.0.0.0:80").unwrap();
    loop {
        let (mut stream, _) = listener.accept().await;
        let lines = BufReader::new(&mut stream).lines().map(Result::unwrap);
        lines.take_while(|line| future::ready(!line.is_empty())).count().await;
        stream.write_all(PAGE).await.unwrap();
    }
}

#[test]
fn time() {
    let folder = Folder::with("");
    let Some(command) = server(&folder, "mcp-server-time") else { return };
    let now = json!({"timezone": "Asia/Tokyo"});
    let noon =
        json!({"source_timezone": "UTC", "time": "12:00", "target_timezone": "Asia/Kolkata"});
    insta::assert_snapshot!(transcript(
        &command,
        &[("get_current_time", now), ("convert_time", noon)]
    ));
    let ran = check(&folder, &format!("server --seeds {}", size(2, 100)), &[command.get_program()]);
    ran.exits(0).prints("tools called: get_current_time, convert_time");
}

#[test]
fn git() {
    let folder = Folder::with("one\n");
    let Some(command) = server(&folder, "mcp-server-git") else { return };
    let author = "-c user.name=test -c user.email=test@example.com";
    for line in ["init -q -b main", "add s.toml", &format!("{author} commit -q -m First")] {
        let mut git = isolated(folder.start("git"));
        git.envs(["GIT_AUTHOR_DATE", "GIT_COMMITTER_DATE"].map(|it| (it, "2025-01-01T00:00:00Z")));
        assert!(git.args(line.split(' ')).status().unwrap().success());
    }
    folder.write("s.toml", "two\n");
    let calls = ["git_log", "git_diff_unstaged"].map(|tool| (tool, json!({"repo_path": "."})));
    insta::assert_snapshot!(transcript(&command, &calls));
    let flags = format!(r#"server --seeds {} --tool git_log={{"repo_path":"."}}"#, size(2, 100));
    check(&folder, &flags, &[command.get_program()]).exits(0).prints("tools called: git_log");
}

#[test]
fn fetch() {
    let folder = Folder::with("");
    let Some(mut command) = server(&folder, "mcp-server-fetch") else { return };
    // Simulated hosts have private addresses.
    command.arg("--allow-private-ips").env("no_proxy", "*");
    insta::assert_snapshot!(transcript(
        &command,
        &[("fetch", json!({"url": "http://docs.test/a"}))]
    ));
    // Under `check` there is no web, so its one tool cannot work.
    check(&folder, "server --seeds 1", &[command.get_program()]).exits(2).prints("add --api");
}
