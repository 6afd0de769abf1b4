use std::collections::HashSet;
use std::io::{Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Output};
use std::time::{Instant, SystemTime};

use sim_core::{Finding, ext};
use sim_tokio::{isolate, sweep};

use crate::{Fallible, SECOND, assert_unsupported, finding_on_node};

/// Runs one test of this binary in a process of its own.
fn run_test(name: &str, configure: impl FnOnce(&mut Command) -> &mut Command) -> (bool, String) {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args([&format!("isolation::{name}"), "--exact"]);
    let Output { status, stdout, stderr } = configure(&mut command).output().unwrap();
    (status.success(), String::from_utf8([stdout, stderr].concat()).unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn an_ordinary_test_has_the_real_world() -> Fallible {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let mut client = std::net::TcpStream::connect(listener.local_addr()?)?;
    client.write_all(b"x")?;
    assert_eq!(tokio::io::AsyncReadExt::read_u8(&mut listener.accept().await?.0).await?, b'x');
    assert!(
        std::fs::read_link(format!("/proc/self/fd/{}", std::os::fd::AsRawFd::as_raw_fd(&client)))
            .is_ok()
    );
    assert!(tokio::process::Command::new("true").status().await?.success());
    let start = Instant::now();
    tokio::task::spawn_blocking(|| std::thread::sleep(SECOND / 1000)).await?;
    assert!(start.elapsed() >= SECOND / 1000);
    Ok(())
}

#[sim_tokio::test(seeds = 3)]
async fn native_tasks_read_the_virtual_clocks() -> Fallible {
    let (start, date) = (Instant::now(), SystemTime::now());
    assert_eq!(date.duration_since(SystemTime::UNIX_EPOCH)?.as_secs(), 1_767_225_600);
    sim_core::time::sleep(3600 * SECOND).await;
    assert_eq!((start.elapsed(), date.elapsed()?), (3600 * SECOND, 3600 * SECOND));
    let mut time = libc::timeval { tv_sec: 0, tv_usec: 0 };
    // SAFETY: `time` is a place for the time.
    unsafe { libc::gettimeofday(&mut time, std::ptr::null_mut()) };
    assert_eq!(time.tv_sec, 1_767_225_600 + 3600);
    Ok(())
}

#[sim_tokio::test(seeds = 3)]
async fn native_tasks_keep_real_threads_and_processes() -> Fallible {
    assert!(Command::new("true").status()?.success());
    assert_eq!(std::thread::spawn(|| 1).join().ok(), Some(1));
    let (mut reader, mut writer) = std::io::pipe()?;
    writer.write_all(b"x")?;
    assert_eq!(reader.read(&mut [0])?, 1);
    let lock = std::sync::Mutex::new(());
    let waited = std::sync::Condvar::new().wait_timeout(lock.lock().unwrap(), SECOND / 1000);
    assert!(waited.unwrap().1.timed_out());
    Ok(())
}

#[test]
fn entropy_and_hash_order_of_native_tasks_follow_the_seed() {
    isolate(|| {
        let draw = || async {
            let mut bytes = [0_u8; 8];
            // SAFETY: there is room for 8 bytes.
            unsafe { libc::getentropy(bytes.as_mut_ptr().cast(), bytes.len()) };
            Finding::warning(format!("{bytes:?}"), "drawn").report();
            Finding::warning(format!("{:?}", HashSet::<u8>::from_iter(0..16)), "iterated").report();
        };
        let [first, second] = [1, 2].map(|jobs| sweep().seeds(0..4).jobs(jobs).run(draw));
        assert_eq!(first.digest, second.digest);
        assert_eq!(first.warnings.len(), 8);
    });
}

#[test]
fn a_seed_that_dies_is_a_finding_and_the_sweep_goes_on() {
    isolate(|| {
        for (signal, cause) in
            [(libc::SIGABRT, "abort"), (libc::SIGKILL, "killed"), (libc::SIGUSR1, "SIGUSR1")]
        {
            let summary = sweep().seeds(0..5).run(|| async move {
                if ext::seed() == 2 {
                    // SAFETY: the signal goes to the process of this run.
                    unsafe { libc::raise(signal) };
                }
            });
            assert_eq!((summary.seeds, summary.failed, summary.failures[0].seed), (5, 1, 2));
            let finding = &summary.failures[0].finding;
            assert_eq!(finding.rule, "abort");
            assert!(finding.message.contains(cause), "{finding}");
        }
        // SAFETY: a null status is allowed.
        let left_behind = unsafe { libc::waitpid(-1, std::ptr::null_mut(), libc::WNOHANG) };
        assert_eq!(left_behind, -1);
    });
}

#[test]
fn a_stack_overflow_is_a_finding() {
    fn descend(depth: u64) -> u64 {
        let frame = std::hint::black_box([depth; 1024]);
        if depth == u64::MAX { 0 } else { descend(depth + 1) + frame[0] }
    }
    isolate(|| {
        let finding = finding_on_node(|| async { descend(0) });
        assert!(finding.message.contains("stack overflow"), "{finding}");
    });
}

fn set_patience(patience: &str) {
    // SAFETY: this process runs one test, and no other thread reads the environment.
    unsafe { std::env::set_var("SIM_WATCHDOG", patience) };
}

#[test]
fn the_watchdog_names_a_node_that_spins_or_blocks() {
    isolate(|| {
        set_patience("100ms");
        let spinning = finding_on_node(|| async {
            let start = Instant::now();
            while start.elapsed() < SECOND {}
        });
        assert_unsupported(&spinning, "node node computes without ever waiting");
        // SAFETY: the call takes no pointers.
        let blocked = finding_on_node(|| async { unsafe { libc::pause() } });
        assert_unsupported(&blocked, "node node is blocked in a real system call");
        assert_eq!(blocked.party.as_deref(), Some("node"));
    });
}

#[test]
fn the_watchdog_leaves_a_slow_run_alone() {
    isolate(|| {
        set_patience("500ms");
        let summary = sweep().seeds(0..1).run(|| async {
            for _ in 0..100 {
                std::thread::sleep(SECOND / 100);
                sim_tokio::with_runtime(async {}).await;
            }
        });
        assert_eq!(summary.failed, 0, "{summary:?}");
    });
}

#[sim_tokio::test(seeds = 1)]
async fn prints_from_a_node() {
    sim_tokio::spawn("node", async { eprintln!("printed by a node") }).await.unwrap();
}

#[test]
fn output_is_captured_as_any_tests_is() {
    let (passed, output) = run_test("prints_from_a_node", |command| command.arg("--show-output"));
    assert!(
        passed && output.contains("prints_from_a_node stdout ----\nprinted by a node\n"),
        "{output}"
    );
}

#[test]
fn a_passing_test_shows_a_trace_that_was_asked_for_but_not_its_output() {
    let (passed, output) = run_test("prints_from_a_node", |command| command.env("SIM_SEED", "1"));
    assert!(passed && output.contains("digest") && !output.contains("printed by"), "{output}");
}

#[test]
fn a_bad_watchdog_limit_is_named() {
    let (passed, output) =
        run_test("prints_from_a_node", |command| command.env("SIM_WATCHDOG", "soon"));
    assert!(!passed && output.contains(r#"SIM_WATCHDOG is "soon""#), "{output}");
}

/// Does what a container's seccomp profile does.
fn forbid_personality() -> std::io::Result<()> {
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JEQ, 1, libc::SYS_personality as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(libc::BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the program outlives the call, and binds only this process.
    let failed = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_u64, 0_u64, 0_u64, 0_u64) != 0
            || libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as u64, &program) != 0
    };
    if failed { Err(std::io::Error::last_os_error()) } else { Ok(()) }
}

#[test]
fn it_works_and_says_so_where_addresses_stay_random() {
    // SAFETY: the closure makes only system calls.
    let (passed, output) =
        run_test("prints_from_a_node", |command| unsafe { command.pre_exec(forbid_personality) });
    assert!(passed && output.contains("address randomisation cannot be switched off"), "{output}");
}

#[test]
#[should_panic(expected = "first line\nsecond line")]
fn a_panic_in_an_isolated_test_fails_it() {
    isolate(|| panic!("first line\nsecond line"));
}

#[test]
#[should_panic(expected = "ended early")]
fn an_isolated_test_that_exits_does_not_pass() {
    isolate(|| std::process::exit(0));
}

#[test]
fn isolating_from_another_thread_does_not_pass() {
    let helper = std::thread::Builder::new().name("helper".into()).spawn(|| isolate(|| ()));
    assert!(helper.unwrap().join().is_err());
}

#[test]
fn a_sweep_in_a_shared_process_is_refused() {
    let summary = sweep().seeds(0..1).run(|| async {});
    assert_unsupported(&summary.failures[0].finding, "sim_tokio::isolate");
}
