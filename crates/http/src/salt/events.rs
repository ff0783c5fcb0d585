//! `/events`: Salt's tags and payloads, in salt-api's format of server-sent events.

use std::sync::Arc;

use axum::extract::State;
use axum::response::Response;
use brine_frontend::salt::Translator;
use brine_messages::v1::error::Kind;
use brine_proto::client::{Client, ClientError, Events, Heard, Since};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use serde_json::json;

use super::Result;
use crate::app::App;
use crate::input::Query;
use crate::limits::MAX_INLINE_OUTPUT;
use crate::session::Session;

/// The token in the query, for a browser's `EventSource`, which cannot set a header.
#[derive(Deserialize)]
pub struct TokenQuery {
    #[serde(alias = "salt_token")]
    token: Option<String>,
}

struct Feed {
    events: Events,
    client: Client,
    translator: Translator,
}

impl Feed {
    async fn next(mut self) -> std::result::Result<Option<(String, Self)>, ClientError> {
        loop {
            // salt-api's format cannot report missed events, so a gap ends the stream.
            let Heard::Event { event, .. } = self.events.next().await? else { return Ok(None) };
            match self.translator.translate(&mut self.client, event).await {
                Err(error) if error.is(Kind::NotFound) => {}
                translated => {
                    if let Some((tag, data)) = translated? {
                        let text =
                            format!("tag: {tag}\ndata: {}\n\n", json!({"data": data, "tag": tag}));
                        return Ok(Some((text, self)));
                    }
                }
            }
        }
    }
}

pub async fn stream(
    State(app): State<Arc<App>>,
    session: crate::error::Result<Session>,
    Query(TokenQuery { token }): Query<TokenQuery>,
) -> Result<Response> {
    let session = token.map_or(session, |secret| Session::open(&app, &secret))?;
    let permit = session.permit()?;
    let client = session.streaming_client();
    let events = Events::connect(client.another(), "brine/", Since::Now).await?;
    let feed = Feed { events, client, translator: Translator::new(MAX_INLINE_OUTPUT) };
    let lines = stream::iter([Ok(String::from("retry: 400\n"))])
        .chain(stream::try_unfold(feed, Feed::next));
    Ok(crate::stream::respond(crate::stream::EVENTS, permit, lines))
}
