use std::io::{self, ErrorKind};
use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::Fallible;

const HOST: &str = "api.example.com";

async fn serve(acceptor: TlsAcceptor) -> io::Result<()> {
    let listener = TcpListener::bind("0.0.0.0:443").await?;
    loop {
        let handshake = acceptor.accept(listener.accept().await?.0);
        tokio::spawn(async move {
            let mut stream = handshake.await?;
            stream.write_all(b"a secret").await?;
            stream.shutdown().await
        });
    }
}

async fn fetch(connector: &TlsConnector, expected_name: &'static str) -> io::Result<String> {
    let name = expected_name.try_into().map_err(io::Error::other)?;
    let mut stream = connector.connect(name, TcpStream::connect((HOST, 443)).await?).await?;
    let mut text = String::new();
    stream.read_to_string(&mut text).await.map(|_| text)
}

async fn exchange() -> Fallible {
    let identity = rcgen::generate_simple_self_signed([HOST.to_owned()])?;
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    let certificate = identity.cert.der().clone();
    // It lacks post-quantum key exchange, but builds much faster than the default.
    #[allow(deprecated)]
    let provider = Arc::new(ring::default_provider());
    let mut roots = RootCertStore::empty();
    roots.add(certificate.clone())?;
    let server = ServerConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], key)?;
    let client = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();

    let acceptor = TlsAcceptor::from(Arc::new(server));
    sim_tokio::start(HOST, move || serve(acceptor.clone()));
    sim_net::listening(format!("{HOST}:443")).await?;
    sim_tokio::spawn("client", async {
        let connector = TlsConnector::from(Arc::new(client));
        assert_eq!(fetch(&connector, HOST).await?, "a secret");
        let impostor = fetch(&connector, "other.example.com").await.unwrap_err();
        assert_eq!(impostor.kind(), ErrorKind::InvalidData);
        Ok(())
    })
    .await?
}

/// The digest covers every byte on the wire, so keys and nonces must follow the seed too.
#[test]
fn tls_works_between_nodes_and_replays() {
    sim_tokio::isolate(|| {
        let [first, second] = [(); 2].map(|()| sim_tokio::sweep().seeds(0..10).run(exchange));
        assert_eq!(first.failed, 0, "{first:?}");
        assert_eq!(first.digest, second.digest);
    });
}
