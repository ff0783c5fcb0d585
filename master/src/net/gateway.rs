//! What the HTTP server has of the master: a client's way in for each token, and its health.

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

use super::events::Subscription;
use super::{Backend, Hub, control};
use crate::access::Caller;
use crate::api_tokens::{self, Holders};
use crate::engine::{self, Input, error_reply};
use crate::metrics::Metrics;

/// An engine that takes longer to answer is not ready.
const CHECK: Duration = Duration::from_secs(3);
/// Timers do not follow a clock that is set.
const LOOK_AT_CLOCK_MS: u64 = 60_000;

#[derive(Clone)]
pub struct Gateway {
    pub backend: Arc<Backend>,
    pub hub: Arc<Hub>,
    pub holders: watch::Receiver<Holders>,
    pub metrics: Arc<Metrics>,
}

impl brine_http::Master for Gateway {
    fn sign_in(&self, secret: &str) -> Option<(ApiToken, Arc<dyn Transport>)> {
        let hash = api_tokens::hash(secret);
        let token = self.holders.borrow().get(&hash)?.0.clone();
        Some((token, Arc::new(Holder { gateway: self.clone(), hash })))
    }

    fn check(&self, sets_gauges: bool) -> BoxFuture<'_, Result<(), String>> {
        Box::pin(async move {
            let ((reply, answer), engine) = (oneshot::channel(), &self.backend.engine);
            let waiting = engine::BATCH - engine.capacity();
            self.metrics.queues.with_label_values(&["engine"]).set(waiting as i64);
            let ask = async {
                engine.send(Input::Check { sets_gauges, reply }).await.ok()?;
                answer.await.ok()
            };
            let fault = (timeout(CHECK, ask).await.ok().flatten())
                .unwrap_or_else(|| Some("the engine does not answer".into()));
            self.metrics.ready.set(fault.is_none().into());
            fault.map_or(Ok(()), Err)
        })
    }
}

/// Its token is looked up for each request, so a wait or a stream does not outlast it.
#[derive(Clone)]
struct Holder {
    gateway: Gateway,
    hash: String,
}

impl Holder {
    /// With the time that its token has left.
    fn caller(&self) -> Option<(Caller, u64)> {
        let holders = self.gateway.holders.borrow();
        let (token, caller) = holders.get(&self.hash)?;
        let left_ms = token.expires_at_ms.saturating_sub(now_ms());
        (left_ms > 0).then(|| (caller.clone(), left_ms))
    }

    async fn until_void(self) {
        let mut holders = self.gateway.holders.clone();
        while let Some((_, left_ms)) = self.caller() {
            let wait = Duration::from_millis(left_ms.min(LOOK_AT_CLOCK_MS));
            if let Ok(Err(_)) = timeout(wait, holders.changed()).await {
                return std::future::pending().await;
            }
        }
    }
}

impl Transport for Holder {
    fn request(&self, body: request::Body) -> BoxFuture<'_, reply::Body> {
        let refusal = |why: &str| error_reply(Kind::NotAllowed, format!("not allowed: {why}"));
        Box::pin(async move {
            let (reply, answer) = oneshot::channel();
            match self.caller() {
                None => return refusal("the token has expired, or was revoked"),
                Some((caller, _)) if caller.may_ask(&body) => {
                    control::pass_on(caller, body, reply, &self.gateway.backend).await
                }
                Some((caller, _)) if caller.sees_all() => return refusal("the token is read-only"),
                Some(_) => return refusal("this needs a token with full access"),
            }
            answer.await.unwrap_or_else(|_| control::unanswered())
        })
    }

    fn subscribe(&self, topic_prefix: &str) -> (u64, BoxStream<'static, (String, Event)>) {
        let (head, subscription) = Subscription::to(self.gateway.hub.clone(), topic_prefix);
        // Only the engine can tell which events are for a guest.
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
        (head, events.take_until(self.clone().until_void()).boxed())
    }
}
