//! The one decoding of the wire, shared by the checker, the faults and the reports.
//!
//! A tap frames and parses every write as it happens. At the end of the run its log becomes an
//! indexed history, which is all that the rules ever see of a program.

mod annotate;
mod build;
mod content;
mod framing;
mod history;
mod label;
mod log;
mod message;
mod model;
pub(crate) mod place;
mod recorder;
mod trail;
mod transcript;

pub use message::SeenMessage;
pub use transcript::Transcript;

/// The former name of [`SeenMessage`].
#[deprecated = "renamed to `SeenMessage`"]
pub type Message = SeenMessage;

pub(crate) use annotate::Subject;
pub(crate) use content::{fingerprint, nonce, shorten};
pub(crate) use history::*;
pub(crate) use label::{Label, WrittenPiece};
pub(crate) use log::INJECTED_HEADER;
pub(crate) use model::*;
pub(crate) use recorder::{Recorder, Watcher, now};
pub(crate) use trail::{Fate, Trail};
