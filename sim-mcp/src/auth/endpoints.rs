//! The endpoints of the authorization server. It lets everybody in, and rotates refresh tokens.

use std::time::Duration;

use serde_json::{Value, json};
use sim_core::ext;
use sim_core::time::Instant;

use super::authority::{Authority, FlowAction, FlowStep, Login, public_keys};
use super::web::{self, Form};
use super::{ISSUER, TokenHabit, browser};
use crate::api::{ApiReply, ApiRequest, log};

pub(super) fn answer(authority: &mut Authority, request: &ApiRequest) -> ApiReply {
    let form = web::form(&request.body);
    match (&*request.method, request.path()) {
        (
            "GET",
            "/.well-known/oauth-authorization-server" | "/.well-known/openid-configuration",
        ) => ApiReply::json(200, &metadata()),
        ("GET", "/jwks") => ApiReply::json(200, &public_keys()),
        ("POST", "/register") => authority.register(&request.body),
        ("GET", "/authorize") => authority.log_in(&web::query(&request.target)),
        ("POST", "/token") => authority.grant(&form),
        ("POST", "/introspect") => {
            ApiReply::json(200, &authority.introspect(field(&form, "token")))
        }
        _ => ApiReply::json(404, &json!({"error": "not_found"})),
    }
}

fn metadata() -> Value {
    json!({
        "issuer": ISSUER,
        "authorization_endpoint": format!("{ISSUER}/authorize"),
        "token_endpoint": format!("{ISSUER}/token"),
        "registration_endpoint": format!("{ISSUER}/register"),
        "introspection_endpoint": format!("{ISSUER}/introspect"),
        "jwks_uri": format!("{ISSUER}/jwks"),
        "response_types_supported": ["code"],
        "grant_types_supported": ["authorization_code", "refresh_token", "client_credentials"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none", "client_secret_post", "client_secret_basic"],
        "subject_types_supported": ["public"],
        "id_token_signing_alg_values_supported": ["ES256"],
        "client_id_metadata_document_supported": true,
    })
}

fn field<'a>(form: &'a Form, name: &str) -> &'a str {
    form.get(name).map_or("", String::as_str)
}

fn refusal(error: &str, description: &str) -> ApiReply {
    ApiReply::json(400, &json!({"error": error, "error_description": description}))
}

/// The step that the request in hand is, with nothing granted yet.
fn step(action: FlowAction, form: &Form, presented: &str) -> FlowStep {
    let log = log::current();
    let exchanges = &log.borrow().exchanges;
    let own = exchanges.last().expect("a request is logged before it is answered");
    // A browser acts for whoever has just asked where to send it.
    let mut asked = exchanges.iter().rev().filter(|it| it.is_of_authority());
    let client = asked.find(|it| &*it.caller.name() != browser::NODE).unwrap_or(own).caller;
    FlowStep {
        client,
        stamp: own.start,
        exchange: exchanges.len() - 1,
        action,
        resource: field(form, "resource").into(),
        presented: presented.into(),
        issued: String::new(),
        is_granted: false,
        pkce_problem: None,
    }
}

impl Authority {
    fn register(&mut self, body: &[u8]) -> ApiReply {
        let mut about: Value = serde_json::from_slice(body).unwrap_or_default();
        if !about.is_object() {
            return refusal("invalid_client_metadata", "expected a JSON object");
        }
        self.clients.push(about["redirect_uris"].clone());
        about["client_id"] = format!("client-{}", self.clients.len()).into();
        if about["token_endpoint_auth_method"] != "none" {
            (about["client_secret"], about["client_secret_expires_at"]) =
                ("unchecked".into(), 0.into());
        }
        ApiReply::json(201, &about)
    }

    /// Any id that it did not issue counts as registered beforehand.
    fn may_redirect(&self, client_id: &str, redirect: &str) -> bool {
        let without_port = |text: &str| {
            let mut url = url::Url::parse(text).ok()?;
            url.set_port(None).ok().map(|()| url)
        };
        let index = client_id.strip_prefix("client-").and_then(|it| it.parse::<usize>().ok());
        let known = index.and_then(|index| self.clients.get(index.checked_sub(1)?)?.as_array());
        let is_known = |it: &Value| it.as_str().and_then(without_port) == without_port(redirect);
        url::Url::parse(redirect).is_ok() && known.is_none_or(|all| all.iter().any(is_known))
    }

