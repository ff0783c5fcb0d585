//! The routes for submitting a job, and for previewing its target.

use axum::Json;
use axum::http::header::LOCATION;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use brine_frontend::records::{Job, target_types};
use brine_messages::RequestId;
use brine_messages::v1::batch::Size;
use brine_messages::v1::error::Kind;
use brine_messages::v1::submit::Limit;
use brine_messages::v1::{self, Call, Entry, PreviewTarget, Submit, Target, target};
use brine_transport::tls::Fingerprint;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use super::jobs::record;
use crate::error::{Code, Error, Result};
use crate::input::Object;
use crate::session::Session;

#[derive(Default, Deserialize)]
#[serde(try_from = "String")]
struct TargetType(target::Kind);

impl TryFrom<String> for TargetType {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        target::Kind::named(&name).map(Self)
    }
}

/// Deserialises a field so that `null` (`Some(None)`) differs from a missing field (`None`).
fn present<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Option<u64>>, D::Error> {
    Deserialize::deserialize(from).map(Some)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"target": "*", "function": "cmd.run", "arguments": ["uptime"]})))]
pub struct NewJob {
    /// The target expression. For the type `list`, the ids with commas between them.
    target: String,
    #[serde(default)]
    #[schema(schema_with = target_types)]
    target_type: TargetType,
    /// The separator between nested keys in a grain or pillar target. Default `:`.
    #[serde(default)]
    delimiter: String,
    /// The function to run, such as `cmd.run`.
    #[schema(pattern = "^[A-Za-z0-9._-]{1,128}$")]
    function: String,
    /// Arguments as on a command line (`uptime`, `cwd=/tmp`). Each is converted to the type that
    /// the function declares.
    #[serde(default)]
    arguments: Vec<String>,
    /// Positional arguments as JSON values, which keep their types. They come before `arguments`.
    #[serde(default)]
    args: Vec<Value>,
    /// Keyword arguments as JSON values, which keep their types.
    #[serde(default)]
    #[schema(value_type = Object)]
    kwargs: Map<String, Value>,
    /// How long to wait for a minion that is not linked, before its run is undelivered. Default
    /// 5,000.
    #[schema(minimum = 1, maximum = 315360000000_u64)]
    delivery_wait_ms: Option<u64>,
    /// Each run is killed after this long. Null sets no limit. Default: the master's
    /// `job_deadline`.
    #[serde(default, deserialize_with = "present")]
    #[schema(value_type = Option<u64>, minimum = 1, maximum = 315360000000_u64)]
    deadline_ms: Option<Option<u64>>,
    batch: Option<NewBatch>,
    /// Run on only this many of the matching minions, chosen at random, linked ones first. Zero
    /// means all.
    #[serde(default)]
    subset: u32,
    /// The `digest` of a preview. If the target matches other minions by now, nothing is sent and
    /// the status is 409.
    #[serde(default)]
    preview_digest: String,
}

/// Makes the job a rolling one. Give `size` or `percent`.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewBatch {
    /// How many runs may be in progress at once.
    #[schema(minimum = 1)]
    size: Option<u32>,
    /// The batch size as a percentage of the matching minions.
    #[schema(exclusive_minimum = 0, maximum = 100)]
    percent: Option<f64>,
    /// How long to wait after a run ends, before the next minion's run starts.
    #[serde(default)]
    #[schema(maximum = 315360000000_u64)]
    wait_ms: u64,
    /// After this many failures, the runs that have not begun are skipped.
    #[schema(value_type = Option<u32>, minimum = 1)]
    max_failures: Option<std::num::NonZeroU32>,
}

impl NewBatch {
    fn read(self) -> Result<v1::Batch> {
        let size = match (self.size, self.percent) {
            (Some(runs), None) => Size::Runs(runs),
            (None, Some(percent)) => Size::Percent(percent),
            _ => {
                return Err(Error::new(
                    Code::Invalid,
                    "give a batch a `size` or a `percent`, and not both",
                ));
            }
        };
        let max_failures = self.max_failures.map_or(0, u32::from);
        Ok(v1::Batch { size: Some(size), wait_ms: self.wait_ms, max_failures })
    }
}

#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
pub struct Idempotency {
    /// A request with the same key and the same token returns the same job, for as long as that job
    /// is kept. So it is safe to repeat a request whose response was lost.
    #[param(rename = "Idempotency-Key", value_type = String, required = false, pattern = "^[!-~]{1,255}$")]
    key: Option<String>,
}

