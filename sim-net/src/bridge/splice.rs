//! Copying between a real descriptor and a simulated stream, with back-pressure both ways.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;

use futures::{AsyncReadExt, AsyncWriteExt};
use rustix::event::PollFlags;

use super::reactor::ready;
use crate::stream::Stream;

const CHUNK: usize = 32 * 1024;
/// What POSIX lets one write put into any pipe that polls as writable.
const ATOMIC_WRITE: usize = 512;

pub(super) struct Real {
    pub(super) descriptor: Rc<OwnedFd>,
    blocks: bool,
}

impl Real {
    /// A descriptor that is ours alone, and so can be made non-blocking.
    pub(super) fn new(descriptor: impl Into<OwnedFd>) -> io::Result<Self> {
        let descriptor = descriptor.into();
        rustix::io::ioctl_fionbio(&descriptor, true)?;
        Ok(Self { descriptor: Rc::new(descriptor), blocks: false })
    }

    /// A descriptor that other processes may share, and whose mode must stay as it is.
    pub(super) fn shared(descriptor: impl AsFd) -> io::Result<Self> {
        Ok(Self { descriptor: Rc::new(descriptor.as_fd().try_clone_to_owned()?), blocks: true })
    }

    /// Tries `operation` each time the descriptor becomes ready, until it neither blocks nor is
    /// interrupted.
    pub(super) async fn when_ready<T>(
        &self,
        interest: PollFlags,
        mut operation: impl FnMut(&OwnedFd) -> rustix::io::Result<T>,
    ) -> io::Result<T> {
        loop {
            ready(&self.descriptor, interest).await;
            match operation(&self.descriptor).map_err(io::Error::from) {
                Err(error)
                    if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {}
                result => return result,
            }
        }
    }

    pub(super) async fn read(&self, buffer: &mut [u8]) -> io::Result<usize> {
        self.when_ready(PollFlags::IN, |real| rustix::io::read(real, &mut *buffer)).await
    }

    async fn write_all(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            let part = if self.blocks { &bytes[..bytes.len().min(ATOMIC_WRITE)] } else { bytes };
            let count =
                self.when_ready(PollFlags::OUT, |real| rustix::io::write(real, part)).await?;
            bytes = &bytes[count..];
        }
        Ok(())
    }
}

/// Copies into the simulation, to the end of the real stream.
pub(super) async fn copy_in(from: &Real, mut to: &Stream) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK];
    loop {
        match from.read(&mut buffer).await? {
            0 => return Ok(()),
            count => to.write_all(&buffer[..count]).await?,
        }
    }
}

/// Copies out of the simulation, to the end of the simulated stream.
pub(super) async fn copy_out(mut from: &Stream, to: &Real) -> io::Result<()> {
    let mut buffer = vec![0; CHUNK];
    loop {
        match from.read(&mut buffer).await? {
            0 => return Ok(()),
            count => to.write_all(&buffer[..count]).await?,
        }
    }
}