    fn log_in(&mut self, query: &Form) -> ApiReply {
        let (get, mut step) = (|name| field(query, name), step(FlowAction::LogIn, query, ""));
        if !self.may_redirect(get("client_id"), get("redirect_uri")) {
            return refusal("invalid_request", "the redirect_uri is not registered");
        }
        let outcome = if get("code_challenge").is_empty() || get("code_challenge_method") != "S256"
        {
            step.pkce_problem = Some("began a login with no S256 code_challenge");
            ("error", "invalid_request".to_owned())
        } else {
            (step.issued, step.is_granted) = (format!("code-{}", self.steps.len()), true);
            let login = Login {
                client_id: get("client_id").into(),
                resource: get("resource").into(),
                scope: get("scope").into(),
                challenge: get("code_challenge").into(),
            };
            self.codes.insert(step.issued.clone(), login);
            ("code", step.issued.clone())
        };
        self.steps.push(step);
        let fields = [(outcome.0, &*outcome.1), ("state", get("state"))];
        ApiReply::new(302, "")
            .with_header("location", web::with_query(get("redirect_uri"), &fields))
    }

    fn grant(&mut self, form: &Form) -> ApiReply {
        let get = |name| field(form, name);
        let keeps_token = self.habit == TokenHabit::NoRotation;
        let (mut step, login) = match get("grant_type") {
            "authorization_code" => {
                let mut step = step(FlowAction::RedeemCode, form, get("code"));
                let login = self.codes.remove(get("code"));
                let challenge = web::challenge_of(get("code_verifier"));
                if login.as_ref().is_some_and(|login| login.challenge != challenge) {
                    step.pkce_problem = Some("redeemed a code without the verifier of that login");
                }
                let login = login.filter(|_| step.pkce_problem.is_none());
                (step, login)
            }
            "refresh_token" => {
                let token = get("refresh_token");
                let login = self.refresh_tokens.get(token).cloned();
                self.refresh_tokens.retain(|known, _| keeps_token || known != token);
                (step(FlowAction::Refresh, form, token), login)
            }
            "client_credentials" => {
                let [client_id, resource, scope] =
                    ["client_id", "resource", "scope"].map(|it| get(it).into());
                return self.tokens(&Login { client_id, resource, scope, ..Login::default() }, "");
            }
            _ => return refusal("unsupported_grant_type", "see grant_types_supported"),
        };
        step.is_granted = login.is_some();
        if let Some(login) =
            login.clone().filter(|_| !keeps_token || step.action != FlowAction::Refresh)
        {
            step.issued = format!("refresh-{:06}", self.steps.len());
            ext::secret(&step.issued);
            self.refresh_tokens.insert(step.issued.clone(), login);
        }
        let reply = login.map(|login| self.tokens(&login, &step.issued));
        self.steps.push(step);
        reply.unwrap_or(refusal("invalid_grant", "it is unknown, spent, or fails PKCE"))
    }

    fn tokens(&mut self, login: &Login, refresh_token: &str) -> ApiReply {
        // A client of 2025-03-26 names no resource.
        let named = Some(login.resource.clone()).filter(|it| !it.is_empty());
        let audience = named.or(self.resource.clone()).unwrap_or_default();
        let mut tokens = json!({
            "access_token": self.mint(&login.client_id, &audience, &login.scope, Duration::ZERO),
            "token_type": "Bearer",
            "expires_in": self.lifetime().as_secs(),
        });
        for (name, value) in [("refresh_token", refresh_token), ("scope", &login.scope)] {
            if !value.is_empty() {
                tokens[name] = value.into();
            }
        }
        ApiReply::json(200, &tokens).with_header("cache-control", "no-store")
    }

    fn introspect(&self, token: &str) -> Value {
        let live = self.access_tokens.get(token).filter(|token| token.ends > Instant::now());
        let mut about = live.map_or(json!({}), |token| token.claims.clone());
        about["active"] = live.is_some().into();
        about
    }
}
