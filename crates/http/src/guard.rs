//! The middleware around every request. It checks the token and the rate, counts the response, and
//! adds the security headers for browsers.
//!
//! A token is taken only from a header, a body or a query, which the client itself has to set.
//! There is no cookie, so another site cannot forge a request with the user's rights.

use std::net::IpAddr;
use std::sync::Arc;

use axum::Extension;
use axum::extract::{MatchedPath, Request, State};
use axum::http::HeaderValue;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::app::App;
use crate::error::{Code, Error, Result};
use crate::session::{self, Session};

/// The client's address, by which its connections and requests are counted.
#[derive(Clone, Copy)]
pub struct Peer(pub IpAddr);

/// The content security policy: no script or style but the dashboard's own files, and no way to
/// turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(&str, &str); 7] = [
    ("content-security-policy", POLICY),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cache-control", "no-store"),
];

/// Applies the rate limits, and attaches a [`Session`] to a request that has a valid token.
fn admit(app: &Arc<App>, peer: IpAddr, request: &mut Request) -> Result<()> {
    match session::secret(request.headers()).map(|secret| Session::open(app, secret)) {
        Some(Ok(session)) => drop(request.extensions_mut().insert(session)),
        Some(Err(error)) if error.code == Code::TooMany => return Err(error),
        // The health check has no rate limit. Otherwise anyone behind the same proxy as the checker
        // could use the limit up, and so have the master restarted.
        _ if request.uri().path() == "/healthz" => {}
        _ => app.anonymous_rates.check_key(&peer).map_err(|_| {
            Error::new(
                Code::TooMany,
                "too many requests without a token have come from this address: wait a second",
            )
        })?,
    }
    Ok(())
}

pub async fn around(
    State(app): State<Arc<App>>,
    Extension(Peer(peer)): Extension<Peer>,
    mut request: Request,
    next: Next,
) -> Response {
    // Log and count the route's pattern, never the path or the query, which may hold a token.
    let route = request.extensions().get::<MatchedPath>().cloned();
    let route = route.as_ref().map_or("other", MatchedPath::as_str);
    let admitted = admit(&app, peer, &mut request);
    let user = request.extensions().get::<Session>().map(|session| session.token.name.clone());
    let mut response = match admitted {
        Ok(()) => next.run(request).await,
        Err(error) => error.into_response(),
    };
    let status = response.status();
    tracing::debug!(%peer, user, route, status = status.as_u16(), "an HTTP request");
    app.responses.with_label_values(&[route, status.as_str()]).inc();
    for (name, value) in HEADERS {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
