//! The server's side of TLS, with no real entropy, and the authority that programs trust in a run.
//!
//! Every key follows from a constant, so that runs repeat. They protect nothing.

use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures_rustls::TlsAcceptor;
use futures_rustls::rustls::crypto::{
    ActiveKeyExchange, CryptoProvider, GetRandomFailed, SecureRandom, SharedSecret,
    SupportedKxGroup, ring,
};
use futures_rustls::rustls::server::NoServerSessionStorage;
use futures_rustls::rustls::sign::{self, CertifiedKey, SingleCertAndKey};
use futures_rustls::rustls::{
    self, NamedGroup, PeerMisbehaved, ServerConfig, SignatureAlgorithm, SignatureScheme,
};
use p256::ecdsa::signature::Signer;
use p256::ecdsa::{Signature, SigningKey};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyUsagePurpose,
};
use sha2::{Digest, Sha256};
use x25519_dalek::{X25519_BASEPOINT_BYTES, x25519};

/// The variables by which runtimes and libraries are told whom to trust. The last is our shim's.
const TRUST_VARIABLES: [&str; 8] = [
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "AWS_CA_BUNDLE",
    "HTTPLIB2_CA_CERTS",
    "NODE_EXTRA_CA_CERTS",
    "DENO_CERT",
    "SIM_API_AUTHORITY",
];
/// The commonest length of a signature in DER.
const SIGNATURE_SIZE: usize = 71;
const EXCHANGE_SECRET: [u8; 32] = [9; 32];

static AUTHORITY_KEY: LazyLock<Key> = LazyLock::new(|| Key::named("authority"));
static SERVER_KEY: LazyLock<Key> = LazyLock::new(|| Key::named("server"));
static EXCHANGE_PUBLIC: LazyLock<[u8; 32]> =
    LazyLock::new(|| x25519(EXCHANGE_SECRET, X25519_BASEPOINT_BYTES));
static AUTHORITY_PEM: LazyLock<String> = LazyLock::new(|| {
    let certificate = authority().self_signed(&*AUTHORITY_KEY).expect("its fields are valid");
    let lines = certificate.der().chunks(48).map(|line| BASE64_STANDARD.encode(line) + "\n");
    format!("-----BEGIN CERTIFICATE-----\n{}-----END CERTIFICATE-----\n", String::from_iter(lines))
});

/// A P-256 key whose signatures depend on the message alone.
#[derive(Clone, Debug)]
pub(crate) struct Key {
    pub secret: SigningKey,
    /// In the uncompressed form of SEC 1.
    pub public: Vec<u8>,
}

impl Key {
    pub(crate) fn named(name: &str) -> Key {
        let secret = SigningKey::from_slice(&Sha256::digest(format!("sim-mcp {name}")));
        let secret = secret.expect("all but 2^-32 of the hashes are valid keys");
        Key { public: secret.verifying_key().to_sec1_point(false).as_bytes().to_vec(), secret }
    }
}

impl rcgen::PublicKeyData for Key {
    fn der_bytes(&self) -> &[u8] {
        &self.public
    }

    fn algorithm(&self) -> &'static rcgen::SignatureAlgorithm {
        &rcgen::PKCS_ECDSA_P256_SHA256
    }
}

impl rcgen::SigningKey for Key {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        let signature: Signature = self.secret.sign(message);
        Ok(signature.to_der().as_bytes().to_vec())
    }
}

impl sign::SigningKey for Key {
    fn choose_scheme(&self, offered: &[SignatureScheme]) -> Option<Box<dyn sign::Signer>> {
        offered.contains(&sign::Signer::scheme(self)).then(|| Box::new(self.clone()) as _)
    }

    fn algorithm(&self) -> SignatureAlgorithm {
        SignatureAlgorithm::ECDSA
    }
}

