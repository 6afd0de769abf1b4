//! Cuts one direction of a connection into heads, bodies, events and lines.

use std::collections::VecDeque;

use bytes::{Buf, Bytes};
use http::header::{CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method};

use super::model::Side;
use crate::codec::{MESSAGE_LIMIT, TooLong, gzip, line, sse};

/// The most bytes that the head of a request or response may take.
const HEAD_LIMIT: usize = 256 << 10;

#[derive(Debug, PartialEq)]
pub(super) enum Frame {
    Request {
        method: Method,
        target: String,
        headers: HeaderMap,
    },
    Response {
        status: u16,
        headers: HeaderMap,
    },
    /// A line, or a whole body that is neither empty nor an event stream.
    Payload(Vec<u8>),
    Event(sse::Event),
    /// The request or response is complete, after this much body.
    End(usize),
    /// A line, body or event has passed the limit, and its rest will be skipped.
    TooLong,
    /// What was wrong with bytes that could not be framed.
    Broken(String),
}

#[derive(Debug)]
pub(super) enum Framer {
    Lines(line::Decoder),
    Http(Box<Http>),
}

impl Framer {
    pub(super) fn lines() -> Framer {
        Framer::Lines(line::Decoder::default())
    }

    pub(super) fn http(from: Side) -> Framer {
        Framer::Http(Box::new(Http {
            from,
            state: State::Head,
            text: Vec::new(),
            body: Body::Dropped,
            gzip: None,
            decompressed: Bytes::new(),
            length: 0,
            bodiless: VecDeque::new(),
        }))
    }

    /// The next frame, with `input` advanced just past it. `None` once all is taken.
    pub(super) fn next(&mut self, input: &mut &[u8]) -> Option<Frame> {
        match self {
            Framer::Lines(lines) => lines
                .decode(input)
                .transpose()
                .map(|line| line.map_or(Frame::TooLong, Frame::Payload)),
            Framer::Http(http) => http.next(input),
        }
    }

    /// Tells the framer of responses about a request, since the answer to HEAD has no body.
    pub(super) fn expect(&mut self, method: &Method) {
        if let Framer::Http(http) = self {
            http.bodiless.push_back(method == Method::HEAD);
        }
    }

    /// The writer closed, which completes a response that has no other framing.
    pub(super) fn close(&mut self) {
        if let Framer::Http(http) = self
            && http.state == State::UntilClose
        {
            http.state = State::Complete;
        }
    }

    /// Whether it has given up, as on TLS.
    pub(super) fn is_opaque(&self) -> bool {
        matches!(self, Framer::Http(http) if http.state == State::Opaque)
    }

    /// Whether a line, body or event has begun and not ended.
    pub(super) fn is_inside_payload(&self) -> bool {
        match self {
            Framer::Lines(lines) => lines.is_partial(),
            Framer::Http(http) => match &http.body {
                Body::Whole(bytes) => !bytes.is_empty(),
                Body::Events(events) => events.is_partial(),
                Body::Dropped => false,
            },
        }
    }
}

pub(super) fn is_event_stream(headers: &HeaderMap) -> bool {
    let kind = headers.get(CONTENT_TYPE).and_then(|value| value.as_bytes().get(..17));
    kind.is_some_and(|kind| kind.eq_ignore_ascii_case(b"text/event-stream"))
}

#[derive(Debug)]
pub(super) struct Http {
    from: Side,
    state: State,
    /// The head, or the line of chunk framing, so far.
    text: Vec<u8>,
    body: Body,
    gzip: Option<gzip::Decoder>,
    /// What `gzip` has given and `body` has not taken yet.
    decompressed: Bytes,
    length: usize,
    bodiless: VecDeque<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Head,
    Sized(u64),
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailers,
    UntilClose,
    Complete,
    Opaque,
}

#[derive(Debug)]
enum Body {
    Whole(Vec<u8>),
    Events(sse::Decoder),
    Dropped,
}

impl Http {
    fn next(&mut self, input: &mut &[u8]) -> Option<Frame> {
        while !input.is_empty() || !self.decompressed.is_empty() || self.state == State::Complete {
            match self.step(input) {
                Ok(None) => {}
                Ok(frame) => return frame,
                Err(reason) => {
                    (self.state, self.text, self.body) = (State::Opaque, Vec::new(), Body::Dropped);
                    return Some(Frame::Broken(reason));
                }
            }
        }
        None
    }

