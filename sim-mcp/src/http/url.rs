//! The URLs that a client or a proxy is pointed at.

use http::uri::{Authority, PathAndQuery};
use http::{HeaderValue, Uri};

#[derive(Clone, Debug)]
pub(crate) struct Url {
    authority: Authority,
    pub(crate) target: PathAndQuery,
}

impl Url {
    pub(crate) fn parse(text: &str) -> Result<Self, String> {
        let bad = |reason: &str| format!("cannot use the URL {text:?}: {reason}");
        let uri: Uri = text.parse().map_err(|error| bad(&format!("{error}")))?;
        let Some(authority) = uri.authority().filter(|_| uri.scheme_str() == Some("http")) else {
            return Err(bad("it must start with http://"));
        };
        let port = authority.as_str().strip_prefix(authority.host());
        if port != Some("") && (port.is_none() || authority.port().is_none()) {
            return Err(bad("only a host and a port may come before the path"));
        }
        let target = uri.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"));
        Ok(Self { authority: authority.clone(), target })
    }

    /// What to dial: `host:port`.
    pub(crate) fn address(&self) -> String {
        format!("{}:{}", self.authority.host(), self.authority.port_u16().unwrap_or(80))
    }

    /// The value of the `Host` header.
    pub(crate) fn host(&self) -> HeaderValue {
        self.authority.as_str().parse().expect("an authority is printable ASCII")
    }

    /// Resolves a reference, such as the data of an `endpoint` event.
    pub(crate) fn join(&self, reference: &str) -> Result<Self, String> {
        let (authority, path) = (&self.authority, self.target.path());
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        let has_scheme = reference.split(['/', '?']).next().is_some_and(|head| head.ends_with(':'));
        Self::parse(&match reference.as_bytes() {
            _ if has_scheme => reference.to_owned(),
            [b'/', b'/', ..] => format!("http:{reference}"),
            [b'/', ..] => format!("http://{authority}{reference}"),
            [b'?', ..] | [] => format!("http://{authority}{path}{reference}"),
            _ => format!("http://{authority}{folder}/{}", reference.trim_start_matches("./")),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::Url;

    #[test]
    fn references_resolve_against_the_base() {
        let base = Url::parse("http://server/a/sse?key=1").unwrap();
        for (reference, expected) in [
            ("/post?to=http://x", "server:80/post?to=http://x"),
            ("./post", "server:80/a/post"),
            ("?id=2", "server:80/a/sse?id=2"),
            ("//other:1/post", "other:1/post"),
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
