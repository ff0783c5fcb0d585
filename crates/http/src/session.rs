//! A request with a valid token, and the clients that act with that token's rights.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use axum::http::{HeaderMap, header};
use brine_messages::duration::{now_ms, show_time};
use brine_messages::limits::MIB;
use brine_messages::v1::{self, ApiToken, Event, reply, request};
use brine_proto::client::{Client, Transport};
use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;

use crate::app::App;
use crate::error::{Code, Error, Result};

use crate::limits::{MAX_RESPONSE, MAX_WAITS, MAX_WAITS_PER_TOKEN};
use crate::permits::Permit;

#[derive(Clone)]
pub struct Session {
    pub token: ApiToken,
    transport: Arc<dyn Transport>,
    app: Arc<App>,
}

impl Session {
    /// Checks a token's secret. This counts as one request against the token's rate limit.
    pub fn open(app: &Arc<App>, secret: &str) -> Result<Self> {
        let unknown = "the token is unknown, or was revoked: `brine token create NAME` on the master makes one";
        let (token, transport) =
            app.master.sign_in(secret.trim()).ok_or_else(|| Error::new(Code::NoToken, unknown))?;
        let ApiToken { name, expires_at_ms, .. } = &token;
        if *expires_at_ms <= now_ms() {
            let at = show_time(*expires_at_ms);
            let message =
                format!("the token expired at {at}: `brine token create {name}` makes a new one");
            return Err(Error::new(Code::NoToken, message));
        }
        if app.token_rates.check_key(name).is_err() {
            return Err(Error::new(
                Code::TooMany,
                format!("{name} has sent too many requests: wait a second"),
            ));
        }
        Ok(Self { token, transport, app: app.clone() })
    }

    /// A client that fails once it has read more from the master than one response may hold.
    pub fn client(&self) -> Client {
        Client::over(Arc::new(Metered { inner: self.transport.clone(), read: AtomicUsize::new(0) }))
    }

    /// A client with no limit on what it reads, for a response that is sent as it is read.
    pub fn streaming_client(&self) -> Client {
        Client::over(self.transport.clone())
    }

    /// Takes one of the token's permits. A stream or a long poll must hold one while it is open.
    pub fn permit(&self) -> Result<Permit<String>> {
        self.app.waits.take(self.token.name.clone(), MAX_WAITS_PER_TOKEN).ok_or_else(|| {
            let limit = format!(
                "a token may have {MAX_WAITS_PER_TOKEN} streams and waits open, and all tokens {MAX_WAITS}"
            );
            Error::new(Code::TooMany, format!("{limit}: close some"))
        })
    }
}

impl FromRequestParts<Arc<App>> for Session {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        match (parts.extensions.remove(), secret(&parts.headers)) {
            (Some(session), _) => Ok(session),
            (None, Some(secret)) => Self::open(app, secret),
            (None, None) => Err(Error::new(
                Code::NoToken,
                "this needs the header `Authorization: Bearer TOKEN`: `brine token create NAME` on the master makes a token",
            )),
        }
    }
}

/// A transport that counts the bytes of the master's replies, and refuses requests past
/// [`MAX_RESPONSE`].
struct Metered {
    inner: Arc<dyn Transport>,
    read: AtomicUsize,
}

impl Transport for Metered {
    fn request(&self, body: request::Body) -> BoxFuture<'_, reply::Body> {
        Box::pin(async move {
            if self.read.load(Relaxed) > MAX_RESPONSE {
                let message = format!(
                    "the answer would be over {} MiB: read it in pages, from /api/v1",
                    MAX_RESPONSE / MIB
                );
                return reply::Body::Error(v1::Error { message, ..Default::default() });
            }
            let reply = self.inner.request(body).await;
            self.read.fetch_add(reply.encoded_len(), Relaxed);
            reply
        })
    }

    fn subscribe(&self, topic_prefix: &str) -> (u64, BoxStream<'static, (String, Event)>) {
        self.inner.subscribe(topic_prefix)
    }
}

/// Finds the token's secret in `Authorization: Bearer`, or in salt-api's `X-Auth-Token`.
pub fn secret(headers: &HeaderMap) -> Option<&str> {
    let bearer = || {
        let (scheme, secret) =
            headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
        scheme.eq_ignore_ascii_case("bearer").then_some(secret)
    };
    bearer().or_else(|| headers.get("x-auth-token")?.to_str().ok())
}
