//! Serves the dashboard's files, which are compiled into the binary with no build step.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse, Response};
use axum::routing::get;

macro_rules! files {
    ($($media_type:literal: $($name:literal)*;)*) => {
        [$($((concat!("/ui/", $name), $media_type, include_str!(concat!("../dashboard/", $name))),)*)*]
    };
}

pub fn page() -> Response {
    Html(include_str!("../dashboard/index.html")).into_response()
}

pub fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    let files = files! {
        "image/svg+xml": "icon.svg";
        "text/css; charset=utf-8": "style.css";
        "text/javascript; charset=utf-8":
            "api.js" "arguments.js" "cells.js" "dom.js" "fleet.js" "format.js" "groups.js"
            "history.js" "job.js" "job-search.js" "keys.js" "live.js" "main.js" "minion.js"
            "new-job.js" "output.js" "retry.js" "run.js" "sign-in.js" "states.js";
    };
    files.into_iter().fold(Router::new(), |router, (path, media_type, text)| {
        router.route(path, get(async move || ([(CONTENT_TYPE, media_type)], text)))
    })
}
