//! The transports that run over HTTP.

use serde::{Deserialize, Serialize};

/// A way to speak MCP over HTTP.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Transport {
    /// One URL that takes every message by POST: with sessions from 2025-03-26, and without them
    /// from 2026-07-28.
    StreamableHttp,
    /// The transport of 2024-11-05: one event stream, which names a URL to POST to.
    HttpSse,
}
