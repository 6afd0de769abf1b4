use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, Instant, SystemTime};

use futures::FutureExt;
use futures::future::ready;
use rmcp::ServiceExt;
use rmcp::transport::StreamableHttpClientTransport;
use sim_core::{Finding, Summary};

use crate::Fallible;
use crate::programs::{self, Client, call};

/// What `probe` returns on a tokio node, for each of `seeds`, each in a sweep of its own.
fn observe<F>(seeds: impl Iterator<Item = u64>, probe: fn() -> F) -> Vec<String>
where
    F: Future<Output: std::fmt::Debug>,
{
    let observation = |seed| {
        let summary = sim_tokio::sweep().seed(seed).shrink_runs(0).run(|| async {
            let value = sim_tokio::with_runtime(probe()).await;
            Finding::warning("observed", format!("{value:?}")).report();
        });
        assert_eq!(summary.failed, 0, "{summary:?}");
        summary.trace.unwrap().findings.remove(0).message
    };
    seeds.map(observation).collect()
}

/// A probe must give one value for a seed, whatever ran before, and vary across seeds or not.
macro_rules! probes {
    ($($name:ident, varies: $varies:literal => $probe:expr;)*) => {$(
        #[test]
        fn $name() {
            sim_tokio::isolate(|| {
                let probe = || async { $probe };
                let forwards = observe(0..12, probe);
                let mut backwards = observe((0..12).rev(), probe);
                backwards.reverse();
                assert_eq!(forwards, backwards);
                assert_eq!(BTreeSet::from_iter(&forwards).len() > 1, $varies, "{forwards:?}");
            });
        }
    )*};
}

probes! {
    tokio_select, varies: true => {
        let coin = || async {
            tokio::select! { () = ready(()) => 0, () = ready(()) => 1 }
        };
        [coin().await, coin().await, tokio::spawn(coin()).await.unwrap()]
    };
    // It draws on a counter, and not on entropy: every seed gets the same sequence.
    futures_select, varies: false => {
        let coin = || async {
            futures::select! { () = ready(()).fuse() => 0, () = ready(()).fuse() => 1 }
        };
        [coin().await, coin().await, coin().await]
    };
    hash_order, varies: true => HashSet::<u8>::from_iter(0..16);
    hash_order_on_a_thread, varies: true => {
        std::thread::spawn(|| HashSet::<u8>::from_iter(0..16)).join().unwrap()
    };
    uuids, varies: true => uuid::Uuid::new_v4();
    random_numbers, varies: true => rand::random::<u64>();
    instants, varies: true => after_a_look_up(Instant::now).await;
    system_times, varies: true => after_a_look_up(SystemTime::now).await;
    the_starting_time, varies: false => (Instant::now(), SystemTime::now());
    task_ids, varies: false => tokio::spawn(async { tokio::task::id() }).await.unwrap();
    process_and_thread_ids, varies: false => (std::process::id(), std::thread::current().id());
    stack_addresses, varies: false => {
        std::ptr::from_ref(&std::hint::black_box(Instant::now())).addr()
    };
    lazy_statics, varies: true => {
        static KEY: LazyLock<u64> = LazyLock::new(rand::random);
        *KEY
    };
    counters_in_statics, varies: false => {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        COUNT.fetch_add(1, Ordering::Relaxed)
    };
    the_order_of_blocking_tasks, varies: true => {
        let order = Arc::new(Mutex::new(Vec::new()));
        let tasks = (0..4).map(|index| {
            let order = order.clone();
            tokio::task::spawn_blocking(move || {
                std::thread::sleep(Duration::from_secs(1));
                order.lock().unwrap().push(index);
            })
        });
        futures::future::join_all(tasks).await;
        order
    };
}

/// Reads a clock after waits whose length the seed may change.
async fn after_a_look_up<T>(clock: fn() -> T) -> T {
    let listener = tokio::net::TcpListener::bind("0.0.0.0:1").await.unwrap();
    for _ in 0..8 {
        let _client = tokio::net::TcpStream::connect("main:1").await.unwrap();
        listener.accept().await.unwrap();
    }
    clock()
}

async fn through_the_gateway() -> Fallible {
    sim_tokio::start("server", programs::http_server);
    sim_tokio::start("gateway", programs::gateway);
    sim_net::listening("server:8000").await?;
    sim_net::listening("gateway:8000").await?;
    sim_tokio::spawn("client", async {
        let transport = StreamableHttpClientTransport::from_uri("http://gateway:8000/mcp");
        let client = Client.serve(transport).await?;
        let results = tokio::try_join!(call(&client, "work"), call(&client, "work"))?;
        assert_eq!([results.0, results.1], ["sampled by echo"; 2]);
        client.cancel().await?;
        Ok(())
    })
    .await?
}

fn sweep(seeds: Range<u64>, jobs: usize) -> Summary {
    let summary = sim_tokio::sweep().seeds(seeds).jobs(jobs).run(through_the_gateway);
    assert_eq!(summary.failed, 0, "{summary:?}");
    summary
}

/// `.ci/long` runs this with a thousand seeds.
#[test]
fn rmcp_through_a_gateway_gives_one_digest_for_each_seed() {
    sim_tokio::isolate(|| {
        let count = std::env::var("GATEWAY_SEEDS").map_or(6, |count| count.parse().unwrap());
        let digests = [1, 1, 2].map(|jobs| sweep(0..count, jobs).digest);
        assert_eq!(digests, [digests[0]; 3]);

        let alone = |seed| sweep(seed..seed + 1, 1).digest;
        let forwards: Vec<_> = (0..count).map(alone).collect();
        let mut backwards: Vec<_> = (0..count).rev().map(alone).collect();
        backwards.reverse();
        assert_eq!(forwards, backwards);
        assert_eq!(BTreeSet::from_iter(forwards).len() as u64, count);
    });
}
