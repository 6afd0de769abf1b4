//! Node programs as guests.

mod packages;
mod runtime;
mod stalls;

use std::cell::RefCell;
use std::rc::Rc;

use futures::AsyncReadExt;
use sim_core::{Finding, Outcome};
use sim_guest::Guest;
use sim_net::process::{Command, ExitStatus};
use sim_tests::runtime::{NODE, NODE_VERSIONS, Runtime, node};

use crate::support::{is_long, program};

/// Every supported version of Node in the long run, and otherwise the oldest and the newest.
pub(crate) fn versions(packages: &[&str]) -> impl Iterator<Item = Runtime> {
    let [oldest, .., newest] = NODE_VERSIONS;
    let tried = if is_long() { NODE_VERSIONS.to_vec() } else { vec![oldest, newest] };
    tried.into_iter().filter_map(|version| node(version, packages))
}

/// As [`versions`] in the long run, and otherwise one of them.
pub(crate) fn versions_when_long(packages: &[&str]) -> impl Iterator<Item = Runtime> {
    let tried = if is_long() { &NODE_VERSIONS[..] } else { &[NODE] };
    tried.iter().filter_map(|version| node(version, packages))
}

/// The guest that `words` start, in the folder of the Node test programs.
fn guest(runtime: &Runtime, words: &[&str]) -> Guest {
    let mut command = std::process::Command::new(words[0]);
    command
        .args(&words[1..])
        .current_dir(program("node"))
        .env("PATH", runtime.path())
        .env("NODE_PATH", runtime.folder().join("node_modules"));
    Guest::from_command(&command).unwrap()
}

/// Runs `guest` to its end as the node "program". Gives its status and its output.
async fn finish(guest: Guest) -> (ExitStatus, String) {
    let mut child = Command::new(guest).name("program").spawn();
    drop(child.stdin.take());
    let mut output = String::new();
    child.stdout.take().unwrap().read_to_string(&mut output).await.unwrap();
    (child.wait().await, output)
}

/// Like [`finish`], but a failing status is the finding "failed".
async fn succeed(guest: Guest) -> String {
    let (status, output) = finish(guest).await;
    if !status.success() {
        Finding::error("failed", format!("{status}\n{output}")).with_party("program").report();
    }
    output
}

/// Runs `seed`, and gives what `body` returned as well.
fn run_for_text<F>(seed: u64, body: impl Fn() -> F) -> (Outcome, String)
where
    F: Future<Output = String> + 'static,
{
    let text = Rc::new(RefCell::new(String::new()));
    let outcome = sim_core::run(seed, || {
        let (text, body) = (Rc::clone(&text), body());
        async move { drop(text.replace(body.await)) }
    });
    (outcome, text.take())
}
