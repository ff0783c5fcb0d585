//! The master's events, as server-sent events.

use std::time::Duration;

use axum::http::HeaderMap;
use axum::response::Response;
use brine_frontend::records;
use brine_messages::duration::moment;
use brine_messages::v1::Event;
use brine_proto::client::{Events, Heard, Since};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, timeout_at};
use utoipa::IntoParams;

use super::Within;
use crate::error::{Code, Error, Failure, Result};
use crate::input::Query;
use crate::session::Session;

/// After this much silence an SSE comment is sent, because proxies close a stream that seems idle.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct EventsQuery {
    /// A glob for whole topics (`brine/job/*/ret/*`), or a prefix of topics. Default `brine/`.
    #[param(pattern = "^brine/")]
    topic: Option<String>,
    /// First replay stored events: those after a sequence number (0 for all), or from a time on
    /// (`10m`, `2026-01-31`).
    since: Option<String>,
    /// End the stream after this many milliseconds. Default: never.
    #[param(value_type = Option<u32>, maximum = 86400000)]
    wait_ms: Option<Within<0, 86_400_000>>,
}

fn starting_point(headers: &HeaderMap, since: Option<&str>) -> Result<Since> {
    let Some(id) = headers.get("last-event-id") else {
        let read = |text: &str| {
            text.parse().map(Since::Sequence).or_else(|_| moment(text).map(Since::Time))
        };
        let wrong =
            |error| Error::new(Code::Invalid, format!("`since` is no sequence number: {error}"));
        return since.map_or(Ok(Since::Now), read).map_err(wrong);
    };
    let id = id.to_str().ok().filter(|id| !id.starts_with('+')).and_then(|id| id.parse().ok());
    id.map(Since::Sequence)
        .ok_or_else(|| Error::malformed("Last-Event-ID must be the `id` of an event"))
}

fn message(topic: &str, event: Event) -> String {
    let id = if event.sequence > 0 { format!("id: {}\n", event.sequence) } else { String::new() };
    format!("{id}data: {}\n\n", records::event(topic, event))
}

/// Stream events.
///
/// Each message's data is `{topic, sequence, at, data}`, as from `brine events --out=jsonl`. A
/// stored event has its sequence number as its `id`, and comes once and in order however often the
/// stream is resumed. Output and steps of states come only live, and only to a token that sees
/// everything.
///
/// The event `missed` marks a gap: events that are no longer kept. The event `closed` carries an
/// error, and ends the stream.
#[utoipa::path(get, path = "/events", tag = "events",
    params(EventsQuery, ("Last-Event-ID" = Option<u64>, Header, nullable = false, description = "Resume after the event with this id. It overrides `since`.")),
    responses((status = OK, description = "Server-sent events.", content_type = "text/event-stream")))]
pub async fn stream_events(
    session: Session,
    headers: HeaderMap,
    Query(query): Query<EventsQuery>,
) -> Result<Response> {
    let topic = query.topic.as_deref().unwrap_or("brine/");
    if !topic.starts_with("brine/") {
        return Err(Error::malformed("every topic starts with brine/; /events has Salt's tags"));
    }
    let permit = session.permit()?;
    let since = starting_point(&headers, query.since.as_deref())?;
    let events = Events::connect(session.streaming_client(), topic, since).await?;
    let end = query.wait_ms.map(|Within(wait)| Instant::now() + Duration::from_millis(wait));
    // Send an id at once, so that a client which is cut off before its first event can also resume.
    let first = match since {
        Since::Time(_) => "retry: 1000\n\n".into(),
        _ => format!("retry: 1000\nid: {}\n\n", events.began_after()),
    };
    let messages = stream::unfold(Some(events), move |events| async move {
        let mut events = events.filter(|_| end.is_none_or(|end| Instant::now() < end))?;
        let keep_alive_at = Instant::now() + KEEP_ALIVE;
        let text = match timeout_at(
            end.map_or(keep_alive_at, |end| end.min(keep_alive_at)),
            events.next(),
        )
        .await
        {
            Ok(Ok(Heard::Event { topic, event })) => message(&topic, event),
            Ok(Ok(Heard::Missed)) => "event: missed\ndata: {}\n\n".into(),
            Ok(Err(error)) => {
                let failure = json!(Failure { error: error.into() });
                return Some((format!("event: closed\ndata: {failure}\n\n"), None));
            }
            Err(_) => ":\n\n".into(),
        };
        Some((text, Some(events)))
    });
    Ok(crate::stream::respond(
        crate::stream::EVENTS,
        permit,
        stream::iter([first]).chain(messages).map(Ok),
    ))
}
