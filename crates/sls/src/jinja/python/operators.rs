//! Python's arithmetic, comparisons, sorting and slices.

use std::cmp::Ordering;

use minijinja::Value;
use minijinja::value::Tuple;

use super::objects::{View, ViewKind};
use super::values::{self, Dict, MAX_DEPTH, MAX_ITEMS};
use super::{Py, check_length, escape, integer, needs, printf, repr, text_like, too_many_digits};
use crate::jinja::{Result, fuel, invalid};

/// The error for operands whose types do not fit the operator.
fn cannot(operator: &str, left: &Value, right: &Value) -> minijinja::Error {
    let mismatch = || {
        let [left, right] = [left, right].map(|value| Py::of(value).name());
        invalid(format!(
            "`{operator}` cannot take {left} and {right}: make them alike, as with `| int` or `| string`"
        ))
    };
    values::defined(left).and(values::defined(right)).err().unwrap_or_else(mismatch)
}

/// An arithmetic operator, or Jinja's `~`.
pub fn binary(left: &Value, operator: &str, right: &Value) -> Result<Value> {
    match (Py::of(left), operator, Py::of(right)) {
        (_, "~", _) => joined(&repr::text(left)?, &repr::text(right)?).map(Value::from),
        (Py::Int(left), _, Py::Int(right)) => of_integers(left, operator, right),
        (Py::Text(_), "%", _) => printf::format(left, right),
        (Py::Text(_), "+", Py::Text(_)) if left.is_safe() || right.is_safe() => {
            joined(&escape(left)?.to_string(), &escape(right)?.to_string())
                .map(Value::from_safe_string)
        }
        (Py::Text(left), "+", Py::Text(right)) => joined(left, right).map(Value::from),
        (Py::Bytes(left), "+", Py::Bytes(right)) => Ok(Value::from_bytes([left, right].concat())),
        (Py::List, "+", Py::List) | (Py::Tuple, "+", Py::Tuple) => {
            sequence_like(left, [values::items(left)?, values::items(right)?].concat())
        }
        (Py::Text(_) | Py::List | Py::Tuple, "*", Py::Int(count)) => repeat(left, count),
        (Py::Int(count), "*", Py::Text(_) | Py::List | Py::Tuple) => repeat(right, count),
        (Py::View(view), "-", _) | (_, "-", Py::View(view)) if view.is_set_like() => {
            let unwanted = values::set_of(right)?;
            let kept = values::set_of(left)?.into_iter().filter(|item| !unwanted.contains(item));
            Ok(View::value(ViewKind::Set, kept.collect()))
        }
        (first, _, second) => match first.real().zip(second.real()) {
            Some((left, right)) => of_reals(left, operator, right).map(Value::from),
            None => Err(cannot(operator, left, right)),
        },
    }
}

fn joined(left: &str, right: &str) -> Result<String> {
    check_length(left.len() + right.len()).map(|()| [left, right].concat())
}

/// A tuple if `origin` is one, and otherwise a list.
fn sequence_like(origin: &Value, items: Vec<Value>) -> Result<Value> {
    match Py::of(origin) {
        _ if items.len() > MAX_ITEMS => Err(values::too_large()),
        Py::Tuple => Ok(Tuple::from(items).into()),
        _ => Ok(values::list(items)),
    }
}

fn repeat(value: &Value, count: i128) -> Result<Value> {
    let count = i64::try_from(count).map_err(|_| too_many_digits())?.max(0) as usize;
    if let Py::Text(text) = Py::of(value) {
        check_length(text.len().saturating_mul(count))?;
        return Ok(text_like(value, text.repeat(count)));
    }
    let items = values::items(value)?;
    let length = items.len().saturating_mul(count).min(MAX_ITEMS + 1);
    fuel::count(length)?;
    sequence_like(value, items.into_iter().cycle().take(length).collect())
}

fn by_zero() -> minijinja::Error {
    invalid("this divides by zero")
}

