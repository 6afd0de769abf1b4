//! A guest's child processes.

use std::rc::Rc;

use sim_net::Stream;
use sim_net::process::{Command, ExitStatus};

use super::handles::{Handles, Interest, Resource};
use super::outside;
use crate::guest::Options;
use crate::launch::{Invocation, Target};
use crate::protocol::{Event, Reply, Spawn, Stdio, signal_name};
use crate::real::Scratch;
use crate::{Error, Guest};

pub(super) fn spawn(
    parent: &Guest,
    scratch: &Scratch,
    handles: &mut Handles,
    spawn: Spawn,
) -> Result<Reply, String> {
    let Spawn { id, argv, env, cwd, stdin, stdout, stderr, socket_pairs } = spawn;
    let folder = parent.folder().join(cwd.unwrap_or_default());
    let invocation = Invocation { words: argv, variables: env, folder };
    let invocation = invocation.map_text(|text| scratch.to_real(text));
    let options = Options { merges_output: stderr == Stdio::Stdout, ..parent.options };
    let Some(mut command) = command_for(parent, invocation, options)? else {
        return Ok(Reply::Error("ENOENT"));
    };
    if matches!(stderr, Stdio::Pipe(_)) {
        command = command.pipe_stderr();
    }
    if socket_pairs {
        command = command.socket_pairs();
    }
    // Standard error is not shared, so that each finding shows the log of the node that it blames.
    let inherit = |wish, own| handles.stream(own).filter(|_| wish == Stdio::Inherit);
    let mut child =
        command.spawn_with([inherit(stdin, 0).as_deref(), inherit(stdout, 1).as_deref(), None]);
    if let (Stdio::Pipe(id), Some(pipe)) = (stdin, child.stdin.take()) {
        handles.insert(id, Resource::Sink(Rc::new(pipe)));
    }
    for (wish, pipe) in [(stdout, child.stdout.take()), (stderr, child.stderr.take())] {
        match (wish, pipe) {
            (Stdio::Pipe(id), Some(pipe)) => handles.insert(id, Resource::Stream(Rc::new(pipe))),
            (_, Some(pipe)) => discard(pipe),
            (_, None) => {}
        }
    }
    let pid = child.id();
    handles.expect(id, Interest::Input, async move {
        let (code, signal) = match child.wait().await {
            ExitStatus::Code(code) => (Some(code), None),
            ExitStatus::Signal(number) => (None, Some(signal_name(number))),
        };
        (Event::Exited { id, code, signal }, None)
    });
    Ok(Reply::Pid(pid))
}

/// The command for a child: a program on the simulated `PATH`, a guest, or else a real process.
/// `None` if the executable or the working directory does not exist.
fn command_for(
    parent: &Guest,
    invocation: Invocation,
    options: Options,
) -> Result<Option<Command>, String> {
    let is_simulated = |name: &str| Command::find(name).is_ok();
    let command = match parent.resolver.resolve(invocation.clone(), &is_simulated) {
        Ok(Target::Simulated(inner)) => {
            let found = Command::find(&inner.words[0]).map_err(|error| error.to_string())?;
            found
                .args(inner.arguments())
                .env_clear()
                .envs(inner.variables)
                .current_dir(inner.folder)
        }
        Ok(Target::Guest(launch)) => {
            Command::new(parent.child(invocation, options)).name(launch.name())
        }
        Err(Error::Launcher { command, output }) => {
            return Err(format!("`{command}` did not start its child: {output}"));
        }
        Err(_) if invocation.command().is_err() || !invocation.folder.is_dir() => return Ok(None),
        Err(error) => {
            let mut words = invocation.words.iter().flat_map(|word| word.split_whitespace());
            if let Some(name) = words.find(|word| is_simulated(word)) {
                return Err(format!("it starts {name} in a way that is not understood: {error}"));
            }
            let name = invocation.name().to_owned();
            if options.refuses_real_children {
                return Err(format!("it starts {name}, which would run for real"));
            }
            outside::report_program(&name);
            Command::new(move |process| outside::run(invocation.clone(), options, process))
                .name(name)
        }
    };
    Ok(Some(command))
}

fn discard(pipe: Stream) {
    sim_core::spawn(async move { futures::io::copy(pipe, &mut futures::io::sink()).await });
}
