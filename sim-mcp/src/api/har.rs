//! Answers from a HAR file.
//!
//! Only the fields that a replay needs are read. The tools that save these files each leave out or
//! mistype some of the others.

mod write;

use std::path::Path;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;
use url::{Position, Url};

use super::{ApiReply, ApiRequest, Origin};
use crate::wire::shorten;

pub(crate) use write::{redact_body, shown_target, write};

/// Replaces a secret in a recording. In a replay it matches any text.
const REDACTED: &str = "[redacted]";

#[derive(Deserialize)]
struct File {
    log: Log,
}

#[derive(Deserialize)]
struct Log {
    entries: Vec<SavedEntry>,
    #[serde(default, rename = "_calls")]
    calls: Vec<SavedCall>,
}

#[derive(Deserialize)]
struct SavedCall {
    tool: String,
    arguments: Value,
}

#[derive(Deserialize)]
struct SavedEntry {
    request: SavedRequest,
    response: Option<SavedResponse>,
}

#[derive(Deserialize)]
struct SavedRequest {
    method: String,
    url: String,
    #[serde(rename = "postData")]
    body: Option<Content>,
}

#[derive(Deserialize)]
struct SavedResponse {
    /// 0 or -1 for a request that failed.
    status: Option<i32>,
    #[serde(default)]
    headers: Vec<Header>,
    #[serde(default)]
    content: Content,
}

#[derive(Deserialize)]
struct Header {
    name: String,
    value: String,
}

#[derive(Default, Deserialize)]
struct Content {
    text: Option<String>,
    encoding: Option<String>,
    #[serde(rename = "mimeType")]
    media_type: Option<String>,
    size: Option<f64>,
    /// Playwright may keep a body in a file beside the HAR.
    #[serde(rename = "_file")]
    file: Option<String>,
}

#[derive(Debug)]
pub(crate) struct Har {
    entries: Vec<Entry>,
    pub(super) calls: Vec<(String, Value)>,
}

#[derive(Debug)]
struct Entry {
    method: String,
    url: Url,
    /// `None` if it was not saved.
    body: Option<Vec<u8>>,
    /// The error says why it cannot be replayed.
    reply: Result<ApiReply, &'static str>,
}

impl Har {
    pub(super) fn parse(text: &str, folder: &Path) -> Result<Har, String> {
        let File { log } =
            serde_json::from_str(text).map_err(|error| format!("the HAR is damaged: {error}"))?;
        let read = |(number, entry)| {
            Entry::read(entry, folder).map_err(|problem| format!("entry {number}: {problem}"))
        };
        let entries = (1..).zip(log.entries).map(read).collect::<Result<_, _>>()?;
        let calls = log.calls.into_iter().map(|call| (call.tool, call.arguments)).collect();
        Ok(Har { entries, calls })
    }

    pub(super) fn covers(&self, origin: &Origin) -> Result<(), String> {
        // A recording of ours may have found that the tools need only some of the origins.
        if self.entries.iter().any(|entry| origin.holds(&entry.url)) || !self.calls.is_empty() {
            return Ok(());
        }
        let all = self.entries.iter().map(|entry| entry.url.origin().ascii_serialization());
        let all = Vec::from_iter(std::collections::BTreeSet::from_iter(all).into_iter().take(10));
        Err(format!("the HAR has no request to {origin}; its origins are [{}]", all.join(", ")))
    }

    /// A run's requests come in any order, so a request always gets the same reply: that of the last
    /// entry which fits and succeeded, or else of the last which fits.
    pub(super) fn answer(&self, origin: &Origin, request: &ApiRequest) -> Result<ApiReply, String> {
        let own = self.entries.iter().filter(|entry| origin.holds(&entry.url));
        let fitting =
            own.clone().filter(|entry| entry.fits_target(request) && entry.fits_body(request));
        let replies = fitting.filter_map(|entry| entry.reply.as_ref().ok());
        if let Some(reply) = replies.max_by_key(|reply| reply.status < 400) {
            return Ok(reply.clone());
        }
        let wanted = format!("{} {}", request.method, shorten(&request.target, 200));
        let distance =
            |it: &&Entry| (!it.fits_target(request), strsim::levenshtein(&it.name(), &wanted));
        let nearest = own.min_by_key(distance).ok_or("the HAR has no entry of this origin")?;
        let difference = match (nearest.reply.as_ref().err(), &nearest.body) {
            _ if !nearest.fits_target(request) => String::new(),
            (Some(problem), _) => format!(", {problem}"),
            (_, body) => {
                let [saved, sent] =
                    [body.as_deref().unwrap_or_default(), &request.body].map(redact_body);
                format!(
                    ", with the body {:?} and not {:?}",
                    shorten(&saved, 200),
                    shorten(&sent, 200)
                )
            }
        };
        Err(format!("the nearest entry is {}{difference}", nearest.name()))
    }
}

