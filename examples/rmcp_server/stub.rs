//! A stand-in for the weather API.

use std::convert::Infallible;
use std::sync::Arc;

use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};

use crate::weather::{API, Fallible};

/// Starts it as a node with the API's name, and returns TLS settings that trust it.
pub(crate) async fn start() -> Fallible<Arc<ClientConfig>> {
    let identity = rcgen::generate_simple_self_signed([API.to_owned()])?;
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    let mut roots = RootCertStore::empty();
    roots.add(identity.cert.der().clone())?;
    let chain = vec![identity.cert.into()];
    // It lacks post-quantum key exchange, but builds much faster than the default.
    #[allow(deprecated)]
    let provider = Arc::new(ring::default_provider());
    let server = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?;
    let server = Arc::new(server.with_no_client_auth().with_single_cert(chain, key)?);
    let client =
        ClientConfig::builder_with_provider(provider).with_safe_default_protocol_versions()?;

    sim_tokio::start(API, move || serve(server.clone().into()));
    sim_net::listening(format!("{API}:443")).await?;
    Ok(Arc::new(client.with_root_certificates(roots).with_no_client_auth()))
}

async fn serve(tls: TlsAcceptor) -> Fallible {
    let listener = TcpListener::bind("0.0.0.0:443").await?;
    let forecast = service_fn(|request: hyper::Request<_>| async move {
        let city = request.uri().path().trim_start_matches('/');
        Ok::<_, Infallible>(hyper::Response::new(format!("rain in {city}")))
    });
    loop {
        let handshake = tls.accept(listener.accept().await?.0);
        tokio::spawn(async move {
            let stream = TokioIo::new(handshake.await?);
            hyper::server::conn::http1::Builder::new().serve_connection(stream, forecast).await?;
            Fallible::Ok(())
        });
    }
}
