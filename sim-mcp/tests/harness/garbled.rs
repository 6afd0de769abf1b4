//! Fuzzes the wire: a relay garbles real traffic, and nothing of ours may panic or spin on it.

use std::cell::RefCell;
use std::rc::Rc;

use futures::{AsyncReadExt, AsyncWriteExt};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use sim_core::{Rng, spawn};
use sim_mcp::harness::{Harness, Service, Upstream};
use sim_mcp::proxy::Proxy;
use sim_mcp::server::Server;
use sim_mcp::workload::Workload;
use sim_net::process::Process;
use sim_net::{TcpListener, TcpStream};

use crate::topology::{Setup, Topology};

/// What a word may become. Most leave the JSON and the HTTP around it whole.
const WORDS: &str = r#"0 1 -1 202 404 1e99 99999999999999999999 null true [] {} [[]] "" "é" "1" "id"
    "result" "error" "method" "params" "_meta" "ping" "initialize" "tools/call" "roots/list"
    "notifications/cancelled" "2025-03-26" "2026-07-28" GET DELETE id retry event data chunked"#;

/// Overwrites one word, padded to its length, or else one byte.
fn garble(bytes: &mut [u8], rng: &mut Rng) {
    let mut pick = |count: usize| rng.below(count as u64) as usize;
    let words = bytes.split_mut(|byte| b"{}[],: \r\n".contains(byte));
    let mut words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    let index = pick(words.len());
    let Some(word) = words.get_mut(index) else { return };
    let fitting: Vec<_> = WORDS.split_whitespace().filter(|it| it.len() <= word.len()).collect();
    if pick(8) == 0 {
        word[pick(word.len())] = pick(256) as u8;
    } else {
        let new = fitting[pick(fitting.len())];
        word.fill(b' ');
        word[..new.len()].copy_from_slice(new.as_bytes());
    }
}

async fn pump(
    mut from: impl AsyncReadExt + Unpin,
    mut to: impl AsyncWriteExt + Unpin,
    noise: Noise,
) {
    let mut buffer = vec![0; 1 << 16];
    while let Ok(length @ 1..) = from.read(&mut buffer).await {
        if noise.borrow_mut().below(6) == 0 {
            garble(&mut buffer[..length], &mut noise.borrow_mut());
        }
        if to.write_all(&buffer[..length]).await.is_err() {
            break;
        }
    }
    to.close().await.ok();
}

type Noise = Rc<RefCell<Rng>>;

fn relay(upstream: &Upstream, noise: Noise) -> Service {
    let url: http::Uri = upstream.url().unwrap().parse().unwrap();
    let address = url.authority().unwrap().to_string();
    let program = move |_: Process| {
        let (address, noise) = (address.clone(), noise.clone());
        async move {
            let listener = TcpListener::bind("0.0.0.0:9000").unwrap();
            loop {
                let (front_in, front_out) = listener.accept().await.0.split();
                let (back_in, back_out) = TcpStream::connect(&address).await.unwrap().split();
                spawn(pump(front_in, back_out, noise.clone()));
                spawn(pump(back_in, front_out, noise.clone()));
            }
        }
    };
    Service::http(program, format!("http://relay:9000{}", url.path()))
}

fn harness(setup: Setup, noise: Noise) -> Harness {
    let server = Server::new().workload_tools().replies(setup.replies);
    let behind = match setup.topology {
        Topology::HttpToStdio | Topology::StdioToHttpToStdio => {
            Harness::new(Service::stdio(server)).proxy(Upstream::proxy)
        }
        _ => Harness::new(server),
    };
    let garbled = behind.proxy(move |upstream| relay(upstream, noise.clone()));
    let whole = match setup.topology {
        Topology::Proxied | Topology::Chain => garbled.proxy(Upstream::proxy),
        Topology::StdioToHttp | Topology::StdioToHttpToStdio => garbled
            .proxy(|upstream| Service::stdio(Proxy::new(upstream).transport(upstream.transport()))),
        _ => garbled,
    };
    whole.revision(setup.revision).transport(setup.transport)
}

proptest! {
    // `.ci/long` raises the count with `PROPTEST_CASES`.
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 0,
        ..Config::default()
    })]

    #[test]
    fn garbage_is_a_finding_and_no_panic(
        setup in Setup::any(),
        workload in Workload::stock(),
        noise: u64,
    ) {
        let outcome = sim_core::run(0, || async {
            let noise = Rc::new(RefCell::new(Rng::new(&noise.to_string())));
            harness(setup, noise).run(&workload).await;
        });
        for finding in outcome.findings {
            prop_assert!(finding.site.is_none() && finding.rule != "livelock", "{finding:?}");
        }
    }
}
