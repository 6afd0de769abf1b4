//! The stdio transport: a server as a child process.

use std::rc::Rc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::ready;
use sim_core::time::timeout;
use sim_net::Stream;
use sim_net::process::{Child, Command};

use super::{Event, Link, Options, Pause, Receipt, Sink};
use crate::client::Error;
use crate::client::wait::{Deadline, Flag};
use crate::message::Message;
use crate::peer::Route;
use crate::stdio;

/// How long to wait for a process's exit status after its output has ended.
const EXIT_WAIT: Duration = Duration::from_millis(100);

pub(crate) struct ProcessLink {
    child: Child,
    stdin: Rc<stdio::Writer>,
    close_timeout: Option<Duration>,
    closed: Flag,
}

impl ProcessLink {
    pub(crate) fn spawn(command: &Command, options: &Options, sink: Sink) -> Rc<Self> {
        let mut child = command.spawn();
        let pipes = child.stdin.take().zip(child.stdout.take());
        let (stdin, stdout) = pipes.expect("a spawned child has its pipes");
        let (stdin, writing) = stdio::writer(stdin);
        let close_timeout = options.close_timeout;
        let link = Rc::new(Self { child, stdin, close_timeout, closed: Flag::default() });
        // A failed write means that the process is ending, which the reader reports.
        drop(sim_core::spawn(writing).named("writer to the server process"));
        let (reader, pause) = (link.clone(), options.pause.clone());
        let reading = async move { reader.closed.unless(reader.read(stdout, pause, sink)).await };
        drop(sim_core::spawn(reading).named("reader of the server process"));
        link
    }

    async fn read(&self, stdout: Stream, pause: Pause, sink: Sink) {
        let mut lines = stdio::Reader::new(stdout);
        while let Some(line) = lines.next().await {
            pause.wait().await;
            // Skip a line that is not JSON-RPC, such as a banner. The checker reports it.
            for message in line.into_iter().flat_map(|payload| payload.into_messages()) {
                sink(Event::Message(message));
            }
        }
        sink(Event::Lost(match timeout(EXIT_WAIT, self.child.wait()).await {
            Ok(status) => Error::Exited(status),
            Err(_) => Error::ended("the server closed its output"),
        }));
    }

    async fn stop(&self) -> Result<(), Error> {
        let deadline = Deadline::after(self.close_timeout);
        // Wait 2/5 of the timeout before terminating and 2/5 before killing, which leaves 1/5 for
        // the kill to take effect.
        let patience = self.close_timeout.map(|timeout| timeout / 5 * 2);
        self.stdin.close();
        for escalate in [Child::terminate, Child::kill] {
            if Deadline::after(patience).bound(self.child.wait()).await.is_err() {
                escalate(&self.child);
            }
        }
        let stopped = deadline.bound(self.child.wait()).await;
        self.closed.raise();
        stopped.map(drop)
    }
}

impl Link for ProcessLink {
    fn send(self: Rc<Self>, message: Message) -> Receipt {
        let sent = self.stdin.send(message);
        ready(sent.map_err(|_| Error::ended("the server closed its input"))).boxed_local()
    }

    fn close(self: Rc<Self>) -> Receipt {
        async move { self.stop().await }.boxed_local()
    }
}
