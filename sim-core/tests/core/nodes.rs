//! Stalls, crashes and restarts.

use futures::channel::oneshot;
use sim_core::time::{Instant, sleep, timeout};
use sim_core::{JoinError, Level, Node, Sweep, block_on, ext};

use crate::kit::{Log, millis, only_failure};

#[sim_core::test(seeds = 20)]
async fn a_stalled_node_runs_nothing_while_others_go_on() {
    let (slow, quick) = (Node::new("slow"), Node::new("quick"));
    let nap = || async {
        sleep(millis(10)).await;
        (Node::current().name().to_string(), Instant::START.elapsed())
    };
    let tasks = (slow.spawn(nap()), quick.spawn(nap()));
    sleep(millis(1)).await;
    slow.stall(millis(20));
    slow.stall(millis(49));
    assert_eq!(tasks.1.await, Ok(("quick".into(), millis(10))));
    assert_eq!(tasks.0.await, Ok(("slow".into(), millis(50))));
    assert_eq!(ext::stalls().len(), 2);
}

#[test]
fn a_crash_runs_no_destructor_until_the_run_is_over() {
    let log = Log::default();
    block_on(async {
        let (node, guard, hook) = (Node::new("server"), log.on_drop("goodbye"), log.clone());
        ext::on_crash(move |node| hook.push(node.name()));
        let task = node.spawn(async move {
            let _guard = guard;
            sleep(millis(5)).await;
        });
        sim_core::spawn(async move {
            sleep(millis(1)).await;
            node.crash();
            node.crash();
        });
        assert_eq!(task.await, Err(JoinError::Crashed));
        assert_eq!(node.spawn(async {}).await, Err(JoinError::Crashed));
        sleep(millis(10)).await;
        log.push(node.is_up());
    })
    .unwrap();
    assert_eq!(log.text(), "server false goodbye");
}

#[sim_core::test(seeds = 20)]
async fn a_restart_runs_main_afresh_and_ends_a_stall() {
    let log = Log::default();
    let seen = log.clone();
    let node = Node::start("server", move || {
        let log = seen.clone();
        async move {
            log.push("started");
            sleep(millis(10)).await;
            log.push(format!("{:?}", Instant::now()));
        }
    });
    sleep(millis(5)).await;
    node.stall(millis(1000));
    node.restart();
    sleep(millis(20)).await;
    assert_eq!((log.text(), Node::find("server")), ("started started 15ms".into(), Some(node)));
    assert_eq!(ext::stalls()[0].1.end.since_start(), millis(5));
    node.stop();
    assert!(!node.is_up());
}

#[test]
fn a_main_that_returns_an_error_fails_the_run() {
    let finding = block_on(async {
        Node::start("server", || async { Err::<(), _>("no port") });
        sleep(millis(1)).await;
    })
    .unwrap_err();
    assert_eq!(finding.to_string(), "assertion (server): returned an error: \"no port\"");
}

#[test]
fn a_name_belongs_to_one_node() {
    let finding = block_on(async { [Node::new("twin"), Node::new("twin")] }).unwrap_err();
    assert_eq!(finding.level, Level::Unsupported);
}

#[test]
fn a_seeded_stall_lets_a_timeout_beat_a_reply() {
    let sweep = |longest| {
        Sweep::new().seeds(0..50).run(move || async move {
            let server = Node::new("server");
            server.allow_stalls(longest);
            let (reply, replied) = oneshot::channel();
            server.spawn(async move { reply.send(()) });
            assert!(timeout(millis(200), replied).await.is_ok());
        })
    };
    let summary = sweep(millis(5000));
    let stall = &only_failure(&summary).departures[..];
    assert!(matches!(stall, [stall] if stall.kind == "stall" && stall.target == "server task 1"));
    assert_eq!(sweep(millis(190)).failed + sweep(millis(0)).failed, 0);
}

#[test]
fn a_crashed_nodes_destructors_raise_no_finding() {
    let result = block_on(async {
        let (node, guard) = (Node::new("server"), crate::kit::OnDrop(|| panic!("not committed")));
        node.spawn(async move { drop(guard) });
        node.crash();
    });
    assert!(result.is_ok());
}
