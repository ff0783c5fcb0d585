//! The HTTP server's access to the master: a client transport for each token, and a health check.

use std::sync::Arc;
use std::time::Duration;

use brine_messages::duration::now_ms;
use brine_messages::v1::error::Kind;
use brine_messages::v1::{ApiToken, Event, reply, request};
use brine_proto::client::Transport;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream, StreamExt};
use prost::Message;
use tokio::sync::{oneshot, watch};
use tokio::time::timeout;

use super::{Backend, control};
use crate::auth::access::Caller;
use crate::auth::api_tokens::{self, TokenIndex};
use crate::channels::hub::{Hub, Subscription};
use crate::channels::input::{Input, MAX_INPUTS};
use crate::metrics::Metrics;
use crate::request_error::{error_reply, unanswered};

/// If the engine takes longer than this to answer, the master is not ready.
const CHECK: Duration = Duration::from_secs(3);
/// A token's expiry is checked at least this often, as timers do not follow a wall clock that is
/// set.
const RECHECK_CLOCK_MS: u64 = 60_000;

#[derive(Clone)]
pub struct Gateway {
    pub backend: Arc<Backend>,
    pub hub: Arc<Hub>,
    pub token_index: watch::Receiver<TokenIndex>,
    pub metrics: Arc<Metrics>,
}

impl brine_http::Master for Gateway {
    fn sign_in(&self, secret: &str) -> Option<(ApiToken, Arc<dyn Transport>)> {
        let hash = api_tokens::hash(secret);
        let token = self.token_index.borrow().get(&hash)?.0.clone();
        Some((token, Arc::new(TokenTransport { gateway: self.clone(), hash })))
    }

    fn check(&self, sets_gauges: bool) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async move {
            let (reply, answer) = oneshot::channel();
            let engine = &self.backend.engine;
            let waiting = MAX_INPUTS - engine.capacity();
            self.metrics.queues.with_label_values(&["engine"]).set(waiting as i64);
            let check = async {
                engine.send(Input::Check { sets_gauges, reply }).await.ok()?;
                answer.await.ok()
            };
            let fault = (timeout(CHECK, check).await.ok().flatten())
                .unwrap_or_else(|| Some("the engine does not answer".into()));
            self.metrics.ready.set(fault.is_none().into());
            fault.map_or(Ok(()), Err)
        })
    }
}

/// The transport for one token. The token is looked up for each request and watched during a
/// stream, so that access ends when the token does.
#[derive(Clone)]
struct TokenTransport {
    gateway: Gateway,
    hash: String,
}

impl TokenTransport {
    /// The token's caller and the milliseconds until it expires. `None` once it is revoked or has
    /// expired.
    fn caller(&self) -> Option<(Caller, u64)> {
        let token_index = self.gateway.token_index.borrow();
        let (token, caller) = token_index.get(&self.hash)?;
        let left_ms = token.expires_at_ms.saturating_sub(now_ms());
        (left_ms > 0).then(|| (caller.clone(), left_ms))
    }

    async fn until_token_ends(self) {
        let mut token_index = self.gateway.token_index.clone();
        while let Some((_, left_ms)) = self.caller() {
            let wait = Duration::from_millis(left_ms.min(RECHECK_CLOCK_MS));
            if let Ok(Err(_)) = timeout(wait, token_index.changed()).await {
                return std::future::pending().await;
            }
        }
    }
}

impl Transport for TokenTransport {
    fn request(&self, body: request::Body) -> BoxFuture<'_, reply::Body> {
        let refusal = |why: &str| error_reply(Kind::NotAllowed, format!("not allowed: {why}"));
        Box::pin(async move {
            let (reply, answer) = oneshot::channel();
            match self.caller() {
                None => return refusal("the token has expired, or was revoked"),
                Some((caller, _)) if caller.may_request(&body) => {
                    control::forward(caller, body, reply, &self.gateway.backend).await
                }
                Some((caller, _)) if caller.sees_all() => return refusal("the token is read-only"),
                Some(_) => return refusal("this needs a token with full access"),
            }
            answer.await.unwrap_or_else(|_| unanswered().into_reply())
        })
    }

    fn subscribe(&self, topic_prefix: &str) -> (u64, BoxStream<'static, (String, Event)>) {
        let (head, subscription) = Subscription::to(self.gateway.hub.clone(), topic_prefix);
        // Only a replay can tell which events a guest may see. So a guest gets each event without
        // its body, as a hint to read the stored ones.
        let sees_all = self.caller().is_some_and(|(caller, _)| caller.sees_all());
        let events = stream::unfold(subscription, move |mut subscription| async move {
            loop {
                let [topic, event] = subscription.next(true).await?;
                let mut event = Event::decode(event).ok()?;
                event.body.take_if(|_| !sees_all);
                if sees_all || event.sequence > 0 {
                    return Some(((String::from_utf8_lossy(&topic).into(), event), subscription));
                }
            }
        });
        (head, events.take_until(self.clone().until_token_ends()).boxed())
    }
}
