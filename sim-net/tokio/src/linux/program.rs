//! The life of a tokio program, from its first poll to its exit.

use std::any::TypeId;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::process::{ExitCode, Termination};
use std::rc::Rc;
use std::task::Poll;

use futures::future::select;
use sim_core::{Finding, Node};
use sim_net::process::{ExitStatus, Process};

use super::isolation::renewal;
use super::kernel::host::{Host, Launch};
use super::kernel::stdio::Stdio;
use super::kernel::{self, signals, unsupported_finding};
use super::lanes::Lanes;
use super::private::Private;
use super::role::Role;
use crate::give_up;

/// Stops the program however its future ends.
struct Running<F> {
    main: Option<Pin<Box<F>>>,
    lanes: Rc<Lanes>,
}

impl<F> Drop for Running<F> {
    fn drop(&mut self) {
        self.lanes.stop(self.main.take());
    }
}

pub(crate) async fn with_runtime<T>(main: impl Future<Output = T>) -> T {
    require_isolation().await;
    renewal::before_start(None);
    let launch = Launch { args: Vec::new(), private: Private::of_runtime(), stdio: None };
    run(&Host::new(launch), main).await
}

/// `program` is the type of the function that made `main`, which tells a restart from a first start.
pub(crate) async fn run_process(
    process: Process,
    program: TypeId,
    main: impl Future<Output: Termination>,
) -> ExitStatus {
    require_isolation().await;
    renewal::before_start(Some(program));
    let Some(private) = Private::of_process(&Node::current().name(), &process) else {
        return give_up(unsupported_finding(
            "this version of std keeps its arguments or standard streams in a way that sim-tokio \
             does not know: update sim-tokio",
        ))
        .await;
    };
    let stdio = Some(Stdio::new(process.stdin, process.stdout, process.stderr));
    let host = Host::new(Launch { args: process.args, private, stdio });
    let pump = host.clone();
    let pump = async move { pump.launch.stdio.as_ref().expect("set above").pump(&pump).await };
    let _pump = sim_core::spawn(pump).named("standard output").unlisted().abort_on_drop();
    process.signals.catch();
    let (killed, exited) =
        (signals::deliver_until_killed(&host, &process.signals), exit_status(host.clone(), main));
    select(pin!(killed), pin!(exited)).await.factor_first().0
}

pub(crate) fn args() -> Option<Vec<String>> {
    kernel::is_hosted().then(|| kernel::call("args", async || Host::current().launch.args.clone()))
}

async fn require_isolation() {
    if !matches!(Role::current(), Role::Simulation) {
        give_up(Finding::unsupported(
            "a tokio node needs a process of its own for each run: mark the test \
             `#[sim_tokio::test]`, or start the sweep with `sim_tokio::sweep()`",
        ))
        .await
    }
}

async fn run<T>(host: &Rc<Host>, main: impl Future<Output = T>) -> T {
    let mut running = Running { main: Some(Box::pin(main)), lanes: Lanes::start(host) };
    let value = loop {
        host.caught_up().await;
        let main = running.main.as_mut().expect("taken only on drop");
        let poll = poll_fn(|context| Poll::Ready(running.lanes.poll_main(main.as_mut(), context)));
        match poll.await {
            Poll::Ready(value) => break value,
            Poll::Pending => futures::pending!(),
        }
    };
    host.caught_up().await;
    value
}

async fn exit_status(host: Rc<Host>, main: impl Future<Output: Termination>) -> ExitStatus {
    let code = run(&host, async { main.await.report() }).await;
    let stdio = host.launch.stdio.as_ref().expect("a process has standard streams");
    // std sends an unfinished line at exit. With no reader, the line is lost.
    let _ = stdio.output(libc::STDOUT_FILENO).push(&host.launch.private.unfinished_line());
    stdio.drained().await;
    let number = (0..=u8::MAX).find(|number| ExitCode::from(*number) == code);
    ExitStatus::Code(number.unwrap_or(1).into())
}
