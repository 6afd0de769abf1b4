//! The shell command that prepares each run's scratch folder.

use std::process::{Command, Output, Stdio};

use sim_core::Finding;
use sim_net::process;

const SHOWN_LINES: usize = 20;

/// Runs the shell command `line` in the current run's scratch folder, for real and in no virtual
/// time. If it fails, so does the run.
pub fn set_up(line: &str) {
    let output = process::scratch().and_then(|folder| {
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", line]).env("TMPDIR", &folder).current_dir(folder);
        shell.stdin(Stdio::null()).output()
    });
    let failed = |problem| Finding::unsupported(format!("the setup command failed ({problem})"));
    match output {
        Ok(output) if output.status.success() => {}
        Ok(output) => with_output(failed(output.status.to_string()), &output).fail(),
        Err(error) => failed(error.to_string()).fail(),
    }
}

/// Adds the end of what a command wrote to `finding`.
pub(super) fn with_output(finding: Finding, output: &Output) -> Finding {
    let said = [&output.stdout[..], &output.stderr[..]].concat();
    let said = String::from_utf8_lossy(&said);
    let lines = said.lines().skip(said.lines().count().saturating_sub(SHOWN_LINES));
    lines.fold(finding, Finding::with_detail)
}
