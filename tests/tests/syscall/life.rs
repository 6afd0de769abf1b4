//! Starting, copying, signalling and ending.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use futures::{AsyncReadExt, AsyncWriteExt};
use sim_core::{block_on, time};
use sim_net::process::{self, Command, ExitStatus, Process};
use sim_syscall::{Binary, Error};

use crate::support::{assert_unsupported, calmly, finish, habit, in_seed, printed, shell};

#[test]
fn a_command_that_cannot_start_says_why() {
    assert_eq!(Binary::new([""; 0]).unwrap_err(), Error::Empty);
    assert_eq!(Binary::new(["no-such"]).unwrap_err().to_string(), "command not found: no-such");
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("odd");
    for (content, words) in
        [("#!/none", "No such file"), ("\x7fELF\x01", "no executable for x86-64")]
    {
        fs::write(&file, format!("{content:64}")).unwrap();
        fs::set_permissions(&file, fs::Permissions::from_mode(0o755)).unwrap();
        assert_unsupported(block_on(printed(&Binary::new([&file]).unwrap())), words);
    }
}

#[test]
fn a_command_gives_arguments_variables_and_a_folder() {
    let mut real = std::process::Command::new("sh");
    real.args(["-c", "echo $0 $A-$B-$HOME $(pwd)"]).env("A", "a").env_remove("HOME");
    let program = Binary::from_command(&real).unwrap();
    assert!(format!("{program:?}").starts_with("Binary([\"sh\", \"-c\""));
    let command = Command::new(program).arg("word").current_dir("/dev");
    let run = |command: Command| block_on(async { finish(command.env("B", "b").spawn()).await });
    assert_eq!(run(command.clone()).unwrap(), "word a-b- /dev\n");
    assert_eq!(run(command.env_clear()).unwrap(), "word -b- /dev\n");
}

#[test]
fn a_run_from_a_snapshot_is_the_run_of_a_cold_start() {
    let program = habit(&["busy_start"]);
    let runs = [0, 1, 2, 3].map(|seed| in_seed(seed, &program));
    assert_eq!(runs, [0, 1, 2, 3].map(|seed| in_seed(seed, &program.clone().cold_start())));
    assert!(runs[0].0.ends_with("\nearly child late late "), "{}", runs[0].0);
    assert_ne!(runs[1].0[..8], runs[2].0[..8], "entropy after start-up is the seed's");
}

#[test]
fn start_up_is_paid_once() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("settings");
    let program = shell(&format!("read word < '{}'; echo $word", file.display()));
    fs::write(&file, "first\n").unwrap();
    assert_eq!(calmly(&program), "first\n");
    fs::write(&file, "second\n").unwrap();
    assert_eq!([calmly(&program), calmly(&program.clone().cold_start())], ["first\n", "second\n"]);
}

#[test]
fn a_signal_is_handled_or_ends_the_program() {
    let ending = |script: &str| {
        let program = shell(script);
        let status = block_on(async {
            let child = Command::new(program).spawn();
            time::sleep(Duration::from_secs(1)).await;
            child.terminate();
            child.wait().await
        });
        status.unwrap()
    };
    assert_eq!(ending("sleep 999"), ExitStatus::Signal(15));
    assert_eq!(ending("trap 'exit 7' TERM; sleep 999 & wait"), ExitStatus::Code(7));
}

async fn shout(mut process: Process) -> ExitStatus {
    let mut text = process.args.concat();
    process.stdin.read_to_string(&mut text).await.unwrap();
    process.stdout.write_all(text.to_uppercase().as_bytes()).await.unwrap();
    ExitStatus::Code(3)
}

async fn idle(_process: Process) -> ExitStatus {
    std::future::pending().await
}

#[test]
fn a_program_of_the_simulated_path_runs_as_a_node() {
    let run = |program: &Binary| {
        block_on(async {
            process::install("shout", shout);
            process::install("idle", idle);
            printed(program).await
        })
    };
    let piped = shell("echo b | shout a | cat; shout c </dev/null; shout d >/dev/null; echo $?");
    assert_eq!(calmly(&piped), "127\n");
    assert_eq!(run(&piped).unwrap(), "AB\nC3\n");
    assert_eq!(run(&shell("idle & sleep 1; kill $!; wait $!; echo $?")).unwrap(), "143\n");
    assert_unsupported(run(&shell("idle & sleep 1; kill -USR1 $!")), "use SIGHUP");
}

#[test]
fn another_node_can_be_signalled_by_its_id() {
    let ending = |script: &str| {
        let program = shell(script);
        block_on(async {
            let other = Command::new(idle).spawn();
            finish(Command::new(program).arg(other.id().to_string()).spawn()).await;
            other.try_wait()
        })
    };
    assert_eq!(ending("kill -0 $0 && ! kill $PPID").unwrap(), None);
    assert_eq!(ending("kill $0").unwrap(), Some(ExitStatus::Signal(15)));
    assert_unsupported(ending("kill -USR1 $0"), "to another node");
}

#[test]
fn no_real_process_outlives_its_run() {
    let children = || fs::read_to_string("/proc/thread-self/children").unwrap();
    let program = shell("sleep 999 & (sleep 999 &); sleep 999").cold_start();
    let stub = children();
    let during = block_on(async {
        let _child = Command::new(program).spawn();
        time::sleep(Duration::from_secs(1)).await;
        children()
    });
    assert!(during.unwrap().split_whitespace().count() >= 4);
    assert_eq!(children(), stub);
}
