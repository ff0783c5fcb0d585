//! Responses that are sent as they are read.

use axum::body::{Body, Bytes};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt};

use crate::limits::Place;

pub const EVENTS: &str = "text/event-stream";

/// An error breaks the connection off, so that the client can tell it from the end.
pub fn respond<B: Into<Bytes> + 'static>(
    media_type: &'static str,
    place: Place<String>,
    parts: impl Stream<Item = Result<B, brine_proto::client::ClientError>> + Send + 'static,
) -> Response {
    let parts = parts.map(move |part| {
        let _held = &place;
        part
    });
    // The second keeps nginx from holding the stream back.
    ([(CONTENT_TYPE.as_str(), media_type), ("x-accel-buffering", "no")], Body::from_stream(parts))
        .into_response()
}
