//! File descriptors of simulated objects.
//!
//! Their numbers lie far above any real one, so a call that has no hook fails with `EBADF` and
//! reaches nothing.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::rc::Rc;
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use libc::{EAGAIN, EPOLLERR, EPOLLHUP, EPOLLIN, EPOLLOUT, EPOLLRDHUP};
use sim_core::ext;
use sim_net::process::Child;
use sim_net::{Stream, TcpListener, TcpStream};

use super::epoll::Epoll;
use super::host::Host;
use super::socket::Options;
use super::{Answer, clock, errno, unsupported};

const FIRST: c_int = 1 << 29;

thread_local! {
    static TABLE: RefCell<BTreeMap<c_int, Rc<Description>>> = RefCell::default();
    static NEXT: Cell<c_int> = const { Cell::new(FIRST) };
}

pub(crate) fn is_simulated(descriptor: c_int) -> bool {
    descriptor >= FIRST
}

pub(crate) enum Object {
    /// A socket before `listen` or `connect`, with the address that it is bound to.
    Unconnected(std::net::SocketAddr),
    Listener(TcpListener),
    Connection(TcpStream),
    /// An end of a new pipe, with the descriptor of the other. `posix_spawn` gives it a purpose.
    LoosePipe {
        other: c_int,
    },
    Pipe(Rc<Stream>),
    Epoll(Rc<Epoll>),
    /// An eventfd.
    Counter(u64),
    /// A pidfd.
    Exit(Rc<Child>),
}

/// Passes an object's changes on to all who wait for them.
#[derive(Default)]
struct Watchers(Mutex<Wakers>);

#[derive(Default)]
struct Wakers {
    epolls: Vec<Waker>,
    threads: Vec<Waker>,
}

