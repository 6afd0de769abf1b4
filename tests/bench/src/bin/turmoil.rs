//! The workloads on turmoil, at its default tick.

use std::future::pending;
use std::time::Duration;

use sim_bench::*;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::{sleep, timeout};
use turmoil::net::{TcpListener, TcpStream};
use turmoil::{Builder, Sim};

fn main() {
    let (workload, size, runs) = job();
    for seed in 0..runs {
        let mut builder = Builder::new();
        builder.rng_seed(seed).simulation_duration(Duration::from_secs(86_400));
        // Its default of up to 100 ms would make it tick through far more time than the others.
        builder.max_message_latency(Duration::from_millis(1)).tcp_capacity(1024);
        let mut sim = builder.build();
        match workload.as_str() {
            "empty" => ["a", "b", "c"].into_iter().for_each(|it| sim.client(it, async { Ok(()) })),
            "yield" => sim.client("a", tasks(size, |_| yields())),
            "sleep" => sim.client("a", tasks(size, sleeps)),
            "ping-pong" => echo(&mut sim, 1, PING_PONGS),
            "idle" => ["a", "b", "c"].into_iter().for_each(|name| sim.client(name, idle())),
            "nodes" => echo(&mut sim, size, ROUND_TRIPS),
            "rmcp" => rmcp(&mut sim),
            other => panic!("no workload is called {other}"),
        }
        sim.run().unwrap();
    }
}

async fn idle() -> turmoil::Result {
    assert!(timeout(TIMEOUT, pending::<()>()).await.is_err());
    Ok(())
}

async fn tasks<F>(count: u64, task: fn(u64) -> F) -> turmoil::Result
where
    F: Future<Output = ()> + Send + 'static,
{
    for task in Vec::from_iter((0..count).map(|index| tokio::spawn(task(index)))) {
        task.await?;
    }
    Ok(())
}

async fn yields() {
    for _ in 0..YIELDS {
        tokio::task::yield_now().await;
    }
}

async fn sleeps(task: u64) {
    for step in 0..SLEEPS {
        sleep(nap(task, step)).await;
    }
}

fn echo(sim: &mut Sim<'_>, clients: u64, round_trips: u64) {
    sim.host("server", || async {
        let listener = TcpListener::bind("0.0.0.0:8000").await?;
        loop {
            let ((mut stream, _), mut bytes) = (listener.accept().await?, [0; 64]);
            tokio::spawn(async move {
                while stream.read_exact(&mut bytes).await.is_ok() {
                    stream.write_all(&bytes).await.unwrap();
                }
            });
        }
    });
    for index in 0..clients {
        sim.client(format!("client-{index}"), async move {
            let (mut stream, mut bytes) = (TcpStream::connect("server:8000").await?, [0; 64]);
            for _ in 0..round_trips {
                stream.write_all(&bytes).await?;
                stream.read_exact(&mut bytes).await?;
            }
            Ok(())
        });
    }
}

fn rmcp(sim: &mut Sim<'_>) {
    sim.host("server", || async {
        rmcp_server(TcpListener::bind("0.0.0.0:8000").await?.accept().await?.0).await;
        Ok(())
    });
    sim.client("client", async {
        rmcp_client(TcpStream::connect("server:8000").await?).await;
        Ok(())
    });
}
