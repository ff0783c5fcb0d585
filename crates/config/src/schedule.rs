//! The jobs that a minion asks for by itself: `schedule` and `startup_states`.

use std::time::Duration;

use brine_messages::functions;
use brine_messages::limits::LONGEST;
use brine_messages::v1::{Call, Entry};
use brine_sls::suggest;
use brine_sls::yaml::{Kind, Node};
use chrono::{DateTime, Local};
use croner::Cron;

use crate::settings::Settings;
use crate::{ConfigError, values};

const MAX_ENTRIES: usize = 256;
const UNITS: [(&str, u32); 4] =
    [("seconds", 1), ("minutes", 60), ("hours", 3600), ("days", 86_400)];
const KEYS: [&str; 13] = [
    "function",
    "args",
    "kwargs",
    "seconds",
    "minutes",
    "hours",
    "days",
    "cron",
    "splay",
    "run_on_start",
    "maxrunning",
    "enabled",
    "name",
];
/// Salt's keys that are accepted and ignored. In Brine every run is a job, with a recorded outcome.
const IGNORED_KEYS: [&str; 2] = ["jid_include", "return_job"];

/// When a scheduled job runs.
#[derive(Clone, Debug)]
pub enum Timing {
    Once,
    Every(Duration),
    /// At the times of a cron line, in the host's time zone.
    Cron(Box<Cron>),
}

/// One entry of `schedule`, or the job for `startup_states`.
#[derive(Clone, Debug)]
pub struct Scheduled {
    pub name: String,
    pub call: Call,
    pub timing: Timing,
    /// Each run is delayed by a random time between these two.
    pub splay: (Duration, Duration),
    pub runs_on_start: bool,
    /// `maxrunning`: how many runs of this entry may be open at once.
    pub max_running: u32,
}

impl Timing {
    /// The first time after `after` that the cron line matches. `None` if this is not a cron line.
    pub fn next_time(&self, after: DateTime<Local>) -> Option<DateTime<Local>> {
        let Self::Cron(cron) = self else { return None };
        cron.find_next_occurrence(&after, false).ok()
    }
}

fn seconds(node: &Node) -> Result<Duration, String> {
    values::number_in(0, LONGEST.as_secs() as u32)(node)
        .map(|count| Duration::from_secs(count.into()))
}

