//! The listening socket, TLS, and a task for each connection.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use brine_config::HttpConfig;
use brine_transport::tls;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use prometheus::Registry;
use rustls::ServerConfig;
use rustls::pki_types::pem::{self, PemObject};
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use crate::app::App;
use crate::guard::Peer;
use crate::limits::{HEAD_TIMEOUT, MAX_CONNECTIONS_PER_ADDRESS, MAX_HEAD, STALL_TIMEOUT};
use crate::{Master, routes};

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("cannot serve HTTP on {0}: {1}; set `listen` in `http` to an address that is free")]
    Listen(SocketAddr, io::Error),
    #[error("cannot read the {0} in {path}: {2}; `http` needs it in PEM form", path = .1.display())]
    Pem(&'static str, PathBuf, pem::Error),
    #[error("the ssl_crt and ssl_key of `http` cannot be used together: {0}")]
    Tls(#[from] rustls::Error),
}

pub struct Server {
    listener: std::net::TcpListener,
    address: SocketAddr,
    tls: Option<TlsAcceptor>,
}

fn acceptor(chain: &Path, key: &Path) -> Result<TlsAcceptor, StartError> {
    let certificates = CertificateDer::pem_file_iter(chain)
        .and_then(Iterator::collect)
        .and_then(
            |all: Vec<_>| if all.is_empty() { Err(pem::Error::NoItemsFound) } else { Ok(all) },
        )
        .map_err(|error| StartError::Pem("certificate", chain.into(), error))?;
    let key = PrivateKeyDer::from_pem_file(key)
        .map_err(|error| StartError::Pem("private key", key.into(), error))?;
    let config = ServerConfig::builder_with_provider(tls::provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(certificates, key)?;
    Ok(Arc::new(config).into())
}

impl Server {
    /// Binds the socket and reads the certificate. It can be called before a tokio runtime exists.
    pub fn bind(config: &HttpConfig) -> Result<Self, StartError> {
        let tls = config.tls.as_ref().map(|(chain, key)| acceptor(chain, key)).transpose()?;
        let bound = std::net::TcpListener::bind(config.listen).and_then(|listener| {
            listener.set_nonblocking(true)?;
            Ok(Self { address: listener.local_addr()?, listener, tls })
        });
        bound.map_err(|error| StartError::Listen(config.listen, error))
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// Serves on the current tokio runtime, for as long as that lives. `connections` is the most
    /// that may be open.
    pub fn start(
        self,
        master: Arc<dyn Master>,
        registry: Registry,
        connections: usize,
    ) -> io::Result<()> {
        let app = App::new(master, registry, connections, is_loopback(self.address.ip()));
        let app = Arc::new(app.map_err(io::Error::other)?);
        tokio::spawn(accept_all(TcpListener::from_std(self.listener)?, self.tls, app));
        Ok(())
    }
}

fn is_loopback(address: IpAddr) -> bool {
    address.to_canonical().is_loopback()
}

/// The address under which a client's limits are counted. For IPv6 that is its /64, since one host
/// may use all of those addresses.
fn client_key(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
        other => other,
    }
}

async fn accept_all(listener: TcpListener, tls: Option<TlsAcceptor>, app: Arc<App>) {
    let router = routes::router(&app);
    loop {
        let (tcp, from) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::error!("cannot accept an HTTP connection: {error}");
                tokio::time::sleep(Duration::from_millis(500)).await;
                continue;
            }
        };
        app.prune_anonymous_rates();
        let peer = client_key(from.ip());
        let max_connections =
            if is_loopback(from.ip()) { usize::MAX } else { MAX_CONNECTIONS_PER_ADDRESS };
        let Some(permit) = app.connections.take(peer, max_connections) else {
            app.refused_connections.inc();
            continue;
        };
        let tls = tls.clone();
        let router = router.clone();
        tokio::spawn(async move {
            let _permit = permit;
            let _ = connect(tcp, tls, router, Peer(peer)).await;
        });
    }
}

async fn connect(
    mut tcp: TcpStream,
    tls: Option<TlsAcceptor>,
    router: Router,
    peer: Peer,
) -> io::Result<()> {
    tcp.set_nodelay(true)?;
    let socket = SockRef::from(&tcp);
    socket.set_tcp_keepalive(
        &TcpKeepalive::new().with_time(STALL_TIMEOUT / 2).with_interval(STALL_TIMEOUT / 6),
    )?;
    socket.set_tcp_user_timeout(Some(STALL_TIMEOUT))?;
    let Some(tls) = tls else { return serve(tcp, router, peer).await };
    let handshake = async {
        let mut first = [0];
        tcp.peek(&mut first).await?;
        // An HTTP method begins with a capital letter, and a TLS handshake does not.
        if first[0].is_ascii_uppercase() {
            tcp.write_all(b"HTTP/1.1 400 Bad Request\r\ncontent-length: 35\r\n\r\nThis port takes only https:// URLs\n").await?;
            tcp.shutdown().await?;
            // Read the rest of the request. Closing with unread data would reset the connection,
            // and lose the response.
            tokio::io::copy(&mut tcp, &mut tokio::io::sink()).await?;
            return Err(io::ErrorKind::InvalidData.into());
        }
        tls.accept(tcp).await
    };
    serve(timeout(HEAD_TIMEOUT, handshake).await??, router, peer).await
}

async fn serve(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    router: Router,
    peer: Peer,
) -> io::Result<()> {
    let router = TowerToHyperService::new(router);
    let service = service_fn(move |mut request: hyper::Request<_>| {
        request.extensions_mut().insert(peer);
        router.call(request)
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIMEOUT).max_buf_size(MAX_HEAD);
    builder.serve_connection(TokioIo::new(stream), service).await.map_err(io::Error::other)
}
