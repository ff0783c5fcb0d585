//! `brine run`, or `salt-run`: Salt's runners, in their shapes, made from what any client can ask.

mod events;
mod jobs;
mod manage;

use std::collections::HashMap;

use brine_proto::client::Client;
use brine_proto::v1::Call;
use brine_sls::{arguments, suggest};

use crate::args::RunArgs;
use crate::display;
use crate::failure::Failure;

const MANAGE: &[&str] = &["tgt", "tgt_type", "timeout"];

/// Each with its arguments, in their order.
const RUNNERS: &[(&str, &[&str])] = &[
    ("jobs.active", &[]),
    ("jobs.list_job", &["jid"]),
    ("jobs.list_jobs", &["search_function", "search_target", "start_time", "end_time"]),
    ("jobs.lookup_jid", &["jid", "missing"]),
    ("manage.down", MANAGE),
    ("manage.status", MANAGE),
    ("manage.up", MANAGE),
    ("state.event", &["tagmatch", "count", "quiet", "pretty"]),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    RUNNERS.iter().map(|(name, _)| *name)
}

/// The text of each argument that was given.
struct Given(HashMap<&'static str, String>);

impl Given {
    fn bind(args: &RunArgs) -> Result<Self, Failure> {
        let function = &args.function;
        let Some((_, parameters)) = RUNNERS.iter().find(|(name, _)| name == function) else {
            let advice = suggest::closest(function, names()).map_or_else(
                || format!("there are {}", names().collect::<Vec<_>>().join(", ")),
                |name| format!("did you mean `{name}`?"),
            );
            return Err(Failure::usage(format!("'{function}' is not available: {advice}")));
        };
        let (call, mut positions) =
            (Call { words: args.arguments.clone(), ..Call::default() }, parameters.iter());
        let bind = |(key, text): (Option<&str>, &str)| {
            let name = key.map_or_else(
                || positions.next(),
                |key| parameters.iter().find(|name| **name == key),
            );
            let takes =
                || if parameters.is_empty() { "none".into() } else { parameters.join(", ") };
            let name = name.ok_or_else(|| {
                Failure::usage(format!(
                    "{function} has no argument for `{}`: it takes {}",
                    key.unwrap_or(text),
                    takes()
                ))
            })?;
            Ok((*name, text.into()))
        };
        arguments::split(&call).map(bind).collect::<Result<_, _>>().map(Self)
    }

    fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    fn parsed<T, E: std::fmt::Display>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>, Failure> {
        self.text(name)
            .map(parse)
            .transpose()
            .map_err(|error| Failure::usage(format!("the argument `{name}` is wrong: {error}")))
    }

    fn flag(&self, name: &str) -> Result<bool, Failure> {
        Ok(self
            .parsed(name, |text| arguments::untyped(text).as_bool().ok_or("write True or False"))?
            .unwrap_or(false))
    }

    fn jid(&self) -> Result<&str, Failure> {
        self.text("jid").ok_or_else(|| Failure::usage("name the job: `brine jobs` lists the jids"))
    }
}

pub async fn run(client: &mut Client, args: &RunArgs) -> Result<(), Failure> {
    let given = Given::bind(args)?;
    let value = match args.function.as_str() {
        "jobs.active" => jobs::active(client).await?,
        "jobs.list_job" => jobs::list_job(client, given.jid()?).await?,
        "jobs.list_jobs" => jobs::list_jobs(client, &given).await?,
        "jobs.lookup_jid" => jobs::lookup_jid(client, given.jid()?, given.flag("missing")?).await?,
        "manage.status" => manage::status(client, &given, args.timeout).await?,
        "manage.up" => manage::status(client, &given, args.timeout).await?["up"].take(),
        "manage.down" => manage::status(client, &given, args.timeout).await?["down"].take(),
        _ => return events::print(client, &given).await,
    };
    Ok(display::print_value(&value, args.format.out)?)
}
