//! Our server's part: it serves its metadata, and turns away a request without a good token.

use std::time::Duration;

use http::request::Parts;
use http::{HeaderValue, Method, Response, StatusCode};
use serde_json::{Value, json};
use sim_core::choice::Kind;
use sim_core::time::{Instant, sleep};

use super::authority::{self, Authority};
use super::web::covers;
use super::{ISSUER, TokenHabit};
use crate::http::body::Body;
use crate::http::serve::json;
use crate::wire::INJECTED_HEADER;

/// A token stops working just as a request arrives with it.
static TOKEN_EXPIRES: Kind = Kind::fault("token-expires");

const METADATA: &str = "/.well-known/oauth-protected-resource";
const USUAL_SCOPE: &str = "mcp";
const FURTHER_SCOPE: &str = "mcp:tools";
const SLOW_STREAM: Duration = Duration::from_secs(15);

/// The response in place of serving the request, in a run in which our server demands tokens.
pub(crate) async fn turn_away(head: &Parts, body: &[u8]) -> Option<Response<Body>> {
    let authority = authority::current()?;
    let resource = authority.borrow().resource.clone()?;
    if head.uri.path().starts_with(METADATA) {
        let about = json!({"resource": resource, "authorization_servers": [ISSUER], "scopes_supported": [USUAL_SCOPE]});
        return Some(json(StatusCode::OK, &about));
    }
    if !["/mcp", "/sse", "/messages"].contains(&head.uri.path()) {
        return None;
    }
    let header = head.headers.get("authorization").and_then(|value| value.to_str().ok());
    let token = header.and_then(bearer).unwrap_or_default();
    let message: Value = serde_json::from_slice(body).unwrap_or_default();
    let method = message["method"].as_str().unwrap_or(head.method.as_str());
    let Err((status, error, scope)) = authority.borrow_mut().admit(token, method, &resource) else {
        let is_slow =
            head.method == Method::GET && authority.borrow_mut().shows(TokenHabit::SlowStream);
        if is_slow {
            sleep(SLOW_STREAM).await;
        }
        return None;
    };
    let url = url::Url::parse(&resource).ok()?;
    let metadata = format!("{}{METADATA}{}", url.origin().ascii_serialization(), url.path());
    let challenge =
        format!(r#"Bearer error="{error}", scope="{scope}", resource_metadata="{metadata}""#);
    let mut response = json(status, &json!({"error": error}));
    response.headers_mut().insert("www-authenticate", challenge.try_into().ok()?);
    if status == StatusCode::FORBIDDEN {
        // A client only should step up, so one that fails the call instead is excused.
        response.headers_mut().insert(INJECTED_HEADER, HeaderValue::from_static("step-up"));
    }
    Some(response)
}

/// The token in the value of an `Authorization` header.
pub(crate) fn bearer(header: &str) -> Option<&str> {
    let (scheme, token) = header.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim())
}

impl Authority {
    /// Whether it has `habit`, and has not shown it yet.
    fn shows(&mut self, habit: TokenHabit) -> bool {
        self.habit == habit && !std::mem::replace(&mut self.has_shown_habit, true)
    }

    /// The error is the status, the error code and the scope of a challenge.
    fn admit(
        &mut self,
        text: &str,
        method: &str,
        resource: &str,
    ) -> Result<(), (StatusCode, &'static str, String)> {
        let invalid = Err((StatusCode::UNAUTHORIZED, "invalid_token", USUAL_SCOPE.to_owned()));
        let token = self.access_tokens.get(text).filter(|token| {
            token.ends > Instant::now()
                && covers(token.claims["aud"].as_str().unwrap_or_default(), resource)
        });
        let Some(token) = token else { return invalid };
        let mut scopes = token.claims["scope"].as_str().unwrap_or_default().split(' ');
        let is_call = method == "tools/call";
        if is_call && self.habit == TokenHabit::StepUp && !scopes.any(|it| it == FURTHER_SCOPE) {
            return Err((
                StatusCode::FORBIDDEN,
                "insufficient_scope",
                format!("{USUAL_SCOPE} {FURTHER_SCOPE}"),
            ));
        }
        let has_served = token.has_served;
        self.calls += usize::from(is_call);
        let is_opening = matches!(method, "initialize" | "server/discover");
        // Clients retry a request once, so a token that was just issued for one must work.
        let expires = (is_call && self.calls == 1 && self.shows(TokenHabit::ExpireAtFirstCall))
            || (is_call && self.calls == 2 && self.shows(TokenHabit::ExpireAtSecondCall))
            || (self.calls > 0
                && (is_opening || method == "GET")
                && self.shows(TokenHabit::ExpireAtReconnect))
            || (has_served && !self.has_shown_habit && TOKEN_EXPIRES.happens(|| method.into()));
        self.has_shown_habit |= expires;
        let token = self.access_tokens.get_mut(text).expect("it was just found");
        token.has_served = true;
        if expires {
            token.ends = Instant::now();
            return invalid;
        }
        Ok(())
    }
}
