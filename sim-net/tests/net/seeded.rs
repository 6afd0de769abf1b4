//! The faults that seeds choose.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use futures::{AsyncReadExt, AsyncWriteExt};
use sim_core::{Node, Sweep, time};
use sim_net::process::{Command, ExitStatus, Process};
use sim_net::tap::{self, Piece};
use sim_net::{Fault, Faults, Stream, TcpListener, TcpStream, allow, link};

use crate::support::*;

const MESSAGE: &[u8] = b"a message";

async fn cat(mut process: Process) -> ExitStatus {
    let copied = futures::io::copy(process.stdin, &mut process.stdout).await;
    ExitStatus::Code(copied.is_err().into())
}

fn start_echo_server() -> Node {
    Node::start("server", || async {
        let listener = TcpListener::bind("0.0.0.0:80").unwrap();
        let (stream, _) = listener.accept().await;
        drop(futures::io::copy(&stream, &mut &stream).await);
    })
}

/// Whether the message came back whole. Whatever does come back must be a part of it.
async fn echoes(mut output: &Stream, mut input: &Stream) -> bool {
    drop(output.write_all(MESSAGE).await);
    output.shutdown();
    let mut echo = Vec::new();
    drop(input.read_to_end(&mut echo).await);
    assert!(MESSAGE.starts_with(&echo));
    echo == MESSAGE
}

async fn over_a_socket() -> bool {
    let Ok(stream) = TcpStream::connect("server:80").await else { return false };
    echoes(&stream, &stream).await
}

async fn over_pipes() -> bool {
    let child = Command::new(cat).spawn();
    echoes(child.stdin.as_ref().unwrap(), child.stdout.as_ref().unwrap()).await
}

/// The kinds of fault that strike in a sweep, after `set_up` has had the server's node.
fn faults_seen(set_up: fn(Node)) -> Vec<String> {
    let seen = Arc::new(Mutex::new(BTreeSet::new()));
    let sweep = Sweep::new().seeds(0..300).run(|| {
        let seen = Arc::clone(&seen);
        async move {
            let recorder = Recorder::install();
            set_up(start_echo_server());
            time::sleep(SECOND).await;
            let whole = [over_a_socket().await, over_pipes().await];
            let faults = recorder.faults();
            assert!(whole == [true; 2] || !faults.iter().all(|fault| fault.is_timing()));
            seen.lock().unwrap().extend(faults);
        }
    });
    assert_eq!(sweep.failed, 0);
    seen.lock().unwrap().iter().map(Fault::to_string).collect()
}

const TIMING: [&str; 7] =
    ["slow-dns", "slow-connect", "slow-connection", "slow-start", "delay", "split", "merge"];

#[test]
fn by_default_only_the_timing_varies() {
    assert_eq!(faults_seen(|_| {}), TIMING);
}

#[test]
fn every_allowed_fault_strikes() {
    let seen = faults_seen(|server| allow(Faults::all().crashing(server)));
    let rest = ["long-delay", "reset", "close", "outage", "stop-reading", "stall", "crash", "kill"];
    assert_eq!(seen, [&TIMING[..], &rest].concat());
}

#[test]
fn a_link_has_its_own_faults() {
    let seen = faults_seen(|server| {
        allow(Faults::none());
        link(Node::current(), server).allow(Faults::none().with(Fault::Close).with(Fault::Kill));
    });
    assert_eq!(seen, ["close"]);
}

#[test]
fn spared_and_unnamed_nodes_are_left_alone() {
    let seen = faults_seen(|server| {
        allow(Faults::none());
        let faults = Faults::none().with(Fault::Stall).with(Fault::Crash);
        link(Node::current(), server).allow(faults.sparing(server).sparing(Node::current()));
    });
    assert_eq!(seen, [""; 0]);
}

#[test]
fn an_unlabelled_piece_is_not_offered() {
    let seen = faults_seen(|_| tap::install(Divide(|_: &[u8]| vec![Piece::new(1)])));
    assert_eq!(seen, TIMING[..4]);
}

#[sim_core::test(seeds = 100)]
async fn no_delay_exceeds_the_longest() {
    allow(Faults::timing().with(Fault::LongDelay).without(Fault::Split).longest_delay(SECOND));
    start_echo_server();
    let (whole, elapsed) = timed(over_a_socket()).await;
    assert!(whole && elapsed < SECOND * 4);
}

#[test]
fn a_departure_is_named_after_its_piece() {
    let summary = Sweep::new().seeds(0..100).run(|| async {
        allow(Faults::timing().with(Fault::Reset));
        tap::install(Divide(|bytes: &[u8]| vec![Piece::new(bytes.len()).label("GET /mcp")]));
        let Pair { client, server, .. } = pair().await;
        send(&client, "G");
        assert!(receive(&server).await.is_ok());
    });
    let [departure] = &summary.failures[0].departures[..] else { panic!("{summary:?}") };
    let text = departure.to_string();
    assert!(text.contains("main -> server: GET /mcp") && text.contains("reset-before"), "{text}");
}

#[test]
fn the_digest_covers_bytes_and_repeats() {
    let digest = |seed, text: &'static str| {
        let run = sim_core::run(seed, || async move {
            allow(Faults::all());
            let Pair { client, server, .. } = pair().await;
            send(&client, text);
            drop(receive(&server).await);
        });
        run.digest
    };
    assert_ne!(digest(0, "one"), digest(0, "two"));
    assert!((0..50).all(|seed| digest(seed, "one") == digest(seed, "one")));
}

#[test]
fn fault_names_round_trip() {
    for name in TIMING.into_iter().chain(["hold", "partition", "black-hole"]) {
        assert_eq!(name.parse::<Fault>().unwrap().to_string(), name);
    }
    let error = "resets".parse::<Fault>().unwrap_err().to_string();
    assert!(error.starts_with("unknown fault \"resets\"; the faults are slow-dns, "), "{error}");
}
