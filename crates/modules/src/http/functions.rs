//! The function `http.query`.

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
    /// The URL, which starts with `http://` or `https://`. Redirects, and `http_proxy`,
    /// `https_proxy` and `no_proxy` in `job_env`, work as in curl.
    url: String,
    /// The HTTP method, such as `POST`. Default `GET`.
    method: Option<String>,
    /// A map of parameters to add to the URL's query. They are percent-encoded.
    #[serde(default)]
    params: TextMap,
    /// The request's body, which is sent as it is. Default: none.
    data: Option<String>,
    /// A map of request headers to send.
    #[serde(default)]
    header_dict: TextMap,
    /// The user name for HTTP basic authentication. Default: no authentication.
    username: Option<String>,
    /// The password for basic authentication, which is used only with `username`. Default: empty.
    password: Option<String>,
    /// Also return the response's status code, as `status`. Default false.
    #[serde(default)]
    status: bool,
    /// Also return the response's headers, as the map `headers`. Default false.
    #[serde(default)]
    headers: bool,
    /// Also return the response's body as `text`. Default false.
    #[serde(default)]
    text: bool,
    /// Parse the response's body as JSON, and also return that as `dict`. The run fails if it is
    /// not JSON. Default false.
    #[serde(default)]
    decode: bool,
    /// Verify the server's certificate against the certificates that the host trusts. Default true.
    verify_ssl: Option<bool>,
    /// The path of a PEM file on the minion, with certificates to trust instead of the host's.
    ca_bundle: Option<String>,
    /// The time allowed for the whole exchange, in seconds or with a unit (`2m`). Default 60
    /// seconds.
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

    /// The return value, in Salt's shape.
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

/// A header's name in the form that Salt returns, such as `Content-Type`.
fn capitalised(header: &str) -> String {
    let words = header.split('-').map(|word| word.split_at(word.len().min(1)));
    words.map(|(first, rest)| first.to_uppercase() + rest).collect::<Vec<_>>().join("-")
}
