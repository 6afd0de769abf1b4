//! How a client finds the authorization server of an MCP server.

use http::HeaderMap;
use serde_json::{Value, json};
use url::Url;

use super::web::{self, covers};
use crate::client::Error;

const OF_RESOURCE: &str = "/.well-known/oauth-protected-resource";
const OF_ISSUER: &str = "/.well-known/oauth-authorization-server";
const OPENID: &str = "/.well-known/openid-configuration";

/// What a 401 or a 403 says in `WWW-Authenticate`.
#[derive(Clone, Debug)]
pub(crate) struct Challenge {
    metadata_url: Option<String>,
    pub(super) scope: Option<String>,
    pub(super) wants_more_scope: bool,
}

impl Challenge {
    /// `None` if authorizing again would not help.
    pub(crate) fn of(status: u16, headers: &HeaderMap) -> Option<Challenge> {
        let text =
            headers.get("www-authenticate").and_then(|it| it.to_str().ok()).unwrap_or_default();
        let field = |name: &str| {
            let start = format!("{name}=");
            let (at, _) =
                text.match_indices(&start).find(|it| text[..it.0].ends_with([' ', ',']))?;
            let rest = &text[at + start.len()..];
            let value = match rest.strip_prefix('"') {
                Some(quoted) => quoted.split('"').next(),
                None => rest.split([',', ' ']).next(),
            };
            value.map(String::from)
        };
        let wants_more_scope = status == 403 && field("error")? == "insufficient_scope";
        let (metadata_url, scope) = (field("resource_metadata"), field("scope"));
        (status == 401 || wants_more_scope).then_some(Challenge {
            metadata_url,
            scope,
            wants_more_scope,
        })
    }
}

pub(super) struct Discovery {
    /// What tokens are asked for.
    pub resource: String,
    /// The scopes that the MCP server lists.
    pub scopes: Vec<String>,
    /// The metadata of the authorization server.
    pub metadata: Value,
}

impl Discovery {
    pub(super) async fn of(server: &str, challenge: &Challenge) -> Result<Discovery, Error> {
        let (origin, path) = split(server)?;
        let well_known = [format!("{origin}{OF_RESOURCE}{path}"), format!("{origin}{OF_RESOURCE}")];
        let Some(about) =
            first_found(challenge.metadata_url.iter().cloned().chain(well_known)).await?
        else {
            // In 2025-03-26 the server's own origin authorizes, at fixed paths unless it says otherwise.
            let metadata = issuer_metadata(&origin).await?.unwrap_or(json!({
                "issuer": origin,
                "authorization_endpoint": format!("{origin}/authorize"),
                "token_endpoint": format!("{origin}/token"),
                "registration_endpoint": format!("{origin}/register"),
                "code_challenge_methods_supported": ["S256"],
            }));
            return Ok(Discovery { resource: server.into(), scopes: Vec::new(), metadata });
        };
        let resource = about["resource"].as_str().unwrap_or_default().to_owned();
        if !covers(&resource, server) {
            return refuse(format!(
                "the server's metadata is about {resource:?}, and not about {server}"
            ));
        }
        let issuer = about["authorization_servers"][0].as_str().unwrap_or_default();
        let Some(metadata) = issuer_metadata(issuer).await? else {
            return refuse(format!("the authorization server {issuer} has no metadata"));
        };
        let named = metadata["issuer"].as_str().unwrap_or_default();
        // Libraries add a slash to a URL that has no path.
        if named != issuer && named.trim_end_matches('/') != issuer.trim_end_matches('/') {
            return refuse(format!("the metadata of {issuer} names the issuer {named:?}"));
        }
        Ok(Discovery { resource, scopes: texts(&about["scopes_supported"]), metadata })
    }

    pub(super) fn text(&self, name: &str) -> &str {
        self.metadata[name].as_str().unwrap_or_default()
    }

    pub(super) fn lists(&self, name: &str, value: &str) -> bool {
        texts(&self.metadata[name]).iter().any(|known| known == value)
    }
}

pub(super) fn refuse<T>(problem: impl Into<String>) -> Result<T, Error> {
    Err(Error::Authorization(problem.into()))
}

fn texts(list: &Value) -> Vec<String> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str).map(String::from).collect()
}

/// The origin, and the path without a last slash.
fn split(url: &str) -> Result<(String, String), Error> {
    let Ok(parsed) = Url::parse(url) else { return refuse(format!("{url:?} is not a URL")) };
    Ok((parsed.origin().ascii_serialization(), parsed.path().trim_end_matches('/').into()))
}

async fn issuer_metadata(issuer: &str) -> Result<Option<Value>, Error> {
    let (origin, path) = split(issuer)?;
    let appended = (!path.is_empty()).then(|| format!("{origin}{path}{OPENID}"));
    first_found(
        [OF_ISSUER, OPENID].map(|it| format!("{origin}{it}{path}")).into_iter().chain(appended),
    )
    .await
}

async fn first_found(urls: impl Iterator<Item = String>) -> Result<Option<Value>, Error> {
    for url in urls {
        let page = web::get(&url).await?;
        match page.status {
            200 if page.json.is_object() => return Ok(Some(page.json)),
            500.. => return refuse(format!("{url} answered {}", page.status)),
            _ => {}
        }
    }
    Ok(None)
}
