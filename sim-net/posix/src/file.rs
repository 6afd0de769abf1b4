//! Open files: what they are ready for, and reading and writing them.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::ffi::c_int;
use std::rc::Rc;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};

use libc::{EAGAIN, EINVAL, EPOLLERR, EPOLLHUP, EPOLLIN, EPOLLOUT, EPOLLRDHUP};
use sim_net::{Stream, TcpListener, TcpSocket};

use crate::datagram::Datagram;
use crate::epoll::Edge;
use crate::error::fail;
use crate::options::Options;
use crate::socket::Connection;
use crate::{Epoll, Result, pipe, unix};

/// An open file: what a descriptor and its duplicates refer to. Dropping it closes it.
pub struct File {
    pub(crate) object: RefCell<Object>,
    pub(crate) options: RefCell<Options>,
    pub(crate) watchers: Arc<Watchers>,
    kind: FileKind,
    nonblocking: Cell<bool>,
}

/// What `fstat` would call a [`File`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// An end of a pipe.
    Pipe,
    /// A socket, with its `AF_` and `SOCK_` constants.
    Socket {
        /// The address family.
        domain: c_int,
        /// The socket type, without flags.
        kind: c_int,
    },
    /// An epoll set, an eventfd or a [`Device`].
    Other,
}

/// A kind of file that only one host has, such as a pidfd or a real file.
pub trait Device: Any {
    /// What it is ready for, in epoll's bits. `waker` tells the file's watchers of a change.
    fn events(&self, waker: &Waker) -> c_int;

    /// The device to use in a [`Copier`](crate::Copier)'s copy of the file.
    fn copy(self: Rc<Self>) -> Rc<dyn Device>;
}

pub(crate) enum Object {
    /// A TCP socket before `listen` or `connect`, which may be bound.
    Unconnected(Option<TcpSocket>),
    Listener(TcpListener),
    Connection(Connection),
    Datagram(Datagram),
    /// A Unix socket that is not connected.
    Unix(unix::Socket),
    /// An end of a pipe or of a Unix connection, within one node.
    Pipe(pipe::End),
    /// An end of a pipe between two nodes.
    Stream(Rc<Stream>),
    Epoll(Rc<Epoll>),
    Counter {
        count: u64,
        is_semaphore: bool,
    },
    Device(Rc<dyn Device>),
}

/// Notifies the epoll sets and wakers that wait for a file to change.
#[derive(Default)]
pub(crate) struct Watchers(Mutex<Waiting>);

#[derive(Default)]
pub(crate) struct Waiting {
    pub(crate) epolls: Vec<std::sync::Weak<Edge>>,
    once: Vec<Waker>,
}

impl Watchers {
    pub(crate) fn lock(&self) -> MutexGuard<'_, Waiting> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wake for Watchers {
    fn wake(self: Arc<Self>) {
        let mut waiting = self.lock();
        waiting.epolls.retain(|edge| edge.strong_count() > 0);
        let (epolls, once) = (waiting.epolls.clone(), std::mem::take(&mut waiting.once));
        drop(waiting);
        epolls.iter().filter_map(std::sync::Weak::upgrade).for_each(|edge| edge.trigger());
        once.into_iter().for_each(Waker::wake);
    }
}

/// `bits` if `condition` holds, and otherwise none.
pub(crate) fn bits_if(condition: bool, bits: c_int) -> c_int {
    if condition { bits } else { 0 }
}

impl File {
    pub(crate) fn new(kind: FileKind, object: Object) -> Rc<File> {
        let file = Rc::new(File {
            object: RefCell::new(Object::Counter { count: 0, is_semaphore: false }),
            options: RefCell::default(),
            watchers: Arc::default(),
            kind,
            nonblocking: Cell::new(false),
        });
        file.turn_into(object);
        file
    }

    /// An end of a pipe to another node, such as a process's standard input.
    pub fn stream(stream: impl Into<Rc<Stream>>) -> Rc<File> {
        File::new(FileKind::Pipe, Object::Stream(stream.into()))
    }

    /// An eventfd.
    pub fn counter(count: u64, is_semaphore: bool) -> Rc<File> {
        File::new(FileKind::Other, Object::Counter { count, is_semaphore })
    }

    /// A file of the host's own kind, which the host reads and writes itself.
    pub fn device(device: impl Device) -> Rc<File> {
        File::new(FileKind::Other, Object::Device(Rc::new(device)))
    }

    pub(crate) fn turn_into(&self, object: Object) {
        match &object {
            Object::Listener(listener) => listener.watch(self.waker()),
            Object::Connection(connection) => connection.stream.watch(self.waker()),
            Object::Stream(stream) => stream.watch(self.waker()),
            Object::Epoll(epoll) => epoll.report_to(self.waker()),
            _ => {}
        }
        self.object.replace(object);
    }

    /// What `fstat` would call the file.
    pub fn kind(&self) -> FileKind {
        self.kind
    }

    /// The pipe to another node, if the file is one.
    pub fn as_stream(&self) -> Option<Rc<Stream>> {
        match &*self.object.borrow() {
            Object::Stream(stream) => Some(Rc::clone(stream)),
            _ => None,
        }
    }

    /// The device, if the file is one of type `T`.
    pub fn as_device<T: Device>(&self) -> Option<Rc<T>> {
        match &*self.object.borrow() {
            Object::Device(device) => (Rc::clone(device) as Rc<dyn Any>).downcast().ok(),
            _ => None,
        }
    }

    /// The `O_NONBLOCK` flag. It is kept for the host, since no operation here waits.
    pub fn is_nonblocking(&self) -> bool {
        self.nonblocking.get()
    }

