//! A run's output.

use axum::Json;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use brine_messages::v1::{self, Stream};
use futures_util::stream;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::runs::RunPath;
use crate::error::Result;
use crate::input::{Path, Query};
use crate::session::Session;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct From {
    /// The `next` of the page before.
    #[serde(default)]
    position: u64,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum Chunk {
    Data {
        /// `stdout`, `stderr`, or `states` with a line of JSON for each step of a run of states.
        stream: &'static str,
        text: String,
        /// The exact bytes, if they are not UTF-8. A character may span two chunks.
        #[serde(skip_serializing_if = "Option::is_none")]
        base64: Option<String>,
    },
    Gap {
        /// So many bytes were dropped here.
        gap: u64,
    },
}

fn chunk(chunk: &v1::Chunk) -> Chunk {
    match chunk.gap {
        0 => Chunk::Data {
            stream: chunk.stream().name(),
            text: String::from_utf8_lossy(&chunk.data).into(),
            base64: str::from_utf8(&chunk.data)
                .is_err()
                .then(|| BASE64_STANDARD.encode(&chunk.data)),
        },
        gap => Chunk::Gap { gap },
    }
}

#[derive(Serialize, ToSchema)]
pub struct Output {
    /// About 1 MiB at most.
    chunks: Vec<Chunk>,
    /// Where the next page begins, now or once the run has printed more.
    next: u64,
    /// More is stored already.
    more: bool,
}

/// Read a run's output, in the order in which it was printed.
#[utoipa::path(get, path = "/jobs/{jid}/runs/{minion}/output", tag = "runs", params(RunPath, From),
    responses((status = OK, description = "One page.", body = Output)))]
pub async fn read_output(
    session: Session,
    Path(RunPath { jid, minion }): Path<RunPath>,
    Query(From { position }): Query<From>,
) -> Result<Json<Output>> {
    let page = session.client().output(&jid, &minion, position).await?;
    Ok(Json(Output {
        chunks: page.chunks.iter().map(chunk).collect(),
        next: page.next,
        more: page.more,
    }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
#[serde(deny_unknown_fields)]
pub struct Which {
    /// Give stderr. `cmd.run`, `cmd.shell` and `cmd.retcode` put both streams in stdout.
    #[serde(default)]
    stderr: bool,
}

/// The exact bytes that a run has printed so far. Its `truncated_bytes` tells if any were dropped.
#[utoipa::path(get, path = "/jobs/{jid}/runs/{minion}/output/raw", tag = "runs", params(RunPath, Which),
    responses((status = OK, description = "All that is stored.", content_type = "application/octet-stream")))]
pub async fn download_output(
    session: Session,
    Path(RunPath { jid, minion }): Path<RunPath>,
    Query(Which { stderr }): Query<Which>,
) -> Result<Response> {
    let (place, mut client) = (session.place()?, session.streaming_client());
    let end = client.run(&jid, &minion).await?.output_end;
    let wanted = if stderr { Stream::Stderr } else { Stream::Stdout };
    let pages = stream::try_unfold((client, 0), move |(mut client, position)| {
        let (jid, minion) = (jid.clone(), minion.clone());
        async move {
            if position >= end {
                return Ok(None);
            }
            let page = client.output(&jid, &minion, position).await?;
            let own = page.chunks.iter().filter(|chunk| chunk.stream() == wanted);
            let bytes = own.map(|chunk| &chunk.data[..]).collect::<Vec<_>>().concat();
            Ok(Some((bytes, (client, page.next))))
        }
    });
    Ok(crate::stream::respond("application/octet-stream", place, pages))
}
