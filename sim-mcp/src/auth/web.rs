//! The plain HTTP requests of an OAuth flow.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use http::{HeaderMap, Method, Request};
use serde_json::Value;
use sha2::{Digest, Sha256};
use url::form_urlencoded;

use crate::client::Error;
use crate::client::wait::Deadline;
use crate::http::pool::Pool;
use crate::http::url::Url;

const TIMEOUT: Duration = Duration::from_secs(30);

pub(super) type Form = BTreeMap<String, String>;

pub(super) struct Page {
    pub status: u16,
    pub headers: HeaderMap,
    /// Null if the body is not JSON.
    pub json: Value,
}

pub(super) async fn get(url: &str) -> Result<Page, Error> {
    send(Method::GET, url, &[], String::new()).await
}

pub(super) async fn send(
    method: Method,
    url: &str,
    headers: &[(&str, &str)],
    body: String,
) -> Result<Page, Error> {
    let url = Url::parse(url).map_err(Error::Authorization)?;
    let request =
        Request::builder().method(&method).uri(url.target.clone()).header("host", url.host());
    let request =
        headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
    let request = request.header("accept", "application/json").body(body.into());
    let request = request.map_err(|error| Error::Authorization(error.to_string()))?;
    let exchange = async {
        let pool = Pool::new(url.address(), 0);
        let connection = pool.connection(&method).await.map_err(Error::connect)?;
        let (head, body) = connection.send(request).await.map_err(Error::io)?.into_parts();
        let json = serde_json::from_slice(&body.read_to_end().await.map_err(Error::io)?);
        Ok(Page {
            status: head.status.as_u16(),
            headers: head.headers,
            json: json.unwrap_or_default(),
        })
    };
    Deadline::after(Some(TIMEOUT)).bound(exchange).await?
}

pub(super) fn form(text: &[u8]) -> Form {
    form_urlencoded::parse(text).into_owned().collect()
}

/// The fields in the query of a URL or a target.
pub(super) fn query(url: &str) -> Form {
    form(url.split_once('?').map_or("", |(_, query)| query).as_bytes())
}

/// It leaves out the fields that are empty.
pub(super) fn encode(fields: &[(&str, &str)]) -> String {
    let given = fields.iter().filter(|(_, value)| !value.is_empty());
    form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
}

pub(super) fn with_query(url: &str, fields: &[(&str, &str)]) -> String {
    format!("{url}{}{}", if url.contains('?') { '&' } else { '?' }, encode(fields))
}

/// The PKCE challenge of `verifier`, by the method S256.
pub(super) fn challenge_of(verifier: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(Sha256::digest(verifier))
}

/// Whether a token for `resource` is meant for the server at `url`: the same URL, or a parent of it.
pub(crate) fn covers(resource: &str, url: &str) -> bool {
    let (Ok(resource), Ok(url)) = (url::Url::parse(resource), url::Url::parse(url)) else {
        return false;
    };
    let rest = url.path().strip_prefix(resource.path().trim_end_matches('/'));
    resource.origin() == url.origin() && rest.is_some_and(|it| it.is_empty() || it.starts_with('/'))
}
