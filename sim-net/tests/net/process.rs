//! Child processes, their pipes, and services.

use std::io::ErrorKind;

use futures::{AsyncReadExt, AsyncWriteExt};
use sim_core::{Finding, Node, time};
use sim_net::process::{self, Command, ExitStatus, Process, Running, Signal};
use sim_net::tap::{Event, Treatment};
use sim_net::{Fault, TcpListener, TcpStream, listening};

use crate::support::*;

async fn cat(mut process: Process) -> ExitStatus {
    futures::io::copy(process.stdin, &mut process.stdout).await.unwrap();
    ExitStatus::SUCCESS
}

async fn idle(_process: Process) -> ExitStatus {
    std::future::pending().await
}

async fn complain(mut process: Process) -> ExitStatus {
    for line in 0..10_000 {
        process.stderr.write_all(format!("line {line}\n").as_bytes()).await.unwrap();
    }
    ExitStatus::Code(3)
}

#[sim_core::test(seeds = 50)]
async fn output_can_be_read_by_the_time_of_the_exit() {
    let mut child = Command::new(cat).spawn();
    send(&child.stdin.take().unwrap(), "hello");
    assert!(child.wait().await.success());
    let readiness = child.stdout.unwrap().readiness();
    assert_eq!((readiness.available, readiness.read_closed), (5, true));
}

