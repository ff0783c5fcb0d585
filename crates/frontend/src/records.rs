//! The JSON records of `--out=jsonl` and of the HTTP API. Programs rely on every field.

use std::time::{Duration, UNIX_EPOCH};

use brine_messages::v1::api_token::Scope;
use brine_messages::v1::batch::Size;
use brine_messages::v1::event::Body;
use brine_messages::v1::{self, Outcome, Status, Value, target};
use serde::Serialize;
use serde_json::{Map, Value as Json, json};
use utoipa::ToSchema;
use utoipa::openapi::{ObjectBuilder, Type};

fn time(unix_ms: u64) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(unix_ms)).to_string()
}

/// `None` for an empty text, which is how protobuf says that a string is not set.
pub fn unless_empty(text: impl Into<String>) -> Option<String> {
    Some(text.into()).filter(|text| !text.is_empty())
}

fn statuses() -> ObjectBuilder {
    ObjectBuilder::new()
        .schema_type(Type::String)
        .enum_values(Some(Status::all().map(Status::name)))
}

/// The OpenAPI schema of a `target_type` field.
pub fn target_types() -> ObjectBuilder {
    let names = target::Kind::all().map(target::Kind::name);
    (ObjectBuilder::new().schema_type(Type::String).enum_values(Some(names)))
        .description(Some("As Salt's `tgt_type`. Default `glob`."))
}

/// A run: one job on one minion.
#[derive(Serialize, ToSchema)]
pub struct Run {
    pub jid: String,
    pub minion: String,
    pub function: String,
    #[schema(schema_with = statuses)]
    pub status: &'static str,
    /// Whether the function started. False means that it did not, and never will. Null means that
    /// this is not known, or not yet.
    pub ran: Option<bool>,
    /// The exit code, if the run has one.
    pub retcode: Option<i32>,
    /// The signal that ended the command, for example `SIGKILL`.
    pub signal: Option<String>,
    /// Why the run did not succeed.
    pub reason: Option<String>,
    /// The function's return value. In it, `{"output": "stdout"}` stands for output that is too
    /// large to include.
    #[serde(rename = "return")]
    pub value: Json,
    /// How many bytes of the run's output were dropped.
    pub truncated_bytes: u64,
    #[schema(format = DateTime)]
    pub started_at: Option<String>,
    pub duration_ms: Option<u64>,
    /// The real outcome of a run that had already ended as `lost`.
    #[schema(no_recursion)]
    pub late: Option<Box<Run>>,
    /// In a state run that has not reported its end, the state that began last.
    pub current_state: Option<String>,
    /// Only if Salt's library has served any part of the run: Salt's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(required = false)]
    pub salt_library: Option<String>,
    /// Only with `brief=true`, and only if true: this dry run succeeded and found something to
    /// change.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[schema(required = false)]
    pub would_change: bool,
}

impl From<v1::Run> for Run {
    fn from(mut run: v1::Run) -> Self {
        let outcome = run.outcome.take();
        let late = run.late.take();
        let record = |status: Status, outcome: Outcome, late| Self {
            jid: run.jid.clone(),
            minion: run.minion.clone(),
            function: run.function.clone(),
            status: status.name(),
            ran: outcome.ran.or((status == Status::Running).then_some(true)),
            retcode: outcome.retcode,
            signal: unless_empty(outcome.signal),
            reason: unless_empty(outcome.reason),
            value: outcome.value.map(Value::into_json).into(),
            truncated_bytes: outcome.truncated_bytes,
            started_at: run.started_at_ms.map(time),
            duration_ms: outcome.duration_ms,
            late,
            current_state: unless_empty(&run.current_state),
            salt_library: unless_empty(outcome.salt_library),
            would_change: false,
        };
        let late = late.map(|late| record(late.status(), late, None).into());
        record(run.status(), outcome.unwrap_or_default(), late)
    }
}

impl Run {
    /// Like `json!(self)`, but moves the return value, which may be too long to copy cheaply.
    pub fn into_json(mut self) -> Json {
        let value = self.value.take();
        let mut record = json!(self);
        record["return"] = value;
        record
    }
}

/// A job: a function, its arguments, and the minions that its target matched when it was submitted.
#[derive(Serialize, ToSchema)]
pub struct Job {
    pub jid: String,
    pub request_id: String,
    pub function: String,
    pub arguments: Vec<Json>,
    #[schema(value_type = Object)]
    pub kwargs: Map<String, Json>,
    pub target: String,
    #[schema(schema_with = target_types)]
    pub target_type: String,
    /// Who submitted the job: a user of the master's host, or the name of a token.
    pub user: String,
    #[schema(format = DateTime)]
    pub submitted_at: String,
    /// How long the job waits for a minion that is not linked.
    pub delivery_wait_ms: u64,
    /// How long each run may take before it is killed. Null means no limit.
    pub deadline_ms: Option<u64>,
    pub batch: Option<Batch>,
    /// Who cancelled the job, if anyone did.
    pub cancelled_by: Option<String>,
    /// How many runs have each status.
    #[schema(value_type = BTreeMap<String, u32>)]
    pub runs: Json,
    /// Of the runs that are `lost`, how many have a late outcome with each status.
    #[schema(value_type = BTreeMap<String, u32>)]
    pub late: Json,
    /// Only in a list that is filtered by minion: the runs on those minions, by their latest
    /// status.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<BTreeMap<String, u32>>)]
    pub minion_runs: Option<Json>,
    /// The jid of the job that this one repeats.
    pub retry_of: Option<String>,
    /// The jids of the jobs that repeat this one, oldest first.
    pub retries: Vec<String>,
}

fn by_status(counts: &[v1::Count]) -> Json {
    counts.iter().map(|count| (count.status().name(), count.runs)).collect()
}