fn of_integers(left: i128, operator: &str, right: i128) -> Result<Value> {
    // A quotient is rounded down, so a remainder has the sign of the divisor.
    let is_rounded_up = |rest: i128| rest != 0 && (rest < 0) != (right < 0);
    let result = match operator {
        "+" => left.checked_add(right),
        "-" => left.checked_sub(right),
        "*" => left.checked_mul(right),
        "/" | "//" | "%" if right == 0 => return Err(by_zero()),
        "/" => return Ok(quotient(left, right).into()),
        "//" => left.checked_rem(right).map(|rest| left / right - i128::from(is_rounded_up(rest))),
        "%" => left.checked_rem(right).map(|rest| rest + i128::from(is_rounded_up(rest)) * right),
        "**" if right >= 0 => u32::try_from(right).ok().and_then(|power| left.checked_pow(power)),
        _ => return of_reals(left as f64, operator, right as f64).map(Value::from),
    };
    result.map(integer).ok_or_else(too_many_digits)
}

/// Divides with a single rounding, as Python does. Converting both numbers to floats first would
/// round large ones twice. `right` is not 0.
fn quotient(left: i128, right: i128) -> f64 {
    let divisor = right.unsigned_abs();
    let mut bits = left.unsigned_abs() / divisor;
    let mut rest = left.unsigned_abs() % divisor;
    let mut scale = if (left < 0) == (right < 0) { 1.0 } else { -1.0 };
    while rest != 0 && bits < 1 << 64 {
        bits = bits * 2 + rest * 2 / divisor;
        rest = rest * 2 % divisor;
        scale /= 2.0;
    }
    (bits | u128::from(rest != 0)) as f64 * scale
}

fn of_reals(left: f64, operator: &str, right: f64) -> Result<f64> {
    let rest = left % right;
    let is_rounded_up = rest != 0.0 && (rest < 0.0) != (right < 0.0);
    Ok(match operator {
        "+" => left + right,
        "-" => left - right,
        "*" => left * right,
        "**" => match left.powf(right) {
            power if power.is_finite() || !left.is_finite() || !right.is_finite() => power,
            _ => return Err(invalid("this power is too large, or is no real number")),
        },
        _ if right == 0.0 => return Err(by_zero()),
        "/" => left / right,
        "%" if is_rounded_up => rest + right,
        "%" => rest.copysign(right),
        _ => match (left - rest) / right - f64::from(is_rounded_up) {
            0.0 => 0f64.copysign(left / right),
            quotient => quotient.floor() + f64::from(quotient - quotient.floor() > 0.5),
        },
    })
}

pub fn sign(value: &Value, sign: &str) -> Result<Value> {
    let factor = if sign == "-" { -1 } else { 1 };
    match Py::of(value) {
        Py::Int(_) | Py::Float(_) => binary(value, "*", &factor.into()),
        _ => Err(needs("a number", value)),
    }
}

/// Evaluates a comparison such as `==`, `<` or `not in`.
pub fn holds(left: &Value, operator: &str, right: &Value) -> Result<bool> {
    let is = |wanted: fn(Ordering) -> bool| Ok(order(left, right, 0)?.is_some_and(wanted));
    match operator {
        "==" => equal(left, right),
        "!=" => equal(left, right).map(|is_equal| !is_equal),
        "in" => contains(right, left),
        "not in" => contains(right, left).map(|is_in| !is_in),
        "<" => is(Ordering::is_lt),
        "<=" => is(Ordering::is_le),
        ">" => is(Ordering::is_gt),
        _ => is(Ordering::is_ge),
    }
}

pub fn equal(left: &Value, right: &Value) -> Result<bool> {
    equal_at(left, right, 0)
}

/// Counts one step of a comparison into nested values, and returns the next depth.
fn deeper(depth: usize) -> Result<usize> {
    fuel::count(1)?;
    if depth > MAX_DEPTH { Err(values::too_large()) } else { Ok(depth + 1) }
}

