//! Traffic that is not MCP, or that the checker cannot read.

use futures::{AsyncReadExt, AsyncWriteExt};
use sim_core::time::sleep;
use sim_core::{Finding, Node};
use sim_net::process::{Command, ExitStatus, Process};
use sim_net::{TcpListener, TcpStream};

use crate::stack::*;

const PING: &str = r#"{"jsonrpc":"2.0","id":1,"method":"ping"}"#;

/// One connection on which each side writes its text, and the server then closes.
fn converse(request: impl Into<Vec<u8>>, response: impl Into<Vec<u8>>) -> Vec<Finding> {
    let (request, response) = (request.into(), response.into());
    judged(sim_mcp::check::Checker::new().allow("initialize-first"), || {
        let (request, response) = (request.clone(), response.clone());
        async move {
            Node::new("server").spawn(async move {
                let (mut stream, _) = TcpListener::bind("0.0.0.0:80")?.accept().await;
                let _ = stream.read(&mut [0; 4096]).await?;
                stream.write_all(&response).await
            });
            on_client(async move {
                let mut stream = TcpStream::connect("server:80").await.unwrap();
                stream.write_all(&request).await.unwrap();
                stream.read_to_end(&mut Vec::new()).await.unwrap();
            })
            .await;
            sleep(HOUR).await;
        }
    })
}

fn post(body: &str) -> String {
    let accept = "accept: application/json, text/event-stream";
    format!("POST /api HTTP/1.1\r\n{accept}\r\ncontent-length: {}\r\n\r\n{body}", body.len())
}

fn json(body: &str) -> String {
    format!("HTTP/1.1 200 OK\r\ncontent-type: application/json\r\n\r\n{body}")
}

#[test]
fn other_protocols_pass_unflagged() {
    assert_eq!(converse([0x16, 3, 1, 0, 5, b'\n'], [0x16, 3, 3]), []);
    assert_eq!(converse("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", "\0\0\0"), []);
    assert_eq!(converse(post("grant_type=code"), json("not json")), []);
    assert_eq!(
        converse(
            post(r#"{"jsonrpc":"2.0","id":1,"method":"eth_call"}"#),
            json(r#"{"id":2,"result":1}"#)
        ),
        []
    );
    let tokens = "HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\n\r\ndata: [DONE]\n\n";
    assert_eq!(converse(post("{}"), tokens), []);
}

#[test]
fn redirects_and_challenges_pass_unflagged() {
    for status in ["307 Moved", "401 Unauthorized", "403 Forbidden\r\nwww-authenticate: Bearer"] {
        assert_eq!(
            converse(post(PING), format!("HTTP/1.1 {status}\r\n\r\n{{\"error\":\"x\"}}")),
            []
        );
    }
}

#[test]
fn a_body_that_ends_with_its_connection_is_judged() {
    assert_eq!(converse(post(PING), json(r#"{"jsonrpc":"2.0","id":1,"result":{}}"#)), []);
    assert_eq!(converse(post(PING), json("<html>"))[0].rule, "message-well-formed");
}

#[test]
fn an_answer_that_is_not_http_is_a_finding() {
    expect(&converse(post(PING), "oops\n"), "message-well-formed:server:ping");
}

#[test]
fn compressed_mcp_is_unsupported() {
    let response =
        "HTTP/1.1 200 OK\r\ncontent-type: application/json\r\ncontent-encoding: br\r\n\r\n\x1f";
    expect(&converse(post(PING), response), "unsupported");
}

#[test]
fn the_output_of_a_child_that_is_no_server_passes_unflagged() {
    let findings = checked(|| async {
        let git = |mut process: Process| async move {
            process
                .stdout
                .write_all("commit 1234\n{\"method\":\"x\"}\n".repeat(50).as_bytes())
                .await
                .unwrap();
            ExitStatus::SUCCESS
        };
        Command::new(git).spawn().wait().await;
    });
    assert_eq!(findings, []);
}