impl Watchers {
    fn with<T>(&self, action: impl FnOnce(&mut Wakers) -> T) -> T {
        action(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Wake for Watchers {
    fn wake(self: Arc<Self>) {
        self.with(|wakers| {
            wakers.epolls.iter().for_each(Waker::wake_by_ref);
            wakers.threads.drain(..).for_each(Waker::wake);
        });
    }
}

/// What a descriptor and its duplicates refer to.
pub(crate) struct Description {
    pub(super) object: RefCell<Object>,
    pub(super) options: Options,
    pub(crate) nonblocking: Cell<bool>,
    watchers: Arc<Watchers>,
}

pub(crate) fn open(object: Object, nonblocking: bool) -> c_int {
    insert(Description::new(object, nonblocking))
}

pub(crate) fn insert(description: Rc<Description>) -> c_int {
    let descriptor = NEXT.replace(NEXT.get() + 1);
    TABLE.with_borrow_mut(|table| table.insert(descriptor, description));
    descriptor
}

pub(crate) fn get(descriptor: c_int) -> Answer<Rc<Description>> {
    TABLE.with_borrow(|table| table.get(&descriptor).cloned()).ok_or(libc::EBADF)
}

pub(crate) fn close(descriptor: c_int) -> Answer<()> {
    let description =
        TABLE.with_borrow_mut(|table| table.remove(&descriptor)).ok_or(libc::EBADF)?;
    if let Some(host) = Host::try_current().filter(|host| host.is_ahead()) {
        ext::call_at(host.now(), move || drop(description));
    }
    Ok(())
}

/// Waits for any of the given events, as `poll` does, and returns those of each descriptor.
pub(crate) async fn poll(
    interests: &[(c_int, c_int)],
    timeout: Option<Duration>,
) -> Answer<Vec<c_int>> {
    let descriptions = interests.iter().map(|(descriptor, _)| get(*descriptor));
    let descriptions = descriptions.collect::<Answer<Vec<_>>>()?;
    let events = clock::wait(timeout, true, |context| {
        let each = descriptions.iter().zip(interests).map(|(description, (_, wanted))| {
            description.wake_at_change(context);
            description.events() & (wanted | EPOLLERR | EPOLLHUP)
        });
        let events: Vec<c_int> = each.collect();
        if events.iter().any(|events| *events != 0) { Poll::Ready(events) } else { Poll::Pending }
    });
    Ok(events.await.unwrap_or_else(|| vec![0; interests.len()]))
}

impl Description {
    pub(super) fn new(object: Object, nonblocking: bool) -> Rc<Description> {
        let description = Rc::new(Description {
            object: Object::Counter(0).into(),
            options: Options::default(),
            nonblocking: nonblocking.into(),
            watchers: Arc::default(),
        });
        description.turn_into(object);
        description
    }

    pub(super) fn turn_into(&self, object: Object) {
        match &object {
            Object::Listener(listener) => listener.watch(self.waker()),
            Object::Connection(stream) => stream.watch(self.waker()),
            Object::Pipe(stream) => stream.watch(self.waker()),
            _ => {}
        }
        self.object.replace(object);
    }

    fn waker(&self) -> Waker {
        self.watchers.clone().into()
    }

    pub(super) fn wake_at_every_change(&self, waker: Waker) {
        self.watchers.with(|wakers| wakers.epolls.push(waker));
    }

    fn wake_at_change(&self, context: &Context<'_>) {
        self.watchers.with(|wakers| {
            if !wakers.threads.iter().any(|waker| waker.will_wake(context.waker())) {
                wakers.threads.push(context.waker().clone());
            }
        });
    }

    /// What the object is ready for, in epoll's bits, which are also poll's.
    pub(super) fn events(&self) -> c_int {
        let bits = |condition: bool, bits: c_int| if condition { bits } else { 0 };
        let of_stream = |stream: &Stream| {
            let state = stream.readiness();
            bits(state.readable, EPOLLIN)
                | bits(state.writable, EPOLLOUT)
                | bits(state.read_closed, EPOLLIN | EPOLLRDHUP)
                | bits(state.error.is_some(), EPOLLIN | EPOLLOUT | EPOLLERR | EPOLLHUP)
        };
        match &*self.object.borrow() {
            Object::Connection(stream) => of_stream(stream),
            Object::Pipe(stream) => of_stream(stream),
            Object::Listener(listener) => bits(listener.pending() > 0, EPOLLIN),
            Object::Counter(count) => bits(*count > 0, EPOLLIN),
            Object::Exit(child) => {
                bits(child.poll_wait(&mut Context::from_waker(&self.waker())).is_ready(), EPOLLIN)
            }
            Object::Unconnected(_) | Object::LoosePipe { .. } | Object::Epoll(_) => 0,
        }
    }

    /// Tries `attempt` once or, on a blocking descriptor, until it stops failing with `EAGAIN`.
    pub(super) async fn retry<T>(
        &self,
        may_block: bool,
        timeout: Option<Duration>,
        mut attempt: impl FnMut() -> Answer<T>,
    ) -> Answer<T> {
        if self.nonblocking.get() || !may_block {
            return attempt();
        }
        let answer = clock::wait(timeout, true, |context| match attempt() {
            Err(EAGAIN) => {
                self.wake_at_change(context);
                Poll::Pending
            }
            answer => Poll::Ready(answer),
        });
        answer.await.unwrap_or(Err(EAGAIN))
    }

    fn with_stream<T>(&self, action: impl FnOnce(&Stream) -> Answer<T>) -> Answer<T> {
        match &*self.object.borrow() {
            Object::Connection(stream) => action(stream),
            Object::Pipe(stream) => action(stream),
            Object::LoosePipe { .. } => unsupported(
                "a pipe that leads to no child process is not simulated: use a channel or \
                 `tokio::io::duplex`",
            ),
            _ => Err(libc::ENOTCONN),
        }
    }

    /// Reads up to `limit` bytes, with the `flags` of `recv`.
    pub(crate) async fn read(&self, limit: usize, flags: c_int) -> Answer<Vec<u8>> {
        if flags & !(libc::MSG_PEEK | libc::MSG_DONTWAIT) != 0 {
            return unsupported(format_args!("`recv` with flags {flags:#x} is not simulated"));
        }
        let timeout = self.options.timeout(libc::SO_RCVTIMEO);
        self.retry(flags & libc::MSG_DONTWAIT == 0, timeout, || {
            if let Object::Counter(count) = &mut *self.object.borrow_mut() {
                let count = Some(std::mem::take(count)).filter(|count| *count > 0).ok_or(EAGAIN)?;
                return Ok(count.to_ne_bytes().into_iter().take(limit).collect());
            }
            self.with_stream(|stream| {
                let mut bytes = vec![0; stream.readiness().available.max(1).min(limit)];
                let read =
                    if flags & libc::MSG_PEEK == 0 { Stream::try_read } else { Stream::try_peek };
                let length = read(stream, &mut bytes).map_err(errno)?;
                bytes.truncate(length);
                Ok(bytes)
            })
        })
        .await
    }

    /// Writes some of `bytes`, with the `flags` of `send`.
    pub(crate) async fn write(&self, bytes: &[u8], flags: c_int) -> Answer<usize> {
        if let Object::Counter(count) = &mut *self.object.borrow_mut() {
            let added = u64::from_ne_bytes(bytes.try_into().or(Err(libc::EINVAL))?);
            *count = count.saturating_add(added);
            self.waker().wake();
            return Ok(bytes.len());
        }
        if self.nonblocking.get() && Host::try_current().is_some_and(|host| host.is_ahead()) {
            // These bytes belong to the future: have the program try again in its next turn.
            self.waker().wake();
            return Err(EAGAIN);
        }
        let timeout = self.options.timeout(libc::SO_SNDTIMEO);
        let attempt = || self.with_stream(|stream| stream.try_write(bytes).map_err(errno));
        let written = self.retry(flags & libc::MSG_DONTWAIT == 0, timeout, attempt).await?;
        if written < bytes.len() && self.events() & EPOLLOUT != 0 {
            // tokio takes a short write to mean a full buffer, and waits for an event.
            self.waker().wake();
        }
        Ok(written)
    }
}

impl Drop for Description {
    fn drop(&mut self) {
        if let Object::Connection(stream) = self.object.get_mut()
            && self.options.resets_on_close()
        {
            stream.reset();
        }
    }
}
