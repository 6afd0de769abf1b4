//! The main loop: polls ready tasks and advances the clock. One poll of one task is a *turn*.

use std::cell::Cell;
use std::future::Future;
use std::panic::Location;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use crate::schedule::{Ready, Runnable};
use crate::time::{Action, Instant};
use crate::trace::EventKind;
use crate::world::{self, World};
use crate::{Finding, Node, node, task, wake};

/// How many turns in a row take no virtual time. Later turns advance the clock; otherwise a task
/// that spins until a timer fires would stop the clock and be reported as a livelock.
const FREE_TURNS: u64 = 100_000;
/// After `FREE_TURNS`, the clock advances by `CHARGE` every this many turns.
const TURNS_PER_CHARGE: u64 = 1000;
const CHARGE: Duration = Duration::from_millis(10);

/// While tasks are busy, the idle hooks are still called every this many turns.
const TURNS_PER_IDLE_HOOK: u64 = 64;

/// How many timers that are already due a task may await in one turn.
const READY_SLEEPS_PER_TURN: u32 = 128;

thread_local! {
    static READY_SLEEPS: Cell<u32> = const { Cell::new(0) };
}

/// Counts a sleep that is already due, and returns whether the task has had too many this turn.
pub(crate) fn should_yield() -> bool {
    READY_SLEEPS.set(READY_SLEEPS.get().saturating_add(1));
    READY_SLEEPS.get() > READY_SLEEPS_PER_TURN
}

enum Step {
    Poll(Runnable),
    Abort(Runnable),
    Idle,
    Stop,
}

/// Runs tasks until `body` returns or a finding ends the run.
///
/// The body need not be `'static`, so it cannot be spawned. A placeholder task is scheduled
/// instead, and the body is polled whenever the placeholder is.
pub(crate) fn drive(mut body: Pin<&mut dyn Future<Output = ()>>, site: &'static Location<'static>) {
    task::spawn_on(Node::MAIN, site, std::future::pending::<()>()).named("body");
    let waker = world::with(|world| world.tasks[0].waker.clone());
    let mut busy_turns = 0;
    loop {
        match world::with(next_step) {
            Step::Poll(runnable) => {
                READY_SLEEPS.set(0);
                let is_body = runnable.metadata().slot == 0;
                runnable.run();
                if is_body
                    && body.as_mut().poll(&mut Context::from_waker(&waker)) == Poll::Ready(())
                {
                    return;
                }
                busy_turns += 1;
                if busy_turns % TURNS_PER_IDLE_HOOK == 0 {
                    call_idle_hooks();
                }
                if busy_turns >= FREE_TURNS + TURNS_PER_CHARGE {
                    busy_turns = FREE_TURNS;
                    advance(world::now() + CHARGE);
                }
            }
            Step::Abort(runnable) => drop(runnable),
            Step::Idle => {
                if !call_idle_hooks() {
                    busy_turns = 0;
                    idle();
                }
            }
            Step::Stop => return,
        }
    }
}

#[inline]
fn next_step(world: &mut World) -> Step {
    wake::collect_foreign(world);
    if world.steps >= world.step_limit && !world.stopping {
        livelock(world);
    }
    if world.stopping {
        return Step::Stop;
    }
    world.steps += 1;
    let now = world::now();
    while let Some(Ready { runnable, passed, .. }) = world.ready.pop() {
        let slot = runnable.metadata().slot();
        let Some(runnable) = admit(world, runnable, passed, now) else { continue };
        let task = &world.tasks[slot];
        (world.node, world.task) = (task.node, Some(slot));
        let aborted = task.aborted;
        world.trace.mix_turn(task.serial, now);
        if world.trace.wants_turns() {
            world.record(|_| EventKind::Turn);
        }
        return if aborted { Step::Abort(runnable) } else { Step::Poll(runnable) };
    }
    (world.node, world.task) = (Node::MAIN, None);
    Step::Idle
}

/// Returns the task if it may run now. A task of a crashed or stalled node is parked instead.
#[inline]
fn admit(world: &mut World, runnable: Runnable, passed: u32, now: Instant) -> Option<Runnable> {
    let slot = runnable.metadata().slot();
    if world.chooser.needs_names() {
        crate::choice::note_turn(world, slot, passed);
    }
    let task = &world.tasks[slot];
    let node = task.node;
    if task.crashed {
        world.nodes.dead.push(runnable);
        return None;
    }
    let state = &world.nodes[node];
    if let Some(longest) =
        state.longest_stall.filter(|_| state.stalled_until <= now && !state.has_stalled)
        && let Some(duration) = crate::choice::offer_stall(world, slot, longest)
    {
        node::stall(world, node, duration);
        world.nodes[node].has_stalled = true;
    }
    let state = &mut world.nodes[node];
    if state.stalled_until > now {
        state.parked.push(runnable);
        return None;
    }
    state.has_stalled = false;
    Some(runnable)
}

/// Calls the idle hooks, and returns whether a task is then ready or the run is stopping.
fn call_idle_hooks() -> bool {
    let mut called = 0;
    while let Some(hook) = world::with(|world| world.idle_hooks.get(called).cloned()) {
        world::with(|world| (world.node, world.task) = (Node::MAIN, None));
        hook();
        called += 1;
    }
    called > 0
        && world::with(|world| {
            wake::collect_foreign(world);
            world.stopping || !world.ready.is_empty()
        })
}

/// No task is ready: advances the clock to the next timer, or reports a deadlock if there is none.
fn idle() {
    let (next, pace) = world::with(|world| (world.timers.next_deadline(), world.pace.take()));
    match (pace, next) {
        (Some(mut pace), _) => {
            let now = pace.wait(world::now(), next);
            let unused = world::with(|world| {
                // A run in real time may go on indefinitely, so the step limit applies only between
                // idle moments.
                world.steps = 0;
                if world.pace.is_none() { world.pace.replace(pace) } else { Some(pace) }
            });
            drop(unused);
            advance(now);
        }
        (None, Some(next)) => advance(next),
        (None, None) => world::with(deadlock),
    }
}

/// Moves the clock to `until`, and fires the timers that are due.
fn advance(until: Instant) {
    let now = until.max(world::now());
    world::set_now(now);
    let due = |world: &mut World| {
        (world.node, world.task) = (Node::MAIN, None);
        world.timers.pop_due(now)
    };
    while let Some(action) = world::with(due) {
        match action {
            Action::Wake(waker) => waker.wake(),
            Action::Call(call) => call(),
            Action::Resume(node) => world::with(|world| node::resume(world, node)),
        }
    }
}

#[cold]
fn deadlock(world: &mut World) {
    let mut finding = Finding::error("deadlock", "every task is waiting and no timer is set");
    finding.details = world.tasks.waiting(&world.nodes);
    world.findings.push(finding.with_party("main"));
    world.stopping = true;
}

#[cold]
fn livelock(world: &mut World) {
    let message = format!("the run did not end within {} steps", world.step_limit);
    let mut finding = Finding::error("livelock", message);
    if let Some(busiest) = world.tasks.running().into_iter().max_by_key(|task| task.turns) {
        let (turns, task) = (busiest.turns, busiest.describe(&world.nodes));
        finding.message += &format!("; {turns} were taken by {task}");
        finding = finding.with_party(&world.nodes[busiest.node].name);
    }
    finding.details = world.tasks.waiting(&world.nodes);
    world.findings.push(finding.with_detail("if the run is meant to be this long, raise `steps`"));
    world.stopping = true;
}
