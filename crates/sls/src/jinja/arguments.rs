//! Arguments as Python passes them: by position or by name.

use minijinja::Value;

use super::python::Py;
use super::{Result, fault, values};

pub type Named = Vec<(String, Value)>;

pub fn split(args: &[Value]) -> Result<(&[Value], Named)> {
    match args.split_last() {
        Some((last, rest)) if last.is_kwargs() => {
            let named = values::entries(last)?.into_iter();
            Ok((rest, named.map(|(name, value)| (name.to_string(), value)).collect()))
        }
        _ => Ok((args, Vec::new())),
    }
}

pub struct Arg {
    name: &'static str,
    value: Option<Value>,
}

/// The cause of an error about an undefined value, and its hint.
#[derive(Debug, thiserror::Error)]
#[error(
    "an argument must be defined even if it is not used: give it a default with `| default(…)`"
)]
pub struct UndefinedArgument;

/// None of them may be undefined.
pub fn bind<const N: usize>(args: &[Value], names: [&'static str; N]) -> Result<[Arg; N]> {
    let bound = bind_any(args, names)?;
    for (index, value) in bound.iter().map(Arg::given).enumerate() {
        let checked = value.map_or(Ok(()), values::defined);
        checked.map_err(
            |error| if index > 0 { error.with_source(UndefinedArgument) } else { error },
        )?;
    }
    Ok(bound)
}

/// For a method of Python's own, which takes no keywords.
pub fn positional<const N: usize>(args: &[Value], names: [&'static str; N]) -> Result<[Arg; N]> {
    let bound = positional_any(args, names)?;
    let checked = args.iter().try_for_each(values::defined);
    checked.map(|()| bound).map_err(|error| error.with_source(UndefinedArgument))
}

/// Like [`positional`], and they may be undefined.
pub fn positional_any<const N: usize>(
    args: &[Value],
    names: [&'static str; N],
) -> Result<[Arg; N]> {
    match split(args)?.1.first() {
        Some((name, _)) => Err(fault(format!("this takes no keywords: leave out `{name}=`"))),
        None => bind_any(args, names),
    }
}

pub fn bind_any<const N: usize>(args: &[Value], names: [&'static str; N]) -> Result<[Arg; N]> {
    let (positional, named) = split(args)?;
    if positional.len() > N {
        let wanted = if N == 0 { "none".into() } else { names.join(", ") };
        return Err(fault(format!("there are too many arguments: it takes {wanted}")));
    }
    let mut bound = std::array::from_fn(|index| Arg {
        name: names[index],
        value: positional.get(index).cloned(),
    });
    for (name, value) in named {
        match bound.iter_mut().find(|arg: &&mut Arg| arg.name == name) {
            Some(arg) if arg.value.is_none() => arg.value = Some(value),
            Some(_) => return Err(fault(format!("the argument `{name}` is given twice"))),
            None => {
                return Err(fault(format!(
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
        self.value.as_ref().ok_or_else(|| fault(format!("the argument `{}` is missing", self.name)))
    }

    pub fn given(&self) -> Option<&Value> {
        self.value.as_ref()
    }

    /// `None` counts as not given.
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
            other => Err(fault(format!("`{}` must be text, not {}", self.name, other.name()))),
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
        .ok_or_else(|| fault(format!("`{}` must be a whole number", self.name)))
    }

    pub fn integer_or(&self, default: i64) -> Result<i64> {
        self.given().map_or(Ok(default), |_| self.integer())
    }

    /// Like [`integer_or`](Self::integer_or), and `None` is the default too.
    pub fn number_or(&self, default: i64) -> Result<i64> {
        self.some().map_or(Ok(default), |_| self.integer())
    }

    /// A number of columns.
    pub fn width_or(&self, default: i64) -> Result<usize> {
        match self.number_or(default)? {
            width @ ..=4096 => Ok(width.max(0) as usize),
            _ => Err(fault(format!("`{}` may be 4096 at most", self.name))),
        }
    }

    pub fn items(&self) -> Result<Vec<Value>> {
        values::items(self.required()?)
    }
}
