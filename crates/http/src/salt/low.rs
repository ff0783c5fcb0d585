//! Parses one command of a lowstate, which is salt-api's name for a request's list of commands. All
//! of a request's commands are parsed before any is carried out.

use std::fmt::Display;
use std::time::Duration;

use brine_frontend::salt::RunnerCall;
use brine_messages::duration::{self, millis};
use brine_messages::v1::batch::Size;
use brine_messages::v1::{Batch, Call, Entry, Submit, Target, target};
use brine_sls::{arguments, python};
use serde_json::Value as Json;

use super::body::Fields;
use crate::error::{Error, Result};

pub const CLIENTS: [&str; 5] = ["local", "local_async", "local_batch", "local_subset", "runner"];

/// Fields that are accepted and dropped: the credentials, which have been checked already, and
/// options that change nothing in Brine.
const IGNORED_FIELDS: [&str; 8] = [
    "username",
    "password",
    "eauth",
    "token",
    "token_expire",
    "gather_job_timeout",
    "expect_minions",
    "http_response",
];

pub enum Action {
    /// Submits a job, and waits for every outcome.
    Wait(Submit),
    /// Submits a job, and returns its jid at once.
    Start(Submit),
    Runner {
        call: RunnerCall,
        timeout: Option<Duration>,
    },
}

pub struct Command {
    pub action: Action,
    pub full_return: bool,
}

struct CommandParser {
    fields: Fields,
    /// A form has only strings, so its arguments are parsed as on a command line.
    is_form: bool,
}

impl CommandParser {
    /// Removes a field, and parses its text with `read`. A list becomes its items with commas
    /// between them.
    fn take<T, E: Display>(
        &mut self,
        name: &str,
        read: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        let text = self.fields.shift_remove(name).map(|value| match value {
            Json::Array(items) => items.iter().map(python::text).collect::<Vec<_>>().join(","),
            value => python::text(&value),
        });
        let wrong = |error| Error::malformed(format!("`{name}` is wrong: {error}"));
        text.filter(|text| !text.is_empty()).as_deref().map(read).transpose().map_err(wrong)
    }

    fn text(&mut self, name: &str) -> Result<String> {
        self.take(name, str::parse)?
            .ok_or_else(|| Error::malformed(format!("a command needs `{name}`")))
    }

    fn flag(&mut self, name: &str) -> Result<bool> {
        let read = |text: &str| arguments::untyped(text).as_bool().ok_or("write true or false");
        Ok(self.take(name, read)?.unwrap_or(false))
    }

    /// Returns the command's `arg` and `kwarg`. A map in `arg` that is marked `__kwarg__` is moved
    /// to `kwarg`.
    fn arguments(&mut self) -> Result<(Vec<Json>, Fields)> {
        let mut keywords = match self.fields.shift_remove("kwarg") {
            None => Fields::new(),
            Some(Json::Object(keywords)) => keywords,
            Some(_) => {
                return Err(Error::malformed(
                    "`kwarg` must be an object; in a form, write arg=KEY=VALUE",
                ));
            }
        };
        let mut list = match self.fields.shift_remove("arg") {
            Some(Json::Array(list)) => list,
            other => other.into_iter().collect(),
        };
        list.retain_mut(|item| {
            let map = item.as_object_mut().filter(|map| map.contains_key("__kwarg__"));
            map.map(|map| keywords.append(map)).is_none()
        });
        keywords.shift_remove("__kwarg__");
        Ok((list, keywords))
    }

    /// The function and its arguments. As in Salt, a string in a JSON body stays a string, unless
    /// it has the form `KEY=VALUE`.
    fn call(&mut self) -> Result<Call> {
        let function = self.text("fun")?;
        let (list, keywords) = self.arguments()?;
        let entry = |(key, value): (String, Json)| Entry { key, value: Some(value.into()) };
        let words = list.iter().map(|item| item.as_str().unwrap_or_default().into()).collect();
        let mut call = Call {
            function,
            words,
            kwargs: keywords.into_iter().map(entry).collect(),
            ..Call::default()
        };
        if !self.is_form {
            let are_keywords: Vec<bool> =
                arguments::split(&call).map(|(key, _)| key.is_some()).collect();
            let words = std::mem::take(&mut call.words);
            for ((item, word), is_keyword) in list.into_iter().zip(words).zip(are_keywords) {
                if is_keyword { call.words.push(word) } else { call.args.push(item.into()) }
            }
        }
        Ok(call)
    }

    fn job(&mut self, client: &str) -> Result<Submit> {
        let kind = self
            .take("tgt_type", target::Kind::named)?
            .or(self.take("expr_form", target::Kind::named)?);
        let target = Target {
            kind: kind.unwrap_or_default().into(),
            expression: self.text("tgt")?,
            delimiter: self.take("delimiter", str::parse)?.unwrap_or_default(),
        };
        let size = self
            .take("batch", Size::from_text)?
            .or((client == "local_batch").then_some(Size::Percent(10.0)));
        let batch = match size {
            None => None,
            size => Some(Batch {
                size,
                wait_ms: self.take("batch_wait", duration::parse_or_zero)?.map_or(0, millis),
                max_failures: self.flag("failhard")?.into(),
            }),
        };
        let submit = Submit {
            target: Some(target),
            call: Some(self.call()?),
            delivery_wait_ms: self.take("timeout", duration::parse)?.map(millis),
            batch,
            subset: self.take("subset", str::parse)?.unwrap_or(if client == "local_subset" {
                3
            } else {
                0
            }),
            ..Submit::new("", "", [""; 0])
        };
        match self.fields.keys().next() {
            Some(name) => Err(Error::malformed(format!(
                "Brine does not support `{name:.80}` in this command: a function's own arguments go in `kwarg`"
            ))),
            None => Ok(submit),
        }
    }

    /// Parses a command for the `runner` client. Its keyword arguments may also be fields of the
    /// command itself.
    fn runner(mut self) -> Result<Action> {
        let function = self.text("fun")?;
        let timeout = self.take("timeout", duration::parse)?;
        let (list, keywords) = self.arguments()?;
        let named = keywords
            .iter()
            .chain(&self.fields)
            .map(|(key, value)| format!("{key}={}", python::text(value)));
        let words: Vec<String> = list.iter().map(python::text).chain(named).collect();
        Ok(Action::Runner { call: RunnerCall::bind(&function, &words)?, timeout })
    }
}

pub fn read(mut fields: Fields, is_form: bool) -> Result<Command> {
    fields.retain(|name, value| {
        !value.is_null() && *value != "" && !IGNORED_FIELDS.contains(&name.as_str())
    });
    let mut parser = CommandParser { fields, is_form };
    let client = parser.text("client")?;
    let full_return = parser.flag("full_return")?;
    let action = match client.as_str() {
        "runner" => parser.runner()?,
        "local_async" => Action::Start(parser.job(&client)?),
        known if CLIENTS.contains(&known) => Action::Wait(parser.job(known)?),
        other => {
            let instead =
                if other.starts_with("wheel") { "; for keys, use /api/v1/keys" } else { "" };
            let known = CLIENTS.join(", ");
            return Err(Error::malformed(format!(
                "Brine has no client {other:.40}: it has {known}{instead}"
            )));
        }
    };
    Ok(Command { action, full_return })
}
