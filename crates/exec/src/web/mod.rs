//! The HTTP client for `http.query`, and for states whose `source` is a URL.
//!
//! Proxies and redirects work as in `curl -L`, since that is what operators test a URL with. This
//! module follows redirects itself, because each hop may need a different proxy.

mod proxy;

use std::io::Read;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use oxiri::IriRef;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use ureq::http::header::{AUTHORIZATION, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, HOST, LOCATION};
use ureq::http::{HeaderValue, Method, Request, Response, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::{Agent, Body};

pub use proxy::ignore_proxies_on_thread;

/// If the caller sets no timeout: how long to wait for a connection, and then for the response's
/// headers. The run's deadline bounds the rest.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REDIRECTS: usize = 50;
/// Characters that servers and users leave in URLs, and that a request line may not have.
const UNSAFE: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'<').add(b'>').add(b'`');

pub struct Client<'a> {
    /// A PEM file with the certificates to trust, in place of the host's.
    pub ca_bundle: Option<&'a str>,
    /// Whether the server's certificate is checked.
    pub verifies: bool,
    /// The time limit for the whole exchange, with all redirects and the last body.
    pub timeout: Option<Duration>,
}

/// The body at a URL. Any status but a success is an error.
pub fn download(url: &str, verifies: bool) -> Result<impl Read + use<>, String> {
    let request = Request::get(escape(url.as_bytes())).body(()).map_err(error_text)?;
    let response = Client { ca_bundle: None, verifies, timeout: None }.send(request, None)?;
    match response.status() {
        status if status.is_success() => Ok(response.into_body().into_reader()),
        status => Err(format!("the server has answered with HTTP {status}")),
    }
}

/// The value of an `Authorization` header, from `USER:PASSWORD`.
pub fn basic(credentials: impl AsRef<[u8]>) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(credentials))
}

/// Drops a fragment, and escapes spaces and bytes beyond ASCII. In a query, a space becomes `+`.
pub fn escape(url: &[u8]) -> String {
    let url = url.split(|byte| *byte == b'#').next().unwrap_or_default();
    let (path, query) =
        url.split_at(url.iter().position(|byte| *byte == b'?').unwrap_or(url.len()));
    let query: Vec<u8> =
        query.iter().map(|byte| if *byte == b' ' { b'+' } else { *byte }).collect();
    format!("{}{}", percent_encode(path, UNSAFE), percent_encode(&query, UNSAFE))
}

fn error_text(error: impl ToString) -> String {
    error.to_string()
}

/// The scheme (true for HTTPS), host and port. Credentials go only to the origin they were given
/// for.
fn origin(url: &Uri) -> (bool, String, u16) {
    let is_tls = url.scheme_str() == Some("https");
    let port = url.port_u16().unwrap_or(if is_tls { 443 } else { 80 });
    (is_tls, url.host().unwrap_or_default().to_lowercase(), port)
}

/// Moves a user and a password from the URL to an `Authorization` header. A header that is set
/// already wins.
fn move_credentials(request: &mut Request<()>) -> Result<(), String> {
    let url = request.uri().to_string();
    let authority = request.uri().authority().map_or("", |authority| authority.as_str());
    let Some((credentials, _)) = authority.rsplit_once('@') else { return Ok(()) };
    let colon = if credentials.contains(':') { "" } else { ":" };
    let decoded: Vec<u8> = percent_decode_str(&format!("{credentials}{colon}")).collect();
    *request.uri_mut() =
        url.replacen(&format!("{credentials}@"), "", 1).parse().map_err(error_text)?;
    let header = HeaderValue::try_from(basic(decoded)).map_err(error_text)?;
    request.headers_mut().entry(AUTHORIZATION).or_insert(header);
    Ok(())
}

