//! Unmodified tokio programs as nodes of a deterministic simulation.
//!
//! The program uses the real tokio, with whatever is built on it. Beneath it, this crate takes the
//! place of the operating system: sockets, pipes, clocks, entropy and threads are simulated, and
//! every seed runs in a process of its own. It works on Linux with glibc.
//!
//! ```no_run
//! use tokio::io::{AsyncReadExt, AsyncWriteExt};
//! use tokio::net::{TcpListener, TcpStream};
//!
//! async fn server() -> std::io::Result<()> {
//!     let listener = TcpListener::bind("0.0.0.0:7").await?;
//!     loop {
//!         let (mut stream, _) = listener.accept().await?;
//!         tokio::spawn(async move { stream.write_all(b"hello").await });
//!     }
//! }
//!
//! #[sim_tokio::test]
//! async fn greets() -> Result<(), Box<dyn std::error::Error>> {
//!     sim_tokio::start("server", server);
//!     sim_net::listening("server:7").await?;
//!     let client = sim_tokio::spawn("client", async {
//!         let mut greeting = String::new();
//!         TcpStream::connect("server:7").await?.read_to_string(&mut greeting).await?;
//!         std::io::Result::Ok(greeting)
//!     });
//!     assert_eq!(client.await??, "hello");
//!     Ok(())
//! }
//! ```
//!
//! Async code on a tokio node runs on the simulation's thread. It may call `sim_core`, and share
//! channels with native tasks. Threads of a node, `spawn_blocking` included, may use only channels.

#[cfg_attr(
    all(
        target_os = "linux",
        target_env = "gnu",
        any(target_arch = "x86_64", target_arch = "aarch64"),
        not(target_feature = "crt-static")
    ),
    path = "linux/mod.rs"
)]
mod platform;

use std::any::Any;
use std::io;
use std::process::{ExitCode, Termination};
use std::rc::Rc;
use std::sync::Arc;

use futures::channel::oneshot;
use futures::future::LocalBoxFuture;
use sim_core::{Finding, JoinHandle, Node, Sweep};
use sim_net::process::{Command, ExitStatus, Process, Program};

/// Like `#[sim_core::test]`, with the same options, for a test that has tokio nodes.
///
/// Every seed runs in a process of its own. There std's clocks, entropy and hash order follow the
/// seed, for native tasks too. The body is a native task: see [`start`] and [`spawn`].
pub use sim_core_macros::tokio_test as test;

/// A tokio program, to start as a node or a child process, or to put on the simulated PATH.
///
/// It has its own arguments, variables and signal handlers, and `tokio::io::stdin`, `stdout` and
/// `println!` use its pipes. It exits when `main` returns, with the status that a real `main` gives.
///
/// ```no_run
/// use sim_net::process::Command;
/// use sim_tokio::Tokio;
///
/// let cat = Tokio::new(|| async {
///     tokio::io::copy(&mut tokio::io::stdin(), &mut tokio::io::stdout()).await.map(drop)
/// });
/// let child = Command::new(cat).name("cat").spawn();
/// ```
#[derive(Clone)]
pub struct Tokio(Rc<dyn Fn(Process) -> LocalBoxFuture<'static, ExitStatus>>);

impl Tokio {
    /// `main` is called inside the runtime, once for each start of the program.
    pub fn new<F>(main: impl Fn() -> F + 'static) -> Tokio
    where
        F: Future<Output: Termination> + 'static,
    {
        let program = main.type_id();
        let main = Rc::new(main);
        Tokio(Rc::new(move |process| {
            let main = main.clone();
            Box::pin(platform::run_process(process, program, async move { main().await }))
        }))
    }

    /// A program whose `main` is not async, such as a `#[tokio::main]` function. It runs on a
    /// thread of the node, where the seed varies the order of tasks less than under [`Tokio::new`].
    ///
    /// ```no_run
    /// #[tokio::main]
    /// async fn serve() -> std::io::Result<()> {
    ///     tokio::signal::ctrl_c().await
    /// }
    ///
    /// let program = sim_tokio::Tokio::from_main(serve);
    /// ```
    pub fn from_main<T: Termination>(main: impl Fn() -> T + Send + Sync + 'static) -> Tokio {
        /// As much as a main thread has.
        const STACK_SIZE: usize = 8 << 20;
        let main = Arc::new(main);
        Tokio::new(move || {
            let (main, (exit, exited)) = (main.clone(), oneshot::channel());
            let thread = std::thread::Builder::new().name("main".into()).stack_size(STACK_SIZE);
            let started = thread.spawn(move || exit.send(main().report()));
            // A panic in the thread has ended the run already.
            async { io::Result::Ok(started.map(|_| exited)?.await.unwrap_or(ExitCode::FAILURE)) }
        })
    }
}

impl Program for Tokio {
    fn run(&self, process: Process) -> LocalBoxFuture<'static, ExitStatus> {
        self.0(process)
    }
}

impl std::fmt::Debug for Tokio {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Tokio").finish_non_exhaustive()
    }
}

/// Starts a tokio program as a node, which can be stalled, crashed and restarted.
///
/// What it prints is collected, and shown with any finding about the node.
pub fn start<F>(name: &str, main: impl Fn() -> F + 'static) -> Node
where
    F: Future<Output: Termination> + 'static,
{
    Command::new(Tokio::new(main)).name(name).start().node()
}

/// Runs `future` in a tokio runtime on the node `name`, which is made if it does not exist.
///
/// The runtime and its tasks end with the future. What it prints is the test's own output.
#[track_caller]
pub fn spawn<T: 'static>(name: &str, future: impl Future<Output = T> + 'static) -> JoinHandle<T> {
    let node = Node::find(name).unwrap_or_else(|| Node::new(name));
    node.spawn(with_runtime(future)).named("tokio main")
}

/// Runs `future` in a tokio runtime on the current node. Await it from a native task.
///
/// The runtime and its tasks end with the future.
pub async fn with_runtime<T>(future: impl Future<Output = T>) -> T {
    platform::with_runtime(future).await
}

/// The arguments of the simulated process that calls it, without the program's name.
///
/// `std::env::args` gives them too, after the node's name. Outside a tokio node there are none.
pub fn args() -> Vec<String> {
    platform::args().unwrap_or_default()
}

/// A sweep that can have tokio nodes, for a `main` function or inside [`isolate`].
///
/// In `main`, call it before anything with an effect: the first call starts the program again.
///
/// ```no_run
/// let summary = sim_tokio::sweep().seeds(0..100).run(|| async {
///     sim_tokio::spawn("worker", async { tokio::task::yield_now().await }).await.unwrap();
/// });
/// println!("{} of {} seeds failed", summary.failed, summary.seeds);
/// ```
pub fn sweep() -> Sweep {
    platform::restart_main();
    Sweep::new().isolation(platform::Forked)
}

/// Runs `body`, the whole of a plain `#[test]`, in a process of its own, for [`sweep`].
///
/// # Panics
///
/// If `body` panics, or if the test cannot be started again.
pub fn isolate(body: impl FnOnce()) {
    platform::isolate(body);
}

/// Ends the run with `finding`.
async fn give_up<T>(finding: Finding) -> T {
    finding.fail();
    std::future::pending().await
}

#[doc(hidden)]
pub mod __private {
    pub use sim_core;
    use sim_core::__private::Test;
    use sim_core::{Summary, Sweep};

    pub fn harness(test: Test, run: &dyn Fn(Sweep) -> Summary) {
        crate::isolate(|| {
            sim_core::__private::harness(test, &|sweep| {
                run(sweep.isolation(crate::platform::Forked))
            });
        });
    }
}
