//! Linux's descriptors, sockets, pipes and epoll, over the simulated network.
//!
//! This is the one model behind every host that answers a program's system calls. A [`Table`] maps
//! one process's descriptors to [`File`]s. No operation here waits: one that would fails with
//! `EAGAIN`, and the host, which owns the threads and their clocks, tries it again once
//! [`File::wake_at_change`] has woken it. The crate is empty on other systems than Linux.
//!
//! ```
//! use sim_posix::{Errno, File, Table};
//!
//! let mut table = Table::default();
//! let [reader, writer] = File::pipe().map(|end| table.insert(end, false));
//! let mut buffer = [0; 8];
//! assert_eq!(table.get(reader)?.read(&mut buffer), Err(Errno(libc::EAGAIN).into()));
//! table.remove(writer)?.write(b"hi")?;
//! assert_eq!(table.get(reader)?.read(&mut buffer), Ok(2));
//! assert_eq!(table.get(reader)?.read(&mut buffer), Ok(0));
//! # Ok::<(), sim_posix::Error>(())
//! ```

#![cfg(target_os = "linux")]

mod address;
mod copy;
mod datagram;
mod epoll;
mod error;
mod file;
mod options;
mod outside;
mod pipe;
mod socket;
mod table;
mod unix;

pub use address::Address;
pub use copy::Copier;
pub use epoll::Epoll;
pub use error::{Errno, Error, Result};
pub use file::{Device, File, FileKind};
pub use outside::report_outside_host;
pub use table::Table;
