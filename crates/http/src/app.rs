//! What all requests share, and the routes.

use std::net::IpAddr;
use std::sync::Arc;

use axum::{Router, middleware};
use governor::{DefaultKeyedRateLimiter, RateLimiter};
use prometheus::{IntCounter, IntCounterVec, IntGauge, Opts, Registry};

use crate::error::{Code, Error};
use crate::limits::{Places, STRANGERS_RATE, TOKEN_RATE, WAITS};
use crate::{Master, api, dashboard, guard, probes, salt};

/// Addresses whose rates are remembered before those that are idle are dropped.
const STRANGERS_KEPT: usize = 4096;

pub struct App {
    pub master: Arc<dyn Master>,
    pub is_on_loopback: bool,
    pub connections: Places<IpAddr>,
    /// By the token's name, here and for the next.
    pub waits: Places<String>,
    pub token_rates: DefaultKeyedRateLimiter<String>,
    pub stranger_rates: DefaultKeyedRateLimiter<IpAddr>,
    pub registry: Registry,
    pub responses: IntCounterVec,
    pub turned_away: IntCounter,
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
            connections: Places::new(connections),
            waits: Places::new(WAITS),
            token_rates: RateLimiter::keyed(TOKEN_RATE),
            stranger_rates: RateLimiter::keyed(STRANGERS_RATE),
            registry,
            responses: IntCounterVec::new(responses, &["route", "code"])?,
            turned_away: IntCounter::new(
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
        app.registry.register(Box::new(app.turned_away.clone()))?;
        app.registry.register(Box::new(app.open_connections.clone()))?;
        app.registry.register(Box::new(app.open_waits.clone()))?;
        Ok(app)
    }

    pub fn forget_strangers(&self) {
        if self.stranger_rates.len() > STRANGERS_KEPT {
            self.stranger_rates.retain_recent();
        }
    }

    pub fn router(self: &Arc<Self>) -> Router {
        let no_route = "there is no such route: /api/v1/openapi.json lists them";
        let no_method =
            "this route does not take that method: the Allow header has those that it does";
        api::router(probes::router())
            .merge(salt::router())
            .merge(dashboard::router())
            .fallback(async move || Error::new(Code::NotFound, no_route))
            .method_not_allowed_fallback(async move || Error::new(Code::WrongMethod, no_method))
            .layer(middleware::from_fn_with_state(self.clone(), guard::around))
            .with_state(self.clone())
    }
}
