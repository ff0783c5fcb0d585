//! The filters, tests and global functions of templates: Jinja2's, and Salt's over those.

mod globals;
mod lists;
mod numbers;
mod regex;
pub mod salt;
mod tests;
mod texts;
mod wrapping;

use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{Environment, State, Value};

use super::{Result, work};

/// Its first argument is the value before the `|`.
type Filter = fn(&mut State, &[Value]) -> Result<Value>;

const FILTERS: [&[(&str, Filter)]; 4] =
    [lists::FILTERS, numbers::FILTERS, texts::FILTERS, salt::FILTERS];

/// Each entry of a table has its names, with spaces between them.
fn by_name<T: Copy>(table: &'static [(&str, T)]) -> impl Iterator<Item = (&'static str, T)> {
    table.iter().flat_map(|(names, entry)| names.split(' ').map(|name| (name, *entry)))
}

pub fn filter_names() -> impl Iterator<Item = &'static str> {
    FILTERS.into_iter().flat_map(by_name).map(|(name, _)| name)
}

pub fn test_names() -> impl Iterator<Item = &'static str> {
    by_name(tests::TESTS).map(|(name, _)| name)
}

pub fn add_to(engine: &mut Environment) {
    fn paying<T>(
        function: fn(&mut State, &[Value]) -> Result<T>,
    ) -> impl Fn(&mut State, Rest<ValueOrKwargs>) -> Result<T> {
        move |state, args| {
            let result = function(state, &args.into_values());
            work::paid(state, result)
        }
    }
    for (name, filter) in FILTERS.into_iter().flat_map(by_name) {
        engine.add_filter(name, paying(filter));
    }
    for (name, test) in by_name(tests::TESTS) {
        engine.add_test(name, paying(test));
    }
    for (name, function) in by_name(globals::FUNCTIONS) {
        engine.add_function(name, paying(function));
    }
}

/// The value of a filter or a test that takes no arguments. It may be undefined.
fn only(args: &[Value]) -> Result<&Value> {
    match args {
        [value] => Ok(value),
        _ => Err(super::fault("there are too many arguments: it takes none")),
    }
}
