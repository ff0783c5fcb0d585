//! Arguments as Python passes them: by position or by name.

use minijinja::Value;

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

/// None of them may be undefined.
pub fn bind<const N: usize>(args: &[Value], names: [&'static str; N]) -> Result<[Arg; N]> {
    let bound = bind_any(args, names)?;
    bound.iter().filter_map(|arg| arg.value.as_ref()).try_for_each(values::defined)?;
    Ok(bound)
}

pub fn bind_any<const N: usize>(args: &[Value], names: [&'static str; N]) -> Result<[Arg; N]> {
    let (positional, named) = split(args)?;
    if positional.len() > N {
        return Err(fault(format!("there are too many arguments: it takes {}", names.join(", "))));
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
        let value = self.required()?;
        value
            .as_str()
            .ok_or_else(|| fault(format!("`{}` must be text, not a {}", self.name, value.kind())))
    }

    pub fn text_or<'a>(&'a self, default: &'a str) -> Result<&'a str> {
        self.some().map_or(Ok(default), |_| self.text())
    }

    pub fn number_or(&self, default: i64) -> Result<i64> {
        let number = self.some().map_or(Some(default), Value::as_i64);
        number.ok_or_else(|| fault(format!("`{}` must be a whole number", self.name)))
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
