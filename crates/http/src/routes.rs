//! Joins all routes into one router, under the middleware of `guard`.

use std::sync::Arc;

use axum::{Router, middleware};

use crate::app::App;
use crate::error::{Code, Error};
use crate::{api, dashboard, guard, probes, salt};

pub fn router(app: &Arc<App>) -> Router {
    let no_route = "there is no such route: /api/v1/openapi.json lists them";
    let no_method = "this route does not take that method: the Allow header has those that it does";
    api::router(probes::router())
        .merge(salt::router())
        .merge(dashboard::router())
        .fallback(async move || Error::new(Code::NotFound, no_route))
        .method_not_allowed_fallback(async move || Error::new(Code::WrongMethod, no_method))
        .layer(middleware::from_fn_with_state(app.clone(), guard::around))
        .with_state(app.clone())
}
