//! The shell command that judges the calls of each run.

use std::io::{self, Seek};
use std::process::{Command, Output};

use serde_json::{Value, json};
use sim_core::Finding;

use super::setup::with_output;
use crate::check::{LoggedCall, LoggedRequest};

/// What a shell exits with if it cannot run a command.
const NOT_RUN: [i32; 2] = [126, 127];

/// Runs `line` for real, with `calls` as JSON on its standard input.
pub(super) fn judge(line: &str, calls: &[LoggedCall]) -> Option<Finding> {
    let output = match run(line, &calls.iter().map(to_json).collect()) {
        Ok(output) => output,
        Err(error) => {
            return Some(Finding::unsupported(format!("cannot run the assertion: {error}")));
        }
    };
    let status = output.status;
    let finding = match status.code() {
        Some(0) => return None,
        Some(code) if NOT_RUN.contains(&code) => {
            Finding::unsupported(format!("cannot run the assertion ({status})"))
        }
        _ => Finding::error("assertion", format!("the assertion failed ({status})")),
    };
    Some(with_output(finding, &output))
}

fn run(line: &str, calls: &Value) -> io::Result<Output> {
    // Unlike a pipe, a file cannot fill up while the command does not read.
    let mut input = tempfile::tempfile()?;
    io::Write::write_all(&mut input, &serde_json::to_vec(calls)?)?;
    input.rewind()?;
    Command::new("/bin/sh").args(["-c", line]).stdin(input).output()
}

fn to_json(call: &LoggedCall) -> Value {
    json!({
        "client": *call.client.name(),
        "method": call.method,
        "tool": call.params.get("name").filter(|_| call.method == "tools/call"),
        "arguments": call.params["arguments"],
        "params": call.params,
        "result": call.result,
        "error": call.error,
        "started": call.started.since_start().as_secs_f64(),
        "ended": call.ended.map(|end| end.since_start().as_secs_f64()),
        "attempts": call.attempts,
        "api": Vec::from_iter(call.api.iter().map(request_to_json)),
    })
}

fn request_to_json(LoggedRequest { origin, request, reply, fault }: &LoggedRequest) -> Value {
    json!({
        "origin": origin,
        "method": request.method,
        "path": request.path(),
        "target": request.target,
        "headers": Value::from_iter(request.headers.iter().cloned()),
        "body": String::from_utf8_lossy(&request.body),
        "status": reply.as_ref().map(|reply| reply.status),
        "fault": fault,
    })
}
