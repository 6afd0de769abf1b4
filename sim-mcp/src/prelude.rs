//! The names that most tests need, for `use sim_mcp::prelude::*`.

pub use serde_json::json;
pub use sim_core::Sweep;

pub use crate::api::Api;
pub use crate::check::Checker;
pub use crate::client::Client;
pub use crate::fault::{FaultAction, ScriptedFault, When};
pub use crate::harness::{Example, Harness, Role, Service, Upstream};
pub use crate::scenario::Scenario;
pub use crate::server::Server;
pub use crate::survey::Tools;
pub use crate::workload::{Action, Ingredient, Mix, Step, Workload};
pub use crate::{Revision, Transport};
