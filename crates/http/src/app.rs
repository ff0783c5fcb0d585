//! The state that all requests share: the master, the limits and the metrics.

use std::net::IpAddr;
use std::sync::Arc;

use governor::{DefaultKeyedRateLimiter, RateLimiter};
use prometheus::{IntCounter, IntCounterVec, IntGauge, Opts, Registry};

use crate::Master;
use crate::limits::{ANONYMOUS_RATE, MAX_WAITS, TOKEN_RATE};
use crate::permits::Permits;

/// Once the rate limiter for requests without a token knows more addresses than this, it drops the
/// idle ones.
const MAX_ANONYMOUS_ADDRESSES: usize = 4096;

pub struct App {
    pub master: Arc<dyn Master>,
    pub is_on_loopback: bool,
    pub connections: Permits<IpAddr>,
    /// The permits for streams and long polls, by the token's name.
    pub waits: Permits<String>,
    /// The request rates, by the token's name.
    pub token_rates: DefaultKeyedRateLimiter<String>,
    /// The rates of requests without a valid token, by address.
    pub anonymous_rates: DefaultKeyedRateLimiter<IpAddr>,
    pub registry: Registry,
    pub responses: IntCounterVec,
    pub refused_connections: IntCounter,
    pub open_connections: IntGauge,
    pub open_waits: IntGauge,
}

impl App {
    pub fn new(
        master: Arc<dyn Master>,
        registry: Registry,
        connections: usize,
        is_on_loopback: bool,
    ) -> prometheus::Result<Self> {
        let responses = Opts::new("http_responses_total", "HTTP responses, by route and status.");
        let app = Self {
            master,
            is_on_loopback,
            connections: Permits::new(connections),
            waits: Permits::new(MAX_WAITS),
            token_rates: RateLimiter::keyed(TOKEN_RATE),
            anonymous_rates: RateLimiter::keyed(ANONYMOUS_RATE),
            registry,
            responses: IntCounterVec::new(responses, &["route", "code"])?,
            refused_connections: IntCounter::new(
                "http_connections_refused_total",
                "HTTP connections that were past a limit.",
            )?,
            open_connections: IntGauge::new("http_connections", "HTTP connections that are open.")?,
            open_waits: IntGauge::new(
                "http_streams",
                "Streams, and requests that wait for a job.",
            )?,
        };
        app.registry.register(Box::new(app.responses.clone()))?;
        app.registry.register(Box::new(app.refused_connections.clone()))?;
        app.registry.register(Box::new(app.open_connections.clone()))?;
        app.registry.register(Box::new(app.open_waits.clone()))?;
        Ok(app)
    }

    pub fn prune_anonymous_rates(&self) {
        if self.anonymous_rates.len() > MAX_ANONYMOUS_ADDRESSES {
            self.anonymous_rates.retain_recent();
        }
    }
}