impl Entry {
    fn read(SavedEntry { request, response }: SavedEntry, folder: &Path) -> Result<Entry, String> {
        let url =
            Url::parse(&request.url).map_err(|error| format!("its URL is invalid: {error}"))?;
        let body = request.body.map(|content| content.bytes(folder)).transpose()?.flatten();
        let status = response.as_ref().and_then(|it| u16::try_from(it.status?).ok());
        let reply = match (response, status) {
            (_, Some(304)) => Err("which a cache answered"),
            (Some(response), Some(status @ 200..=999)) => response.reply(status, folder)?,
            _ => Err("which got no response"),
        };
        Ok(Entry { method: request.method.to_uppercase(), url, body, reply })
    }

    fn target(&self) -> &str {
        &self.url[Position::BeforePath..Position::AfterQuery]
    }

    fn name(&self) -> String {
        let request = ApiRequest { target: self.target().into(), ..ApiRequest::default() };
        format!("{} {}", self.method, shorten(&shown_target(&request), 200))
    }

    fn fits_target(&self, request: &ApiRequest) -> bool {
        let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
        let query = request.target.split_once('?').map_or("", |(_, query)| query);
        self.method == request.method
            && fits(&decoded(self.url.path()), &decoded(request.path()))
            && fits_form(self.url.query().unwrap_or_default().as_bytes(), query.as_bytes())
    }

    fn fits_body(&self, request: &ApiRequest) -> bool {
        let Some(saved) = &self.body else { return true };
        match (serde_json::from_slice(saved), serde_json::from_slice(&request.body)) {
            (Ok(saved), Ok(sent)) => fits_json(&saved, &sent),
            _ => *saved == request.body || fits_form(saved, &request.body),
        }
    }
}

impl SavedResponse {
    fn reply(self, status: u16, folder: &Path) -> Result<Result<ApiReply, &'static str>, String> {
        let body = self.content.bytes(folder)?;
        if body.is_none() && self.content.size > Some(0.0) {
            return Ok(Err("whose body was not saved"));
        }
        let mut reply = ApiReply::new(status, body.unwrap_or_default());
        // A HAR holds the body as it is after decoding.
        for Header { name, value } in self.headers {
            if !name.eq_ignore_ascii_case("content-encoding") {
                reply = reply.with_header(&name, value);
            }
        }
        Ok(Ok(match self.content.media_type {
            Some(known) if reply.header("content-type").is_none() && known.contains('/') => {
                reply.with_header("content-type", known)
            }
            _ => reply,
        }))
    }
}

impl Content {
    fn bytes(&self, folder: &Path) -> Result<Option<Vec<u8>>, String> {
        match (&self.file, &self.text) {
            (Some(file), _) => {
                let is_below = |part| matches!(part, std::path::Component::Normal(_));
                if !Path::new(file).components().all(is_below) {
                    return Err(format!("its body {file:?} is not in the folder of the HAR"));
                }
                let bytes = super::document::read(&folder.join(file));
                bytes.map(Some).map_err(|problem| format!("its body {file:?}: {problem}"))
            }
            (None, Some(text)) if self.encoding.as_deref() == Some("base64") => {
                BASE64_STANDARD.decode(text).map(Some).map_err(|_| "a body is not Base64".into())
            }
            (None, text) => Ok(text.clone().map(String::into_bytes)),
        }
    }
}

fn fits(saved: &str, sent: &str) -> bool {
    let Some((before, after)) = saved.split_once(REDACTED) else { return saved == sent };
    let Some(rest) = sent.strip_prefix(before) else { return false };
    let (middle, last) = after.rsplit_once(REDACTED).unwrap_or(("", after));
    let rest = middle.split(REDACTED).try_fold(rest, |rest, part| Some(rest.split_once(part)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

/// Compares queries or forms, in whatever order their fields are.
fn fits_form(saved: &[u8], sent: &[u8]) -> bool {
    let [saved, sent] = [saved, sent].map(|text| {
        let mut fields = Vec::from_iter(url::form_urlencoded::parse(text));
        fields.sort_by(|one, other| one.0.cmp(&other.0));
        fields
    });
    saved.len() == sent.len()
        && saved.iter().zip(&sent).all(|(saved, sent)| saved.0 == sent.0 && fits(&saved.1, &sent.1))
}

fn fits_json(saved: &Value, sent: &Value) -> bool {
    match (saved, sent) {
        (Value::String(saved), Value::String(sent)) => fits(saved, sent),
        (Value::Array(saved), Value::Array(sent)) => {
            saved.len() == sent.len() && saved.iter().zip(sent).all(|it| fits_json(it.0, it.1))
        }
        (Value::Object(saved), Value::Object(sent)) => {
            let is_sent = |(name, saved)| sent.get(name).is_some_and(|sent| fits_json(saved, sent));
            saved.len() == sent.len() && saved.iter().all(is_sent)
        }
        _ => saved == sent,
    }
}