    fn step(&mut self, input: &mut &[u8]) -> Result<Option<Frame>, String> {
        if !self.decompressed.is_empty() {
            let decompressed = self.decompressed.clone();
            let mut rest = &decompressed[..];
            let frame = self.plain_content(&mut rest);
            self.decompressed.advance(decompressed.len() - rest.len());
            return Ok(frame);
        }
        match self.state {
            State::Head => return self.head(input),
            State::Sized(left) => return self.counted(input, left, State::Sized, State::Complete),
            State::Chunk(left) => return self.counted(input, left, State::Chunk, State::ChunkEnd),
            State::UntilClose => return self.content(input),
            State::Complete => return Ok(Some(self.complete())),
            State::ChunkSize | State::ChunkEnd | State::Trailers => {
                if self.line(input)? {
                    self.state = self.after_chunk_line()?;
                    self.text.clear();
                }
            }
            State::Opaque => *input = &[],
        }
        Ok(None)
    }

    /// Moves input into `text` up to the end of a line, and says whether it got there.
    fn line(&mut self, input: &mut &[u8]) -> Result<bool, String> {
        let end = memchr::memchr(b'\n', input);
        let (piece, rest) = input.split_at(end.map_or(input.len(), |end| end + 1));
        if self.text.len() + piece.len() > HEAD_LIMIT {
            return Err(format!("an HTTP head is longer than the limit of {HEAD_LIMIT} bytes"));
        }
        self.text.extend_from_slice(piece);
        *input = rest;
        Ok(end.is_some())
    }

    fn after_chunk_line(&self) -> Result<State, String> {
        let blank = self.text.trim_ascii().is_empty();
        match (self.state, blank) {
            (State::Trailers, true) => Ok(State::Complete),
            (State::Trailers, false) => Ok(State::Trailers),
            (State::ChunkEnd, true) => Ok(State::ChunkSize),
            (State::ChunkEnd, false) => Err("an HTTP chunk is longer than its size".into()),
            _ => match httparse::parse_chunk_size(&self.text) {
                Ok(httparse::Status::Complete((_, 0))) => Ok(State::Trailers),
                Ok(httparse::Status::Complete((_, size))) => Ok(State::Chunk(size)),
                _ => Err("an HTTP chunk has no valid size".into()),
            },
        }
    }

    fn head(&mut self, input: &mut &[u8]) -> Result<Option<Frame>, String> {
        if self.text.is_empty() {
            match input[0] {
                b'\r' | b'\n' => {
                    *input = &input[1..];
                    return Ok(None);
                }
                b'A'..=b'Z' => self.text.reserve(512),
                _ => return Err("not HTTP/1.1".into()),
            }
        }
        let first_line = memchr::memchr(b'\n', &self.text).is_none();
        if !self.line(input)? {
            return Ok(None);
        }
        if first_line && memchr::memmem::find(&self.text, b"HTTP/1.").is_none() {
            return Err("not HTTP/1.1".into());
        }
        if !self.text.ends_with(b"\n\r\n") && !self.text.ends_with(b"\n\n") {
            return Ok(None);
        }
        let text = Bytes::from(std::mem::take(&mut self.text));
        let frame = parse_head(self.from, &text).ok_or("an HTTP head is malformed")?;
        match &frame {
            Frame::Response { status: 101, .. } => self.state = State::Opaque,
            Frame::Response { status: ..200, .. } => return Ok(None),
            Frame::Response { status, headers } => {
                let bodiless = self.bodiless.pop_front() == Some(true);
                let empty = bodiless || matches!(status, 204 | 304);
                self.open_body(headers, empty, State::UntilClose)?;
            }
            Frame::Request { headers, .. } => self.open_body(headers, false, State::Complete)?,
            _ => {}
        }
        Ok(Some(frame))
    }