fn equal_at(left: &Value, right: &Value, depth: usize) -> Result<bool> {
    let depth = deeper(depth)?;
    values::defined(left).and(values::defined(right))?;
    let is_as_long = || left.len() == right.len();
    let same_items = || Ok(is_as_long() && first_difference(left, right, depth)?.is_none());
    match (Py::of(left), Py::of(right)) {
        (Py::None, Py::None) | (Py::Blank, Py::Blank) => Ok(true),
        (Py::Text(left), Py::Text(right)) => fuel::count(left.len() / 64).map(|()| left == right),
        (Py::Bytes(left), Py::Bytes(right)) => Ok(left == right),
        (Py::Int(_) | Py::Float(_), Py::Int(_) | Py::Float(_)) => {
            Ok(order(left, right, depth)? == Some(Ordering::Equal))
        }
        (Py::List, Py::List) | (Py::Tuple, Py::Tuple) => same_items(),
        (Py::View(first), Py::View(second)) if first.is_indexed() && second.is_indexed() => {
            same_items()
        }
        (Py::View(first), Py::View(second)) if first.is_set_like() && second.is_set_like() => {
            Ok(is_as_long() && is_subset(first, right)?)
        }
        (Py::Dict, Py::Dict) if is_as_long() => {
            for (key, value) in values::entries(left)? {
                match Dict::of(right)?.get(&key) {
                    Some(other) if equal_at(&value, &other, depth)? => {}
                    _ => return Ok(false),
                }
            }
            Ok(!values::is_ordered(left) || !values::is_ordered(right) || same_items()?)
        }
        _ => Ok(left.as_object().is_some() && minijinja::tests::is_sameas(left, right)),
    }
}

fn is_subset(part: &View, whole: &Value) -> Result<bool> {
    part.items.iter().try_fold(true, |all, item| Ok(all && position(whole, item)?.is_some()))
}

fn first_difference(left: &Value, right: &Value, depth: usize) -> Result<Option<(Value, Value)>> {
    for (left, right) in values::items(left)?.into_iter().zip(values::items(right)?) {
        if !equal_at(&left, &right, depth)? {
            return Ok(Some((left, right)));
        }
    }
    Ok(None)
}

/// Compares for `<` and the like. `None` if the values have no order, as with NaN.
fn order(left: &Value, right: &Value, depth: usize) -> Result<Option<Ordering>> {
    let depth = deeper(depth)?;
    // A large whole number may round to the float that it is compared with, so break a tie on the
    // exact values.
    let mixed = |whole: i128, real: f64| {
        (whole as f64).partial_cmp(&real).map(|first| first.then(whole.cmp(&(real as i128))))
    };
    Ok(match (Py::of(left), Py::of(right)) {
        (Py::Int(left), Py::Int(right)) => Some(left.cmp(&right)),
        (Py::Int(left), Py::Float(right)) => mixed(left, right),
        (Py::Float(left), Py::Int(right)) => mixed(right, left).map(Ordering::reverse),
        (Py::Float(left), Py::Float(right)) => left.partial_cmp(&right),
        (Py::Text(left), Py::Text(right)) => Some(left.cmp(right)),
        (Py::Bytes(left), Py::Bytes(right)) => Some(left.cmp(right)),
        (Py::List, Py::List) | (Py::Tuple, Py::Tuple) => {
            match first_difference(left, right, depth)? {
                Some((left, right)) => order(&left, &right, depth)?,
                None => Some(left.len().cmp(&right.len())),
            }
        }
        // Sets are ordered by which one holds the other.
        (Py::View(first), Py::View(second)) if first.is_set_like() && second.is_set_like() => {
            let lengths = first.items.len().cmp(&second.items.len());
            let (part, whole) = if lengths.is_le() { (first, right) } else { (second, left) };
            is_subset(part, whole)?.then_some(lengths)
        }
        _ => return Err(cannot("<", left, right)),
    })
}

/// The index of the first item that equals `wanted`. A generator is read only that far.
pub fn position(items: &Value, wanted: &Value) -> Result<Option<usize>> {
    for (index, item) in values::stream(items)?.enumerate() {
        if equal(&item?, wanted)? {
            return Ok(Some(index));
        }
    }
    Ok(None)
}

fn contains(whole: &Value, part: &Value) -> Result<bool> {
    match (Py::of(whole), Py::of(part)) {
        (Py::Text(whole), Py::Text(part)) => {
            fuel::count(whole.len() / 64).map(|()| whole.contains(part))
        }
        (Py::Text(_) | Py::Bytes(_), _) => Err(cannot("in", part, whole)),
        // `Other` covers objects that act as maps, such as `salt`.
        (Py::Dict | Py::Other, _) if whole.kind() == minijinja::value::ValueKind::Map => {
            values::check_key(part)?;
            Ok(whole.as_object().and_then(|map| map.get_value(part)).is_some())
        }
        (Py::View(View { kind: ViewKind::Keys | ViewKind::Set, .. }), _) => {
            values::check_key(part).and_then(|()| Ok(position(whole, part)?.is_some()))
        }
        _ => Ok(position(whole, part)?.is_some()),
    }
}