/// Reads one entry of `schedule`. `None` if it has `enabled: false`.
fn entry(name: &str, node: &Node) -> Result<Option<Scheduled>, String> {
    let all = values::entries(node, "{function: state.apply, minutes: 30}")?;
    if let Some((key, _)) = all
        .iter()
        .find(|(key, _)| !KEYS.iter().chain(&IGNORED_KEYS).any(|known| *known == key.name))
    {
        let advice = suggest::closest(&key.name, KEYS)
            .map_or(format!("it takes {}", KEYS.join(", ")), |meant| {
                format!("did you mean `{meant}`?")
            });
        return Err(format!("Brine has no `{}`: {advice}", key.name));
    }
    let get = |name: &str| {
        all.iter().find(|(key, node)| key.name == name && !node.is_null()).map(|(_, node)| node)
    };
    let flag = |name| get(name).map(values::boolean).transpose();
    let parts = UNITS
        .iter()
        .filter_map(|(unit, size)| Some(seconds(get(unit)?).map(|count| count * *size)));
    let timing = match (
        parts.sum::<Result<Duration, String>>()?,
        get("cron").map(values::text).transpose()?,
    ) {
        (Duration::ZERO, Some(line))
            if line.starts_with('@') || line.split_whitespace().count() == 5 =>
        {
            Timing::Cron(Box::new(
                line.parse().map_err(|error| format!("the cron line is wrong: {error}"))?,
            ))
        }
        (length, None) if !length.is_zero() && length <= LONGEST => Timing::Every(length),
        _ => {
            return Err(
                "give either seconds, minutes, hours or days, or a cron line of five fields".into(),
            );
        }
    };
    if matches!(timing, Timing::Cron(_)) && timing.next_time(Local::now()).is_none() {
        return Err("the cron line never matches".into());
    }
    let splay = match get("splay").map(|node| (node, &node.kind)) {
        None => Default::default(),
        Some((_, Kind::Map(ends))) => match &ends[..] {
            [(first, start), (second, end)] if first.name == "start" && second.name == "end" => {
                (seconds(start)?, seconds(end)?.max(seconds(start)?))
            }
            [(first, end), (second, start)] if first.name == "end" && second.name == "start" => {
                (seconds(start)?, seconds(end)?.max(seconds(start)?))
            }
            _ => return Err("write splay as seconds, or as {start: 10, end: 60}".into()),
        },
        Some((node, _)) => (Duration::ZERO, seconds(node)?),
    };
    let kwargs = get("kwargs")
        .map(|node| values::entries(node, "{test: True}"))
        .transpose()?
        .unwrap_or_default();
    let mut call = Call {
        function: values::text(get("function").ok_or("name its function")?)?.into(),
        args: get("args")
            .map(values::items)
            .unwrap_or_default()
            .iter()
            .map(|arg| arg.to_json().into())
            .collect(),
        kwargs: kwargs
            .iter()
            .map(|(key, value)| Entry {
                key: key.name.clone(),
                value: Some(value.to_json().into()),
            })
            .collect(),
        ..Call::default()
    };
    // Wait behind another state run by default, since nobody is there to retry a refused one.
    // `maxrunning` keeps the queue short.
    if functions::applies_states(&call.function)
        && !call.kwargs.iter().any(|entry| entry.key == "queue")
    {
        call.kwargs.push(Entry { key: "queue".into(), value: Some(true.into()) });
    }
    let scheduled = Scheduled {
        name: name.into(),
        call,
        // As in Salt, an entry with an interval also runs when the minion starts.
        runs_on_start: flag("run_on_start")?.unwrap_or(matches!(timing, Timing::Every(_))),
        timing,
        splay,
        max_running: get("maxrunning").map(values::number_in(1, 32)).transpose()?.unwrap_or(1),
    };
    Ok((flag("enabled")? != Some(false)).then_some(scheduled))
}

fn entries(node: &Node) -> Result<Vec<Scheduled>, String> {
    let (switches, all): (Vec<_>, Vec<_>) =
        values::entries(node, "{converge: {function: state.apply, minutes: 30}}")?
            .iter()
            .partition(|(key, _)| key.name == "enabled");
    if all.len() > MAX_ENTRIES {
        return Err(format!("it may have {MAX_ENTRIES} entries at most"));
    }
    let is_on = switches.iter().try_fold(true, |_, (_, node)| values::boolean(node))?;
    let read = all.iter().map(|(key, node)| {
        entry(&key.name, node).map_err(|error| format!("{}: {error}", key.name))
    });
    Ok(read.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().filter(|_| is_on).collect())
}

pub(crate) fn take(settings: &mut Settings) -> Result<Vec<Scheduled>, ConfigError> {
    let mut all = settings.take("schedule", entries)?.unwrap_or_default();
    let names = settings.take("sls_list", |node| {
        values::items(node)
            .iter()
            .map(values::text)
            .collect::<Result<Vec<_>, _>>()
            .map(|names| names.join(","))
    })?;
    let words = settings.take("startup_states", |node| match (values::text(node)?, names) {
        ("" | "False" | "false", _) => Ok(None),
        ("highstate", _) => Ok(Some(Vec::new())),
        ("sls", Some(names)) => Ok(Some(vec![format!("mods={names}")])),
        _ => Err("write highstate, or write sls and name the files in sls_list".into()),
    })?;
    all.extend(words.flatten().map(|words| Scheduled {
        name: "startup_states".into(),
        // Queue, because the state run that restarted this minion may still be going.
        call: Call {
            function: "state.apply".into(),
            words: [words, vec!["queue=True".into()]].concat(),
            ..Call::default()
        },
        timing: Timing::Once,
        splay: Default::default(),
        runs_on_start: true,
        max_running: 1,
    }));
    Ok(all)
}
