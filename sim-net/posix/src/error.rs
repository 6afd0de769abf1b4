//! Why an operation fails.

use std::ffi::c_int;
use std::io::{self, ErrorKind};

/// The result of an operation on a [`File`](crate::File) or a [`Table`](crate::Table).
pub type Result<T> = std::result::Result<T, Error>;

/// Why an operation failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Error {
    /// Linux would fail in the same way, so the host returns this error number to the program.
    Errno(Errno),
    /// Linux would do something that is not simulated, so the run must end with this message.
    Unsupported(String),
}

/// An error number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Errno(pub c_int);

impl From<ErrorKind> for Errno {
    fn from(kind: ErrorKind) -> Errno {
        Errno(match kind {
            ErrorKind::AddrInUse => libc::EADDRINUSE,
            ErrorKind::AddrNotAvailable | ErrorKind::NotFound => libc::EADDRNOTAVAIL,
            ErrorKind::BrokenPipe => libc::EPIPE,
            ErrorKind::ConnectionRefused => libc::ECONNREFUSED,
            ErrorKind::ConnectionReset => libc::ECONNRESET,
            ErrorKind::HostUnreachable => libc::EHOSTUNREACH,
            ErrorKind::InvalidInput => libc::EINVAL,
            ErrorKind::NetworkDown => libc::ENETDOWN,
            ErrorKind::TimedOut => libc::ETIMEDOUT,
            ErrorKind::WouldBlock => libc::EAGAIN,
            _ => libc::EIO,
        })
    }
}

impl From<Errno> for Error {
    fn from(errno: Errno) -> Error {
        Error::Errno(errno)
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Error {
        Error::Errno(error.raw_os_error().map_or_else(|| error.kind().into(), Errno))
    }
}

pub(crate) fn fail<T>(errno: c_int) -> Result<T> {
    Err(Errno(errno).into())
}

pub(crate) fn unsupported<T>(message: impl Into<String>) -> Result<T> {
    Err(Error::Unsupported(message.into()))
}
