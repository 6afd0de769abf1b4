//! The scheme, host and port by which a program names an API.

use std::fmt;

use url::{Host, Url};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Origin(Url);

impl Origin {
    /// The error does not repeat `text`, which may hold a password.
    pub(crate) fn parse(text: &str) -> Result<Origin, String> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let origin = Origin(url.ok_or("expected an origin such as https://api.example.com")?);
        let url = &origin.0;
        let has_user = !url.username().is_empty() || url.password().is_some();
        if url.path() != "/" || url.query().is_some() || has_user {
            return Err(format!("an origin has no path, query or user; write {origin}"));
        }
        if !origin.is_local() && url.domain().is_none_or(|name| !name.contains('.')) {
            return Err("its host must be a name with a dot in it, or localhost".into());
        }
        Ok(origin)
    }

    pub(crate) fn host(&self) -> &str {
        self.0.host_str().unwrap_or_default().trim_matches(['[', ']'])
    }

    pub(crate) fn port(&self) -> u16 {
        self.0.port_or_known_default().unwrap_or_default()
    }

    pub(crate) fn has_tls(&self) -> bool {
        self.0.scheme() == "https"
    }

    /// Whether a program looks for it on its own host.
    pub(crate) fn is_local(&self) -> bool {
        match self.0.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        }
    }

    pub(crate) fn holds(&self, url: &Url) -> bool {
        self.0.origin() == url.origin()
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0.origin().ascii_serialization())
    }
}
