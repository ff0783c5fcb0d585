//! Python's and Jinja's objects that can be looped over and are not lists.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use minijinja::Value;
use minijinja::value::{Enumerator, Object, ObjectRepr};

use crate::jinja::{Result, lock};

/// What `a if b` gives when `b` is false. It is undefined, yet prints as nothing.
#[derive(Debug)]
pub struct Blank;

impl Object for Blank {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Iterable
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ViewKind {
    Keys,
    Values,
    Items,
    Range {
        start: i128,
        stop: i128,
        step: i128,
    },
    /// In Python a set's order is arbitrary. Here it is the order of insertion.
    Set,
    /// A `(grouper, list)` pair that `groupby` returns.
    Group,
}

/// A sequence that cannot change: a view of a map, a range, a set or a group.
#[derive(Debug)]
pub struct View {
    pub kind: ViewKind,
    pub items: Vec<Value>,
    /// The view is of an `OrderedDict`, which changes how it prints.
    pub is_ordered: bool,
}

impl View {
    pub fn value(kind: ViewKind, items: Vec<Value>) -> Value {
        Value::from_object(Self { kind, items, is_ordered: false })
    }

    pub fn is_set_like(&self) -> bool {
        matches!(self.kind, ViewKind::Keys | ViewKind::Items | ViewKind::Set)
    }

    pub fn is_indexed(&self) -> bool {
        matches!(self.kind, ViewKind::Range { .. } | ViewKind::Group)
    }
}

impl Object for View {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        if self.is_indexed() { ObjectRepr::Seq } else { ObjectRepr::Plain }
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        let index = match (self.kind, key.as_str()) {
            (ViewKind::Group, Some("grouper")) => 0,
            (ViewKind::Group, Some("list")) => 1,
            _ => key.as_usize().filter(|_| self.is_indexed())?,
        };
        self.items.get(index).cloned()
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        Enumerator::Values(self.items.clone())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        Some(self.items.len())
    }
}

/// The result of filters such as `map` and `select`. As in Python it can be read once, and is true
/// even when empty. Its items are computed up front, but an error is raised only if the reader gets
/// that far.
#[derive(Debug)]
pub struct Generator(Mutex<VecDeque<Result<Value>>>);

impl Generator {
    pub fn value(results: impl IntoIterator<Item = Result<Value>>) -> Value {
        let mut queue = VecDeque::new();
        for result in results {
            let is_last = result.is_err();
            queue.push_back(result);
            if is_last {
                break;
            }
        }
        Value::from_object(Self(Mutex::new(queue)))
    }

    pub fn next(&self) -> Option<Result<Value>> {
        lock(&self.0).pop_front()
    }

    /// The items that are left, without taking them.
    pub fn remaining(&self) -> Vec<Value> {
        lock(&self.0).iter().flatten().cloned().collect()
    }
}

impl Object for Generator {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn enumerate(self: &Arc<Self>) -> Enumerator {
        let queue = std::mem::take(&mut *lock(&self.0));
        Enumerator::Values(queue.into_iter().map(|item| item.unwrap_or_else(Value::from)).collect())
    }

    fn enumerator_len(self: &Arc<Self>) -> Option<usize> {
        None
    }
}

/// An imported file. Its attributes are the variables that it has set, and its text is its output.
#[derive(Debug)]
pub struct Module(pub Value);

impl Object for Module {
    fn repr(self: &Arc<Self>) -> ObjectRepr {
        ObjectRepr::Plain
    }

    fn get_value(self: &Arc<Self>, key: &Value) -> Option<Value> {
        self.0.as_object()?.get_value(key)
    }
}
