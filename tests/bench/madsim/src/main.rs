//! The workloads on madsim.

#[path = "../../src/job.rs"]
mod job;

use std::future::pending;
use std::net::Ipv4Addr;
use std::time::Duration;

use job::*;
use madsim::net::{TcpListener, TcpStream};
use madsim::runtime::{NodeHandle, Runtime};
use madsim::task::{JoinHandle, spawn, yield_now};
use madsim::time::{sleep, timeout};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

fn main() {
    let (workload, size, runs) = job();
    for seed in 0..runs {
        let runtime = Runtime::with_seed_and_config(seed, madsim::Config::default());
        let node = || runtime.create_node().build();
        let handles = match workload.as_str() {
            "empty" => (0..3).map(|_| node().spawn(async {})).collect(),
            "yield" => vec![node().spawn(tasks(size, |_| yields()))],
            "sleep" => vec![node().spawn(tasks(size, sleeps))],
            "ping-pong" => echo(&runtime, 1, PING_PONGS),
            "idle" => (0..3).map(|_| node().spawn(idle())).collect(),
            "nodes" => echo(&runtime, size, ROUND_TRIPS),
            other => panic!("no workload is called {other}"),
        };
        runtime.block_on(join(handles));
    }
}

async fn join(tasks: Vec<JoinHandle<()>>) {
    for task in tasks {
        task.await.unwrap();
    }
}

async fn idle() {
    assert!(timeout(TIMEOUT, pending::<()>()).await.is_err());
}

async fn tasks<F: Future<Output = ()> + Send + 'static>(count: u64, task: fn(u64) -> F) {
    let handles = (0..count).map(|index| spawn(task(index))).collect();
    join(handles).await;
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

fn host(runtime: &Runtime, index: u64) -> NodeHandle {
    runtime.create_node().ip(Ipv4Addr::from(0x0a00_0001 + index as u32).into()).build()
}

fn echo(runtime: &Runtime, clients: u64, round_trips: u64) -> Vec<JoinHandle<()>> {
    host(runtime, 0).spawn(async {
        let listener = TcpListener::bind("10.0.0.1:8000").await.unwrap();
        loop {
            let ((mut stream, _), mut bytes) = (listener.accept().await.unwrap(), [0; 64]);
            spawn(async move {
                while stream.read_exact(&mut bytes).await.is_ok() {
                    stream.write_all(&bytes).await.unwrap();
                    stream.flush().await.unwrap();
                }
            });
        }
    });
    let client = |index| {
        host(runtime, index).spawn(async move {
            sleep(Duration::from_secs(10)).await;
            let (mut stream, mut bytes) =
                (TcpStream::connect("10.0.0.1:8000").await.unwrap(), [0; 64]);
            for _ in 0..round_trips {
                stream.write_all(&bytes).await.unwrap();
                stream.flush().await.unwrap();
                stream.read_exact(&mut bytes).await.unwrap();
            }
        })
    };
    (1..=clients).map(client).collect()
}
