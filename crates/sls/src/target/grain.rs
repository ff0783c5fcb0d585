//! `GRAIN:PATTERN`. The pattern may hold the delimiter too, so it can begin after any part.

use serde_json::Value as Json;

use super::{BoundedPattern, Budget, Subject, any, fault, offset};
use crate::pattern::PatternError;
use crate::python;

const MAX_PARTS: usize = 32;

/// Each part, with the pattern that the rest of the expression makes from there, if it is one.
#[derive(Clone, Debug)]
pub struct GrainTest(Vec<(String, Option<BoundedPattern>)>);

impl GrainTest {
    pub(super) fn new(
        text: &str,
        delimiter: &str,
        is_regex: bool,
        budget: &mut Budget,
    ) -> Result<Self, PatternError> {
        let parts: Vec<&str> = text.split(delimiter).collect();
        if !(2..=MAX_PARTS).contains(&parts.len()) {
            return fault(
                text.len(),
                format!("write a key and its value, such as os{delimiter}Debian"),
            );
        }
        let (mut steps, mut error) = (vec![(parts[0].to_owned(), None)], None);
        for part in &parts[1..] {
            let start = offset(text, part);
            let pattern = match is_regex {
                true => budget.value_regex(&text[start..]),
                false => budget.glob(&text[start..].to_lowercase()),
            };
            budget.check()?;
            let keep = |cause: PatternError| {
                _ = error.get_or_insert(PatternError { place: start + cause.place, ..cause })
            };
            steps.push(((*part).into(), pattern.map_err(keep).ok()));
        }
        match error {
            Some(error) if steps.iter().all(|(_, pattern)| pattern.is_none()) => Err(error),
            _ => Ok(Self(steps)),
        }
    }

    pub(super) fn matches_grains(&self, minion: &dyn Subject) -> Result<bool, PatternError> {
        match self.0.split_first() {
            Some(((name, _), rest)) if name != "*" => {
                minion.grain(name).map_or(Ok(false), |grain| matches(&grain, rest, minion))
            }
            _ => self.matches(minion.grains(), minion),
        }
    }

    pub(super) fn matches(&self, data: &Json, minion: &dyn Subject) -> Result<bool, PatternError> {
        matches(data, &self.0, minion)
    }
}

/// Values match in any case. A list matches by any item, and a map by any key.
fn matches(
    data: &Json,
    steps: &[(String, Option<BoundedPattern>)],
    minion: &dyn Subject,
) -> Result<bool, PatternError> {
    minion.may_go_on()?;
    let Some(((part, pattern), rest)) = steps.split_first() else { return Ok(false) };
    let fits = |text: &str| {
        pattern.as_ref().map_or(Ok(false), |pattern| pattern.matches(&text.to_lowercase()))
    };
    Ok(match data {
        Json::Object(entries) => any(entries, |(key, value)| {
            Ok(fits(key)? || ((key == part || part == "*") && matches(value, rest, minion)?))
        })?,
        Json::Array(items) => {
            let indexed = part.parse().ok().and_then(|index: usize| items.get(index));
            any(items, |item| matches(item, steps, minion))?
                || any(indexed, |item| matches(item, rest, minion))?
        }
        scalar => fits(&python::text(scalar))?,
    })
}
