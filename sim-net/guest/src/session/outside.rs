//! Where a guest reaches out of the simulation: other hosts, and programs that are not guests.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;
use std::rc::Rc;

use futures::{AsyncReadExt, AsyncWriteExt};
use sim_core::{Finding, Node, ext};
use sim_net::process::{ExitStatus, Process, scratch};

use super::{give_up, status_of};
use crate::guest::Options;
use crate::launch::Invocation;
use crate::protocol::MOST_BYTES;
use crate::real::{Output, Outside, Scratch, with_folders};

#[derive(Default)]
struct Reported(RefCell<BTreeSet<String>>);

fn warn_once(rule: &str, text: &str) {
    let name = Node::current().name();
    let message = format!("{name} {text}");
    if ext::local::<Reported>().0.borrow_mut().insert(message.clone()) {
        Finding::warning(rule, message).with_party(name).report();
    }
}

pub(super) fn report_host(host: &str) {
    let text = format!("tried to reach {host:?}, which is outside the simulation, and was refused");
    warn_once("outside-host", &text);
}

pub(super) fn report_program(name: &str) {
    let text = format!("ran {name:?} for real: it takes no virtual time, and no fault reaches it");
    warn_once("outside-program", &text);
}

/// Runs a real program at one virtual instant: to its end, or until it waits for more input.
pub(super) async fn run(invocation: Invocation, options: Options, process: Process) -> ExitStatus {
    match relay(&invocation, options, process).await {
        Ok(status) => status,
        Err(error) => {
            let advice = "a child that is not Python or Node must answer its input or end";
            give_up(&format!("{error}; {advice}")).await
        }
    }
}

async fn relay(
    invocation: &Invocation,
    options: Options,
    process: Process,
) -> io::Result<ExitStatus> {
    let scratch = Scratch::new(scratch()?);
    // Pass the real path: the fixed one needs a descriptor that the program's children may not
    // inherit.
    let mut command = with_folders("", Some(&scratch), &invocation.variables)?;
    command.arg(invocation.executable().map_err(io::Error::other)?).args(invocation.arguments());
    command.env("TMPDIR", scratch.real()).current_dir(&invocation.folder);
    let real = Outside::start(&mut command, options.watchdog)?;
    let real = Rc::new(RefCell::new(Some(real)));
    let (node, doomed) = (Node::current(), Rc::clone(&real));
    ext::on_crash(move |crashed| drop(doomed.borrow_mut().take_if(|_| crashed == node)));
    let with_real = |act: &mut dyn FnMut(&mut Outside) -> io::Result<Output>| {
        act(real.borrow_mut().as_mut().expect("a crashed node does not run"))
    };
    let mut input = vec![0; MOST_BYTES];
    let mut output = with_real(&mut |real| real.exchange(&[]))?;
    loop {
        let stderr = if options.merges_output { &process.stdout } else { &process.stderr };
        // If the parent has closed its end, the output is dropped.
        let _ = (&process.stdout).write_all(&scratch.bytes_to_fixed(&output.stdout)).await;
        let _ = { stderr }.write_all(&scratch.bytes_to_fixed(&output.stderr)).await;
        if let Some(status) = output.status {
            return Ok(status_of(status));
        }
        let length = (&process.stdin).read(&mut input).await.unwrap_or(0);
        output = with_real(&mut |real| match length {
            0 => real.finish(),
            _ => real.exchange(&input[..length]),
        })?;
    }
}
