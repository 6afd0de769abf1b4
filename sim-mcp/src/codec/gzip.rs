//! Bodies that are compressed with gzip.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use http::HeaderMap;
use http::header::CONTENT_ENCODING;

use super::{MESSAGE_LIMIT, TooLong};

/// Decompresses a body piece by piece.
#[derive(Debug)]
pub(crate) struct Decoder(Box<MultiGzDecoder<Vec<u8>>>);

impl Decoder {
    /// A decoder for the body that follows `headers`, if that is compressed with gzip.
    pub(crate) fn for_body(headers: &HeaderMap) -> Option<Self> {
        let is_gzip = headers.get(CONTENT_ENCODING)?.as_bytes().eq_ignore_ascii_case(b"gzip");
        is_gzip.then(|| Self(Box::new(MultiGzDecoder::new(Vec::new()))))
    }

    /// All that `input` adds to the body. It is empty while the compressor holds its data back.
    pub(crate) fn decode(&mut self, input: &[u8]) -> io::Result<Bytes> {
        let corrupt = |error| {
            io::Error::new(io::ErrorKind::InvalidData, format!("a body is not gzip: {error}"))
        };
        // A small piece may expand a thousandfold, so the limit is checked on the way.
        for piece in input.chunks(1024) {
            self.0.write_all(piece).map_err(corrupt)?;
            if self.0.get_ref().len() > MESSAGE_LIMIT {
                return Err(TooLong { limit: MESSAGE_LIMIT }.into());
            }
        }
        self.0.flush().map_err(corrupt)?;
        Ok(std::mem::take(self.0.get_mut()).into())
    }
}
