//! Our client's part: it gets tokens, and renews each once however many requests were refused.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::FutureExt;
use futures::future::Shared;
use http::Method;
use serde_json::json;
use sim_core::{Node, Rng, ext};

pub(crate) use super::discovery::Challenge;
use super::discovery::{Discovery, refuse};
use super::{browser, web};
use crate::client::Error;
use crate::client::link::Receipt;

/// Nothing listens there: our client follows the redirects itself.
const REDIRECT: &str = "http://localhost:9401/callback";
const AUTH_METHODS: [&str; 3] = ["none", "client_secret_basic", "client_secret_post"];

/// How a [`Client`](crate::client::Client) introduces itself to an authorization server. By default
/// it registers. The server must let it in with no page for a person to fill in.
///
/// ```
/// use sim_mcp::{auth::OAuth, client::Client};
///
/// let builder = Client::builder().oauth(OAuth::default().registered("my-id", Some("my-secret")));
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct OAuth {
    registered: Option<(String, Option<String>)>,
    metadata_url: Option<String>,
}

impl OAuth {
    /// Uses an id, and perhaps a secret, that were registered beforehand.
    pub fn registered(self, id: &str, secret: Option<&str>) -> OAuth {
        OAuth { registered: Some((id.into(), secret.map(String::from))), ..self }
    }

    /// Uses the URL of a metadata document as its id, where the authorization server takes those.
    pub fn metadata_url(self, url: impl Into<String>) -> OAuth {
        OAuth { metadata_url: Some(url.into()), ..self }
    }
}

#[derive(Clone)]
struct Registration {
    id: String,
    secret: String,
    method: String,
}

/// What one issuer has given.
#[derive(Default)]
struct Grant {
    issuer: String,
    registration: Option<Registration>,
    scopes: Vec<String>,
    access: Option<String>,
    refresh: Option<String>,
}

/// The tokens of one node for one server.
pub(crate) struct Authorizer {
    settings: OAuth,
    server: String,
    grant: RefCell<Grant>,
    /// The flow under way, which all refused requests wait for together.
    renewal: RefCell<Option<Shared<Receipt>>>,
    random: RefCell<Rng>,
}

#[derive(Default)]
struct Authorizers(RefCell<BTreeMap<(Node, String), Rc<Authorizer>>>);

impl Authorizer {
    /// That of the current node for `server`. Tokens outlast a session, but not a crash.
    pub(crate) fn shared(settings: OAuth, server: String) -> Rc<Authorizer> {
        let (all, node) = (ext::local::<Authorizers>(), Node::current());
        let new = || {
            ext::on_crash(move |crashed| {
                ext::local::<Authorizers>()
                    .0
                    .borrow_mut()
                    .retain(|(owner, _), _| *owner != crashed);
            });
            let (grant, renewal, random) =
                (RefCell::default(), RefCell::default(), Rng::new("oauth").into());
            Rc::new(Authorizer { settings, server: server.clone(), grant, renewal, random })
        };
        all.0.borrow_mut().entry((node, server.clone())).or_insert_with(new).clone()
    }

    pub(crate) fn token(&self) -> Option<String> {
        self.grant.borrow().access.clone()
    }

    /// Gets a token in place of the one that was `used`, unless another request has done so since.
    pub(crate) async fn renew(
        self: &Rc<Self>,
        challenge: Challenge,
        used: Option<String>,
    ) -> Result<(), Error> {
        if self.token() != used {
            return Ok(());
        }
        // A task of its own, since a caller that gives up must not lose a rotated token.
        let start = || {
            let this = self.clone();
            let flow = sim_core::spawn(async move {
                let outcome = this.authorize(challenge).await;
                this.renewal.take();
                outcome
            });
            flow.named("authorization")
                .map(|it| it.unwrap_or(Err(Error::Closed)))
                .boxed_local()
                .shared()
        };
        let renewal = self.renewal.borrow_mut().get_or_insert_with(start).clone();
        renewal.await
    }

    async fn authorize(&self, challenge: Challenge) -> Result<(), Error> {
        let found = Discovery::of(&self.server, &challenge).await?;
        if self.grant.borrow().issuer != found.text("issuer") {
            self.grant.replace(Grant { issuer: found.text("issuer").into(), ..Grant::default() });
        }
        let client = self.registration(&found).await?;
        let refresh = self.grant.borrow().refresh.clone().filter(|_| !challenge.wants_more_scope);
        if let Some(token) = refresh {
            let fields = [("grant_type", "refresh_token"), ("refresh_token", &token)];
            if self.redeem(&found, &client, &fields).await?.is_ok() {
                return Ok(());
            }
        }
        let mut scopes = self.grant.borrow().scopes.clone();
        let (had, asked) = (scopes.len(), challenge.scope.as_deref());
        let asked = asked
            .map_or(found.scopes.clone(), |it| it.split_whitespace().map(String::from).collect());
        scopes.extend(Vec::from_iter(asked.into_iter().filter(|scope| !scopes.contains(scope))));
        if challenge.wants_more_scope && scopes.len() == had {
            return refuse("the server asks for scopes that the token was already requested with");
        }
        self.log_in(&found, &client, &scopes).await?;
        self.grant.borrow_mut().scopes = scopes;
        Ok(())
    }

