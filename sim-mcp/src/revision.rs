//! The revisions of the protocol.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A revision of the Model Context Protocol. Older revisions compare as smaller.
///
/// The first four form the *handshake era*: a session opens with `initialize`.
/// From 2026-07-28, the *stateless era*, each request carries its own context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "&'static str", try_from = "String")]
#[non_exhaustive]
pub enum Revision {
    /// 2024-11-05: stdio and HTTP+SSE.
    V2024_11_05,
    /// 2025-03-26: adds Streamable HTTP and batches.
    V2025_03_26,
    /// 2025-06-18: adds elicitation and the version header, and removes batches.
    V2025_06_18,
    /// 2025-11-25: adds priming events, `retry` and polling.
    V2025_11_25,
    /// 2026-07-28: no handshake, no sessions and no requests from the server.
    V2026_07_28,
}

impl Revision {
    /// Every revision, oldest first.
    pub const ALL: &'static [Self] = &[
        Self::V2024_11_05,
        Self::V2025_03_26,
        Self::V2025_06_18,
        Self::V2025_11_25,
        Self::V2026_07_28,
    ];

    /// The date that names this revision on the wire.
    pub const fn as_str(self) -> &'static str {
        match self {
            Self::V2024_11_05 => "2024-11-05",
            Self::V2025_03_26 => "2025-03-26",
            Self::V2025_06_18 => "2025-06-18",
            Self::V2025_11_25 => "2025-11-25",
            Self::V2026_07_28 => "2026-07-28",
        }
    }

    /// Whether this revision does without the `initialize` handshake.
    pub fn is_stateless(self) -> bool {
        self >= Self::V2026_07_28
    }
}

impl fmt::Display for Revision {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(self.as_str())
    }
}

/// The error of parsing a [`Revision`] from text that names none.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown protocol revision {0:?}; the known ones are {known}", known = known())]
pub struct UnknownRevision(String);

fn known() -> String {
    Revision::ALL.iter().map(|revision| revision.as_str()).collect::<Vec<_>>().join(", ")
}

impl FromStr for Revision {
    type Err = UnknownRevision;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let found = Self::ALL.iter().find(|revision| revision.as_str() == text);
        found.copied().ok_or_else(|| UnknownRevision(text.to_owned()))
    }
}

impl TryFrom<String> for Revision {
    type Error = UnknownRevision;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Revision> for &'static str {
    fn from(revision: Revision) -> Self {
        revision.as_str()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn revisions_travel_as_their_dates_and_sort_like_them() {
        for &revision in Revision::ALL {
            let json = serde_json::to_value(revision).unwrap();
            assert_eq!(json, revision.to_string());
            assert_eq!(serde_json::from_value::<Revision>(json).unwrap(), revision);
        }
        assert!(Revision::ALL.is_sorted() && Revision::ALL.is_sorted_by_key(|each| each.as_str()));
        assert!(Revision::V2026_07_28.is_stateless() && !Revision::V2025_11_25.is_stateless());
    }

    #[test]
    fn an_unknown_revision_is_named_beside_the_known_ones() {
        let error = "1999".parse::<Revision>().unwrap_err().to_string();
        assert!(error.contains("\"1999\"") && error.contains("2025-06-18"), "{error}");
    }
}
