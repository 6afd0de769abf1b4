//! The workloads as users run them: in a sweep, with the digest on.

use std::future::pending;

use futures::{AsyncReadExt, AsyncWriteExt};
use sim_bench::{PING_PONGS, ROUND_TRIPS, SLEEPS, TIMEOUT, YIELDS, job, nap};
use sim_core::time::{sleep, timeout};
use sim_core::{JoinHandle, Node, Search, Sweep, spawn, yield_now};
use sim_mcp::Revision;
use sim_mcp::harness::Harness;
use sim_mcp::server::{NoStream, Routing, Server};
use sim_mcp::workload::{Action, Workload};
use sim_net::{Faults, TcpListener, TcpStream};

fn main() {
    let (workload, size, runs) = job();
    let sweep = Sweep::new().seeds(1..runs + 1).shrink_runs(0).with_env().unwrap();
    // Random order, as under madsim, in place of the sweep's mix of orders.
    let random = sweep.clone().search(Search::Uniform).steps(u64::MAX);
    let summary = match workload.as_str() {
        "empty" => sweep.run(|| on_three_nodes(|| async {})),
        "yield" => random.run(|| tasks(size, |_| yields())),
        "sleep" => random.run(|| tasks(size, sleeps)),
        "ping-pong" => random.run(|| echo(1, PING_PONGS)),
        "idle" => sweep.run(|| on_three_nodes(idle)),
        "nodes" => random.run(|| echo(size, ROUND_TRIPS)),
        "race" => sweep.run(|| mcp(Routing::ServerWide, vec![Action::Sampling])),
        "calls" => random.run(|| mcp(Routing::CallStream, vec![Action::Echo; size as usize])),
        "payload" => random.run(|| mcp(Routing::CallStream, vec![Action::Download(size as u32)])),
        other => panic!("no workload is called {other}"),
    };
    assert!(summary.seeds == runs && (summary.failed == 0 || workload == "race"), "{summary}");
    // The peak that `wait4` reports is at least that of the parent.
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    println!("{}", status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap());
}

async fn join(tasks: impl IntoIterator<Item = JoinHandle<()>>) {
    for task in Vec::from_iter(tasks) {
        task.await.unwrap();
    }
}

async fn on_three_nodes<F: Future<Output = ()> + 'static>(main: fn() -> F) {
    join(["a", "b", "c"].map(|name| Node::new(name).spawn(main()))).await;
}

async fn idle() {
    assert!(timeout(TIMEOUT, pending::<()>()).await.is_err());
}

async fn tasks<F: Future<Output = ()> + 'static>(count: u64, task: fn(u64) -> F) {
    join((0..count).map(|index| spawn(task(index)))).await;
}

async fn yields() {
    for _ in 0..YIELDS {
        yield_now().await;
    }
}

async fn sleeps(task: u64) {
    for step in 0..SLEEPS {
        sleep(nap(task, step)).await;
    }
}

async fn echo(clients: u64, round_trips: u64) {
    let bound = Node::new("server").spawn(async {
        let listener = TcpListener::bind("0.0.0.0:8000").unwrap();
        spawn(async move {
            loop {
                let ((mut stream, _), mut bytes) = (listener.accept().await, [0; 64]);
                spawn(async move {
                    while stream.read_exact(&mut bytes).await.is_ok() {
                        stream.write_all(&bytes).await.unwrap();
                    }
                });
            }
        });
    });
    bound.await.unwrap();
    let client = |index| {
        Node::new(format!("client-{index}")).spawn(async move {
            let (mut stream, mut bytes) =
                (TcpStream::connect("server:8000").await.unwrap(), [0; 64]);
            for _ in 0..round_trips {
                stream.write_all(&bytes).await.unwrap();
                stream.read_exact(&mut bytes).await.unwrap();
            }
        })
    };
    join((0..clients).map(client)).await;
}

async fn mcp(routing: Routing, steps: Vec<Action>) {
    let server = Server::new().workload_tools().routing(routing).no_stream(NoStream::Drop);
    let harness = Harness::new(server).proxy(|upstream| upstream.proxy());
    harness
        .revision(Revision::V2025_11_25)
        .faults(Faults::timing())
        .run(&Workload::new(steps))
        .await;
}
