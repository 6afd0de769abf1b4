//! A signal reaches the handlers of one process.

use std::process::ExitCode;

use sim_core::time::sleep;
use sim_net::process::{self, Command, ExitStatus, Signal};
use sim_tokio::Tokio;
use tokio::signal::unix::{SignalKind, signal};

use crate::{Fallible, SECOND};

/// Takes a second to shut down, and exits with the number of the signal.
async fn graceful() -> ExitCode {
    let mut terminate = signal(SignalKind::terminate()).unwrap();
    let number = tokio::select! {
        _ = tokio::spawn(tokio::signal::ctrl_c()) => 2,
        _ = terminate.recv() => 15,
    };
    tokio::time::sleep(SECOND).await;
    ExitCode::from(number)
}

#[sim_tokio::test(seeds = 20)]
async fn only_the_signalled_program_shuts_down() {
    let on_a_thread = || tokio::runtime::Runtime::new().unwrap().block_on(graceful());
    let programs = [Tokio::new(graceful), Tokio::new(graceful), Tokio::from_main(on_a_thread)];
    let [first, second, third] = programs.map(|program| Command::new(program).start());
    let deaf = Command::new(Tokio::new(std::future::pending::<()>)).start();
    sleep(SECOND).await;
    second.signal(Signal::Interrupt);
    deaf.terminate();
    assert_eq!(
        (second.wait().await, deaf.wait().await),
        (ExitStatus::Code(2), ExitStatus::Signal(15))
    );
    sleep(60 * SECOND).await;
    assert_eq!((first.try_wait(), third.try_wait()), (None, None));
    third.terminate();
    first.signal(Signal::Hangup);
    assert_eq!(
        (third.wait().await, first.wait().await),
        (ExitStatus::Code(15), ExitStatus::Signal(1))
    );
}

#[sim_tokio::test(seeds = 10)]
async fn a_restarted_program_listens_again() {
    let child = Command::new(Tokio::new(graceful)).start();
    sleep(SECOND).await;
    child.node().crash();
    child.node().restart();
    sleep(SECOND).await;
    child.terminate();
    assert_eq!(child.wait().await, ExitStatus::Code(15));
}

#[sim_tokio::test(seeds = 5)]
async fn a_c_handler_can_wake_a_thread_and_a_signal_can_be_ignored() {
    static mut SEMAPHORE: std::mem::MaybeUninit<libc::sem_t> = std::mem::MaybeUninit::uninit();
    extern "C" fn post(_signal: i32) {
        // SAFETY: it is initialised before this handler is set.
        unsafe { libc::sem_post((&raw mut SEMAPHORE).cast()) };
    }
    // SAFETY: the semaphore is initialised first, and `post` is a handler.
    let program = Tokio::from_main(|| unsafe {
        libc::sem_init((&raw mut SEMAPHORE).cast(), 0, 0);
        libc::signal(libc::SIGHUP, libc::SIG_IGN);
        libc::signal(libc::SIGINT, post as extern "C" fn(i32) as usize);
        assert_eq!(libc::sem_wait((&raw mut SEMAPHORE).cast()), 0);
    });
    let child = Command::new(program).start();
    for signal in [Signal::Hangup, Signal::Interrupt] {
        sleep(SECOND).await;
        assert_eq!(child.try_wait(), None);
        child.signal(signal);
    }
    assert_eq!(child.wait().await, ExitStatus::SUCCESS);
}

#[sim_tokio::test(seeds = 5)]
async fn a_signal_to_a_group_reaches_a_grandchild() -> Fallible {
    process::install("graceful", Tokio::new(graceful));
    let wrapper = Tokio::new(|| async {
        let _survives = signal(SignalKind::terminate()).unwrap();
        let status = tokio::process::Command::new("graceful").status().await.unwrap();
        ExitCode::from(status.code().unwrap() as u8)
    });
    process::install("wrapper", wrapper);
    sim_tokio::spawn("parent", async {
        let mut child = tokio::process::Command::new("wrapper").process_group(0).spawn()?;
        tokio::time::sleep(SECOND).await;
        // SAFETY: the call takes no pointers.
        unsafe { libc::killpg(child.id().ok_or("no id")?.cast_signed(), libc::SIGTERM) };
        assert_eq!(child.wait().await?.code(), Some(15));
        Ok(())
    })
    .await?
}
