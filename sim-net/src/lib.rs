//! Simulated TCP, DNS, pipes and child processes, with seeded faults.
//!
//! A node's name is its host name. Bytes on a connection arrive once and in order, or the
//! connection breaks: only what a real network can do is injected.
//!
//! ```
//! use futures::{AsyncReadExt, AsyncWriteExt};
//! use sim_core::Node;
//! use sim_net::{TcpListener, TcpStream};
//!
//! let greeting = sim_core::block_on(async {
//!     Node::new("server").spawn(async {
//!         let listener = TcpListener::bind("0.0.0.0:8000").unwrap();
//!         let (mut stream, _) = listener.accept().await;
//!         stream.write_all(b"hello").await.unwrap();
//!     });
//!     let mut stream = TcpStream::connect("server:8000").await.unwrap();
//!     let mut greeting = String::new();
//!     stream.read_to_string(&mut greeting).await.unwrap();
//!     greeting
//! });
//! assert_eq!(greeting.unwrap(), "hello");
//! ```
//!
//! Seeds vary the timing by default. [`allow`] lets them inject faults too, [`link`] scripts
//! faults between two nodes, and a [`tap`] aims them at single messages.

#[cfg(unix)]
pub mod bridge;
mod connection;
mod dns;
mod fault;
pub mod hyper;
mod link;
mod listener;
mod network;
pub mod process;
mod seeded;
mod socket;
mod stream;
pub mod tap;
mod tcp;
mod verdict;
pub mod wall_clock;

pub use dns::{fail_lookups_if, lookup_host, make_public, resolve, share_host};
pub use fault::{Fault, Faults, UnknownFault, allow, keep_calm};
pub use link::{Link, link};
pub use listener::{TcpListener, listening, listening_at};
pub use socket::{BindOptions, TcpSocket};
pub use stream::{Readiness, Stream};
pub use tcp::TcpStream;
