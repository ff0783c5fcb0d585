//! Jinja's filters for numbers.

use minijinja::Value;

use super::{Filter, only};
use crate::jinja::python::arguments::{bind, bind_any};
use crate::jinja::python::{Py, integer, needs, operators, too_many_digits, truncate, values};
use crate::jinja::{Result, invalid};
use crate::python;

pub const FILTERS: &[(&str, Filter)] = &[
    ("abs", |_, args| match Py::of(only(args)?) {
        Py::Int(number) => number.checked_abs().map(integer).ok_or_else(too_many_digits),
        Py::Float(real) => Ok(real.abs().into()),
        _ => Err(needs("a number", &args[0])),
    }),
    ("filesizeformat", |_, args| {
        let [value, binary] = bind(args, ["value", "binary"])?;
        let value = value.required()?;
        file_size(to_real(value)?.ok_or_else(|| needs("a number", value))?, binary.flag(false))
    }),
    ("float", |_, args| {
        let [value, default] = bind_any(args, ["value", "default"])?;
        Ok(to_real(value.required()?)?.map_or_else(|| default.or(0.0), Value::from))
    }),
    ("int", |_, args| {
        let [value, default, base] = bind_any(args, ["value", "default", "base"])?;
        let value = value.required()?;
        let base = base.integer_or(10).ok().and_then(|base| u32::try_from(base).ok());
        let number = match to_integer(value, base.unwrap_or(u32::MAX))? {
            None => to_real(value)?.filter(|real| real.is_finite()).map(truncate).transpose()?,
            number => number,
        };
        Ok(number.map_or_else(|| default.or(0), integer))
    }),
    ("round", |_, args| round(args)),
];

/// Python's `float`. `None` if the value is no number.
pub fn to_real(value: &Value) -> Result<Option<f64>> {
    match Py::of(value) {
        Py::Undefined | Py::Blank => Err(needs("a number or text", value)),
        Py::Text(text) if text.contains(|c: char| c.is_numeric() && !c.is_ascii()) => {
            Err(invalid("Brine reads only the digits 0 to 9"))
        }
        other => Ok(value.as_str().map_or(other.real(), python::parse_float)),
    }
}

/// Python's `int`. `None` if the value is no whole number in that base.
pub fn to_integer(value: &Value, base: u32) -> Result<Option<i128>> {
    match Py::of(value) {
        Py::Int(number) => Ok(Some(number)),
        Py::Float(real) => (!real.is_nan()).then(|| truncate(real)).transpose(),
        _ => (value.as_str().and_then(|text| python::parse_integer(text, base)))
            .transpose()
            .map_err(|_| too_many_digits()),
    }
}

fn file_size(bytes: f64, is_binary: bool) -> Result<Value> {
    let base: f64 = if is_binary { 1024.0 } else { 1000.0 };
    if bytes < base {
        let unit = if bytes == 1.0 { "Byte" } else { "Bytes" };
        return Ok(format!("{} {unit}", truncate(bytes)?).into());
    }
    let prefixes = if is_binary { "KMGTPEZY" } else { "kMGTPEZY" };
    let mut units = prefixes.chars().zip((2..).map(|power| base.powi(power)));
    let (prefix, limit) = units.find(|(_, limit)| bytes < *limit).unwrap_or(('Y', base.powi(9)));
    let size = format!("{:.1}", base * bytes / limit).to_lowercase();
    Ok(format!("{size} {prefix}{}B", if is_binary { "i" } else { "" }).into())
}

fn round(args: &[Value]) -> Result<Value> {
    let [value, precision, method] = bind(args, ["value", "precision", "method"])?;
    let value = value.required()?;
    let round_to_whole = match method.given().map_or(Ok("common"), |_| method.text())? {
        "common" => {
            return round_to_even(value, precision.number_or(0)?, precision.or(0).is_none());
        }
        "ceil" => f64::ceil,
        "floor" => f64::floor,
        _ => return Err(invalid("the method must be common, ceil or floor")),
    };
    Py::of(value).real().ok_or_else(|| needs("a number", value))?;
    let scale = operators::binary(&10.into(), "**", &precision.or(0))?;
    let scaled = operators::binary(value, "*", &scale)?;
    let whole = match Py::of(&scaled) {
        // Adding zero turns -0.0 into 0.0.
        Py::Float(real) if real.is_finite() => (round_to_whole(real) + 0.0).into(),
        Py::Float(_) => return Err(needs("a finite number", value)),
        _ => scaled,
    };
    operators::binary(&whole, "/", &scale)
}

/// Python's `round`. `makes_integer` is for a precision of `None`, which gives a whole number.
fn round_to_even(value: &Value, decimals: i64, makes_integer: bool) -> Result<Value> {
    values::defined(value)?;
    let unit = 10_i128.pow(decimals.clamp(-38, 0).unsigned_abs() as u32);
    // Rounds half to even. `is_more` says that a fraction was cut off `number`, so it is above the
    // half.
    let to_unit = |number: i128, is_more: bool| {
        let units = number.div_euclid(unit);
        let rest = number.rem_euclid(unit);
        let goes_up = rest > unit - rest || (rest == unit - rest && (is_more || units % 2 != 0));
        (units + i128::from(goes_up)).checked_mul(unit).ok_or_else(too_many_digits)
    };
    match Py::of(value) {
        Py::Int(number) => to_unit(number, false).map(integer),
        Py::Float(real) if makes_integer => truncate(real.round_ties_even()).map(integer),
        Py::Float(real) if decimals >= 0 || !real.is_finite() => {
            let digits = format!("{real:.*}", decimals.clamp(0, 400) as usize);
            Ok(digits.parse().unwrap_or(real).into())
        }
        Py::Float(real) => Ok((to_unit(truncate(real.floor())?, real.fract() != 0.0)? as f64)
            .copysign(real)
            .into()),
        _ => Err(needs("a number", value)),
    }
}