    /// Sets or clears `O_NONBLOCK`.
    pub fn set_nonblocking(&self, nonblocking: bool) {
        self.nonblocking.set(nonblocking);
    }

    fn waker(&self) -> Waker {
        Arc::clone(&self.watchers).into()
    }

    /// Tells the file's watchers that it has changed, which is an edge for epoll.
    pub fn notify(&self) {
        Arc::clone(&self.watchers).wake();
    }

    /// Wakes `waker` once, at the file's next change.
    pub fn wake_at_change(&self, waker: &Waker) {
        let once = &mut self.watchers.lock().once;
        if !once.iter().any(|known| known.will_wake(waker)) {
            once.push(waker.clone());
        }
    }

    /// What the file is ready for, in epoll's bits, which are also poll's.
    pub fn events(&self) -> c_int {
        match &*self.object.borrow() {
            Object::Unconnected(_) => EPOLLOUT | EPOLLHUP,
            Object::Listener(listener) => bits_if(listener.pending() > 0, EPOLLIN),
            Object::Connection(connection) => connection.events(),
            Object::Datagram(socket) => EPOLLOUT | bits_if(socket.available() > 0, EPOLLIN),
            Object::Unix(socket) => socket.events(),
            Object::Pipe(end) => end.events(),
            Object::Stream(stream) => {
                let state = stream.readiness();
                bits_if(state.readable, EPOLLIN)
                    | bits_if(state.writable, EPOLLOUT)
                    | bits_if(state.read_closed, EPOLLRDHUP | EPOLLHUP)
                    | bits_if(state.write_closed, EPOLLERR)
            }
            Object::Epoll(epoll) => bits_if(epoll.is_ready(), EPOLLIN),
            Object::Counter { count, .. } => EPOLLOUT | bits_if(*count > 0, EPOLLIN),
            Object::Device(device) => device.events(&self.waker()),
        }
    }

    /// How many bytes a read could take: the answer to `FIONREAD`.
    pub fn available(&self) -> usize {
        match &*self.object.borrow() {
            Object::Connection(connection) => connection.stream.readiness().available,
            Object::Stream(stream) => stream.readiness().available,
            Object::Datagram(socket) => socket.available(),
            Object::Pipe(end) => end.available(),
            Object::Counter { count: 1.., .. } => size_of::<u64>(),
            _ => 0,
        }
    }

    /// Reads what has arrived. `Ok(0)` is the end of the stream.
    pub fn read(&self, buffer: &mut [u8]) -> Result<usize> {
        self.receive(buffer, false)
    }

    /// Like [`read`](Self::read), but leaves the bytes to be read again.
    pub fn peek(&self, buffer: &mut [u8]) -> Result<usize> {
        self.receive(buffer, true)
    }

    fn receive(&self, buffer: &mut [u8], peek: bool) -> Result<usize> {
        let from_stream = if peek { Stream::try_peek } else { Stream::try_read };
        if let Some(stream) = self.network_stream() {
            return self.report_once(from_stream(stream.as_ref(), buffer), Ok(0));
        }
        match &mut *self.object.borrow_mut() {
            Object::Datagram(socket) => socket.receive(buffer, peek),
            Object::Pipe(end) => end.receive(buffer, peek),
            Object::Counter { count, is_semaphore } => {
                let Some(buffer) = buffer.first_chunk_mut() else { return fail(EINVAL) };
                let taken = if *is_semaphore { (*count).min(1) } else { *count };
                if taken == 0 {
                    return fail(EAGAIN);
                }
                *count -= taken;
                *buffer = taken.to_ne_bytes();
                Ok(buffer.len())
            }
            Object::Epoll(_) | Object::Device(_) => fail(EINVAL),
            _ => fail(libc::ENOTCONN),
        }
    }

    /// Writes as much of `bytes` as there is room for.
    pub fn write(self: &Rc<Self>, bytes: &[u8]) -> Result<usize> {
        if let Some(stream) = self.network_stream() {
            return self.report_once(stream.as_ref().try_write(bytes), fail(libc::EPIPE));
        }
        match &mut *self.object.borrow_mut() {
            Object::Datagram(socket) => socket.send(self, bytes, None),
            Object::Pipe(end) => end.send(bytes),
            Object::Counter { count, .. } => {
                let Some(added) = bytes.first_chunk() else { return fail(EINVAL) };
                *count = count.saturating_add(u64::from_ne_bytes(*added));
                self.notify();
                Ok(added.len())
            }
            Object::Epoll(_) | Object::Device(_) => fail(EINVAL),
            _ => fail(libc::EPIPE),
        }
    }

    /// The stream of the simulated network that the file reads and writes, if it has one.
    ///
    /// The caller uses it without a borrow of the file, because taps run during a write.
    fn network_stream(&self) -> Option<NetworkStream> {
        match &*self.object.borrow() {
            Object::Connection(connection) => {
                connection.note_handshake();
                Some(NetworkStream::Socket(Rc::clone(&connection.stream)))
            }
            Object::Stream(stream) => Some(NetworkStream::Pipe(Rc::clone(stream))),
            _ => None,
        }
    }
}

enum NetworkStream {
    Socket(Rc<sim_net::TcpStream>),
    Pipe(Rc<Stream>),
}

impl AsRef<Stream> for NetworkStream {
    fn as_ref(&self) -> &Stream {
        match self {
            NetworkStream::Socket(socket) => socket,
            NetworkStream::Pipe(pipe) => pipe,
        }
    }
}

impl Drop for File {
    fn drop(&mut self) {
        match self.object.get_mut() {
            Object::Connection(connection) if self.options.get_mut().resets_on_close() => {
                connection.stream.reset();
            }
            Object::Pipe(end) => end.notify_peer(),
            _ => {}
        }
    }
}
