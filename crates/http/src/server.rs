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

use crate::Master;
use crate::app::App;
use crate::guard::Peer;
use crate::limits::{CONNECTIONS_EACH, HEAD, HEAD_TIME, STALL};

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
    /// Needs no runtime.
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

    /// Serves on the current runtime, for as long as that lives.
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

/// A host on IPv6 has a whole /64 to itself.
fn holder(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => IpAddr::V6((address.to_bits() >> 64 << 64).into()),
        other => other,
    }
}

async fn accept_all(listener: TcpListener, tls: Option<TlsAcceptor>, app: Arc<App>) {
    let router = app.router();
    loop {
        let (tcp, from) = match listener.accept().await {
            Ok(accepted) => accepted,
            Err(error) => {
                tracing::error!("cannot accept an HTTP connection: {error}");
                tokio::time::sleep(Duration::from_millis(500)).await;
                continue;
            }
        };
        app.forget_strangers();
        let (peer, most) =
            (holder(from.ip()), if is_loopback(from.ip()) { usize::MAX } else { CONNECTIONS_EACH });
        let Some(place) = app.connections.take(peer, most) else {
            app.turned_away.inc();
            continue;
        };
        let (tls, router) = (tls.clone(), router.clone());
        tokio::spawn(async move {
            let _place = place;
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
    socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(STALL / 2).with_interval(STALL / 6))?;
    socket.set_tcp_user_timeout(Some(STALL))?;
    let Some(tls) = tls else { return serve(tcp, router, peer).await };
    let handshake = async {
        let mut first = [0];
        tcp.peek(&mut first).await?;
        if first[0].is_ascii_uppercase() {
            tcp.write_all(b"HTTP/1.1 400 Bad Request\r\ncontent-length: 35\r\n\r\nThis port takes only https:// URLs\n").await?;
            tcp.shutdown().await?;
            // To close with the request unread would reset the connection, and lose the answer.
            tokio::io::copy(&mut tcp, &mut tokio::io::sink()).await?;
            return Err(io::ErrorKind::InvalidData.into());
        }
        tls.accept(tcp).await
    };
    serve(timeout(HEAD_TIME, handshake).await??, router, peer).await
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
    builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME).max_buf_size(HEAD);
    builder.serve_connection(TokioIo::new(stream), service).await.map_err(io::Error::other)
}
