//! What the authorization server of a run has issued, and what it has seen clients do.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use p256::ecdsa::Signature;
use p256::ecdsa::signature::Signer;
use serde_json::{Value, json};
use sim_core::time::Instant;
use sim_core::{Node, ext};

use super::{ISSUER, TokenHabit, browser, endpoints};
use crate::api::tls::Key;
use crate::api::{Api, Source};
use crate::wire::Stamp;

/// The audience of the token that a server is tried with, and must refuse.
pub(crate) const FOREIGN_AUDIENCE: &str = "https://another.example/mcp";

static SIGNING_KEY: LazyLock<Key> = LazyLock::new(|| Key::named("tokens"));

#[derive(Default)]
pub(crate) struct Authority {
    pub habit: TokenHabit,
    /// The URL by which clients know our server, if that demands tokens.
    pub resource: Option<String>,
    /// By their text.
    pub access_tokens: BTreeMap<String, AccessToken>,
    pub(super) refresh_tokens: BTreeMap<String, Login>,
    pub(super) codes: BTreeMap<String, Login>,
    /// The redirect URIs of each client that registered.
    pub(super) clients: Vec<Value>,
    /// What clients have asked of it, in order.
    pub steps: Vec<FlowStep>,
    /// How many tool calls have come with a good token.
    pub(super) calls: usize,
    pub(super) has_shown_habit: bool,
}

pub(crate) struct AccessToken {
    /// The claims of the JWT.
    pub claims: Value,
    /// It may have been ended sooner than its claims say.
    pub ends: Instant,
    pub(super) has_served: bool,
}

/// What a user agreed to.
#[derive(Clone, Default)]
pub(super) struct Login {
    pub client_id: String,
    pub resource: String,
    pub scope: String,
    pub challenge: String,
}

/// One request of a client to the authorization endpoint or the token endpoint.
pub(crate) struct FlowStep {
    /// The client, also if its browser made the request.
    pub client: Node,
    pub stamp: Stamp,
    /// Its index in the log of the APIs.
    pub exchange: usize,
    pub action: FlowAction,
    /// The `resource` parameter, or nothing.
    pub resource: String,
    /// The code or the refresh token that it presented, or nothing.
    pub presented: String,
    /// The code or the refresh token that it was given, or nothing.
    pub issued: String,
    pub is_granted: bool,
    /// What is wrong with its PKCE.
    pub pkce_problem: Option<&'static str>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FlowAction {
    LogIn,
    RedeemCode,
    Refresh,
}

#[derive(Default)]
struct Current(OnceCell<Rc<RefCell<Authority>>>);

/// That of this run, if it has one.
pub(crate) fn current() -> Option<Rc<RefCell<Authority>>> {
    ext::local::<Current>().0.get().cloned()
}

/// The run's authorization server as an API, and its browser on `host`.
pub(crate) fn start(habit: TokenHabit, host: Node) -> Api {
    let new = || Rc::new(RefCell::new(Authority { habit, ..Authority::default() }));
    let authority = ext::local::<Current>().0.get_or_init(new).clone();
    browser::install(host);
    let answer = move |request: &_| Ok(endpoints::answer(&mut authority.borrow_mut(), request));
    Api::new(ISSUER, Source::Function(Rc::new(answer)))
}

impl Authority {
    pub(super) fn lifetime(&self) -> Duration {
        let is_short = matches!(self.habit, TokenHabit::ShortLived | TokenHabit::NoRotation);
        Duration::from_secs(if is_short { 30 } else { 3600 })
    }

    /// A JWT for `audience` that was issued `age` ago.
    pub(crate) fn mint(
        &mut self,
        client_id: &str,
        audience: &str,
        scope: &str,
        age: Duration,
    ) -> String {
        let issued = sim_net::wall_clock::start() + Instant::now().since_start();
        let issued = issued.saturating_sub(age);
        let claims = json!({
            "iss": ISSUER,
            "sub": "user",
            "aud": audience,
            "client_id": client_id,
            "scope": scope,
            "iat": issued.as_secs(),
            "exp": (issued + self.lifetime()).as_secs(),
            "jti": self.access_tokens.len().to_string(),
        });
        let parts = [&json!({"alg": "ES256", "typ": "JWT", "kid": "1"}), &claims];
        let signed = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
        let signature: Signature = SIGNING_KEY.secret.sign(signed.as_bytes());
        let text = format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(signature.to_bytes()));
        ext::secret(&text);
        let ends = Instant::now() + self.lifetime().saturating_sub(age);
        self.access_tokens.insert(text.clone(), AccessToken { claims, ends, has_served: false });
        text
    }
}

pub(super) fn public_keys() -> Value {
    let [x, y] =
        [1..33, 33..65].map(|part| BASE64_URL_SAFE_NO_PAD.encode(&SIGNING_KEY.public[part]));
    json!({"keys": [{"kty": "EC", "crv": "P-256", "alg": "ES256", "use": "sig", "kid": "1", "x": x, "y": y}]})
}
