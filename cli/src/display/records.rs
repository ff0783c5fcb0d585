//! The JSON records of `--out=jsonl`. Scripts rely on every field.

use std::time::{Duration, UNIX_EPOCH};

use brine_proto::v1::event::Body;
use brine_proto::v1::{Chunk, Event, Job, Minion, Outcome, Run, Status, Value, batch::Size};
use serde_json::{Value as Json, json};

fn time(unix_ms: u64) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(unix_ms)).to_string()
}

fn unless_empty(text: &str) -> Option<&str> {
    (!text.is_empty()).then_some(text)
}

pub fn run(mut run: Run) -> Json {
    let (outcome, late) = (run.outcome.take(), run.late.take());
    let record = |status: Status, outcome: Outcome| {
        let mut record = json!({
            "jid": run.jid,
            "minion": run.minion,
            "function": run.function,
            "status": status.name(),
            "ran": outcome.ran.or((status == Status::Running).then_some(true)),
            "retcode": outcome.retcode,
            "signal": unless_empty(&outcome.signal),
            "reason": unless_empty(&outcome.reason),
            "return": null,
            "truncated_bytes": outcome.truncated_bytes,
            "started_at": run.started_at_ms.map(time),
            "duration_ms": outcome.duration_ms,
            "late": null,
            "current_state": unless_empty(&run.current_state),
        });
        // Moved in, as `json!` would copy what may be a very long text.
        record["return"] = outcome.value.map(Value::into_json).into();
        record
    };
    let mut whole = record(run.status(), outcome.unwrap_or_default());
    whole["late"] = late.map(|late| record(late.status(), late)).into();
    whole
}

pub fn job(job: &Job) -> Json {
    let (call, target) =
        (job.call.clone().unwrap_or_default(), job.target.clone().unwrap_or_default());
    let arguments =
        call.args.into_iter().map(Value::into_json).chain(call.words.into_iter().map(Json::from));
    let kwargs = call
        .kwargs
        .into_iter()
        .map(|entry| (entry.key, entry.value.unwrap_or_default().into_json()));
    json!({
        "jid": job.jid,
        "request_id": job.request_id,
        "function": call.function,
        "arguments": arguments.collect::<Json>(),
        "kwargs": kwargs.collect::<Json>(),
        "target": target.expression,
        "target_type": target.kind().name(),
        "user": job.user,
        "submitted_at": time(job.submitted_at_ms),
        "delivery_wait_ms": job.delivery_wait_ms,
        "deadline_ms": job.deadline_ms,
        "batch": job.batch.map(|batch| json!({
            "size": if let Some(Size::Runs(runs)) = batch.size { Some(runs) } else { None },
            "wait_ms": batch.wait_ms,
            "max_failures": (batch.max_failures > 0).then_some(batch.max_failures),
        })),
        "cancelled_by": unless_empty(&job.cancelled_by),
        "runs": job.counts.iter().map(|count| (count.status().name(), count.runs)).collect::<Json>(),
    })
}

pub fn state(minion: &Minion) -> &'static str {
    if minion.up { "up" } else { "down" }
}

pub fn minion(minion: &Minion) -> Json {
    json!({
        "minion": minion.id,
        "state": state(minion),
        "last_seen": minion.last_seen_at_ms.map(time),
        "version": unless_empty(&minion.version),
        "address": unless_empty(&minion.address),
        "os": unless_empty(&minion.os),
        "conflict": unless_empty(&minion.conflict),
    })
}

fn chunk(chunk: &Chunk) -> Json {
    match chunk.gap {
        0 => json!({"stream": chunk.stream().name(), "text": String::from_utf8_lossy(&chunk.data)}),
        gap => json!({"gap": gap}),
    }
}

pub fn event(topic: &str, event: Event) -> Json {
    let data = match event.body {
        Some(Body::NewJob(new)) => {
            let mut data = job(&new.job.unwrap_or_default());
            data["minions"] = new.minions.into();
            data
        }
        Some(Body::Started(it) | Body::Ret(it) | Body::Late(it)) => run(it),
        Some(Body::Output(output)) => {
            json!({"jid": output.jid, "minion": output.minion, "chunks": output.chunks.iter().map(chunk).collect::<Json>()})
        }
        Some(Body::State(step)) => json!({
            "jid": step.jid, "minion": step.minion, "key": step.key, "number": step.number,
            "total": step.total, "result": step.result.map(Value::into_json),
        }),
        Some(Body::Up(link) | Body::Down(link)) => {
            json!({"minion": link.minion, "address": link.address, "reason": unless_empty(&link.reason)})
        }
        Some(Body::Key(key)) => {
            json!({"minion": key.minion, "state": key.state().name(), "fingerprint": key.fingerprint})
        }
        Some(Body::Custom(custom)) => {
            json!({"minion": custom.minion, "tag": custom.tag, "id": custom.id, "data": custom.data.map(Value::into_json)})
        }
        Some(Body::Subscribed(_)) | None => json!({}),
    };
    json!({"topic": topic, "sequence": (event.sequence > 0).then_some(event.sequence), "at": time(event.at_ms), "data": data})
}
