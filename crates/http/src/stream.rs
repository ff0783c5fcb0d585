//! Responses that are sent as they are read.

use axum::body::{Body, Bytes};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt};

use crate::permits::Permit;

pub const EVENTS: &str = "text/event-stream";

/// A response that streams `parts`, and holds `permit` until it ends. An error breaks the
/// connection, so that the client can tell it from a normal end.
pub fn respond<B: Into<Bytes> + 'static>(
    media_type: &'static str,
    permit: Permit<String>,
    parts: impl Stream<Item = Result<B, brine_proto::client::ClientError>> + Send + 'static,
) -> Response {
    let parts = parts.map(move |part| {
        let _held = &permit;
        part
    });
    // `x-accel-buffering` keeps nginx from buffering the stream.
    ([(CONTENT_TYPE.as_str(), media_type), ("x-accel-buffering", "no")], Body::from_stream(parts))
        .into_response()
}
