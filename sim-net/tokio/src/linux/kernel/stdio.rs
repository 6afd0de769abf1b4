//! The standard streams of a program that runs as a simulated process.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ffi::c_int;
use std::future::poll_fn;
use std::io::ErrorKind;
use std::rc::Rc;
use std::task::{Poll, Waker};

use futures::task::AtomicWaker;
use sim_net::Stream;
use sim_posix::{File, Result};

use super::fail;
use super::host::Host;

pub(crate) struct Stdio {
    pub(super) stdin: Rc<Stream>,
    /// `stdin` as a blocking descriptor.
    pub(crate) input: Rc<File>,
    outputs: [Output; 2],
}

/// `println!` in an async task cannot wait for room in the pipe, so writes go through a backlog.
pub(crate) struct Output {
    pub(super) stream: Stream,
    backlog: RefCell<VecDeque<u8>>,
    broken: Cell<bool>,
    pump: AtomicWaker,
    writers: RefCell<Vec<Waker>>,
}

impl Stdio {
    pub(crate) fn new(stdin: Stream, stdout: Stream, stderr: Stream) -> Stdio {
        let outputs = [stdout, stderr].map(|stream| Output {
            stream,
            backlog: RefCell::default(),
            broken: false.into(),
            pump: AtomicWaker::new(),
            writers: RefCell::default(),
        });
        let stdin = Rc::new(stdin);
        let input = File::stream(stdin.clone());
        Stdio { stdin, input, outputs }
    }

    /// Descriptor 1 or 2.
    pub(crate) fn output(&self, descriptor: c_int) -> &Output {
        &self.outputs[usize::from(descriptor == libc::STDERR_FILENO)]
    }

    /// Moves the backlogs into the pipes, for as long as the program lives.
    pub(crate) async fn pump(&self, host: &Host) {
        futures::future::join_all(self.outputs.iter().map(|output| output.pump(host))).await;
    }

    pub(crate) async fn drained(&self) {
        for output in &self.outputs {
            output.drained().await;
        }
    }
}

impl Output {
    pub(crate) fn push(&self, bytes: &[u8]) -> Result<usize> {
        if self.broken.get() {
            return fail(libc::EPIPE);
        }
        self.backlog.borrow_mut().extend(bytes);
        self.pump.wake();
        Ok(bytes.len())
    }

    pub(crate) async fn drained(&self) {
        poll_fn(|context| {
            if self.backlog.borrow().is_empty() {
                return Poll::Ready(());
            }
            self.writers.borrow_mut().push(context.waker().clone());
            Poll::Pending
        })
        .await;
    }

    async fn pump(&self, host: &Host) {
        while !self.broken.get() {
            poll_fn(|context| {
                self.pump.register(context.waker());
                let is_empty = self.backlog.borrow().is_empty();
                if is_empty { Poll::Pending } else { self.stream.poll_writable(context) }
            })
            .await;
            host.caught_up().await;
            let mut backlog = self.backlog.borrow_mut();
            match self.stream.try_write(backlog.as_slices().0) {
                Ok(written) => drop(backlog.drain(..written)),
                Err(error) => self.broken.set(error.kind() != ErrorKind::WouldBlock),
            }
            if self.broken.get() || backlog.is_empty() {
                backlog.clear();
                self.writers.take().into_iter().for_each(Waker::wake);
            }
        }
    }
}
