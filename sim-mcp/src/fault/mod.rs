//! Faults aimed at MCP messages. They act on the network, so they work on any program.
//!
//! A [`When`] picks a message or an HTTP head, and a [`FaultAction`] says what happens to it.
//!
//! ```
//! use sim_mcp::fault::{FaultAction, ScriptedFault, When};
//!
//! # sim_core::block_on(async {
//! // Let a call overtake the opening of the standalone stream.
//! let call = When::message("tools/call").to("server");
//! ScriptedFault::new(When::http("GET").to("server"), FaultAction::HoldUntil(call.clone())).inject();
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

pub use action::{FaultAction, Place};
pub use gate::Gate;
pub use when::{Part, When};

/// The former name of [`FaultAction`].
#[deprecated = "renamed to `FaultAction`"]
#[doc(hidden)]
pub use action::FaultAction as Action;
/// The former name of [`ScriptedFault`].
#[deprecated = "renamed to `ScriptedFault`"]
pub type Fault = ScriptedFault;

/// A [`FaultAction`] aimed at a message.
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
pub struct ScriptedFault {
    when: When,
    action: FaultAction,
}

impl ScriptedFault {
    /// Does `action` to what `when` picks.
    pub fn new(when: When, action: FaultAction) -> ScriptedFault {
        ScriptedFault { when, action }
    }

    /// The names of the nodes that it mentions.
    pub fn nodes(&self) -> impl Iterator<Item = &str> {
        self.when.nodes().chain(self.action.nodes())
    }

    /// The key under which a scenario file names `node` in this fault.
    pub(crate) fn key_of(&self, node: &str) -> &'static str {
        match [&self.when.from, &self.when.to].map(|name| name.as_deref() == Some(node)) {
            [true, _] => "when.from",
            [_, true] => "when.to",
            _ => "action",
        }
    }

    /// Activates the fault for the rest of the run. It sees only connections made after the run's
    /// first fault, checker or transcript was set up. If no message matches, the run gets the
    /// warning `fault-unused`.
    pub fn inject(self) {
        aim::inject(self.when, self.action);
    }
}