impl sign::Signer for Key {
    /// The message holds the client's real entropy, on which the size of a write must not depend.
    /// So this tries one nonce after another until the signature has the usual length.
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rustls::Error> {
        let (scalar, hash) = (self.secret.as_nonzero_scalar(), Sha256::digest(message));
        let attempt = |count: u32| {
            let (signature, _) = ecdsa::hazmat::sign_prehashed_rfc6979::<p256::NistP256, Sha256>(
                scalar,
                &hash,
                &count.to_le_bytes(),
            );
            signature.to_der().as_bytes().to_vec()
        };
        let fitting = (0..u32::MAX).map(attempt).find(|der| der.len() == SIGNATURE_SIZE);
        fitting.ok_or(rustls::Error::FailedToGetRandomBytes)
    }

    fn scheme(&self) -> SignatureScheme {
        SignatureScheme::ECDSA_NISTP256_SHA256
    }
}

/// Takes the place of entropy, in the handshake's random bytes and in its key exchange.
#[derive(Debug)]
struct Constant;

impl SecureRandom for Constant {
    fn fill(&self, bytes: &mut [u8]) -> Result<(), GetRandomFailed> {
        bytes.fill(7);
        Ok(())
    }
}

impl SupportedKxGroup for Constant {
    fn start(&self) -> Result<Box<dyn ActiveKeyExchange>, rustls::Error> {
        Ok(Box::new(Constant))
    }

    fn name(&self) -> NamedGroup {
        NamedGroup::X25519
    }
}

impl ActiveKeyExchange for Constant {
    fn complete(self: Box<Self>, peer: &[u8]) -> Result<SharedSecret, rustls::Error> {
        let peer = peer.try_into().map_err(|_| PeerMisbehaved::InvalidKeyShare)?;
        Ok(x25519(EXCHANGE_SECRET, peer)[..].into())
    }

    fn pub_key(&self) -> &[u8] {
        &*EXCHANGE_PUBLIC
    }

    fn group(&self) -> NamedGroup {
        NamedGroup::X25519
    }
}

fn authority() -> CertificateParams {
    let mut authority = CertificateParams::default();
    authority.distinguished_name.push(DnType::CommonName, "sim-mcp, for simulations only");
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    authority
}

/// Accepts connections as `host`, over HTTP/1.1.
pub(super) fn acceptor(host: &str) -> Result<TlsAcceptor, Box<dyn std::error::Error>> {
    let mut subject = CertificateParams::new([host.to_owned()])?;
    subject.distinguished_name.push(DnType::CommonName, "simulated API");
    subject.use_authority_key_identifier_extension = true;
    subject.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let certificate =
        subject.signed_by(&*SERVER_KEY, &Issuer::new(authority(), &*AUTHORITY_KEY))?;
    let identity = CertifiedKey::new(vec![certificate.der().clone()], Arc::new(SERVER_KEY.clone()));
    #[allow(deprecated)]
    let usual = ring::default_provider();
    let provider = CryptoProvider { kx_groups: vec![&Constant], secure_random: &Constant, ..usual };
    let mut config = ServerConfig::builder_with_provider(Arc::new(provider))
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity)));
    config.alpn_protocols = vec![b"http/1.1".to_vec()];
    // Resumption would read the real clock.
    (config.session_storage, config.send_tls13_tickets) = (Arc::new(NoServerSessionStorage {}), 0);
    Ok(Arc::new(config).into())
}

/// The variables that make a program trust our authority.
pub(crate) fn trust() -> io::Result<Vec<(String, String)>> {
    let file = authority_file()?.to_string_lossy().into_owned();
    Ok(TRUST_VARIABLES.iter().map(|name| (name.to_string(), file.clone())).collect())
}

/// Programs see the path, so it is the same for every run and every invocation.
fn authority_file() -> io::Result<PathBuf> {
    let (folder, text) = (std::env::temp_dir(), AUTHORITY_PEM.as_bytes());
    let path = folder.join(format!("sim-mcp-{:016x}.pem", xxhash_rust::xxh3::xxh3_64(text)));
    if std::fs::read(&path).is_ok_and(|known| known == text) {
        return Ok(path);
    }
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text)?;
    // Another user's sweep needs the same file.
    #[cfg(unix)]
    file.as_file().set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o644))?;
    file.persist(&path)?;
    Ok(path)
}
