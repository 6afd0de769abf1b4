use std::cell::Cell;
use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use sim_core::{Finding, Node};
use tokio::sync::{Barrier, mpsc, oneshot};
use tokio::task::{JoinSet, LocalSet, yield_now};
use tokio::time::{sleep, timeout};

use crate::{Fallible, SECOND, finding_of, finding_on_node};

#[sim_tokio::test(seeds = 20)]
async fn timers_run_on_virtual_time() -> Fallible {
    let start = sim_core::time::Instant::now();
    sim_tokio::spawn("node", async {
        let mut sleepers = JoinSet::new();
        for hours in [3, 1, 2] {
            sleepers.spawn(async move {
                sleep(hours * 3600 * SECOND).await;
                hours
            });
        }
        assert_eq!(sleepers.join_all().await, [1, 2, 3]);
        assert!(timeout(SECOND, std::future::pending::<()>()).await.is_err());
    })
    .await?;
    assert_eq!(start.elapsed().as_secs(), 3 * 3600 + 1);
    Ok(())
}

#[sim_tokio::test(seeds = 20)]
async fn a_timer_moved_earlier_by_another_task_fires_early() -> Fallible {
    sim_tokio::spawn("node", async {
        let start = Instant::now();
        let mut timer = Box::pin(sleep(3600 * SECOND));
        assert!(futures::poll!(&mut timer).is_pending());
        tokio::spawn(async move {
            sleep(SECOND).await;
            timer.as_mut().reset(tokio::time::Instant::now() + SECOND);
            timer.await;
        })
        .await?;
        assert_eq!(start.elapsed().as_secs(), 2);
        Ok(())
    })
    .await?
}

#[test]
fn an_idle_hour_takes_few_steps_and_idle_nodes_take_none() {
    sim_tokio::isolate(|| {
        // Starting a node takes up to 10 steps, depending on the version of tokio.
        let summary = sim_tokio::sweep().seeds(0..1).steps(11 * 10 + 40).run(|| async {
            for index in 0..10 {
                sim_tokio::spawn(&format!("idle-{index}"), std::future::pending::<()>());
            }
            sim_tokio::spawn("sleeper", async { sleep(3600 * SECOND).await }).await.unwrap();
        });
        assert_eq!(summary.failed, 0, "{summary:?}");
    });
}

#[sim_tokio::test(seeds = 3)]
async fn a_yield_loop_does_not_stop_the_clock() -> Fallible {
    sim_tokio::spawn("node", async {
        let spinner = tokio::spawn(async {
            loop {
                yield_now().await
            }
        });
        sleep(Duration::from_millis(5)).await;
        spinner.abort();
        let start = Instant::now();
        while start.elapsed() < Duration::from_millis(5) {
            yield_now().await;
        }
    })
    .await?;
    assert!(sim_core::time::Instant::now().since_start() >= Duration::from_millis(10));
    Ok(())
}

#[sim_tokio::test(seeds = 20)]
async fn channels_join_native_and_tokio_tasks() -> Fallible {
    let (requests, mut incoming) = mpsc::channel::<(u32, oneshot::Sender<u32>)>(1);
    sim_tokio::spawn("node", async move {
        let double = async move {
            while let Some((number, reply)) = incoming.recv().await {
                reply.send(number * 2).unwrap();
            }
        };
        tokio::spawn(double).await
    });
    for number in 0..3 {
        sim_core::time::sleep(SECOND).await;
        let (reply, answer) = oneshot::channel();
        requests.send((number, reply)).await?;
        assert_eq!(answer.await?, number * 2);
    }
    Ok(())
}

#[sim_tokio::test(seeds = 10)]
async fn a_local_set_runs_tasks_that_are_not_send() -> Fallible {
    let count = Rc::new(Cell::new(0));
    let counter = count.clone();
    let set = LocalSet::new();
    sim_tokio::with_runtime(set.run_until(async {
        tokio::task::spawn_local(async move {
            sleep(SECOND).await;
            yield_now().await;
            counter.set(1);
        })
        .await
    }))
    .await?;
    assert_eq!(count.get(), 1);
    Ok(())
}