/// A stable sort, as Python's is. The standard library's sort is not used, as it cannot stop at an
/// error.
pub fn sorted(
    items: Vec<Value>,
    is_reversed: bool,
    mut key_of: impl FnMut(&Value) -> Result<Value>,
) -> Result<Vec<Value>> {
    fn merge_sort(mut first: Vec<(Value, Value)>, operator: &str) -> Result<Vec<(Value, Value)>> {
        if first.len() < 2 {
            return Ok(first);
        }
        let second = first.split_off(first.len() / 2);
        let mut second = merge_sort(second, operator)?.into_iter().peekable();
        let mut merged = Vec::new();
        for entry in merge_sort(first, operator)? {
            while second.peek().map_or(Ok(false), |next| holds(&next.0, operator, &entry.0))? {
                merged.extend(second.next());
            }
            merged.push(entry);
        }
        merged.extend(second);
        Ok(merged)
    }
    let keyed = items.into_iter().map(|item| Ok((key_of(&item)?, item))).collect::<Result<_>>()?;
    let sorted = merge_sort(keyed, if is_reversed { ">" } else { "<" })?;
    Ok(sorted.into_iter().map(|(_, item)| item).collect())
}

/// `value[start:stop:step]`.
pub fn slice(value: &Value, start: &Value, stop: &Value, step: &Value) -> Result<Value> {
    let number = |bound: &Value| match Py::of(bound) {
        Py::None => Ok(None),
        Py::Int(number) => Ok(Some(number.clamp(i64::MIN.into(), i64::MAX.into()))),
        _ => Err(needs("a whole number", bound)),
    };
    let step = number(step)?.unwrap_or(1);
    if step == 0 {
        return Err(invalid("the step of a slice cannot be 0"));
    }
    let length = super::length(value)? as i128;
    let (lowest, highest) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let from_start = |at: i128| if at < 0 { at + length } else { at }.clamp(lowest, highest);
    let start = number(start)?.map_or(if step > 0 { lowest } else { highest }, from_start);
    let stop = number(stop)?.map_or(if step > 0 { highest } else { lowest }, from_start);
    fn picked<T: Clone>(all: &[T], indices: impl Iterator<Item = i128>) -> Vec<T> {
        indices.filter_map(|index| all.get(index as usize).cloned()).collect()
    }
    let indices = steps(start, stop, step);
    match Py::of(value) {
        Py::Text(text) => {
            Ok(text_like(value, String::from_iter(picked(&Vec::from_iter(text.chars()), indices))))
        }
        Py::Bytes(bytes) => Ok(Value::from_bytes(picked(bytes, indices))),
        Py::List | Py::Tuple => sequence_like(value, picked(&values::items(value)?, indices)),
        Py::View(&View { kind: ViewKind::Range { start: first, step: stride, .. }, .. }) => {
            range(first + start * stride, first + stop * stride, step * stride)
        }
        _ => Err(needs("text or a list", value)),
    }
}

fn steps(start: i128, stop: i128, step: i128) -> impl Iterator<Item = i128> {
    std::iter::successors(Some(start), move |at| at.checked_add(step))
        .take_while(move |at| if step > 0 { *at < stop } else { *at > stop })
}

pub fn range(start: i128, stop: i128, step: i128) -> Result<Value> {
    /// The limit that Jinja's sandbox has too.
    const LONGEST: usize = 100_000;
    if step == 0 || [start, stop, step].into_iter().any(|bound| i64::try_from(bound).is_err()) {
        return Err(invalid("a range needs numbers of 64 bits, and a step that is not 0"));
    }
    let items: Vec<Value> = steps(start, stop, step).take(LONGEST + 1).map(integer).collect();
    fuel::count(items.len())?;
    if items.len() > LONGEST {
        return Err(invalid(format!("a range may have {LONGEST} items at most")));
    }
    Ok(View::value(ViewKind::Range { start, stop, step }, items))
}
