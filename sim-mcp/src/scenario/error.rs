//! Why a scenario gave no verdict.

use std::fmt::Display;

use crate::harness::Role;
use crate::survey;

/// Why a scenario could not be swept.
///
/// A *place* is a path in the scenario as a file has it, with dots between keys and indices:
/// `proxy.0.standby`.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The scenario has a mistake, or its program gives nothing to test.
    #[error("{problem}")]
    #[non_exhaustive]
    Invalid {
        /// Where the mistake is, if it is in one place.
        place: Option<String>,
        /// What is wrong. Further lines quote the program.
        problem: String,
    },
    /// Something cannot be simulated.
    #[error("{problem}")]
    #[non_exhaustive]
    Unsupported {
        /// The place of the program that cannot be started, if that is the problem.
        place: Option<String>,
        /// The node that did something unsupported as it ran, if that is the problem.
        node: Option<String>,
        /// What it is.
        problem: String,
    },
    /// A program wrote without end in the calm run. [`Scenario::run`](super::Scenario::run) reports
    /// that as a finding, and never returns this.
    #[doc(hidden)]
    #[error("{0}")]
    Flood(Box<sim_core::Finding>),
    /// The survey failed.
    #[error("{cause}")]
    #[non_exhaustive]
    Survey {
        /// How.
        cause: survey::Error,
        /// The role of the program that was surveyed.
        role: Role,
        /// A port on which that program listened.
        port: Option<u16>,
        /// The end of its output, as further lines for a message.
        output: String,
    },
}

impl Error {
    /// A mistake in a scenario.
    pub fn invalid(problem: impl Display) -> Error {
        Error::Invalid { place: None, problem: problem.to_string() }
    }

    /// Something that cannot be simulated.
    pub fn unsupported(problem: impl Display) -> Error {
        Error::Unsupported { place: None, node: None, problem: problem.to_string() }
    }

    /// The place in the scenario that it concerns, if any.
    pub fn place(&self) -> Option<&str> {
        match self {
            Error::Invalid { place, .. } | Error::Unsupported { place, .. } => place.as_deref(),
            Error::Flood(_) | Error::Survey { .. } => None,
        }
    }

    pub(super) fn at(mut self, path: impl Into<String>) -> Error {
        if let Error::Invalid { place, .. } | Error::Unsupported { place, .. } = &mut self {
            *place = Some(path.into());
        }
        self
    }
}

/// Fails at `place` unless `holds`.
pub(super) fn require(holds: bool, place: &str, problem: impl Display) -> Result<(), Error> {
    if holds { Ok(()) } else { Err(Error::invalid(problem).at(place)) }
}

impl super::Scenario {
    /// The table that describes `role`.
    pub(super) fn place_of(&self, role: Role) -> String {
        match role {
            Role::Proxy(index) => format!("proxy.{index}"),
            Role::Sidecar(index) => format!("sidecar.{index}"),
            Role::Mock(index) => {
                let mut mocked = (0..self.apis.len()).filter(|it| self.apis[*it].mock().is_some());
                format!("api.{}", mocked.nth(index).unwrap_or_default())
            }
            role => role.to_string(),
        }
    }
}
