//! Faults aimed at MCP messages. They act on the network, so they work on any program.
//!
//! A [`When`] picks a message or an HTTP head, and an [`Action`] says what happens to it.
//!
//! ```
//! use sim_mcp::fault::{Action, Fault, When};
//!
//! # sim_core::block_on(async {
//! // Let a call overtake the opening of the standalone stream.
//! let call = When::message("tools/call").to("server");
//! Fault::new(When::http("GET").to("server"), Action::HoldUntil(call.clone())).inject();
//!
//! // A future that is ready once the call has reached the server.
//! let arrived = call.arrived();
//! # }).unwrap();
//! ```

mod action;
mod aim;
mod gate;
mod session;
mod when;

use serde::Deserialize;

pub use action::{Action, Place};
pub use gate::Gate;
pub use when::{Part, When};

/// An [`Action`] aimed at a message.
///
/// In a scenario file:
///
/// ```toml
/// when = { method = "tools/call", part = "response", from = "server", nth = 2 }
/// action = { delay = "250ms" }
/// ```
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use = "a fault does nothing until it is injected"]
pub struct Fault {
    when: When,
    action: Action,
}

impl Fault {
    /// Does `action` to what `when` picks.
    pub fn new(when: When, action: Action) -> Fault {
        Fault { when, action }
    }

    /// The names of the nodes that it mentions.
    pub fn nodes(&self) -> impl Iterator<Item = &str> {
        self.when.nodes().chain(self.action.nodes())
    }

    /// Arms it for the rest of the run. It sees the connections made after the run's first fault,
    /// checker or transcript. If it never strikes, the run gets the warning `fault-unused`.
    pub fn inject(self) {
        aim::strike(self.when, self.action);
    }
}