#[test]
fn seeds_run_three_tasks_in_every_order() {
    sim_tokio::isolate(|| {
        let summary = sim_tokio::sweep().seeds(0..200).run(|| async {
            let order = Arc::new(Mutex::new(String::new()));
            let record = order.clone();
            let program = async move {
                let (barrier, mut tasks) = (Arc::new(Barrier::new(4)), JoinSet::new());
                for name in ['a', 'b', 'c'] {
                    let (barrier, record) = (barrier.clone(), record.clone());
                    tasks.spawn(async move {
                        barrier.wait().await;
                        record.lock().unwrap().push(name);
                    });
                    yield_now().await;
                }
                barrier.wait().await;
                tasks.join_all().await;
            };
            sim_tokio::spawn("node", program).await.unwrap();
            Finding::warning(order.lock().unwrap().as_str(), "seen").report();
        });
        let orders: BTreeSet<_> = summary.warnings.iter().map(|seen| &seen.finding.rule).collect();
        assert_eq!(orders.len(), 6, "{orders:?}");
    });
}

#[test]
fn a_lost_update_shrinks_to_one_departure() {
    sim_tokio::isolate(|| {
        let summary = sim_tokio::sweep().seeds(0..100).run(|| {
            sim_tokio::with_runtime(async {
                let ready = Arc::new(AtomicBool::new(false));
                let flag = ready.clone();
                tokio::spawn(async move { flag.store(true, Ordering::Relaxed) });
                yield_now().await;
                let seen = tokio::spawn(async move { ready.load(Ordering::Relaxed) });
                sim_core::always(seen.await.unwrap(), "set before it is read");
            })
        });
        assert!((1..100).contains(&summary.failed));
        assert_eq!(summary.failures[0].departures.len(), 1);
    });
}

#[test]
fn a_panic_that_tokio_swallows_is_a_finding() {
    sim_tokio::isolate(|| {
        let in_task = finding_on_node(|| async { tokio::spawn(async { panic!("lost") }).await });
        let on_thread =
            finding_on_node(|| async { tokio::task::spawn_blocking(|| panic!("lost")).await });
        let in_main = finding_on_node(|| async { panic!("lost") });
        for finding in [in_task, on_thread, in_main] {
            assert_eq!((&*finding.rule, &*finding.message), ("panic", "lost"));
            assert_eq!(finding.party.as_deref(), Some("node"));
            assert!(finding.site.unwrap().contains("tasks.rs"));
        }
    });
}

#[test]
fn a_hang_names_the_node() {
    sim_tokio::isolate(|| {
        let finding = finding_of(async || {
            sim_tokio::spawn("stuck", std::future::pending::<()>()).await.unwrap();
        });
        assert_eq!(finding.rule, "deadlock");
        assert!(!finding.details.concat().contains("lane"), "{finding}");
        assert!(finding.details.iter().any(|line| line.contains("stuck")), "{finding:?}");
    });
}

#[test]
fn a_panic_in_a_destructor_at_exit_is_a_finding() {
    struct Bomb;
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("dropped");
        }
    }
    sim_tokio::isolate(|| {
        let finding = finding_on_node(|| async {
            let bomb = Bomb;
            tokio::spawn(async move {
                std::future::pending::<()>().await;
                drop(bomb)
            });
        });
        assert_eq!(finding.message, "dropped");
    });
}

struct SetOnDrop(Arc<AtomicBool>);

impl Drop for SetOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

#[sim_tokio::test(seeds = 5)]
async fn tasks_are_dropped_when_main_returns_but_not_in_a_crash() {
    for (name, crash) in [("returns", false), ("crashes", true)] {
        let dropped = Arc::new(AtomicBool::new(false));
        let guard = SetOnDrop(dropped.clone());
        sim_tokio::spawn(name, async {
            tokio::spawn(async move {
                let _guard = guard;
                std::future::pending::<()>().await
            });
            sleep(2 * SECOND).await;
        });
        sim_core::time::sleep(SECOND).await;
        if crash {
            Node::find(name).unwrap().crash();
        }
        sim_core::time::sleep(60 * SECOND).await;
        assert_eq!(dropped.load(Ordering::Relaxed), !crash);
    }
}
