//! Translates Brine's events into Salt's tags and payloads.

use std::time::{Duration, UNIX_EPOCH};

use brine_messages::v1::event::Body;
use brine_messages::v1::{Event, Job, KeyState, Value};
use brine_proto::client::Client;
use brine_sls::arguments;
use brine_sls::pattern::Pattern;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::arguments::Parsed;
use super::{Result, jobs};

/// The arguments of the runner `state.event`.
#[derive(Deserialize, JsonSchema)]
pub struct Listen {
    /// Only the events whose tag matches this glob.
    tagmatch: Option<Parsed<Pattern>>,
    /// Stop after this many events. As in Salt, a negative count means no limit.
    count: Option<i64>,
    /// Print nothing.
    #[serde(default)]
    pub quiet: bool,
    /// Indent each event's data, and sort its keys.
    #[serde(default)]
    pub pretty: bool,
}

impl Listen {
    pub fn wants(&self, tag: &str) -> bool {
        self.tagmatch.as_ref().is_none_or(|Parsed(glob)| glob.matches(tag).unwrap_or(false))
    }

    pub fn count(&self) -> u64 {
        self.count.and_then(|count| u64::try_from(count).ok()).unwrap_or(u64::MAX)
    }
}

pub struct Translator {
    /// The job that was last seen or looked up. Its runs' events need its user and arguments.
    job: Job,
    max_output: u64,
}

impl Translator {
    /// A run with more than `max_output` bytes of output keeps the references to that output in its
    /// return value. For a smaller run, the output itself is filled in.
    pub fn new(max_output: u64) -> Self {
        Self { job: Job::default(), max_output }
    }

    /// Returns the event's Salt tag and data. `None` if Salt has no such event.
    pub async fn translate(
        &mut self,
        client: &mut Client,
        event: Event,
    ) -> Result<Option<(String, Json)>> {
        let Some((tag, mut data)) = salt_event(client, self, event.body).await? else {
            return Ok(None);
        };
        let stamp =
            humantime::format_rfc3339_micros(UNIX_EPOCH + Duration::from_millis(event.at_ms));
        data["_stamp"] = stamp.to_string().replace('Z', "+00:00").into();
        Ok(Some((tag, data)))
    }
}

async fn salt_event(
    client: &mut Client,
    Translator { job, max_output }: &mut Translator,
    body: Option<Body>,
) -> Result<Option<(String, Json)>> {
    let arguments = |job: &Job| job.call.as_ref().map(arguments::as_salt_shows);
    Ok(Some(match body {
        Some(Body::NewJob(new)) => {
            *job = new.job.unwrap_or_default();
            let (target, kind) = jobs::target(job);
            let function = job.call.as_ref().map(|call| &call.function);
            let data = json!({
                "jid": job.jid, "tgt_type": kind, "tgt": target, "user": job.user, "fun": function,
                "arg": arguments(job), "minions": new.minions, "missing": [],
            });
            (format!("salt/job/{}/new", job.jid), data)
        }
        Some(Body::Ret(mut run) | Body::Late(mut run)) => {
            if job.jid != run.jid {
                *job = client.job(&run.jid).await?;
            }
            if run.output_end <= *max_output {
                client.fill_output(&mut run).await?;
            }
            let id = run.minion.clone();
            let function = run.function.clone();
            let status = run.latest_status();
            let mut result = jobs::result(run);
            let data = json!({
                "cmd": "_return", "id": id, "success": result["success"], "return": result["return"].take(),
                "retcode": result["retcode"], "jid": job.jid, "fun": function, "fun_args": arguments(job),
                "user": job.user, "status": status.name(),
            });
            (format!("salt/job/{}/ret/{id}", job.jid), data)
        }
        Some(Body::State(step)) => {
            let Some(result) = step.result.map(Value::into_json) else { return Ok(None) };
            let tag =
                format!("salt/job/{}/prog/{}/{}", step.jid, step.minion, result["__run_num__"]);
            let data = json!({"ret": result, "len": step.total});
            (
                tag.clone(),
                json!({"id": step.minion, "cmd": "_minion_event", "jid": step.jid, "data": data, "tag": tag}),
            )
        }
        Some(Body::Custom(custom)) => {
            // Put a `salt/` tag under the minion's own prefix, so that no minion can pass its event
            // off as the master's or as another minion's.
            let own = format!("salt/minion/{}/", custom.minion);
            let is_own_state = matches!(custom.tag.splitn(5, '/').collect::<Vec<_>>()[..], ["salt", "state_result", _, id, _] if id == custom.minion);
            let tag = if custom.tag.starts_with("salt/")
                && !custom.tag.starts_with(&own)
                && !is_own_state
            {
                own + &custom.tag
            } else {
                custom.tag
            };
            let data = custom.data.map(Value::into_json);
            (
                tag.clone(),
                json!({"id": custom.minion, "cmd": "_minion_event", "pretag": null, "data": data, "tag": tag}),
            )
        }
        Some(Body::Up(link)) => {
            let tag = format!("salt/minion/{}/start", link.minion);
            let text = format!("Minion {} has linked", link.minion);
            (
                tag.clone(),
                json!({"id": link.minion, "cmd": "_minion_event", "pretag": null, "data": text, "tag": tag}),
            )
        }
        Some(Body::Down(link)) => {
            ("salt/presence/change".into(), json!({"new": [], "lost": [link.minion]}))
        }
        Some(Body::Key(key)) => {
            let (tag, act) = match key.state() {
                KeyState::Pending => ("salt/auth", "pend"),
                KeyState::Denied => ("salt/auth", "denied"),
                KeyState::Accepted => ("salt/key", "accept"),
                KeyState::Rejected => ("salt/key", "reject"),
                KeyState::Absent => ("salt/key", "delete"),
            };
            (
                tag.into(),
                json!({"result": key.state() != KeyState::Denied, "act": act, "id": key.minion}),
            )
        }
        Some(Body::Started(_) | Body::Output(_) | Body::Subscribed(_)) | None => return Ok(None),
    }))
}
