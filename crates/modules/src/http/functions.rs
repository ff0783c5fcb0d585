//! `http.query`

use std::time::Duration;

use brine_exec::{Failure, web};
use brine_messages::limits::RETURN_VALUE;
use brine_module_api::types::{Seconds, TextMap};
use brine_module_api::{Prepared, in_worker};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value as Json, json};
use ureq::{Body, http};

const TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Deserialize, JsonSchema)]
pub struct Query {
    /// It starts with `http://` or `https://`. Redirects, and `http_proxy`, `https_proxy` and `no_proxy` in `job_env`, work as in curl.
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
    if !["http://", "https://"].iter().any(|start| query.url.to_lowercase().starts_with(start)) {
        return Err("The URL must start with http:// or https://.".into());
    }
    let request = query
        .request()
        .map_err(|error| format!("The URL, the method or a header is wrong: {error}."))?;
    in_worker(move |_| {
        let client = web::Client {
            ca_bundle: query.ca_bundle.as_deref(),
            verifies: query.verify_ssl != Some(false),
            timeout: Some(query.timeout.as_ref().map_or(TIMEOUT, |timeout| timeout.0)),
        };
        let response = client.send(request, query.data.as_deref());
        let failed = |error: String| Failure {
            value: Some(json!({"error": error.to_string()})),
            ..format!("The request has failed: {error}.").into()
        };
        let mut response = response.map_err(failed)?;
        let bytes = response
            .body_mut()
            .with_config()
            .limit(RETURN_VALUE as u64)
            .read_to_vec()
            .map_err(|error| failed(error.to_string()))?;
        query.report(&response, String::from_utf8_lossy(&bytes).into())
    })
}

impl Query {
    fn request(&self) -> Result<http::Request<()>, http::Error> {
        let mut url = web::escape(self.url.as_bytes());
        for (name, value) in &self.params.0 {
            url += if url.contains('?') { "&" } else { "?" };
            url += &[name, value]
                .map(|part| utf8_percent_encode(part, NON_ALPHANUMERIC).to_string())
                .join("=");
        }
        let method = self.method.as_deref().unwrap_or("GET").to_uppercase();
        let mut request = http::Request::builder().method(method.as_str()).uri(url);
        if let Some(user) = &self.username {
            let password = self.password.as_deref().unwrap_or_default();
            request = request.header("Authorization", web::basic(format!("{user}:{password}")));
        }
        self.header_dict
            .0
            .iter()
            .fold(request, |request, (name, value)| request.header(name, value))
            .body(())
    }

    fn report(&self, response: &http::Response<Body>, body: String) -> brine_exec::Result<Json> {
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
