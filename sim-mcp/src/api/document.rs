//! A file of answers: a HAR or an OpenAPI document.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use serde_json::Value;

use super::har::Har;
use super::openapi::OpenApi;
use super::{ApiReply, ApiRequest, Origin};

const MOST_MEBIBYTES: u64 = 64;

/// A HAR file, or an OpenAPI or Swagger document in JSON or YAML. Load it once, outside the sweep.
///
/// ```no_run
/// use sim_mcp::api::{Api, Document};
///
/// let recording = Document::load("tests/weather.har")?;
/// let api = Api::document("https://api.weather.example", &recording);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Document(Arc<Kind>);

#[derive(Debug)]
enum Kind {
    Har(Har),
    OpenApi(OpenApi),
}

impl Document {
    /// Reads a file of at most 64 MiB.
    ///
    /// # Errors
    /// If it cannot be read or is neither kind of file. The message names the file and the place.
    pub fn load(path: impl AsRef<Path>) -> io::Result<Document> {
        let path = path.as_ref();
        let kind = read(path).and_then(|bytes| parse(&bytes, path));
        let named = |problem| io::Error::other(format!("{}: {problem}", path.display()));
        kind.map(|kind| Document(Arc::new(kind))).map_err(named)
    }

    pub(super) fn answer(&self, origin: &Origin, request: &ApiRequest) -> Result<ApiReply, String> {
        match &*self.0 {
            Kind::Har(har) => har.answer(origin, request),
            Kind::OpenApi(document) => document.answer(request),
        }
    }

    /// Refuses a recording that has nothing of `origin`.
    pub(crate) fn covers(&self, origin: &Origin) -> Result<(), String> {
        match &*self.0 {
            Kind::Har(har) => har.covers(origin),
            Kind::OpenApi(_) => Ok(()),
        }
    }

    /// The tools that were called to record it, with their arguments.
    pub(crate) fn calls(&self) -> &[(String, Value)] {
        match &*self.0 {
            Kind::Har(har) => &har.calls,
            Kind::OpenApi(_) => &[],
        }
    }
}

pub(super) fn read(path: &Path) -> Result<Vec<u8>, String> {
    let (mut bytes, limit) = (Vec::new(), MOST_MEBIBYTES << 20);
    let length = File::open(path).and_then(|file| file.take(limit + 1).read_to_end(&mut bytes));
    match length.map_err(|error| error.to_string())? as u64 > limit {
        true => Err(format!("the file is larger than the limit of {MOST_MEBIBYTES} MiB")),
        false => Ok(bytes),
    }
}

fn parse(bytes: &[u8], path: &Path) -> Result<Kind, String> {
    let text = std::str::from_utf8(bytes).map_err(|error| {
        let line = 1 + memchr::memchr_iter(b'\n', &bytes[..error.valid_up_to()]).count();
        format!(
            "line {line} is not UTF-8; unpack the file if it is an archive, or save it as UTF-8"
        )
    })?;
    let text = text.trim_start_matches('\u{feff}');
    let value: Value = if path.extension().is_some_and(|it| it == "yaml" || it == "yml") {
        serde_saphyr::from_str(text).map_err(|error| format!("the YAML is damaged: {error}"))?
    } else {
        serde_json::from_str(text).map_err(|error| format!("the JSON is damaged: {error}"))?
    };
    if value.get("openapi").or(value.get("swagger")).is_some() {
        OpenApi::new(value).map(Kind::OpenApi)
    } else if value.get("log").is_some() {
        Har::parse(text, path.parent().unwrap_or(Path::new(""))).map(Kind::Har)
    } else {
        Err("expected a HAR file, which has `log`, or a document that has `openapi`".into())
    }
}
