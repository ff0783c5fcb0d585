//! `http.query`

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use brine_proto::limits::RETURN_VALUE;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};
use ureq::config::ConfigBuilder;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::AgentScope;
use ureq::{Agent, AsSendBody, Body, http};

use super::types::{Seconds, TextMap};
use super::{Prepared, in_worker};
use crate::worker::{self, Failure};

const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Deserialize, JsonSchema)]
pub struct Query {
    /// It starts with `http://` or `https://`. `http_proxy`, `https_proxy` and `no_proxy` in `job_env` are heeded.
    url: String,
    /// Default `GET`.
    method: Option<String>,
    /// A map to add to the URL's query.
    #[serde(default)]
    params: TextMap,
    /// The request's body, as it is.
    data: Option<String>,
    /// A map of headers to send.
    #[serde(default)]
    header_dict: TextMap,
    /// For basic authentication.
    username: Option<String>,
    /// Goes with `username`.
    password: Option<String>,
    /// Return `status` too.
    #[serde(default)]
    status: bool,
    /// Return `headers` too.
    #[serde(default)]
    headers: bool,
    /// Return the body as `text` too.
    #[serde(default)]
    text: bool,
    /// Read the body as JSON, and return that as `dict` too.
    #[serde(default)]
    decode: bool,
    /// Check the server's certificate against the host's own. Default true.
    verify_ssl: Option<bool>,
    /// A PEM file on the minion with the certificates to trust in their place.
    ca_bundle: Option<String>,
    /// For the whole exchange. Default 60 s.
    timeout: Option<Seconds>,
}

pub fn query(query: Query) -> Result<Prepared, String> {
    let request = query
        .request()
        .map_err(|error| format!("The URL, the method or a header is wrong: {error}."))?;
    if !matches!(request.uri().scheme_str(), Some("http" | "https")) {
        return Err("The URL must start with http:// or https://.".into());
    }
    in_worker(move |_| {
        let response = match &query.data {
            Some(data) => query.send(request.map(|()| data.as_str())),
            None => query.send(request),
        };
        let failed = |error: ureq::Error| Failure {
            value: Some(json!({"error": error.to_string()})),
            ..format!("The request has failed: {error}.").into()
        };
        let mut response = response.map_err(failed)?;
        let bytes = response
            .body_mut()
            .with_config()
            .limit(RETURN_VALUE as u64)
            .read_to_vec()
            .map_err(failed)?;
        query.report(&response, String::from_utf8_lossy(&bytes).into())
    })
}

/// For an agent that trusts the host's certificates, or those of a PEM file.
pub fn settings(
    ca_bundle: Option<&str>,
    verifies: bool,
) -> Result<ConfigBuilder<AgentScope>, ureq::Error> {
    let trusted = match ca_bundle {
        Some(file) => rustls_native_certs::load_certs_from_paths(Some(file.as_ref()), None),
        None => rustls_native_certs::load_native_certs(),
    };
    if let (Some(_), Some(error)) = (ca_bundle, trusted.errors.first()) {
        return Err(std::io::Error::other(error.to_string()).into());
    }
    let trusted: Vec<Certificate> =
        trusted.certs.iter().map(|der| Certificate::from_der(der).to_owned()).collect();
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(brine_proto::tls::provider())
        .root_certs(RootCerts::new_with_certs(&trusted))
        .disable_verification(!verifies);
    Ok(Agent::config_builder()
        .tls_config(tls.build())
        .user_agent(format!("Brine/{}", brine_proto::VERSION)))
}

impl Query {
    fn request(&self) -> Result<http::Request<()>, http::Error> {
        let mut url = self.url.clone();
        for (name, value) in &self.params.0 {
            url += if url.contains('?') { "&" } else { "?" };
            url += &[name, value]
                .map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC).to_string())
                .join("=");
        }
        let method = self.method.as_deref().unwrap_or("GET").to_uppercase();
        let mut request = http::Request::builder().method(method.as_str()).uri(url);
        if let Some(user) = &self.username {
            let pair = format!("{user}:{}", self.password.as_deref().unwrap_or_default());
            request =
                request.header("Authorization", format!("Basic {}", BASE64_STANDARD.encode(pair)));
        }
        self.header_dict
            .0
            .iter()
            .fold(request, |request, (name, value)| request.header(name, value))
            .body(())
    }

    fn send(
        &self,
        request: http::Request<impl AsSendBody>,
    ) -> Result<http::Response<Body>, ureq::Error> {
        let config = settings(self.ca_bundle.as_deref(), self.verify_ssl != Some(false))?
            .http_status_as_error(false)
            .allow_non_standard_methods(true)
            .timeout_global(Some(self.timeout.as_ref().map_or(TIMEOUT, |timeout| timeout.0)));
        Agent::new_with_config(config.build()).run(request)
    }

    fn report(&self, response: &http::Response<Body>, body: String) -> worker::Result<Json> {
        let code = response.status().as_u16();
        if code >= 400 {
            let error = format!(
                "HTTP {code}: {}",
                response.status().canonical_reason().unwrap_or_default()
            );
            let reason = format!("The server has answered with {error}.");
            return Err(Failure {
                value: Some(json!({"status": code, "error": error, "body": body})),
                ..reason.into()
            });
        }
        let mut result = json!({"body": body});
        if self.status {
            result["status"] = code.into();
        }
        if self.headers {
            let headers = response.headers().iter();
            let pairs = headers.map(|(name, value)| {
                (capitalised(name.as_str()), String::from_utf8_lossy(value.as_bytes()).into())
            });
            result["headers"] = Map::from_iter(pairs).into();
        }
        if self.text {
            result["text"] = body.as_str().into();
        }
        match self.decode.then(|| serde_json::from_str(&body)) {
            Some(Ok(decoded)) => result["dict"] = decoded,
            Some(Err(error)) => {
                return Err(Failure {
                    value: Some(result),
                    ..format!("The body is not JSON: {error}.").into()
                });
            }
            None => {}
        }
        Ok(result)
    }
}

/// For example `Content-Type`.
fn capitalised(header: &str) -> String {
    let words = header.split('-').map(|word| word.split_at(word.len().min(1)));
    words.map(|(first, rest)| first.to_uppercase() + rest).collect::<Vec<_>>().join("-")
}
