//! Mutual TLS 1.3 with self-signed certificates, pinned by public key as in SSH.
//!
//! The handshake proves only that each end holds its key. Both ends then get the other's
//! [`Fingerprint`], and must check it before they send or believe anything.

mod identity;
mod read_ahead;
mod token;
mod verifier;

use std::io;
use std::sync::Arc;

use rustls::crypto::CryptoProvider;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, CommonState, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub use brine_messages::{Fingerprint, FingerprintError};
pub use identity::{Identity, IdentityError};
use read_ahead::ReadAhead;
pub use token::{JoinToken, TokenError};

pub type ServerStream = tokio_rustls::server::TlsStream<ReadAhead<TcpStream>>;
pub type ClientStream = tokio_rustls::client::TlsStream<ReadAhead<TcpStream>>;

/// The master's end.
#[derive(Clone)]
pub struct Acceptor(TlsAcceptor);

impl Acceptor {
    pub fn new(identity: &Identity) -> Result<Self, IdentityError> {
        let provider = provider();
        let mut config = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .with_client_cert_verifier(verifier::AnyKey::new(&provider))
            .with_single_cert(identity.chain()?, identity.private_key())?;
        config.send_tls13_tickets = 0;
        config.session_storage = Arc::new(rustls::server::NoServerSessionStorage {});
        Ok(Self(Arc::new(config).into()))
    }

    pub async fn accept(&self, tcp: TcpStream) -> io::Result<(ServerStream, Fingerprint)> {
        set_socket_options(&tcp)?;
        let stream = self.0.accept(ReadAhead::new(tcp)).await?;
        let fingerprint = peer_fingerprint(stream.get_ref().1)?;
        Ok((stream, fingerprint))
    }
}

/// The minion's end.
#[derive(Clone)]
pub struct Connector(TlsConnector);

impl Connector {
    pub fn new(identity: &Identity) -> Result<Self, IdentityError> {
        // Offer only X25519. Given the choice, the master asks for P-384, which makes a handshake
        // five times as costly.
        let kx_groups = vec![rustls::crypto::ring::kx_group::X25519];
        let provider = Arc::new(CryptoProvider { kx_groups, ..Arc::unwrap_or_clone(provider()) });
        let mut config = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&rustls::version::TLS13])?
            .dangerous()
            .with_custom_certificate_verifier(verifier::AnyKey::new(&provider))
            .with_client_auth_cert(identity.chain()?, identity.private_key())?;
        config.resumption = rustls::client::Resumption::disabled();
        Ok(Self(Arc::new(config).into()))
    }

    pub async fn connect(&self, tcp: TcpStream) -> io::Result<(ClientStream, Fingerprint)> {
        set_socket_options(&tcp)?;
        let name = ServerName::from(tcp.peer_addr()?.ip());
        let stream = self.0.connect(name, ReadAhead::new(tcp)).await?;
        let fingerprint = peer_fingerprint(stream.get_ref().1)?;
        Ok((stream, fingerprint))
    }
}

/// The cryptography for all of Brine's TLS.
#[expect(deprecated, reason = "rustls marks ring for its lack of post-quantum key exchange")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

fn set_socket_options(tcp: &TcpStream) -> io::Result<()> {
    // Keeps bulk data out of the kernel's queue, where urgent messages could not overtake it.
    // Kernels before 3.12 lack the option, and work without it.
    let _ = socket2::SockRef::from(tcp).set_tcp_notsent_lowat(128 * 1024);
    tcp.set_nodelay(true)
}

fn peer_fingerprint(state: &CommonState) -> io::Result<Fingerprint> {
    let certificate = state.peer_certificates().and_then(<[_]>::first);
    let certificate = certificate.ok_or_else(|| io::Error::other("the peer showed no key"))?;
    let parsed =
        rustls::server::ParsedCertificate::try_from(certificate).map_err(io::Error::other)?;
    Ok(Fingerprint::of(&parsed.subject_public_key_info()))
}

#[cfg(test)]
mod tests {
    use rustls::{HandshakeKind, NamedGroup};

    use super::*;

    #[tokio::test]
    async fn a_handshake_takes_one_round_trip_and_the_cheapest_group() {
        let key = Identity::generate().unwrap();
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let tcp = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let acceptor = Acceptor::new(&key).unwrap();
        let connector = Connector::new(&key).unwrap();
        let accepted = acceptor.accept(listener.accept().await.unwrap().0);
        let ((stream, _), _) = tokio::try_join!(accepted, connector.connect(tcp)).unwrap();
        let state = stream.get_ref().1;
        assert_eq!(state.handshake_kind(), Some(HandshakeKind::Full));
        assert_eq!(state.negotiated_key_exchange_group().unwrap().name(), NamedGroup::X25519);
    }
}
