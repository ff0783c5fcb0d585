//! A web server on loopback that counts its requests.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use rustls::pki_types::PrivateKeyDer;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub struct WebServer {
    pub url: String,
    /// For each path, its body and how often it was requested.
    pages: Arc<Mutex<HashMap<String, (String, usize)>>>,
}

/// Makes a self-signed certificate for `host`. Returns it in PEM, with a function that wraps an
/// accepted connection in TLS with it.
pub fn self_signed(
    host: &str,
) -> (String, impl Fn(TcpStream) -> StreamOwned<ServerConnection, TcpStream> + use<>) {
    let made = rcgen::generate_simple_self_signed([host.into()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(made.signing_key.serialize_der().into());
    #[expect(deprecated, reason = "rustls marks ring for its lack of post-quantum key exchange")]
    let provider = rustls::crypto::ring::default_provider();
    let config = ServerConfig::builder_with_provider(Arc::new(provider));
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = Arc::new(config.with_single_cert(vec![made.cert.der().clone()], key).unwrap());
    let wrap =
        move |stream| StreamOwned::new(ServerConnection::new(config.clone()).unwrap(), stream);
    (made.cert.pem(), wrap)
}

impl WebServer {
    pub fn start() -> Self {
        Self::listen("http", |stream| stream)
    }

    /// Serves HTTPS with a self-signed certificate.
    pub fn with_unknown_certificate() -> Self {
        let (_, wrap) = self_signed("127.0.0.1");
        Self::listen("https", wrap)
    }

    fn listen<S: Read + Write>(
        scheme: &str,
        wrap: impl Fn(TcpStream) -> S + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("{scheme}://{}", listener.local_addr().unwrap());
        let server = Self { url, pages: Arc::default() };
        let pages = server.pages.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten().map(wrap) {
                let head: Vec<String> = BufReader::new(&mut stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty())
                    .collect();
                let mut pages = pages.lock().unwrap();
                let page = head.first().and_then(|line| pages.get_mut(line.split(' ').nth(1)?));
                let (status, body) = page.map_or((404, ""), |(body, count)| {
                    *count += 1;
                    (200, &**body)
                });
                let _ = write!(
                    stream,
                    "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
                    body.len()
                );
            }
        });
        server
    }

    pub fn serve(&self, path: &str, body: &str) {
        self.pages.lock().unwrap().insert(path.into(), (body.into(), 0));
    }

    pub fn requests(&self, path: &str) -> usize {
        self.pages.lock().unwrap()[path].1
    }
}
