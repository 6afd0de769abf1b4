//! Newline-delimited messages.

use super::{MESSAGE_LIMIT, TooLong};

/// Cuts a byte stream into lines.
#[derive(Debug)]
pub(crate) struct Decoder {
    line: Vec<u8>,
    limit: usize,
    /// The current line was reported as too long, and its rest is being dropped.
    skipping: bool,
}

impl Default for Decoder {
    fn default() -> Self {
        Self::with_limit(MESSAGE_LIMIT)
    }
}

impl Decoder {
    pub(crate) fn with_limit(limit: usize) -> Self {
        Self { line: Vec::new(), limit, skipping: false }
    }

    /// The next line, without its LF or CRLF. It may be empty.
    ///
    /// A line over the limit is one error, and decoding can go on with the line after it.
    pub(crate) fn decode(&mut self, input: &mut &[u8]) -> Result<Option<Vec<u8>>, TooLong> {
        while !input.is_empty() {
            let end = memchr::memchr(b'\n', input);
            let piece = &input[..end.unwrap_or(input.len())];
            *input = &input[end.map_or(input.len(), |end| end + 1)..];
            if self.skipping {
                self.skipping = end.is_none();
            } else if self.line.len() + piece.len() > self.limit {
                self.line = Vec::new();
                self.skipping = end.is_none();
                return Err(TooLong { limit: self.limit });
            } else {
                self.line.extend_from_slice(piece);
                if end.is_some() {
                    self.line.pop_if(|last| *last == b'\r');
                    return Ok(Some(std::mem::take(&mut self.line)));
                }
            }
        }
        Ok(None)
    }

    /// Whether the stream, if it ended here, would end inside a line.
    pub(crate) fn is_partial(&self) -> bool {
        self.skipping || !self.line.is_empty()
    }
}

/// Frames a message, which must hold no newline, as one line.
pub(crate) fn encode(message: impl Into<Vec<u8>>) -> Vec<u8> {
    let mut line = message.into();
    line.push(b'\n');
    line
}
