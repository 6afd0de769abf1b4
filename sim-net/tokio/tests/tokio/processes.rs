use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, Stdio};

use futures::{AsyncReadExt as _, AsyncWriteExt as _};
use sim_net::process::{self, Command, ExitStatus};
use sim_tokio::Tokio;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};

use crate::{Fallible, SECOND};

/// Answers each line in capitals, in two writes.
async fn shout() -> io::Result<()> {
    let (mut lines, mut stdout) =
        (BufReader::with_capacity(3, tokio::io::stdin()).lines(), tokio::io::stdout());
    while let Some(line) = lines.next_line().await? {
        stdout.write_all(line.to_uppercase().as_bytes()).await?;
        stdout.write_all(b"\n").await?;
    }
    stdout.flush().await
}

async fn output_of(mut child: process::Child) -> Fallible<(String, ExitStatus)> {
    let mut output = String::new();
    child.stdin = None;
    child.stdout.take().ok_or("no stdout")?.read_to_string(&mut output).await?;
    Ok((output, child.wait().await))
}

#[sim_tokio::test(seeds = 30)]
async fn stdio_servers_do_not_share_std_buffers_or_locks() -> Fallible {
    let command = Command::new(Tokio::new(shout));
    let [killed, mut first, mut second] = [(); 3].map(|()| command.spawn());
    sim_core::time::sleep(SECOND).await;
    killed.kill();
    first.stdin.as_mut().ok_or("no stdin")?.write_all(b"first one\nfirst two\n").await?;
    second.stdin.as_mut().ok_or("no stdin")?.write_all(b"second one\nsecond two\n").await?;
    let (first, second) = futures::future::try_join(output_of(first), output_of(second)).await?;
    assert_eq!(first, ("FIRST ONE\nFIRST TWO\n".into(), ExitStatus::SUCCESS));
    assert_eq!(second, ("SECOND ONE\nSECOND TWO\n".into(), ExitStatus::SUCCESS));
    Ok(())
}

#[sim_tokio::test(seeds = 5)]
async fn a_full_stdout_holds_up_its_writer_until_it_breaks() -> Fallible {
    let flood = Tokio::new(|| async {
        let error = tokio::io::copy(&mut tokio::io::repeat(b'\n'), &mut tokio::io::stdout()).await;
        ExitCode::from(if error.unwrap_err().kind() == io::ErrorKind::BrokenPipe { 7 } else { 1 })
    });
    let mut child = Command::new(flood).spawn();
    sim_core::time::sleep(60 * SECOND).await;
    assert_eq!(child.try_wait(), None);
    child.stdout = None;
    assert_eq!(child.wait().await, ExitStatus::Code(7));
    Ok(())
}

