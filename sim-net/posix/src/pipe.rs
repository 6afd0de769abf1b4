//! Pipes and Unix connections within one node. They take no time, and no fault hits them.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::rc::{Rc, Weak};

use libc::{EAGAIN, EBADF, EPIPE, EPOLLERR, EPOLLHUP, EPOLLIN, EPOLLOUT, EPOLLRDHUP, PIPE_BUF};
use sim_net::Stream;

use crate::error::{fail, unsupported};
use crate::file::{Object, bits_if};
use crate::{File, FileKind, Result};

/// Linux's default sizes for the buffers of a pipe and of a Unix socket.
const PIPE_CAPACITY: usize = 65_536;
const SOCKET_CAPACITY: usize = 212_992;

#[derive(Clone)]
pub(crate) struct End {
    pub(crate) peer: Weak<File>,
    reads: bool,
    writes: bool,
    shut_down: bool,
    incoming: VecDeque<u8>,
    /// The length of each message in `incoming`, if the socket's type keeps messages apart.
    messages: Option<VecDeque<usize>>,
}

impl End {
    fn new(reads: bool, writes: bool) -> End {
        let (peer, incoming) = (Weak::new(), VecDeque::new());
        End { peer, reads, writes, shut_down: false, incoming, messages: None }
    }

    fn is_socket(&self) -> bool {
        self.reads && self.writes
    }

    /// `None` once the peer has closed.
    fn with_peer<T>(&self, action: impl FnOnce(&mut End) -> T) -> Option<T> {
        match &mut *self.peer.upgrade()?.object.borrow_mut() {
            Object::Pipe(peer) => Some(action(peer)),
            _ => None,
        }
    }

    pub(crate) fn notify_peer(&self) {
        if let Some(peer) = self.peer.upgrade() {
            peer.notify();
        }
    }

    fn room(&self) -> usize {
        let capacity = if self.is_socket() { SOCKET_CAPACITY } else { PIPE_CAPACITY };
        capacity - self.incoming.len()
    }

    fn is_finished(&self) -> bool {
        self.with_peer(|peer| peer.shut_down).unwrap_or(true)
    }

    pub(crate) fn available(&self) -> usize {
        match &self.messages {
            Some(lengths) => lengths.front().copied().unwrap_or(0),
            None => self.incoming.len(),
        }
    }

    pub(crate) fn events(&self) -> c_int {
        let peer_room = self.with_peer(|peer| peer.room());
        let closed = if self.reads { EPOLLHUP } else { EPOLLERR };
        bits_if(!self.incoming.is_empty(), EPOLLIN)
            | bits_if(self.is_socket() && self.is_finished(), EPOLLIN | EPOLLRDHUP)
            | bits_if(self.writes && peer_room.is_none_or(|room| room >= PIPE_BUF), EPOLLOUT)
            | bits_if(peer_room.is_none(), closed)
    }

    pub(crate) fn receive(&mut self, buffer: &mut [u8], peek: bool) -> Result<usize> {
        if !self.reads {
            return fail(EBADF);
        }
        if self.incoming.is_empty() && !buffer.is_empty() && !self.is_finished() {
            return fail(EAGAIN);
        }
        let count = self.available().min(buffer.len());
        buffer[..count].copy_from_slice(&self.incoming.make_contiguous()[..count]);
        if !peek {
            let was_full = self.room() < PIPE_BUF;
            // The part of a message that does not fit is lost.
            let message = self.messages.as_mut().and_then(VecDeque::pop_front);
            self.incoming.drain(..message.unwrap_or(count));
            if was_full {
                self.notify_peer();
            }
        }
        Ok(count)
    }

    pub(crate) fn send(&self, bytes: &[u8]) -> Result<usize> {
        if !self.writes {
            return fail(EBADF);
        }
        if self.shut_down {
            return fail(EPIPE);
        }
        let count = self.with_peer(|peer| peer.accept(bytes)).unwrap_or(fail(EPIPE))?;
        self.notify_peer();
        Ok(count)
    }

    fn accept(&mut self, bytes: &[u8]) -> Result<usize> {
        let count = bytes.len().min(self.room());
        let is_atomic = bytes.len() <= PIPE_BUF || self.messages.is_some();
        if count < bytes.len() && (is_atomic || count == 0) {
            return fail(if self.incoming.is_empty() { libc::EMSGSIZE } else { EAGAIN });
        }
        self.incoming.extend(&bytes[..count]);
        if let Some(lengths) = &mut self.messages {
            lengths.push_back(count);
        }
        Ok(count)
    }

    pub(crate) fn shut_down(&mut self) {
        self.shut_down = true;
        self.notify_peer();
    }

    /// `SHUT_RD`. On a Unix socket it has the same effect as the peer shutting down its writing
    /// half.
    pub(crate) fn stop_reading(&self) {
        self.with_peer(|peer| peer.shut_down = true);
        self.notify_peer();
    }
}

/// Makes two Unix sockets of the type `kind` the ends of one connection.
pub(crate) fn join_sockets(files: [&Rc<File>; 2], kind: c_int) {
    let messages = (kind != libc::SOCK_STREAM).then(VecDeque::new);
    let end = End { messages, ..End::new(true, true) };
    join(files, [end.clone(), end]);
}

fn join([left, right]: [&Rc<File>; 2], [left_end, right_end]: [End; 2]) {
    left.turn_into(Object::Pipe(End { peer: Rc::downgrade(right), ..left_end }));
    right.turn_into(Object::Pipe(End { peer: Rc::downgrade(left), ..right_end }));
}

impl File {
    /// The reading and the writing end of a new pipe.
    pub fn pipe() -> [Rc<File>; 2] {
        let ends = [End::new(true, false), End::new(false, true)];
        let files = ends.clone().map(|end| File::new(FileKind::Pipe, Object::Pipe(end)));
        join(files.each_ref(), ends);
        files
    }

    /// Whether the file is an end of a pipe or a Unix connection within its node.
    pub fn is_local_pipe(&self) -> bool {
        matches!(*self.object.borrow(), Object::Pipe(_))
    }

    /// Hands this end of a local pipe to a child that runs as a node of its own. The other end
    /// switches to `stream`, the parent's end of the child's pipe. Bytes that the other end had
    /// already written are sent first.
    pub fn hand_over(&self, stream: Stream) -> Result<()> {
        let Object::Pipe(end) = &mut *self.object.borrow_mut() else {
            return unsupported(
                "a child's stream cannot lead to a file, a socket or another child: give it a \
                 pipe, and copy the bytes",
            );
        };
        let written = Vec::from(std::mem::take(&mut end.incoming));
        if !written.is_empty() && stream.try_write(&written).ok() != Some(written.len()) {
            return unsupported("more was written to a child before it started than a pipe holds");
        }
        if end.is_finished() {
            stream.shutdown();
        }
        if let Some(peer) = std::mem::take(&mut end.peer).upgrade() {
            peer.turn_into(Object::Stream(Rc::new(stream)));
            peer.notify();
        }
        Ok(())
    }
}
