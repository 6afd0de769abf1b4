//! One run from start to teardown.

use std::future::Future;
use std::mem;
use std::panic::Location;

use crate::case::{DEFAULT_STEPS, Input, Request};
use crate::world::{self, World};
use crate::{Finding, Node, Outcome, executor, panic, trace, wake};

/// Runs `future` in the calm run, and returns its output.
///
/// # Errors
/// The run's primary finding.
#[track_caller]
pub fn block_on<F: Future>(future: F) -> Result<F::Output, Box<Finding>> {
    let mut output = None;
    let request = Request::calm(0, Input::drawn(0), DEFAULT_STEPS);
    execute(&request, Location::caller(), async { output = Some(future.await) }).into_result()?;
    output.ok_or_else(|| Box::new(Finding::error("deadlock", "the run ended before its body")))
}

/// Runs `body` as `request` asks, on this thread. `site` is where the body was written.
pub(crate) fn execute(
    request: &Request,
    site: &'static Location<'static>,
    body: impl Future<Output = ()>,
) -> Outcome {
    if world::try_now().is_some() {
        let finding = Finding::unsupported("a simulation was started inside another");
        return Outcome::of_finding(request.seed, finding);
    }
    panic::install_hook();
    let _logs = request.record.then(trace::capture_logs);
    world::enter(request);
    panic::take();

    let mut body = Box::pin(body);
    panic::catch(|| executor::drive(body.as_mut(), site));
    let mut outcome = conclude();

    panic::catch(|| drop(body));
    tear_down();
    // A destructor that panics is a finding too.
    world::with(|world| outcome.findings.append(&mut world.findings));
    let secrets = world::with(|world| mem::take(&mut world.secrets));
    world::leave();
    outcome.redact(&secrets);
    outcome
}

/// Runs the end hooks, which may add or change findings, and builds the run's outcome.
fn conclude() -> Outcome {
    world::with(|world| {
        world.stopping = true;
        (world.node, world.task) = (Node::MAIN, None);
        world.chooser.heal();
        crate::choice::note_unfinished_turns(world);
        world.end_hooks.sort_by_key(|(phase, _)| phase.position());
    });
    let mut findings = world::with(|world| mem::take(&mut world.findings));
    let next = |world: &mut World| (!world.end_hooks.is_empty()).then(|| world.end_hooks.remove(0));
    while let Some((_, hook)) = world::with(next) {
        panic::catch(|| hook(&mut findings));
        world::with(|world| findings.append(&mut world.findings));
    }
    world::with(|world| {
        for finding in &findings {
            world.trace.mix_bytes(finding.rule.as_bytes());
        }
        let (digest, trace) = world.trace.finish();
        for kind in world.chooser.struck() {
            world.coverage.add("faults", kind.into(), true);
        }
        let (departures, census) = world.chooser.finish();
        Outcome {
            seed: world.seed,
            digest,
            findings,
            departures,
            trace,
            elapsed: world::now().since_start(),
            steps: world.steps,
            coverage: mem::take(&mut world.coverage).finish(),
            census,
            payloads: mem::take(&mut world.trace.payloads),
            hints: mem::take(&mut world.trace.hints),
        }
    })
}

/// Drops every task, then everything else that the run owns. It loops because destructors may
/// create more of both.
fn tear_down() {
    loop {
        drop_tasks();
        let rest = world::with(|world| {
            let hooks = (mem::take(&mut world.crash_hooks), mem::take(&mut world.end_hooks));
            let hooks = (hooks, mem::take(&mut world.idle_hooks));
            (world.timers.drain(), world.nodes.take_mains(), hooks, world.pace.take())
        });
        panic::catch(|| drop(rest));
        // Newest first: a local may use an older one until it is gone.
        match world::with(|world| world.locals.pop()) {
            Some(local) => drop(panic::catch(|| drop(local))),
            None if world::with(|world| world.tasks.iter_mut().next().is_none()) => return,
            None => {}
        }
    }
}

fn drop_tasks() {
    // Waking a task hands over its `Runnable`, and dropping that drops its future.
    let wakers: Vec<_> =
        world::with(|world| world.tasks.iter_mut().map(|task| task.waker.clone()).collect());
    wakers.into_iter().for_each(std::task::Waker::wake);
    let mut tasks = world::with(|world: &mut World| {
        wake::collect_foreign(world);
        let mut tasks = world.nodes.release_tasks();
        tasks.extend(std::iter::from_fn(|| world.ready.pop()).map(|ready| ready.runnable));
        tasks
    });
    tasks.sort_by_key(|task| task.metadata().serial);
    for task in tasks {
        let (crashed, found) = world::with(|world| {
            let task = &world.tasks[task.metadata().slot()];
            world.node = task.node;
            (task.crashed, world.findings.len())
        });
        drop(task);
        // After a real crash these destructors would not have run at all.
        if crashed {
            world::with(|world| world.findings.truncate(found));
        }
    }
    world::with(|world| world.node = Node::MAIN);
}