#[derive(Serialize, ToSchema)]
pub struct Batch {
    /// How many runs may be in progress at once.
    pub size: Option<u32>,
    /// How long to wait after a run ends, before the next minion's run starts.
    pub wait_ms: u64,
    /// After this many failures, the runs that have not begun are skipped.
    pub max_failures: Option<u32>,
}

impl From<v1::Job> for Job {
    fn from(job: v1::Job) -> Self {
        let call = job.call.unwrap_or_default();
        let target = job.target.unwrap_or_default();
        let arguments = call
            .args
            .into_iter()
            .map(Value::into_json)
            .chain(call.words.into_iter().map(Json::from));
        let kwargs = call
            .kwargs
            .into_iter()
            .map(|entry| (entry.key, entry.value.unwrap_or_default().into_json()));
        Self {
            jid: job.jid,
            request_id: job.request_id,
            function: call.function,
            arguments: arguments.collect(),
            kwargs: kwargs.collect(),
            target_type: target.kind().name(),
            target: target.expression,
            user: job.user,
            submitted_at: time(job.submitted_at_ms),
            delivery_wait_ms: job.delivery_wait_ms,
            deadline_ms: job.deadline_ms,
            batch: job.batch.map(|batch| Batch {
                size: if let Some(Size::Runs(runs)) = batch.size { Some(runs) } else { None },
                wait_ms: batch.wait_ms,
                max_failures: (batch.max_failures > 0).then_some(batch.max_failures),
            }),
            cancelled_by: unless_empty(job.cancelled_by),
            runs: by_status(&job.counts),
            late: by_status(&job.late_counts),
            minion_runs: (!job.minion_counts.is_empty()).then(|| by_status(&job.minion_counts)),
            retry_of: unless_empty(job.retry_of),
            retries: job.retries,
        }
    }
}

pub fn job(job: &v1::Job) -> Json {
    json!(Job::from(job.clone()))
}

#[derive(Serialize, ToSchema)]
pub struct Minion {
    pub minion: String,
    /// `up` or `down`.
    pub state: &'static str,
    #[schema(format = DateTime)]
    pub last_seen: Option<String>,
    pub version: Option<String>,
    pub address: Option<String>,
    /// The operating system, for example `Debian 12`.
    pub os: Option<String>,
    /// If another host has claimed this minion's id or its key: what happened, and how to fix it.
    pub conflict: Option<String>,
    /// If several masters share a store, the `host:port` of the one that this minion is connected
    /// to.
    pub master: Option<String>,
}

pub fn state(minion: &v1::Minion) -> &'static str {
    if minion.up { "up" } else { "down" }
}

impl From<v1::Minion> for Minion {
    fn from(minion: v1::Minion) -> Self {
        Self {
            state: state(&minion),
            minion: minion.id,
            last_seen: minion.last_seen_at_ms.map(time),
            version: unless_empty(minion.version),
            address: unless_empty(minion.address),
            os: unless_empty(minion.os),
            master: unless_empty(minion.master),
            conflict: unless_empty(minion.conflict),
        }
    }
}

/// A token of the HTTP API, without its secret.
#[derive(Serialize, ToSchema)]
pub struct Token {
    pub name: String,
    /// What the token may do: `full`, `read_only`, `publisher_acl` or `rules`.
    pub access: String,
    /// If `access` is `rules`, the rules for what the token may call.
    pub rules: Vec<String>,
    pub created_by: String,
    #[schema(format = DateTime)]
    pub created_at: String,
    #[schema(format = DateTime)]
    pub expires_at: String,
}

impl From<v1::ApiToken> for Token {
    fn from(token: v1::ApiToken) -> Self {
        Self {
            access: Scope::as_str_name(&token.scope()).to_lowercase(),
            name: token.name,
            rules: token.rules,
            created_by: token.created_by,
            created_at: time(token.created_at_ms),
            expires_at: time(token.expires_at_ms),
        }
    }
}

fn chunk(chunk: &v1::Chunk) -> Json {
    match chunk.gap {
        0 => json!({"stream": chunk.stream().name(), "text": String::from_utf8_lossy(&chunk.data)}),
        gap => json!({"gap": gap}),
    }
}

/// The record of an event: `{topic, sequence, at, data}`.
pub fn event(topic: &str, event: v1::Event) -> Json {
    let data = match event.body {
        Some(Body::NewJob(new)) => {
            let mut data = json!(Job::from(new.job.unwrap_or_default()));
            data["minions"] = new.minions.into();
            data
        }
        Some(Body::Started(it) | Body::Ret(it) | Body::Late(it)) => Run::from(it).into_json(),
        Some(Body::Output(output)) => {
            json!({"jid": output.jid, "minion": output.minion, "chunks": output.chunks.iter().map(chunk).collect::<Json>()})
        }
        Some(Body::State(step)) => json!({
            "jid": step.jid, "minion": step.minion, "key": step.key, "number": step.number,
            "total": step.total, "result": step.result.map(Value::into_json),
        }),
        Some(Body::Up(link) | Body::Down(link)) => {
            json!({"minion": link.minion, "address": link.address, "reason": unless_empty(link.reason)})
        }
        Some(Body::Key(key)) => {
            json!({"minion": key.minion, "state": key.state().name(), "fingerprint": key.fingerprint, "user": unless_empty(&key.user)})
        }
        Some(Body::Custom(custom)) => {
            json!({"minion": custom.minion, "tag": custom.tag, "id": custom.id, "data": custom.data.map(Value::into_json)})
        }
        Some(Body::Subscribed(_)) | None => json!({}),
    };
    json!({"topic": topic, "sequence": (event.sequence > 0).then_some(event.sequence), "at": time(event.at_ms), "data": data})
}