impl Idempotency {
    pub fn of(headers: &HeaderMap) -> Result<Self> {
        let is_good = |key: &&str| {
            (1..=255).contains(&key.len()) && key.bytes().all(|byte| byte.is_ascii_graphic())
        };
        let wrong =
            || Error::malformed("an Idempotency-Key has 1 to 255 ASCII characters, and no spaces");
        let key = headers
            .get("idempotency-key")
            .map(|key| key.to_str().ok().filter(is_good).ok_or_else(wrong));
        Ok(Self { key: key.transpose()?.map(String::from) })
    }

    /// The request id for the key, or a random one if there is no key. The token's name is hashed
    /// in, so that one token's key cannot refer to another token's job.
    pub fn request_id(&self, session: &Session, purpose: &str) -> String {
        let Some(key) = &self.key else { return RequestId::random().to_string() };
        let hash = Fingerprint::of(format!("{} {purpose} {key}", session.token.name).as_bytes());
        format!("key-{:.32}", hash.hex())
    }
}

pub fn created(job: v1::Job) -> impl IntoResponse {
    (StatusCode::CREATED, [(LOCATION, format!("/api/v1/jobs/{}", job.jid))], Json(record(job)))
}

/// Submit a job.
///
/// The response comes once the job is stored. From then on, each of its runs ends in exactly one
/// outcome.
#[utoipa::path(post, path = "/jobs", tag = "jobs", params(Idempotency), request_body = NewJob,
    responses((status = CREATED, description = "The job, which is the earlier one if the key is repeated.", body = Job)))]
pub async fn submit_job(
    session: Session,
    headers: HeaderMap,
    Object(new): Object<NewJob>,
) -> Result<impl IntoResponse> {
    let entry = |(key, value): (String, Value)| Entry { key, value: Some(value.into()) };
    let submit = Submit {
        request_id: Idempotency::of(&headers)?.request_id(&session, "submit"),
        target: Some(Target {
            kind: new.target_type.0.into(),
            expression: new.target,
            delimiter: new.delimiter,
        }),
        call: Some(Call {
            function: new.function,
            words: new.arguments,
            args: new.args.into_iter().map(Into::into).collect(),
            kwargs: new.kwargs.into_iter().map(entry).collect(),
            ..Call::default()
        }),
        delivery_wait_ms: new.delivery_wait_ms,
        limit: new
            .deadline_ms
            .map(|limit| limit.map_or(Limit::NoDeadline(true), Limit::DeadlineMs)),
        batch: new.batch.map(NewBatch::read).transpose()?,
        subset: new.subset,
        preview_digest: new.preview_digest,
        ..Default::default()
    };
    let taken = "this Idempotency-Key belongs to a job with another call or target: use a new key";
    match session.client().submit(submit).await {
        Err(error) if error.is(Kind::Conflict) => Err(Error::new(Code::Conflict, taken)),
        job => Ok(created(job?)),
    }
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(examples(json!({"target": "*"})))]
pub struct Question {
    target: String,
    #[serde(default)]
    #[schema(schema_with = target_types)]
    target_type: TargetType,
    #[serde(default)]
    delimiter: String,
    /// The `next` of the previous page.
    after: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Preview {
    /// The ids of the matching minions, in order. At most 5,000.
    minions: Vec<String>,
    /// Ids in a list target that have no accepted key. They come with the last page.
    unknown: Vec<String>,
    /// Minions that may match, but whose pillar does not render, each with the cause. A job gives
    /// each of them a `rejected` run. The first 1,000 come with the last page.
    undecided: std::collections::BTreeMap<String, String>,
    /// The `after` for the next page. Null on the last page.
    next: Option<String>,
    /// Identifies the minions of all pages together, for a job's `preview_digest`.
    digest: String,
}

/// List the minions that a target matches now. Nothing is sent.
#[utoipa::path(post, path = "/preview", tag = "jobs", request_body = Question,
    responses((status = OK, description = "One page.", body = Preview)))]
pub async fn preview_target(
    session: Session,
    Object(body): Object<Question>,
) -> Result<Json<Preview>> {
    let target = Target {
        kind: body.target_type.0.into(),
        expression: body.target,
        delimiter: body.delimiter,
    };
    let request = PreviewTarget { target: Some(target), after: body.after.unwrap_or_default() };
    let v1::Preview { minions, unknown, undecided, more, digest } =
        session.client().preview_page(request).await?;
    let undecided = undecided.into_iter().collect();
    Ok(Json(Preview {
        next: minions.last().filter(|_| more).cloned(),
        minions,
        unknown,
        undecided,
        digest,
    }))
}
