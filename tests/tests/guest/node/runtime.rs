//! Node's own library on the simulation. Most assertions are in the programs, made from inside.

use std::time::Duration;

use futures::{AsyncReadExt, AsyncWriteExt};
use sim_core::{Level, Sweep, block_on, time};
use sim_net::process::{Command, ExitStatus};
use sim_net::{TcpStream, listening};
use sim_tests::runtime::{NODE, Runtime, node};

use super::{finish, guest, run_for_text, succeed, versions, versions_when_long};

fn passes(file: &str, runtimes: impl Iterator<Item = Runtime>) {
    for runtime in runtimes {
        let tests = guest(&runtime, &["node", "--test", "--test-reporter=tap", file]);
        let (status, output) = block_on(finish(tests)).unwrap();
        assert!(status.success(), "{status} on {runtime:?}\n{output}");
        assert!(output.contains("\nok 7 "), "too few tests ran:\n{output}");
    }
}

#[test]
fn clocks_and_timers_are_virtual() {
    passes("time.test.mjs", versions(&[]));
}

#[test]
fn sockets_and_names_are_simulated() {
    passes("network.test.mjs", versions(&[]));
}

#[test]
fn the_thread_pool_works_in_order() {
    passes("pool.test.mjs", versions(&[]));
}

#[test]
fn a_seed_reorders_file_operations() {
    for runtime in versions(&[]) {
        let sweep = |mode| {
            let program = guest(&runtime, &["node", "two-reads.mjs", mode]);
            Sweep::new().seeds(0..6).shrink_runs(4).run(|| async {
                succeed(program.clone()).await;
            })
        };
        let departures = &sweep("together").failures[0].departures;
        assert!(departures[0].to_string().starts_with("slow-file"), "{departures:?}");
        assert!(departures[0].to_string().ends_with(" child.cjs"), "{departures:?}");
        assert_eq!(sweep("in-turn").failed, 0);
    }
}

#[test]
fn children_are_guests() {
    passes("processes.test.mjs", versions_when_long(&[]));
}

#[test]
fn entropy_follows_the_seed_and_the_machine_does_not() {
    for runtime in versions(&[]) {
        let program = guest(&runtime, &["node", "entropy.mjs"]);
        let [first, again, other] =
            [1, 1, 2].map(|seed| run_for_text(seed, || succeed(program.clone())).1);
        assert_eq!(first, again);
        let alike: Vec<_> = first.lines().zip(other.lines()).map(|(one, two)| one == two).collect();
        assert_eq!(alike, [false, false, false, false, false, false, false, true]);
        assert!(first.contains(r#"["program","#), "the host name is the node's: {first}");
    }
}

#[test]
fn the_test_runner_isolates_several_files_and_reports_a_failure() {
    for runtime in versions(&[]) {
        let run = |second| {
            let words = ["node", "--test", "--test-reporter=tap", "deadline.test.mjs", second];
            block_on(finish(guest(&runtime, &words))).unwrap()
        };
        let (status, output) = run("entropy.mjs");
        assert!(status.success() && output.contains("# pass 3\n"), "{output}");
        // It throws when it is given no role.
        let (status, output) = run("child.cjs");
        assert!(status == ExitStatus::Code(1) && output.contains("# fail 1\n"), "{output}");
    }
}

#[test]
fn nodes_own_options_may_have_values() {
    for runtime in versions_when_long(&[]) {
        let words = ["node", "--dns-result-order", "ipv4first", "--no-warnings", "entropy.mjs"];
        assert!(block_on(finish(guest(&runtime, &words))).unwrap().0.success());
    }
}

#[test]
fn an_await_that_never_settles_has_nodes_own_status() {
    for runtime in versions(&[]) {
        let words = ["node", "--input-type=module", "-e", "await new Promise(() => {})"];
        assert_eq!(block_on(finish(guest(&runtime, &words))).unwrap().0, ExitStatus::Code(13));
    }
}

#[test]
fn a_restarted_server_has_forgotten_everything() {
    let Some(runtime) = node(NODE, &[]) else { return };
    let code = "let count = 0; net.createServer((peer) => peer.end(`${++count}`)).listen(7000)";
    let server = guest(&runtime, &["node", "-e", code]);
    let ask = || async {
        listening("server:7000").await.unwrap();
        let (mut stream, mut answer) = (TcpStream::connect("server:7000").await.unwrap(), vec![]);
        stream.read_to_end(&mut answer).await.unwrap();
        stream.close().await.unwrap();
        String::from_utf8(answer).unwrap()
    };
    let answers = block_on(async move {
        let server = Command::new(server).name("server").start();
        let before = [ask().await, ask().await];
        server.node().crash();
        time::sleep(Duration::from_secs(1)).await;
        server.node().restart();
        (before.concat(), ask().await)
    });
    assert_eq!(answers.unwrap(), ("12".into(), "1".into()));
}

#[test]
fn what_cannot_be_simulated_is_reported() {
    let Some(runtime) = node(NODE, &[]) else { return };
    let cases = [
        ("new worker_threads.Worker('', { eval: true })", "a worker thread"),
        ("process.argv[2] = 'threads'; require('./child.cjs')", "a worker thread"),
        ("dgram.createSocket('udp4')", "a UDP socket"),
        ("net.createServer().listen(os.tmpdir() + '/socket')", "listening on the Unix socket"),
        ("net.connect(os.tmpdir())", "connecting to the Unix socket"),
        ("dns.resolveMx('nowhere.invalid', () => {})", "a DNS query for MX records"),
        ("dns.reverse('127.0.0.1', () => {})", "a reverse DNS look-up"),
        ("fs.watch(os.tmpdir())", "for changes"),
        ("process.kill(process.ppid)", "the test that started it"),
        ("child_process.fork('child.cjs')", "an IPC channel"),
        ("child_process.spawn('node', { stdio: [0, 2, 2] })", "redirected"),
        ("process.dlopen({}, 'absent.node')", "the native addon absent.node"),
        ("Atomics.waitAsync(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 9)", "waitAsync"),
    ];
    for (code, expected) in cases {
        let finding = block_on(finish(guest(&runtime, &["node", "-e", code]))).unwrap_err();
        assert_eq!(finding.level, Level::Unsupported, "{code}");
        assert!(finding.message.contains(expected), "{code}: {}", finding.message);
    }
}

#[test]
fn networking_loaded_before_the_shim_is_reported() {
    let Some(runtime) = node(NODE, &[]) else { return };
    let words = ["env", "NODE_OPTIONS=--require node:net", "node", "entropy.mjs"];
    let finding = block_on(finish(guest(&runtime, &words))).unwrap_err();
    assert!(finding.message.contains("NODE_OPTIONS"), "{}", finding.message);
}

#[test]
fn a_key_from_real_entropy_is_noted_in_the_log() {
    let Some(runtime) = node(NODE, &[]) else { return };
    let code = "require('crypto').generateKeyPairSync('ed25519'); process.exit(1)";
    let finding = block_on(succeed(guest(&runtime, &["node", "-e", code]))).unwrap_err();
    assert!(finding.details.concat().contains("real entropy"), "{finding:?}");
}