#[test]
fn a_program_gets_what_its_command_set() {
    async fn describe(process: Process) -> ExitStatus {
        let Process { id, args, env, env_clear, current_dir, stdout, .. } = process;
        send(&stdout, &format!("{id} {args:?} {env:?} {env_clear} {current_dir:?}"));
        ExitStatus::SUCCESS
    }

    calm(async {
        let command = Command::new(describe).env("GONE", "1").env_clear().env("A", "b").arg("x");
        assert_eq!(format!("{command:?}"), r#"Command { name: "child", args: ["x"], .. }"#);
        let child = command.current_dir("here").start_delay(SECOND).spawn();
        let expected = format!(r#"{} ["x"] {{"A": "b"}} true Some("here")"#, child.id());
        assert_eq!(timed(receive(child.stdout.as_ref().unwrap())).await, (Ok(expected), SECOND));
        assert!(format!("{child:?}").contains(&format!("process {}", child.id())));
    });
}

#[test]
fn installed_programs_are_found_and_get_unique_names() {
    calm(async {
        process::install("cat", cat);
        Node::new("cat-2");
        let names =
            ["cat", "/bin/cat"].map(|name| Command::find(name).unwrap().spawn().node().name());
        assert_eq!(names.each_ref().map(|name| &**name), ["cat", "cat-3"]);
        assert_eq!(Command::find("dog").unwrap_err().kind(), ErrorKind::NotFound);
    });
}

#[test]
fn a_pipe_fills_and_breaks() {
    calm(async {
        let mut child = Command::new(idle).spawn();
        let (mut stdin, stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
        assert_eq!(stdin.try_write(&vec![0; BUFFER * 2]).unwrap(), 64 * 1024);
        let roomier = Command::new(idle).socket_pairs().spawn().stdin.unwrap();
        assert_eq!(roomier.try_write(&vec![0; BUFFER * 2]).unwrap(), 208 * 1024);
        assert!(time::timeout(SECOND, stdin.write_all(b"x")).await.is_err());
        assert!(!stdin.readiness().readable && !stdout.readiness().writable);
        child.kill();
        assert_eq!(child.try_wait(), Some(ExitStatus::Signal(9)));
        assert_eq!(stdin.try_write(b"x").unwrap_err().kind(), ErrorKind::BrokenPipe);
        assert_eq!(receive(&stdout).await, Ok("".into()));
    });
}

#[test]
fn a_cut_pipe_closes() {
    calm(async {
        aim("cut", Treatment::Reset { at: 2 });
        let child = Command::new(cat).spawn();
        let stdin = child.stdin.as_ref().unwrap();
        send(stdin, "cut");
        assert!(child.wait().await.success());
        assert_eq!(receive(child.stdout.as_ref().unwrap()).await, Ok("cu".into()));
        assert_eq!(stdin.try_write(b"x").unwrap_err().kind(), ErrorKind::BrokenPipe);
    });
}

#[test]
fn terminate_can_be_caught_and_kill_cannot() {
    async fn stubborn(process: Process) -> ExitStatus {
        loop {
            let signal = process.signals.recv().await;
            send(&process.stdout, &signal.number().to_string());
        }
    }

    calm(async {
        let (plain, catching) = (Command::new(idle).spawn(), Command::new(stubborn).spawn());
        time::sleep(SECOND).await;
        plain.terminate();
        catching.terminate();
        assert_eq!(plain.wait().await.to_string(), "signal 15");
        assert_eq!(receive(catching.stdout.as_ref().unwrap()).await, Ok("15".into()));
        catching.signal(Signal::from_number(9).unwrap());
        catching.terminate();
        assert_eq!(catching.wait().await, ExitStatus::Signal(9));
        assert_eq!(Signal::from_number(10), None);
    });
}

#[test]
fn only_kill_on_drop_ends_a_dropped_child() {
    calm(async {
        let left = Command::new(idle).spawn().node();
        let killed = Command::new(idle).kill_on_drop().spawn().node();
        assert_eq!((left.is_up(), killed.is_up()), (true, false));
    });
}

#[test]
fn an_exit_closes_the_sockets_of_all_its_tasks() {
    async fn serve_briefly(_process: Process) -> ExitStatus {
        sim_core::spawn(async {
            let listener = TcpListener::bind("localhost:80").unwrap();
            let _accepted = listener.accept().await;
            std::future::pending::<()>().await;
        });
        time::sleep(SECOND).await;
        ExitStatus::SUCCESS
    }

    calm(async {
        let _child = Command::new(serve_briefly).spawn();
        let stream = TcpStream::connect("localhost:80").await.unwrap();
        assert_eq!(receive(&stream).await, Ok("".into()));
        assert_eq!(connect_error("localhost:80").await, ErrorKind::ConnectionRefused);
    });
}

#[test]
fn a_tap_can_tell_who_ended_a_process() {
    calm(async {
        let recorder = Recorder::install();
        let [exits, killed, crashed] = [(); 3].map(|()| Command::new(cat).name("cat").spawn());
        exits.stdin.as_ref().unwrap().shutdown();
        exits.wait().await;
        killed.kill();
        crashed.node().crash();
        assert_eq!(recorder.faults(), [Fault::Kill]);
        let (mut spawns, mut signals, mut ends) = (vec![], vec![], vec![]);
        for event in recorder.take() {
            match event {
                Event::Spawned { parent, child, name, .. } => spawns.push((parent, child, name)),
                Event::Signalled { child, by, signal, .. } => signals.push((child, by, signal)),
                Event::Exited { child, status, injected, .. } => {
                    ends.push((child, status, injected))
                }
                _ => {}
            }
        }
        assert_eq!(spawns[1], (Some(Node::current()), killed.node(), "cat".into()));
        assert_eq!(signals, [(killed.node(), Node::current(), Signal::Kill)]);
        let expected = [
            (exits.node(), ExitStatus::SUCCESS, false),
            (killed.node(), ExitStatus::Signal(9), false),
            (crashed.node(), ExitStatus::Signal(9), true),
        ];
        assert_eq!(ends, expected);
    });
}

#[test]
fn an_inherited_stream_closes_with_its_last_holder() {
    async fn wrapper(process: Process) -> ExitStatus {
        Command::new(cat).spawn_with([Some(&process.stdin), Some(&process.stdout), None]);
        ExitStatus::SUCCESS
    }

    calm(async {
        let mut child = Command::new(wrapper).spawn();
        child.wait().await;
        send(&child.stdin.take().unwrap(), "through");
        let mut output = String::new();
        child.stdout.unwrap().read_to_string(&mut output).await.unwrap();
        assert_eq!(output, "through");
    });
}

#[test]
fn piped_stderr_blocks_and_collected_stderr_does_not() {
    calm(async {
        let piped = Command::new(complain).pipe_stderr().spawn();
        let collected = Command::new(complain).spawn();
        time::sleep(SECOND).await;
        assert_eq!(piped.try_wait(), None);
        assert_eq!(collected.wait().await.to_string(), "exit code 3");
        let output = process::output(collected.node());
        assert!(output.len() == 16 * 1024 && output.ends_with("line 9999\n"));
    });
}

#[test]
fn a_finding_carries_the_last_output_of_its_party() {
    let outcome = sim_core::run(0, || async {
        Command::new(complain).name("server").start().wait().await;
        sim_core::ext::at_end(|findings| {
            findings.push(Finding::error("no-crash", "it exited").with_party("server"));
            findings.push(Finding::error("no-crash", "it did not").with_party("main"));
        });
    });
    let details = &outcome.findings[0].details;
    assert_eq!((details.len(), &*details[19]), (20, "server wrote: line 9999"));
    assert!(outcome.findings[1].details.is_empty());
}

#[test]
fn a_service_runs_again_when_it_restarts() {
    async fn serve(process: Process) -> ExitStatus {
        assert_eq!(receive(&process.stdin).await, Ok("".into()));
        send(&process.stdout, "up;");
        let _listener = TcpListener::bind("0.0.0.0:80").unwrap();
        std::future::pending().await
    }

    calm(async {
        let service = Command::new(serve).name("server").start();
        listening("server:80").await.unwrap();
        service.node().crash();
        assert_eq!(service.try_wait(), Some(ExitStatus::Signal(9)));
        service.node().restart();
        listening("server:80").await.unwrap();
        assert_eq!((service.try_wait(), &*process::output(service.node())), (None, "up;up;"));
    });
}

#[test]
fn each_run_has_a_scratch_folder_that_goes_with_it() {
    let folder = || {
        calm(async {
            std::fs::write(process::scratch().unwrap().join("file"), "").unwrap();
            assert_eq!(process::scratch().unwrap().read_dir().unwrap().count(), 1);
            process::scratch().unwrap()
        })
    };
    let (first, second) = (folder(), folder());
    assert!(first != second && !first.exists());
}

/// Starts an idle child, and stays.
async fn parent_of_idle(_process: Process) -> ExitStatus {
    Command::new(idle).name("grandchild").spawn().wait().await
}

#[test]
fn a_grandchild_is_in_its_parents_group_and_outlives_it_as_an_orphan() {
    calm(async {
        let child = Command::new(parent_of_idle).spawn();
        time::sleep(SECOND).await;
        let [leader, grandchild] = Running::in_group(child.id()).try_into().unwrap();
        assert_eq!(leader.parent_id(), Running::current().id());
        assert_eq!(grandchild.parent_id(), child.id());
        assert!(leader.signal(Signal::Kill));
        assert!(Running::find(child.id()).is_none());
        assert_eq!((grandchild.parent_id(), Running::in_group(child.id()).len()), (1, 1));
        grandchild.set_group(grandchild.id());
        assert!(Running::in_group(child.id()).is_empty());
        assert!(!Running::current().signal(Signal::Kill), "native code cannot be signalled");
    });
}

#[test]
fn a_restarted_service_has_a_new_id() {
    calm(async {
        let service = Command::new(idle).start();
        time::sleep(SECOND).await;
        let before = service.id();
        service.node().crash();
        service.node().restart();
        time::sleep(SECOND).await;
        assert!(Running::find(before).is_none());
        assert_eq!(Running::find(service.id()).unwrap().parent_id(), Running::current().id());
    });
}