    fn open_body(
        &mut self,
        headers: &HeaderMap,
        empty: bool,
        unframed: State,
    ) -> Result<(), String> {
        let text = |name| headers.get(name).and_then(|value| value.to_str().ok());
        let mentions =
            |name, word| text(name).is_some_and(|value| value.to_ascii_lowercase().contains(word));
        self.state = match text(CONTENT_LENGTH).map(|length| length.trim().parse()) {
            _ if empty => State::Complete,
            _ if mentions(TRANSFER_ENCODING, "chunked") => State::ChunkSize,
            Some(Ok(0)) => State::Complete,
            Some(Ok(length)) => State::Sized(length),
            Some(Err(_)) => return Err("Content-Length is not a number".into()),
            None => unframed,
        };
        self.gzip = gzip::Decoder::for_body(headers);
        self.body = if self.from == Side::Server && is_event_stream(headers) {
            Body::Events(sse::Decoder::default())
        } else {
            Body::Whole(Vec::new())
        };
        Ok(())
    }

    /// Takes content of which `left` bytes remain, and moves to the state `more` or `done`.
    fn counted(
        &mut self,
        input: &mut &[u8],
        left: u64,
        more: fn(u64) -> State,
        done: State,
    ) -> Result<Option<Frame>, String> {
        let offered = usize::try_from(left).map_or(input.len(), |left| left.min(input.len()));
        let mut content = &input[..offered];
        let frame = self.content(&mut content);
        let taken = offered - content.len();
        *input = &input[taken..];
        self.state = if left == taken as u64 { done } else { more(left - taken as u64) };
        frame
    }

    fn content(&mut self, content: &mut &[u8]) -> Result<Option<Frame>, String> {
        let Some(gzip) = &mut self.gzip else { return Ok(self.plain_content(content)) };
        let decoded = gzip.decode(std::mem::take(content));
        self.decompressed = decoded.map_err(|error| error.to_string())?;
        Ok(None)
    }

    fn plain_content(&mut self, content: &mut &[u8]) -> Option<Frame> {
        let offered = content.len();
        let result = match &mut self.body {
            Body::Events(events) => events.decode(content),
            Body::Whole(bytes) if bytes.len() + offered > MESSAGE_LIMIT => {
                Err(TooLong { limit: MESSAGE_LIMIT })
            }
            Body::Whole(bytes) => {
                bytes.extend_from_slice(std::mem::take(content));
                Ok(None)
            }
            Body::Dropped => {
                *content = &[];
                Ok(None)
            }
        };
        self.length += offered - content.len();
        if result.is_err() {
            self.body = Body::Dropped;
        }
        result.transpose().map(|event| event.map_or(Frame::TooLong, Frame::Event))
    }

    fn complete(&mut self) -> Frame {
        if let Body::Events(events) = &mut self.body
            && let Some(retry) = events.take_last_retry()
        {
            return Frame::Event(retry);
        }
        match std::mem::replace(&mut self.body, Body::Dropped) {
            Body::Whole(bytes) if !bytes.is_empty() => Frame::Payload(bytes),
            _ => {
                self.state = State::Head;
                Frame::End(std::mem::take(&mut self.length))
            }
        }
    }
}

fn parse_head(from: Side, text: &Bytes) -> Option<Frame> {
    let mut fields = vec![httparse::EMPTY_HEADER; memchr::memchr_iter(b'\n', text).count()];
    let collect = |fields: &[httparse::Header<'_>]| {
        let mut headers = HeaderMap::try_with_capacity(fields.len()).ok()?;
        for field in fields {
            let name = HeaderName::from_bytes(field.name.as_bytes()).ok()?;
            let value = HeaderValue::from_maybe_shared(text.slice_ref(field.value)).ok()?;
            headers.try_append(name, value).ok()?;
        }
        Some(headers)
    };
    match from {
        Side::Client => {
            let mut request = httparse::Request::new(&mut fields);
            request.parse(text).ok()?;
            Some(Frame::Request {
                method: request.method?.parse().ok()?,
                target: request.path?.to_owned(),
                headers: collect(request.headers)?,
            })
        }
        Side::Server => {
            let mut response = httparse::Response::new(&mut fields);
            response.parse(text).ok()?;
            Some(Frame::Response { status: response.code?, headers: collect(response.headers)? })
        }
    }
}

#[cfg(test)]
mod tests;
