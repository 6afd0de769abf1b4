//! The two framings of MCP messages: lines on stdio, and server-sent events on HTTP.
//!
//! In both decoders, `decode(&mut input)` advances `input` just past the item that it returns, so
//! the caller sees where each item ends. It returns `None` only once it has consumed all of
//! `input`. Every byte is scanned once, however the stream is divided.

pub(crate) mod gzip;
pub(crate) mod line;
pub(crate) mod sse;
#[cfg(test)]
mod tests;

/// The most bytes that one message may take.
pub(crate) const MESSAGE_LIMIT: usize = 64 << 20;

/// A line or an event outgrew its decoder's limit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a message is longer than the limit of {limit} bytes")]
pub(crate) struct TooLong {
    pub(crate) limit: usize,
}

impl From<TooLong> for std::io::Error {
    fn from(error: TooLong) -> Self {
        Self::new(std::io::ErrorKind::InvalidData, error)
    }
}
