//! Matches `KEY:PATTERN` against grains or pillar. The key may be nested and the pattern may hold
//! the delimiter, so in `a:b:c` the pattern is either `b:c` or `c`. Both are tried.

use serde_json::Value as Json;

use super::{BoundedPattern, Budget, Subject, any, error_at, offset};
use crate::pattern::PatternError;
use crate::python;

const MAX_PARTS: usize = 32;

/// The parts between the delimiters. Each comes with the pattern that starts at that part and runs
/// to the end, if that text is a valid pattern.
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
            return error_at(
                text.len(),
                format!("write a key and its value, such as os{delimiter}Debian"),
            );
        }
        let mut steps = vec![(parts[0].to_owned(), None)];
        let mut first_error = None;
        for part in &parts[1..] {
            let start = offset(text, part);
            let pattern = match is_regex {
                true => budget.value_regex(&text[start..]),
                false => budget.glob(&text[start..].to_lowercase()),
            };
            budget.check()?;
            let pattern = match pattern {
                Ok(pattern) => Some(pattern),
                Err(cause) => {
                    first_error.get_or_insert(PatternError { place: start + cause.place, ..cause });
                    None
                }
            };
            steps.push(((*part).into(), pattern));
        }
        match first_error {
            Some(error) if steps.iter().all(|(_, pattern)| pattern.is_none()) => Err(error),
            _ => Ok(Self(steps)),
        }
    }

    /// Like [`matches`](Self::matches) on the minion's grains, but fetches only the grain that is
    /// named.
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
    minion.check_deadline()?;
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