    async fn registration(&self, found: &Discovery) -> Result<Registration, Error> {
        if let Some(known) = self.grant.borrow().registration.clone() {
            return Ok(known);
        }
        let first_supported = |methods: &[&str]| {
            let supported =
                methods.iter().find(|it| found.lists("token_endpoint_auth_methods_supported", it));
            supported.unwrap_or(&methods[0]).to_string()
        };
        let has_documents = found.metadata["client_id_metadata_document_supported"] == true;
        let (id, secret, method) = match (&self.settings.registered, &self.settings.metadata_url) {
            (Some((id, Some(secret))), _) => {
                (id.clone(), secret.clone(), first_supported(&AUTH_METHODS[1..]))
            }
            (Some((id, None)), _) => (id.clone(), String::new(), "none".into()),
            (None, Some(url)) if has_documents => (url.clone(), String::new(), "none".into()),
            _ => {
                let wanted = first_supported(&AUTH_METHODS);
                let about = json!({
                    "client_name": "sim-mcp",
                    "application_type": "native",
                    "redirect_uris": [REDIRECT],
                    "grant_types": ["authorization_code", "refresh_token"],
                    "response_types": ["code"],
                    "token_endpoint_auth_method": wanted,
                });
                let (url, headers) =
                    (found.text("registration_endpoint"), [("content-type", "application/json")]);
                let page = web::send(Method::POST, url, &headers, about.to_string()).await?;
                let text = |name: &str| page.json[name].as_str().map(String::from);
                let Some(id) = text("client_id") else {
                    return refuse(format!("the registration got {}", page.status));
                };
                (
                    id,
                    text("client_secret").unwrap_or_default(),
                    text("token_endpoint_auth_method").unwrap_or(wanted),
                )
            }
        };
        Ok(self.grant.borrow_mut().registration.insert(Registration { id, secret, method }).clone())
    }

    async fn log_in(
        &self,
        found: &Discovery,
        client: &Registration,
        scopes: &[String],
    ) -> Result<(), Error> {
        if !found.lists("code_challenge_methods_supported", "S256") {
            return refuse("the authorization server does not offer PKCE");
        }
        let random = || {
            String::from_iter(
                [(); 3].map(|()| format!("{:016x}", self.random.borrow_mut().next_u64())),
            )
        };
        let (verifier, state) = (random(), random());
        let offline = found.lists("scopes_supported", "offline_access") && !scopes.is_empty();
        let scope = scopes.join(" ") + if offline { " offline_access" } else { "" };
        let fields = [
            ("response_type", "code"),
            ("client_id", &client.id),
            ("redirect_uri", REDIRECT),
            ("code_challenge", &web::challenge_of(&verifier)),
            ("code_challenge_method", "S256"),
            ("state", &state),
            ("scope", &scope),
            ("resource", &found.resource),
        ];
        let url = web::with_query(found.text("authorization_endpoint"), &fields);
        let answer = web::query(&browser::follow(url, Some(REDIRECT)).await?);
        let promises_issuer =
            found.metadata["authorization_response_iss_parameter_supported"] == true;
        if answer.get("iss").map_or(promises_issuer, |issuer| issuer != found.text("issuer")) {
            return refuse("the login's `iss` is missing, or is not the authorization server's");
        }
        let Some(code) = answer.get("code").filter(|_| answer.get("state") == Some(&state)) else {
            return refuse(format!(
                "the login gave no code for our state: {:?}",
                answer.get("error")
            ));
        };
        let fields = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", &verifier),
            ("redirect_uri", REDIRECT),
        ];
        self.redeem(found, client, &fields).await?.or_else(refuse)
    }

    /// Trades a grant for tokens. The inner error says that the grant itself is of no use.
    async fn redeem(
        &self,
        found: &Discovery,
        client: &Registration,
        grant: &[(&str, &str)],
    ) -> Result<Result<(), String>, Error> {
        let mut headers = vec![("content-type", "application/x-www-form-urlencoded")];
        let basic =
            format!("Basic {}", BASE64_STANDARD.encode(format!("{}:{}", client.id, client.secret)));
        let mut fields =
            [grant, &[("resource", &found.resource), ("client_id", &client.id)]].concat();
        match &*client.method {
            "client_secret_basic" => headers.push(("authorization", &basic)),
            "client_secret_post" => fields.push(("client_secret", &client.secret)),
            _ => {}
        }
        let page =
            web::send(Method::POST, found.text("token_endpoint"), &headers, web::encode(&fields))
                .await?;
        let text = |name: &str| page.json[name].as_str().map(String::from);
        let problem = format!("the token endpoint answered {} {}", page.status, page.json["error"]);
        match (text("access_token"), page.status) {
            (Some(access), 200) => {
                let mut grant = self.grant.borrow_mut();
                ext::secret(&access);
                (grant.access, grant.refresh) =
                    (Some(access), text("refresh_token").or(grant.refresh.take()));
                Ok(Ok(()))
            }
            (_, 400 | 401) => Ok(Err(problem)),
            _ => refuse(problem),
        }
    }
}
