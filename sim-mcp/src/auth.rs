//! Authorization: an OAuth server as a side node, a stand-in for the browser, and our client's part.
//!
//! With [`Harness::auth`](crate::harness::Harness::auth), our server demands tokens and our client
//! obtains them. A user's server or gateway must trust the issuer [`ISSUER`].
//!
//! ```
//! use sim_mcp::auth::Auth;
//! use sim_mcp::prelude::*;
//!
//! let outcomes = sim_core::block_on(async {
//!     let harness = Harness::new(Server::new().workload_tools()).auth(Auth::OAuth);
//!     harness.run(&Workload::new([Action::Echo])).await
//! });
//! assert!(outcomes.unwrap()[0].result.is_ok());
//! ```

pub(crate) mod authority;
pub(crate) mod browser;
pub(crate) mod client;
mod discovery;
mod endpoints;
pub(crate) mod guard;
pub(crate) mod web;

use serde::{Deserialize, Serialize};

pub use client::OAuth;

/// The URL of the authorization server. Its keys are at `/jwks`, and it has `/introspect`.
pub const ISSUER: &str = "http://localhost:9400";

/// A way of authorizing requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Auth {
    /// OAuth 2.1, as the specification describes it.
    #[serde(rename = "oauth")]
    OAuth,
}

/// A legal thing that the authorization server, or a server that demands its tokens, does in a run.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum TokenHabit {
    /// Tokens last an hour. A refresh token works once, with no grace.
    #[default]
    Usual,
    /// The token stops working as the first tool call arrives.
    ExpireAtFirstCall,
    /// Likewise at the second.
    ExpireAtSecondCall,
    /// The token stops working as its client connects again.
    ExpireAtReconnect,
    /// Tokens last 30 seconds.
    ShortLived,
    /// A refresh gives no new refresh token, and the old one still works. Tokens last 30 seconds.
    NoRotation,
    /// Tool calls need a further scope.
    StepUp,
    /// The server takes 15 seconds to answer the first GET.
    SlowStream,
}

impl TokenHabit {
    /// All but the default, each with the name of its workload.
    pub(crate) fn unusual() -> impl Iterator<Item = (String, TokenHabit)> {
        use TokenHabit::*;
        let all = [
            ExpireAtFirstCall,
            ExpireAtSecondCall,
            ExpireAtReconnect,
            SlowStream,
            ShortLived,
            NoRotation,
            StepUp,
        ];
        let name = |it| format!("tokens-{}", serde_json::json!(it).as_str().unwrap_or_default());
        all.into_iter().map(move |habit| (name(habit), habit))
    }
}
