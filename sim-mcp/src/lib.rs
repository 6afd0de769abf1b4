//! Deterministic simulation testing for the Model Context Protocol.
//!
//! A client, any proxies and a server run together on one thread, with a simulated clock and
//! network. Each seed injects other delays, cuts and cancels, a checker judges the wire and the
//! calls, and a failure is shrunk to its cause and replays from its seed.
//!
//! This test lets a survey find the server's tools, and then calls them under faults:
//!
//! ```
//! use sim_mcp::prelude::*;
//!
//! let summary = Sweep::new().seeds(0..5).run_with_serde(Workload::surveyed, |workload| async move {
//!     // Your own server is `Service::stdio(program)` or `Service::http(program, url)`.
//!     Harness::new(Server::new().workload_tools()).survey(Tools::read_only()).run(&workload).await;
//! });
//! assert_eq!(summary.failed, 0, "{summary}");
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | Put a Rust program under test | [`harness`] |
//! | Describe a whole test as data, as `sim-mcp check` and scenario files do | [`scenario`] |
//! | Choose what is called | [`survey`], [`workload`] |
//! | Stand in for the web API that a server calls | [`api`] |
//! | Test OAuth | [`auth`] |
//! | Aim a fault at one message | [`fault`] |
//! | Allow, deny or add rules | [`check`] |
//! | Use our own MCP parts | [`client`], [`proxy`], [`server`] |

pub mod api;
mod arguments;
pub mod auth;
pub mod check;
pub mod client;
mod codec;
pub mod fault;
mod fields;
mod fixtures;
pub mod harness;
mod http;
pub mod message;
mod peer;
pub mod prelude;
pub mod proxy;
mod revision;
pub mod scenario;
mod serial;
pub mod server;
mod stdio;
pub mod survey;
mod task;
mod transport;
pub mod wire;
pub mod workload;

pub use arguments::Style;
pub use revision::{Revision, UnknownRevision};
pub use transport::Transport;
