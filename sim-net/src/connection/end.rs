//! The state of one end of a connection.

use std::io::ErrorKind;
use std::task::Waker;

use crate::stream::Readiness;

#[derive(Default)]
pub(super) struct End {
    pub(super) reads: bool,
    pub(super) writes: bool,
    /// A child process may inherit an end, so several nodes can hold it.
    pub(super) handles: usize,
    pub(super) connecting: bool,
    /// This end will write no more.
    pub(super) shut_down: bool,
    /// This end will neither write nor read.
    pub(super) closed: bool,
    /// The end of the peer's stream has arrived.
    pub(super) finished: bool,
    pub(super) error: Option<ErrorKind>,
    pub(super) end_read: bool,
    pub(super) changes: u64,
    pub(super) reader: Option<Waker>,
    pub(super) writer: Option<Waker>,
    /// By handle.
    pub(super) watchers: Vec<(u64, Waker)>,
}

impl End {
    pub(super) fn socket() -> Self {
        Self { reads: true, writes: true, ..Self::default() }
    }

    pub(super) fn pipe_reader() -> Self {
        Self { reads: true, ..Self::default() }
    }

    pub(super) fn pipe_writer() -> Self {
        Self { writes: true, finished: true, ..Self::default() }
    }

    /// Whether nothing more will reach this end's reader.
    pub(super) fn is_read_closed(&self) -> bool {
        self.closed || self.finished || self.error.is_some()
    }

    /// What a read gives once the buffer is empty.
    pub(super) fn when_drained(&self) -> Result<usize, ErrorKind> {
        match self.error {
            _ if self.finished || self.closed => Ok(0),
            Some(error) => Err(error),
            None => Err(ErrorKind::WouldBlock),
        }
    }

    /// Why a write fails, if it does.
    pub(super) fn write_error(&self) -> Option<ErrorKind> {
        self.error.or((self.shut_down || !self.writes).then_some(ErrorKind::BrokenPipe))
    }

    pub(super) fn readiness(&self, available: usize, room: usize) -> Readiness {
        let read_closed = self.reads && self.is_read_closed();
        let write_closed = self.writes && self.write_error().is_some();
        Readiness {
            available,
            readable: available > 0 || read_closed,
            writable: write_closed || (self.writes && !self.connecting && room > 0),
            read_closed,
            write_closed,
            error: self.error,
            changes: self.changes,
        }
    }
}
