//! Binds the arguments of filters, methods and functions as Python does: by position or by name.

use minijinja::Value;

use super::{Py, values};
use crate::jinja::{Result, invalid};

pub type Named = Vec<(String, Value)>;

/// Separates the positional arguments from the keywords, which the engine passes as a last
/// argument.
pub fn split(args: &[Value]) -> Result<(&[Value], Named)> {
    match args.split_last() {
        Some((last, rest)) if last.is_kwargs() => {
            let named = values::entries(last)?.into_iter();
            Ok((rest, named.map(|(name, value)| (name.to_string(), value)).collect()))
        }
        _ => Ok((args, Vec::new())),
    }
}

/// A parameter, with its value if the call gave one.
pub struct Arg {
    name: &'static str,
    value: Option<Value>,
}

/// Marks an undefined-value error as being about an argument. Its text is the error's hint.
#[derive(Debug, thiserror::Error)]
#[error(
    "an argument must be defined even if it is not used: give it a default with `| default(…)`"
)]
pub struct UndefinedArgument;

/// Binds a call's arguments to the parameters `names`. No argument may be undefined.
pub fn bind<const N: usize>(args: &[Value], names: [&'static str; N]) -> Result<[Arg; N]> {
    let bound = bind_any(args, names)?;
    for (index, value) in bound.iter().map(Arg::given).enumerate() {
        let checked = value.map_or(Ok(()), values::defined);
        // The first argument is the value before the `|`, for which the ordinary hint fits.
        checked.map_err(
            |error| if index > 0 { error.with_source(UndefinedArgument) } else { error },
        )?;
    }
    Ok(bound)
}

/// Like [`bind`], for Python's built-in methods, which take no keywords.
pub fn positional<const N: usize>(args: &[Value], names: [&'static str; N]) -> Result<[Arg; N]> {
    let bound = positional_any(args, names)?;
    let checked = args.iter().try_for_each(values::defined);
    checked.map(|()| bound).map_err(|error| error.with_source(UndefinedArgument))
}

/// Like [`positional`], but arguments may be undefined.
pub fn positional_any<const N: usize>(
    args: &[Value],
    names: [&'static str; N],
) -> Result<[Arg; N]> {
    match split(args)?.1.first() {
        Some((name, _)) => Err(invalid(format!("this takes no keywords: leave out `{name}=`"))),
        None => bind_any(args, names),
    }
}

/// Like [`bind`], but arguments may be undefined.
pub fn bind_any<const N: usize>(args: &[Value], names: [&'static str; N]) -> Result<[Arg; N]> {
    let (positional, named) = split(args)?;
    if positional.len() > N {
        let wanted = if N == 0 { "none".into() } else { names.join(", ") };
        return Err(invalid(format!("there are too many arguments: it takes {wanted}")));
    }
    let mut bound = std::array::from_fn(|index| Arg {
        name: names[index],
        value: positional.get(index).cloned(),
    });
    for (name, value) in named {
        match bound.iter_mut().find(|arg: &&mut Arg| arg.name == name) {
            Some(arg) if arg.value.is_none() => arg.value = Some(value),
            Some(_) => return Err(invalid(format!("the argument `{name}` is given twice"))),
            None => {
                return Err(invalid(format!(
                    "there is no argument `{name}`: it takes {}",
                    names.join(", ")
                )));
            }
        }
    }
    Ok(bound)
}

impl Arg {
    pub fn required(&self) -> Result<&Value> {
        self.value
            .as_ref()
            .ok_or_else(|| invalid(format!("the argument `{}` is missing", self.name)))
    }

    pub fn given(&self) -> Option<&Value> {
        self.value.as_ref()
    }

    /// Like [`given`](Self::given), but Python's `None` counts as not given.
    pub fn some(&self) -> Option<&Value> {
        self.given().filter(|value| !value.is_none())
    }

    pub fn or(&self, default: impl Into<Value>) -> Value {
        self.value.clone().unwrap_or_else(|| default.into())
    }

    pub fn flag(&self, default: bool) -> bool {
        self.given().map_or(default, Value::is_true)
    }

    pub fn text(&self) -> Result<&str> {
        match Py::of(self.required()?) {
            Py::Text(text) => Ok(text),
            other => Err(invalid(format!("`{}` must be text, not {}", self.name, other.name()))),
        }
    }

    pub fn text_or<'a>(&'a self, default: &'a str) -> Result<&'a str> {
        self.some().map_or(Ok(default), |_| self.text())
    }

    pub fn integer(&self) -> Result<i64> {
        match Py::of(self.required()?) {
            Py::Int(number) => i64::try_from(number).ok(),
            _ => None,
        }
        .ok_or_else(|| invalid(format!("`{}` must be a whole number", self.name)))
    }

    pub fn integer_or(&self, default: i64) -> Result<i64> {
        self.given().map_or(Ok(default), |_| self.integer())
    }

    /// Like [`integer_or`](Self::integer_or), but Python's `None` also gives the default.
    pub fn number_or(&self, default: i64) -> Result<i64> {
        self.some().map_or(Ok(default), |_| self.integer())
    }

    /// A number of columns.
    pub fn width_or(&self, default: i64) -> Result<usize> {
        match self.number_or(default)? {
            width @ ..=4096 => Ok(width.max(0) as usize),
            _ => Err(invalid(format!("`{}` may be 4096 at most", self.name))),
        }
    }

    pub fn items(&self) -> Result<Vec<Value>> {
        values::items(self.required()?)
    }
}
