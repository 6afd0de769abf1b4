//! Spawning, joining, aborting and teardown.

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::Mutex;

use sim_core::time::sleep;
use sim_core::{JoinError, Level, Sweep, block_on, spawn, yield_now};

use crate::kit::{Log, OnDrop, millis};

#[test]
fn the_calm_run_is_first_in_first_out() {
    let log = Log::default();
    let task = |name| {
        let log = log.clone();
        spawn(async move {
            log.push(name);
            yield_now().await;
            log.push(name);
        })
    };
    block_on(async { futures::future::join_all(["a", "b", "c"].map(task)).await }).unwrap();
    assert_eq!(log.text(), "a b c a b c");
}

#[test]
fn seeds_reach_every_order_of_four_tasks() {
    let orders = Mutex::new(BTreeSet::new());
    let summary = Sweep::new().seeds(0..500).run(|| async {
        let log = Log::default();
        let task = |name| {
            let log = log.clone();
            spawn(async move { log.push(name) })
        };
        futures::future::join_all([1, 2, 3, 4].map(task)).await;
        orders.lock().unwrap().insert(log.text());
    });
    assert_eq!((summary.failed, orders.into_inner().unwrap().len()), (0, 24));
}

#[sim_core::test(seeds = 20)]
async fn an_aborted_task_is_dropped_once_and_never_polled_again() {
    let log = Log::default();
    let (guard, late) = (log.on_drop("dropped"), log.clone());
    let task = spawn(async move {
        let _guard = guard;
        sleep(millis(10)).await;
        late.push("woke");
    });
    sleep(millis(1)).await;
    assert!(!task.is_finished() && format!("{task:?}").starts_with("JoinHandle"));
    task.abort();
    assert_eq!(task.await, Err(JoinError::Aborted));
    sleep(millis(20)).await;
    assert_eq!(log.text(), "dropped");
}

#[sim_core::test(seeds = 20)]
async fn aborting_a_finished_task_keeps_its_result() {
    let task = spawn(async { 7 });
    sleep(millis(1)).await;
    let bystander = spawn(async { 8 });
    assert!(task.is_finished());
    task.abort();
    assert_eq!((task.await, bystander.await), (Ok(7), Ok(8)));
}

#[sim_core::test(seeds = 20)]
async fn a_dropped_handle_detaches_unless_told_to_abort() {
    let log = Log::default();
    let task = |name| {
        let log = log.clone();
        spawn(async move {
            sleep(millis(1)).await;
            log.push(name);
        })
    };
    drop((task("detached"), task("tied").abort_on_drop()));
    sleep(millis(2)).await;
    let awaited = task("awaited").abort_on_drop();
    assert!(!awaited.is_finished());
    awaited.await.unwrap();
    assert_eq!(log.text(), "detached awaited");
}

#[test]
fn teardown_drops_every_task_even_those_that_destructors_spawn() {
    let log = Log::default();
    let hold = |guard| async move {
        let _guard = guard;
        pending::<()>().await;
    };
    block_on(async {
        spawn(hold(log.on_drop("waiting")));
        yield_now().await;
        spawn(hold(log.on_drop("unpolled")));
        let mut late = Some(hold(log.on_drop("late")));
        let spawner = OnDrop(move || drop(late.take().map(spawn)));
        spawn(async move { drop(spawner) });
    })
    .unwrap();
    assert_eq!(log.text(), "waiting unpolled late");
}

#[test]
fn a_chain_of_tasks_keeps_its_names_short() {
    fn relay(left: u32, done: futures::channel::oneshot::Sender<()>) {
        spawn(
            async move { if left == 0 { done.send(()).unwrap() } else { relay(left - 1, done) } },
        );
    }
    let outcome = sim_core::run(0, || async {
        let (done, finished) = futures::channel::oneshot::channel();
        relay(500, done);
        finished.await
    });
    let longest = outcome.trace.iter().filter_map(|event| event.task.as_ref().map(String::len));
    assert!(outcome.findings.is_empty() && longest.max() < Some(80));
}

#[test]
fn a_wake_from_another_thread_is_unsupported_unless_allowed() {
    let woken_by_thread = |allow| {
        block_on(async move {
            if allow {
                sim_core::ext::allow_foreign_wakes();
            }
            let (sender, receiver) = futures::channel::oneshot::channel();
            let task = spawn(receiver);
            yield_now().await;
            std::thread::spawn(|| sender.send(3)).join().unwrap().unwrap();
            task.await
        })
    };
    assert_eq!(woken_by_thread(true).unwrap(), Ok(Ok(3)));
    assert_eq!(woken_by_thread(false).unwrap_err().level, Level::Unsupported);
}

#[test]
fn simulations_do_not_nest() {
    let inner = block_on(async { block_on(async {}) }).unwrap();
    assert_eq!(inner.unwrap_err().level, Level::Unsupported);
}

#[test]
#[should_panic(expected = "no simulation on this thread")]
fn spawning_outside_a_simulation_says_what_to_do() {
    spawn(async {});
}
