//! The filters, tests and global functions of templates: Jinja2's, and those that Salt adds or
//! replaces.

mod globals;
mod is_tests;
mod lists;
mod numbers;
mod regex;
pub mod salt;
mod texts;
mod wrapping;

use std::collections::HashSet;
use std::sync::LazyLock;

use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{Environment, State, Value};

use super::{Result, fuel};

/// A filter or a global function. A filter's first argument is the value before the `|`.
type Filter = fn(&mut State, &[Value]) -> Result<Value>;

const FILTERS: [&[(&str, Filter)]; 4] =
    [lists::FILTERS, numbers::FILTERS, texts::FILTERS, salt::FILTERS];

/// Gives a table's entry once for each of its names, which are separated by spaces.
fn by_name<T: Copy>(table: &'static [(&str, T)]) -> impl Iterator<Item = (&'static str, T)> {
    table.iter().flat_map(|(names, entry)| names.split(' ').map(|name| (name, *entry)))
}

/// The names of all filters that templates have.
pub fn filter_names() -> impl Iterator<Item = &'static str> {
    FILTERS.into_iter().flat_map(by_name).map(|(name, _)| name)
}

/// The names of all tests that may follow `is`.
pub fn test_names() -> impl Iterator<Item = &'static str> {
    by_name(is_tests::TESTS).map(|(name, _)| name)
}

/// Whether Brine has a filter of this name.
pub fn has_filter(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| filter_names().collect());
    NAMES.contains(name)
}

pub fn has_test(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| test_names().collect());
    NAMES.contains(name)
}

pub fn add_to(engine: &mut Environment) {
    /// Makes a function charge the render's fuel for its work.
    fn charging<T>(
        function: fn(&mut State, &[Value]) -> Result<T>,
    ) -> impl Fn(&mut State, Rest<ValueOrKwargs>) -> Result<T> {
        move |state, args| {
            let result = function(state, &args.into_values());
            fuel::charge(state, result)
        }
    }
    for (name, filter) in FILTERS.into_iter().flat_map(by_name) {
        engine.add_filter(name, charging(filter));
    }
    for (name, test) in by_name(is_tests::TESTS) {
        engine.add_test(name, charging(test));
    }
    for (name, function) in by_name(globals::FUNCTIONS) {
        engine.add_function(name, charging(function));
    }
}

/// The value of a filter or a test that takes no arguments. It may be undefined.
fn only(args: &[Value]) -> Result<&Value> {
    match args {
        [value] => Ok(value),
        _ => Err(super::invalid("there are too many arguments: it takes none")),
    }
}
