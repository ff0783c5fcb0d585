//! The routes for a run's output.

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
pub struct OutputQuery {
    /// Where to begin: the `next` of the previous page.
    #[serde(default)]
    position: u64,
}

#[derive(Serialize, ToSchema)]
#[serde(untagged)]
enum Chunk {
    Data {
        /// `stdout`, `stderr`, or `states`, which has a line of JSON for each step of a state run.
        stream: &'static str,
        text: String,
        /// The exact bytes, if they are not valid UTF-8. One character may be split over two
        /// chunks.
        #[serde(skip_serializing_if = "Option::is_none")]
        base64: Option<String>,
    },
    Gap {
        /// This many bytes of output were dropped here.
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
    /// About 1 MiB of output at most.
    chunks: Vec<Chunk>,
    /// The `position` for the next page, which is also valid once the run has printed more.
    next: u64,
    /// True if more output is already stored.
    more: bool,
}

/// Read a run's output, in the order in which it was printed.
#[utoipa::path(get, path = "/jobs/{jid}/runs/{minion}/output", tag = "runs", params(RunPath, OutputQuery),
    responses((status = OK, description = "One page.", body = Output)))]
pub async fn read_output(
    session: Session,
    Path(RunPath { jid, minion }): Path<RunPath>,
    Query(OutputQuery { position }): Query<OutputQuery>,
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
pub struct DownloadQuery {
    /// Return stderr, and not stdout. `cmd.run`, `cmd.shell` and `cmd.retcode` put both streams in
    /// stdout.
    #[serde(default)]
    stderr: bool,
}

/// Download the exact bytes that a run has printed so far. The run's `truncated_bytes` says whether
/// any were dropped.
#[utoipa::path(get, path = "/jobs/{jid}/runs/{minion}/output/raw", tag = "runs", params(RunPath, DownloadQuery),
    responses((status = OK, description = "All that is stored.", content_type = "application/octet-stream")))]
pub async fn download_output(
    session: Session,
    Path(RunPath { jid, minion }): Path<RunPath>,
    Query(DownloadQuery { stderr }): Query<DownloadQuery>,
) -> Result<Response> {
    let permit = session.permit()?;
    let mut client = session.streaming_client();
    let end = client.run(&jid, &minion).await?.output_end;
    let wanted = if stderr { Stream::Stderr } else { Stream::Stdout };
    let pages = stream::try_unfold((client, 0), move |(mut client, position)| {
        let jid = jid.clone();
        let minion = minion.clone();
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
    Ok(crate::stream::respond("application/octet-stream", permit, pages))
}
