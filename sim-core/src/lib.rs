//! A deterministic executor, virtual clock, seed sweeper and shrinker for async Rust.
//!
//! A test runs on one thread, with virtual [`time`], once for each seed. Seed 0 is the *calm run*;
//! the others make *departures* from it, such as running a task late. A failure is shrunk to the
//! departures that cause it, saved, and printed with the command that replays it.
//!
//! ```no_run
//! use std::{cell::Cell, rc::Rc};
//!
//! #[sim_core::test]
//! async fn no_update_is_lost() {
//!     let balance = Rc::new(Cell::new(0));
//!     let deposit = || {
//!         let balance = balance.clone();
//!         sim_core::spawn(async move {
//!             let before = balance.get();
//!             sim_core::yield_now().await;
//!             balance.set(before + 1);
//!         })
//!     };
//!     for task in [deposit(), deposit()] {
//!         task.await.unwrap();
//!     }
//!     assert_eq!(balance.get(), 2);
//! }
//! ```
//!
//! This test fails, because both tasks can read the balance before either writes it. From here:
//!
//! - [`block_on`] makes only the calm run, and [`Sweep`] runs many seeds without the attribute.
//! - A [`Node`] groups tasks that stall, crash and restart together.
//! - [`always`], [`sometimes`] and [`fault_point`] go in the code under test.
//! - [`report`] writes a sweep's [`Summary`] as text, HTML, JSON or JUnit XML.

#[doc(hidden)]
#[path = "harness.rs"]
pub mod __private;
mod assertion;
mod case;
pub mod choice;
mod coverage;
mod error;
mod executor;
mod exit;
pub mod ext;
mod finding;
mod lifecycle;
mod node;
mod outcome;
mod panic;
mod regression;
pub mod report;
mod rng;
mod schedule;
mod sweep;
mod table;
mod task;
pub mod time;
pub mod trace;
mod wake;
mod world;

pub use assertion::{always, fault_point, sometimes};
pub use error::Error;
pub use finding::{Finding, Level, Termination};
pub use lifecycle::block_on;
pub use node::Node;
pub use outcome::Outcome;
pub use rng::Rng;
pub use sim_core_macros::test;
pub use sweep::suite;
pub use sweep::{
    Exercised, Expectation, Failure, Groups, Progress, Search, Summary, Sweep, Verdict, run,
};
pub use task::{AbortOnDrop, JoinError, JoinHandle, spawn, yield_now};
pub use trace::note;
