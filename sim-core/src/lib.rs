//! A deterministic executor, virtual clock, seed sweeper and shrinker for async Rust.

mod assertion;
mod case;
pub mod choice;
mod coverage;
mod executor;
pub mod ext;
mod finding;
mod lifecycle;
mod node;
mod outcome;
mod panic;
mod report;
mod rng;
mod schedule;
mod table;
mod task;
pub mod time;
pub mod trace;
mod wake;
mod world;

pub use assertion::{always, fault_point, sometimes};
pub use finding::{Finding, Level, Termination};
pub use lifecycle::block_on;
pub use node::Node;
pub use outcome::Outcome;
pub use rng::Rng;
pub use task::{AbortOnDrop, JoinError, JoinHandle, spawn, yield_now};
pub use trace::note;