#[sim_tokio::test(seeds = 5)]
async fn a_process_has_its_own_arguments_environment_and_output() -> Fallible {
    let report = Tokio::new(|| async {
        let has_path = std::env::var_os("PATH").is_some();
        print!("{:?} {:?} {has_path}", sim_tokio::args(), std::env::var("COLOUR"));
        Err::<(), _>("gave up")
    });
    let command = Command::new(report).arg("-v");
    let child = command.clone().env("COLOUR", "red").spawn();
    let node = child.node();
    assert_eq!(output_of(child).await?, (r#"["-v"] Ok("red") true"#.into(), ExitStatus::Code(1)));
    assert!(process::output(node).contains("gave up"));
    assert_eq!(output_of(command.env_clear().spawn()).await?.0, r#"["-v"] Err(NotPresent) false"#);
    assert!(sim_tokio::args().is_empty());
    Ok(())
}

#[sim_tokio::test(seeds = 5)]
async fn std_gives_each_process_its_own_arguments_and_variables() -> Fallible {
    let report = Tokio::from_main(|| {
        // SAFETY: no other thread is running.
        unsafe { std::env::set_var("ADDED", std::env::args().count().to_string()) };
        std::thread::sleep(SECOND);
        print!("{:?} {:?}", Vec::from_iter(std::env::args()), Vec::from_iter(std::env::vars()));
        ExitCode::from(4)
    });
    let (own, command) = (Vec::from_iter(std::env::args()), Command::new(report).env_clear());
    let first = command.clone().name("one").args(["--port", ""]).env("A", "b=c").spawn();
    let second = command.name("two").spawn();
    let expected = r#"["one", "--port", ""] [("A", "b=c"), ("ADDED", "3")]"#;
    assert_eq!(output_of(first).await?, (expected.into(), ExitStatus::Code(4)));
    assert_eq!(output_of(second).await?.0, r#"["two"] [("ADDED", "1")]"#);
    assert!(std::env::args().eq(own) && std::env::var_os("ADDED").is_none());
    Ok(())
}

#[sim_tokio::test(seeds = 5)]
async fn std_copies_between_simulated_streams() -> Fallible {
    let copy = || {
        let path = std::env::var("GREETING").map_err(io::Error::other)?;
        io::copy(&mut std::fs::File::open(path)?, &mut io::stdout())?;
        io::copy(&mut io::stdin(), &mut io::stdout()).map(drop)
    };
    let path = process::scratch()?.join("greeting");
    std::fs::write(&path, "hello ")?;
    let cat = Tokio::new(move || tokio::task::spawn_blocking(copy));
    let mut child = Command::new(cat).env("GREETING", path.to_string_lossy()).spawn();
    child.stdin.as_mut().ok_or("no stdin")?.write_all(b"world").await?;
    assert_eq!(output_of(child).await?, ("hello world".into(), ExitStatus::SUCCESS));
    Ok(())
}

#[sim_tokio::test(seeds = 1)]
async fn a_node_does_not_see_the_real_proxies() -> Fallible {
    // SAFETY: no other thread of the run's process reads the environment.
    unsafe { std::env::set_var("HTTPS_PROXY", "http://proxy.invalid") };
    assert!(std::env::var_os("HTTPS_PROXY").is_some());
    assert_eq!(sim_tokio::spawn("node", async { std::env::var_os("HTTPS_PROXY") }).await?, None);
    Ok(())
}

#[sim_tokio::test(seeds = 20)]
async fn a_tokio_node_talks_to_its_child() -> Fallible {
    process::install("shout", Tokio::new(shout));
    sim_tokio::spawn("parent", async {
        let mut command = tokio::process::Command::new("shout");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        child.stdin.as_mut().ok_or("no stdin")?.write_all(b"hello\n").await?;
        let mut answer = [0; 6];
        child.stdout.as_mut().ok_or("no stdout")?.read_exact(&mut answer).await?;
        assert_eq!(&answer, b"HELLO\n");
        assert_eq!(child.try_wait()?, None);
        assert!(child.wait().await?.success());
        assert_eq!(tokio::io::stdin().read(&mut answer).await?, 0);
        Ok(())
    })
    .await?
}

#[sim_tokio::test(seeds = 10)]
async fn a_child_gets_arguments_and_gives_output_and_status() -> Fallible {
    let tool = Tokio::new(|| async {
        println!("{} {}", sim_tokio::args().join("+"), std::env::var("NAME").unwrap());
        eprintln!("{}", std::process::id());
        ExitCode::from(3)
    });
    process::install("tool", tool);
    let command = || {
        let mut command = std::process::Command::new("/usr/bin/tool");
        command.args(["a", "b"]).env("NAME", "value");
        command
    };
    sim_tokio::spawn("parent", async move {
        let mut piped = tokio::process::Command::from(command());
        let child = piped.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let id = child.id().ok_or("no id")?;
        let output = child.wait_with_output().await?;
        assert_eq!(String::from_utf8(output.stderr)?, format!("{id}\n"));
        let blocking = tokio::task::spawn_blocking(move || command().output()).await??;
        assert_eq!((&blocking.stdout, blocking.status), (&output.stdout, output.status));
        assert_eq!((&output.stdout[..], output.status.code()), (&b"a+b value\n"[..], Some(3)));
        let mut silenced = tokio::process::Command::from(command());
        assert_eq!(silenced.stdout(Stdio::null()).status().await?.code(), Some(3));
        Ok(())
    })
    .await?
}

#[sim_tokio::test(seeds = 10)]
async fn a_child_inherits_the_pipes_of_a_wrapper() -> Fallible {
    process::install("shout", Tokio::new(shout));
    let wrapper =
        Tokio::new(|| async { tokio::process::Command::new("shout").status().await.map(drop) });
    let mut child = Command::new(wrapper).spawn();
    child.stdin.as_mut().ok_or("no stdin")?.write_all(b"through\n").await?;
    assert_eq!(output_of(child).await?, ("THROUGH\n".into(), ExitStatus::SUCCESS));
    Ok(())
}

#[sim_tokio::test(seeds = 10)]
async fn the_exit_of_a_child_can_be_awaited_through_a_pidfd_in_an_epoll_set() -> Fallible {
    process::install("nap", Tokio::new(|| tokio::time::sleep(100 * SECOND)));
    let wait = || {
        let start = std::time::Instant::now();
        let mut child = std::process::Command::new("nap").spawn().unwrap();
        // SAFETY: each pointer is to a live value, and `poll` is given one entry.
        let ready = unsafe {
            let exit = libc::syscall(libc::SYS_pidfd_open, child.id(), 0) as i32;
            let set = libc::dup(libc::epoll_create1(0));
            let mut event = libc::epoll_event { events: libc::EPOLLIN as u32, u64: 7 };
            libc::epoll_ctl(set, libc::EPOLL_CTL_ADD, exit, &mut event);
            libc::poll(&mut libc::pollfd { fd: set, events: libc::POLLIN, revents: 0 }, 1, -1)
        };
        (ready, start.elapsed().as_secs(), child.wait().unwrap().success())
    };
    let parent = sim_tokio::spawn("parent", async move { tokio::task::spawn_blocking(wait).await });
    assert_eq!(parent.await??, (1, 100, true));
    Ok(())
}

#[sim_tokio::test(seeds = 10)]
async fn signals_end_a_child() -> Fallible {
    process::install("idle", Tokio::new(std::future::pending::<()>));
    sim_tokio::spawn("parent", async {
        let mut killed = tokio::process::Command::new("idle").spawn()?;
        killed.kill().await?;
        assert_eq!(killed.wait().await?.signal(), Some(libc::SIGKILL));

        let mut terminated = tokio::process::Command::new("idle").process_group(0).spawn()?;
        let id = terminated.id().ok_or("no id")?.cast_signed();
        tokio::time::sleep(60 * SECOND).await;
        // SAFETY: these calls take no pointers.
        assert_eq!(unsafe { (libc::kill(id, 0), libc::killpg(id, libc::SIGTERM)) }, (0, 0));
        assert_eq!(terminated.wait().await?.signal(), Some(libc::SIGTERM));
        // SAFETY: as above.
        let reaped = unsafe { (libc::kill(id, 0), libc::waitpid(-id, &mut 0, libc::WNOHANG)) };
        assert_eq!(reaped, (-1, -1));
        Ok(())
    })
    .await?
}
