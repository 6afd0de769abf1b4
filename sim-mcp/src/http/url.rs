//! The URLs that a client or a proxy is pointed at.

use http::HeaderValue;
use http::uri::PathAndQuery;
use url::Position;

/// An `http://` URL without credentials.
#[derive(Clone, Debug)]
pub(crate) struct Url {
    parsed: url::Url,
    /// The host as it was written. Parsing lowers its case, which the name of a node may need.
    host: String,
    pub(crate) target: PathAndQuery,
}

impl Url {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        Self::resolve(None, text)
    }

    /// Resolves a reference, such as a `Location` or the data of an `endpoint` event.
    pub(crate) fn join(&self, reference: &str) -> Result<Self, String> {
        Self::resolve(Some(&self.parsed), reference)
    }

    fn resolve(base: Option<&url::Url>, text: &str) -> Result<Self, String> {
        let bad = |reason: &dyn std::fmt::Display| format!("cannot use the URL {text:?}: {reason}");
        let parsed = url::Url::options().base_url(base).parse(text).map_err(|error| bad(&error))?;
        let Some(host) = parsed.host_str().filter(|_| parsed.scheme() == "http") else {
            return Err(bad(&"it must start with http://"));
        };
        if !parsed.username().is_empty() || parsed.password().is_some() {
            return Err(bad(&"only a host and a port may come before the path"));
        }
        let written = text.to_ascii_lowercase().find(&format!("//{host}"));
        let host = written.map_or(host, |start| &text[start + 2..][..host.len()]).to_owned();
        let target = &parsed[Position::BeforePath..Position::AfterQuery];
        let target = target.parse().map_err(|error| bad(&error))?;
        Ok(Self { parsed, host, target })
    }

    /// What to dial: `host:port`.
    pub(crate) fn address(&self) -> String {
        format!("{}:{}", self.host, self.parsed.port().unwrap_or(80))
    }

    /// The value of the `Host` header.
    pub(crate) fn host(&self) -> HeaderValue {
        let port = &self.parsed[Position::AfterHost..Position::AfterPort];
        format!("{}{port}", self.host).parse().expect("a parsed host is printable ASCII")
    }

    pub(crate) fn without_query(&self) -> String {
        self.parsed[..Position::AfterPath].to_owned()
    }

    pub(crate) fn has_origin_of(&self, other: &Self) -> bool {
        self.parsed.origin() == other.parsed.origin()
    }
}

#[cfg(test)]
mod tests {
    use super::Url;

    #[test]
    fn references_resolve_against_the_base() {
        let base = Url::parse("http://server/a/b/sse?key=1").unwrap();
        for (reference, expected) in [
            ("/post?to=http://x", "server:80/post?to=http://x"),
            ("./post", "server:80/a/b/post"),
            ("../post#part", "server:80/a/post"),
            ("é é", "server:80/a/b/%C3%A9%20%C3%A9"),
            ("?id=2", "server:80/a/b/sse?id=2"),
            ("//Other:1/post", "Other:1/post"),
            ("http://[::1]:2", "[::1]:2/"),
        ] {
            let url = base.join(reference).unwrap();
            assert_eq!(format!("{}{}", url.address(), url.target), expected);
        }
    }

    #[test]
    fn a_bad_url_is_named() {
        for text in ["server:80", "https://server", "http://a b", "http://me@a", "http://a:99999"] {
            assert!(Url::parse(text).unwrap_err().contains(text));
        }
    }
}
