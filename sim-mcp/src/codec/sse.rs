//! Server-sent events.

use std::time::Duration;

use bytes::Bytes;

use super::{MESSAGE_LIMIT, TooLong};

const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// The fields of one block of lines. A block of comments alone is the default value.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Event {
    /// The `event` field.
    pub(crate) name: Option<String>,
    /// The `data` lines, joined by LF. They stay bytes so that bad UTF-8 can be reported.
    pub(crate) data: Option<Vec<u8>>,
    /// The id that this block itself carries; it is not inherited from earlier ones.
    pub(crate) id: Option<String>,
    pub(crate) retry: Option<Duration>,
}

impl Event {
    /// An event of the type `message`.
    pub(crate) fn message(data: impl Into<Vec<u8>>) -> Self {
        Self { name: Some("message".into()), data: Some(data.into()), ..Self::default() }
    }

    /// The data, if it is meant as a JSON-RPC message: not empty, and of the type `message`.
    pub(crate) fn payload(&self) -> Option<&[u8]> {
        let is_message = matches!(self.name.as_deref(), None | Some("" | "message"));
        self.data.as_deref().filter(|data| is_message && !data.is_empty())
    }

    /// The event on the wire. One with no fields becomes a keep-alive comment.
    pub(crate) fn encode(&self) -> Bytes {
        let mut block = Vec::with_capacity(self.data.as_ref().map_or(0, Vec::len) + 64);
        let mut field = |name: &str, value: &[u8]| {
            for piece in [name.as_bytes(), b": ", value, b"\n"] {
                block.extend_from_slice(piece);
            }
        };
        if let Some(name) = &self.name {
            field("event", name.as_bytes());
        }
        if let Some(id) = &self.id {
            field("id", id.as_bytes());
        }
        if let Some(retry) = self.retry {
            field("retry", retry.as_millis().to_string().as_bytes());
        }
        for line in self.data.iter().flat_map(|data| data.split(|byte| *byte == b'\n')) {
            field("data", line);
        }
        if *self == Self::default() {
            field("", b"keep-alive");
        }
        block.push(b'\n');
        block.into()
    }

    fn add_line(&mut self, line: &[u8]) {
        let (name, value) = match memchr::memchr(b':', line) {
            Some(colon) => (&line[..colon], &line[colon + 1..]),
            None => (line, &[][..]),
        };
        let value = value.strip_prefix(b" ").unwrap_or(value);
        let text = || String::from_utf8_lossy(value).into_owned();
        match (name, &mut self.data) {
            (b"data", None) => self.data = Some(value.to_vec()),
            (b"data", Some(data)) => {
                data.push(b'\n');
                data.extend_from_slice(value);
            }
            (b"event", _) => self.name = Some(text()),
            (b"id", _) if !value.contains(&0) => self.id = Some(text()),
            (b"retry", _) if value.iter().all(u8::is_ascii_digit) => {
                self.retry = text().parse().ok().map(Duration::from_millis).or(self.retry);
            }
            _ => {}
        }
    }
}

/// Cuts a byte stream into events.
#[derive(Debug)]
pub(crate) struct Decoder {
    event: Event,
    line: Vec<u8>,
    /// The bytes of the current block so far, not counting line ends.
    size: usize,
    limit: usize,
    at_first_line: bool,
    /// The input ended in CR, so an LF that opens the next belongs to the same line end.
    after_return: bool,
}

impl Default for Decoder {
    fn default() -> Self {
        Self::with_limit(MESSAGE_LIMIT)
    }
}

impl Decoder {
    pub(crate) fn with_limit(limit: usize) -> Self {
        let event = Event::default();
        Self { event, line: Vec::new(), size: 0, limit, at_first_line: true, after_return: false }
    }

    /// The next block. An error is final: every later call with input repeats it.
    pub(crate) fn decode(&mut self, input: &mut &[u8]) -> Result<Option<Event>, TooLong> {
        self.finish_line_end(input);
        while !input.is_empty() {
            let end = memchr::memchr2(b'\r', b'\n', input);
            let (piece, rest) = input.split_at(end.unwrap_or(input.len()));
            self.size = self.size.saturating_add(piece.len());
            if self.size > self.limit {
                *input = &[];
                return Err(TooLong { limit: self.limit });
            }
            *input = rest.get(1..).unwrap_or_default();
            let Some(&line_end) = rest.first() else {
                self.line.extend_from_slice(piece);
                break;
            };
            self.after_return = line_end == b'\r';
            self.finish_line_end(input);
            if let Some(event) = self.end_line(piece) {
                return Ok(Some(event));
            }
        }
        Ok(None)
    }

    /// Whether the stream, if it ended here, would end inside an event, which is then lost.
    pub(crate) fn is_partial(&self) -> bool {
        !self.line.is_empty() || self.event != Event::default()
    }

    /// At the end of a stream, the `retry` field of an unfinished event. SSE applies `retry` as
    /// soon as its line is read, although the rest of the event is discarded.
    pub(crate) fn take_last_retry(&mut self) -> Option<Event> {
        Some(Event { retry: Some(self.event.retry.take()?), ..Event::default() })
    }

    fn finish_line_end(&mut self, input: &mut &[u8]) {
        if !input.is_empty() && std::mem::take(&mut self.after_return) {
            *input = input.strip_prefix(b"\n").unwrap_or(input);
        }
    }

    fn end_line(&mut self, last_piece: &[u8]) -> Option<Event> {
        let mut held = std::mem::take(&mut self.line);
        let mut line = last_piece;
        if !held.is_empty() {
            held.extend_from_slice(last_piece);
            line = &held;
        }
        if std::mem::take(&mut self.at_first_line) {
            line = line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line);
        }
        if !line.is_empty() {
            self.event.add_line(line);
            return None;
        }
        (std::mem::take(&mut self.size) > 0).then(|| std::mem::take(&mut self.event))
    }
}
