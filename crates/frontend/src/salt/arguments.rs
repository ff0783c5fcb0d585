//! Binds the words of a runner's call to its parameters, and parses their values.

use std::collections::HashMap;

use brine_messages::v1::Call;
use brine_messages::v1::error::Kind;
use brine_proto::client::ClientError;
use brine_sls::arguments;

use super::Result;

/// A mistake in a call, in the form in which the master would refuse it.
pub(super) fn invalid(cause: impl ToString) -> ClientError {
    ClientError::refused(Kind::Invalid, cause)
}

/// The text of each argument that was given, by the name of its parameter.
pub struct RunnerArguments(HashMap<&'static str, String>);

impl RunnerArguments {
    /// `words` are as on a command line, each `VALUE` or `KEY=VALUE`.
    pub(super) fn bind(
        runner: &str,
        parameters: &[&'static str],
        words: &[String],
    ) -> Result<Self> {
        let call = Call { words: words.into(), ..Call::default() };
        let mut positional = parameters.iter();
        let mut bound = HashMap::new();
        for (key, text) in arguments::split(&call) {
            let name = match key {
                Some(key) => parameters.iter().find(|name| **name == key),
                None => positional.next(),
            };
            let Some(name) = name else {
                let word = key.unwrap_or(text);
                let takes =
                    if parameters.is_empty() { "none".into() } else { parameters.join(", ") };
                return Err(invalid(format!(
                    "{runner} has no argument for `{word}`: it takes {takes}"
                )));
            };
            bound.insert(*name, text.into());
        }
        Ok(Self(bound))
    }

    pub(super) fn text(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Parses an argument, if it was given.
    pub fn parsed<T, E: std::fmt::Display>(
        &self,
        name: &str,
        parse: impl Fn(&str) -> Result<T, E>,
    ) -> Result<Option<T>> {
        self.text(name)
            .map(parse)
            .transpose()
            .map_err(|error| invalid(format!("the argument `{name}` is wrong: {error}")))
    }

    /// A boolean argument, which is false if it was not given.
    pub fn flag(&self, name: &str) -> Result<bool> {
        let parse = |text: &str| arguments::untyped(text).as_bool().ok_or("write True or False");
        Ok(self.parsed(name, parse)?.unwrap_or(false))
    }

    pub(super) fn jid(&self) -> Result<&str> {
        self.text("jid").ok_or_else(|| invalid("name the job: `brine jobs` lists the jids"))
    }
}
