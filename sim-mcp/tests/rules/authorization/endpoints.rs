//! The endpoints of the authorization server that only users' programs call.

use std::time::Duration;

use serde_json::Value;
use sim_core::time::sleep;
use sim_mcp::auth::{Auth, ISSUER};
use sim_mcp::prelude::*;

use super::{SERVER, after, grant, send};

fn with_authority(body: impl Future<Output = ()>) {
    let run = sim_core::block_on(async {
        Harness::new(Server::new()).auth(Auth::OAuth).start().await;
        body.await;
    });
    run.unwrap();
}

async fn ask(method: &str, path: &str, body: &str) -> Value {
    let response = send(method, &format!("{ISSUER}{path}"), "", body).await;
    serde_json::from_str(after(&response, "\r\n\r\n")).unwrap()
}

async fn access_token() -> String {
    let tokens = grant("grant_type=client_credentials&client_id=a".into()).await;
    tokens["access_token"].as_str().unwrap().into()
}

#[test]
fn a_token_is_active_until_it_expires() {
    with_authority(async {
        let form = format!("token={}", access_token().await);
        let about = ask("POST", "/introspect", &form).await;
        assert!(about["active"] == true && about["aud"] == SERVER, "{about}");
        sleep(Duration::from_secs(3601)).await;
        for form in [&form, "token=unknown"] {
            assert_eq!(ask("POST", "/introspect", form).await, json!({"active": false}));
        }
    });
}

#[test]
fn the_published_key_verifies_a_token() {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
    use p256::ecdsa::{Signature, VerifyingKey, signature::Verifier};

    with_authority(async {
        let decode = |text: &str| BASE64_URL_SAFE_NO_PAD.decode(text).unwrap();
        let keys = ask("GET", "/jwks", "").await;
        let [x, y] = ["x", "y"].map(|name| decode(keys["keys"][0][name].as_str().unwrap()));
        let key = VerifyingKey::from_sec1_bytes(&[vec![4], x, y].concat()).unwrap();
        let token = access_token().await;
        let (signed, signature) = token.rsplit_once('.').unwrap();
        key.verify(signed.as_bytes(), &Signature::from_slice(&decode(signature)).unwrap()).unwrap();
    });
}

#[test]
fn a_bad_request_is_refused_with_its_error() {
    with_authority(async {
        let client = ask("POST", "/register", r#"{"redirect_uris": ["http://localhost/a"]}"#).await;
        let id = client["client_id"].as_str().unwrap();
        let elsewhere = format!("/authorize?client_id={id}&redirect_uri=http://localhost/b");
        for (method, path, body, error) in [
            ("POST", "/register", "[]", "invalid_client_metadata"),
            ("POST", "/token", "grant_type=password", "unsupported_grant_type"),
            ("GET", &elsewhere, "", "invalid_request"),
            ("GET", "/token", "", "not_found"),
        ] {
            assert_eq!(ask(method, path, body).await["error"], error, "{method} {path}");
        }
    });
}