/// The URL to which a response redirects, if it is a redirect.
fn location(from: &Uri, response: &Response<Body>) -> Result<Option<Uri>, String> {
    let header = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
    let Some(header) = header.filter(|header| !header.is_empty()) else { return Ok(None) };
    let reference = IriRef::parse_unchecked(escape(header.as_bytes()));
    let url = IriRef::parse_unchecked(from.to_string()).resolve_unchecked(&reference);
    match url.as_str().parse::<Uri>() {
        Ok(url) if matches!(url.scheme_str(), Some("http" | "https")) => Ok(Some(url)),
        _ => Err("the server redirects to something that is not an http or https URL".into()),
    }
}

impl Client<'_> {
    /// Returns the response at the end of the redirects, whatever its status.
    pub fn send(
        &self,
        mut first: Request<()>,
        mut body: Option<&str>,
    ) -> Result<Response<Body>, String> {
        let deadline = self.timeout.map(|timeout| Instant::now() + timeout);
        let tls = self.tls()?;
        move_credentials(&mut first)?;
        let mut request = first.clone();
        for _ in 0..=MAX_REDIRECTS {
            let agent = agent(request.uri(), tls.clone(), deadline)?;
            let response = match body {
                Some(body) => agent.run(request.clone().map(|()| body)),
                None => agent.run(request.clone()),
            };
            let response = response.map_err(error_text)?;
            let Some(next) = location(request.uri(), &response)? else { return Ok(response) };

            let becomes_get = match response.status().as_u16() {
                301 | 302 => request.method() == Method::POST,
                303 => request.method() != Method::HEAD,
                _ => false,
            };
            if becomes_get {
                body = None;
                *request.method_mut() = Method::GET;
                first.headers_mut().remove(CONTENT_LENGTH);
                first.headers_mut().remove(CONTENT_TYPE);
            }
            // A redirect's URL may have had credentials of its own, for its own origin.
            let credentials = request.headers().get(AUTHORIZATION).cloned();
            let credentials = credentials.filter(|_| origin(&next) == origin(request.uri()));
            *request.headers_mut() = first.headers().clone();
            if origin(&next) != origin(first.uri()) {
                for name in [AUTHORIZATION, COOKIE, HOST] {
                    request.headers_mut().remove(name);
                }
            }
            if let Some(credentials) = credentials {
                request.headers_mut().insert(AUTHORIZATION, credentials);
            }
            *request.uri_mut() = next;
            move_credentials(&mut request)?;
        }
        Err(format!("the server has redirected more than {MAX_REDIRECTS} times"))
    }

    fn tls(&self) -> Result<TlsConfig, String> {
        let trusted = match self.ca_bundle {
            Some(file) => rustls_native_certs::load_certs_from_paths(Some(file.as_ref()), None),
            None => rustls_native_certs::load_native_certs(),
        };
        if let (Some(_), Some(error)) = (self.ca_bundle, trusted.errors.first()) {
            return Err(error.to_string());
        }
        let trusted: Vec<Certificate> =
            trusted.certs.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
        Ok(TlsConfig::builder()
            .unversioned_rustls_crypto_provider(brine_transport::tls::provider())
            .root_certs(RootCerts::new_with_certs(&trusted))
            .disable_verification(!self.verifies)
            .build())
    }
}

/// An agent for one request to `url`, with the proxy for that URL.
fn agent(url: &Uri, tls: TlsConfig, deadline: Option<Instant>) -> Result<Agent, String> {
    let default_timeout = deadline.is_none().then_some(DEFAULT_TIMEOUT);
    let config = Agent::config_builder()
        .tls_config(tls)
        .proxy(proxy::choose(url, proxy::variable)?)
        .user_agent(format!("Brine/{}", brine_messages::VERSION))
        .max_redirects(0)
        .http_status_as_error(false)
        .allow_non_standard_methods(true)
        .timeout_connect(default_timeout)
        .timeout_recv_response(default_timeout)
        .timeout_global(deadline.map(|at| at.saturating_duration_since(Instant::now())));
    Ok(config.build().into())
}
