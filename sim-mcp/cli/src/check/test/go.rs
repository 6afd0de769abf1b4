//! A test binary from `go test -c`. Each test gets a process of its own, on the syscall host.

use std::collections::BTreeMap;
use std::fs;
use std::process::Stdio;
use std::time::Duration;

use futures::AsyncReadExt;
use sim_core::suite::{self, Event};
use sim_mcp::scenario::Program;
use sim_net::process::{self, Command, ExitStatus};
use sim_syscall::Binary;

use super::stage::NODE;
use crate::error::Error;

/// A flag that the `testing` package gives every test binary.
const SIGNATURE: &str = "test.paniconexit0";
/// Under `-test.v=test2json`, this starts each line that the `testing` package writes for tools.
const MARK: char = '\u{16}';
const REAL_TIMEOUT: &str = "-test.timeout=60s";

pub(super) struct GoTests {
    words: Vec<String>,
    variables: BTreeMap<String, String>,
    /// By the name of its one test.
    binaries: BTreeMap<String, Binary>,
}

impl GoTests {
    /// The tests of `program`, or `None` if it is no test binary of Go's.
    pub(super) fn of(program: &Program) -> Result<Option<Self>, Error> {
        let bytes = fs::read(&program.command[0]).unwrap_or_default();
        if !String::from_utf8_lossy(&bytes).contains(SIGNATURE) {
            return Ok(None);
        }
        let (words, variables) = (program.command.clone(), program.env.clone());
        let mut tests = GoTests { words, variables, binaries: BTreeMap::new() };
        for name in tests.list()? {
            let binary = Binary::from_command(&tests.command_for(&name));
            // The whole life of such a process is the test.
            tests.binaries.insert(name, binary.map_err(Error::unsupported)?.seed_start_up());
        }
        Ok(Some(tests))
    }

    pub(super) fn names(&self) -> Vec<String> {
        self.binaries.keys().cloned().collect()
    }

    /// Runs the test `name`, and reports on it.
    pub(super) async fn run(&self, name: &str, longest_stall: Duration) -> ExitStatus {
        suite::report(Event::Began(name.into()));
        let mut child = Command::new(self.binaries[name].clone()).name(NODE).spawn();
        child.node().allow_stalls(longest_stall);
        drop(child.stdin.take());
        let mut said = Vec::new();
        if let Some(mut stdout) = child.stdout.take() {
            // What came before an error is all there is.
            let _ = stdout.read_to_end(&mut said).await;
        }
        let status = child.wait().await;
        if let Some(event) = ending(name, &String::from_utf8_lossy(&said)) {
            suite::report(event);
            suite::report(Event::Finished);
        }
        status
    }

    pub(super) fn fails_for_real(&self, name: &str) -> bool {
        let output = self.command_for(name).arg(REAL_TIMEOUT).stdin(Stdio::null()).output();
        output.is_ok_and(|output| match ending(name, &String::from_utf8_lossy(&output.stdout)) {
            Some(event) => matches!(event, Event::Failed { .. }),
            None => !String::from_utf8_lossy(&output.stderr).contains("panic: test timed out"),
        })
    }

    /// What `-test.run` says of the tests, and of their subtests.
    fn patterns(&self) -> (&str, Option<&str>) {
        let mut values = self.words.iter().enumerate().filter_map(|(index, word)| {
            match word.trim_start_matches('-').strip_prefix("test.run")? {
                "" => self.words.get(index + 1).map(String::as_str),
                rest => rest.strip_prefix('='),
            }
        });
        let pattern = values.next_back().unwrap_or_default();
        pattern.split_once('/').map_or((pattern, None), |(top, rest)| (top, Some(rest)))
    }

    fn list(&self) -> Result<Vec<String>, Error> {
        if self.patterns().1.is_some_and(|rest| rest.contains('|') && !rest.contains('(')) {
            return Err(Error::input("-test.run: after a `/`, put alternatives in brackets"));
        }
        let pattern = Some(self.patterns().0).filter(|it| !it.is_empty()).unwrap_or(".");
        let command = self.command([format!("-test.list={pattern}")]);
        let binary = Binary::from_command(&command).map_err(Error::unsupported)?;
        let listed = sim_core::block_on(async {
            let mut child = Command::new(binary).name(NODE).spawn();
            let mut said = String::new();
            if let Some(mut stdout) = child.stdout.take() {
                let _ = stdout.read_to_string(&mut said).await;
            }
            (child.wait().await, said, process::output(child.node()))
        });
        let (status, said, log) = listed.map_err(|finding| Error::unsupported(finding.message))?;
        if !status.success() {
            let problem = format!("the command ran no test: it ended with {status}\n{said}{log}");
            return Err(Error::input(problem));
        }
        let is_test = |line: &&str| {
            ["Test", "Example", "Fuzz"].iter().any(|start| line.starts_with(start))
                && line.chars().all(|letter| letter.is_alphanumeric() || letter == '_')
        };
        Ok(said.lines().filter(is_test).map(String::from).collect())
    }

    fn command_for(&self, name: &str) -> std::process::Command {
        let subtests = self.patterns().1.map(|rest| format!("/{rest}")).unwrap_or_default();
        let flags = ["-test.v=test2json".into(), "-test.count=1".into()];
        self.command([format!("-test.run=^{name}${subtests}")].into_iter().chain(flags))
    }

    /// Of two values for one flag, the later counts.
    fn command(&self, flags: impl IntoIterator<Item = String>) -> std::process::Command {
        let mut command = std::process::Command::new(&self.words[0]);
        command.args(&self.words[1..]).args(flags).envs(&self.variables);
        command
    }
}

/// How the test `name` ended, unless its process died first.
fn ending(name: &str, said: &str) -> Option<Event> {
    let has = |word: &str| said.contains(&format!("{MARK}--- {word}: {name} ("));
    if has("PASS") {
        return Some(Event::Passed(name.into()));
    }
    // `-test.skip` leaves a test out without a word.
    if has("SKIP") || said.contains(&format!("{MARK}PASS\n")) {
        return Some(Event::Skipped(name.into()));
    }
    // A log line does not say whether it is an error, but the last is the likeliest.
    let logged = said.lines().rev().find_map(|line| {
        let (place, text) = line.trim_matches(|it: char| it <= ' ').split_once(": ")?;
        place.split_once(".go:")?.1.parse::<u32>().ok().map(|_| (place, text))
    });
    let (message, frames) = match logged {
        Some((place, text)) => (text.to_owned(), vec![place.to_owned()]),
        None => ("it failed without a message".into(), Vec::new()),
    };
    has("FAIL").then(|| Event::Failed { test: name.into(), message, frames })
}
