//! HTTP/1.1 over the simulated network.

pub(crate) mod body;
pub(crate) mod headers;
pub(crate) mod pool;
pub(crate) mod serve;
pub(crate) mod url;
