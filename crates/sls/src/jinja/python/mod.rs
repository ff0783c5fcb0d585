//! Python's values as a template meets them: their types, operators, methods and text.

pub mod arguments;
pub mod format;
pub mod lookup;
pub mod methods;
pub mod objects;
pub mod operators;
pub mod pretty;
pub mod printf;
pub mod repr;
pub mod strings;
pub mod values;

use minijinja::value::ValueKind;
use minijinja::{AutoEscape, State, Value};

use super::{MAX_OUTPUT, Result, invalid};
use objects::{Blank, Generator, View, ViewKind};
use values::List;

/// The type that a value has in Python.
#[derive(Clone, Copy)]
pub enum Py<'a> {
    Undefined,
    /// See [`Blank`].
    Blank,
    None,
    /// `True` and `False` are integers too.
    Int(i128),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    List,
    Tuple,
    Dict,
    View(&'a View),
    Generator(&'a Generator),
    /// A macro, a namespace, an imported file and the like.
    Other,
}

impl<'a> Py<'a> {
    pub fn of(value: &'a Value) -> Self {
        match value.kind() {
            ValueKind::Undefined => Self::Undefined,
            ValueKind::None => Self::None,
            ValueKind::Bool => Self::Int(value.is_true().into()),
            ValueKind::Number if value.is_integer() => {
                i128::try_from(value.clone()).map_or(Self::Other, Self::Int)
            }
            ValueKind::Number => f64::try_from(value.clone()).map_or(Self::Other, Self::Float),
            ValueKind::String => Self::Text(value.as_str().unwrap_or_default()),
            ValueKind::Bytes => Self::Bytes(value.as_bytes().unwrap_or_default()),
            ValueKind::Map if values::is_map(value) => Self::Dict,
            ValueKind::Seq if value.downcast_object_ref::<List>().is_some() => Self::List,
            _ if value.is_tuple() => Self::Tuple,
            kind => match (value.downcast_object_ref::<View>(), value.downcast_object_ref()) {
                (Some(view), _) if view.kind == ViewKind::Group => Self::Tuple,
                (Some(view), _) => Self::View(view),
                (_, Some(generator)) => Self::Generator(generator),
                _ if value.downcast_object_ref::<Blank>().is_some() => Self::Blank,
                _ if kind == ValueKind::Seq => Self::List,
                _ => Self::Other,
            },
        }
    }

    pub fn real(self) -> Option<f64> {
        match self {
            Self::Int(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    pub fn is_undefined(self) -> bool {
        matches!(self, Self::Undefined | Self::Blank)
    }

    /// Whether a loop can go over the value.
    pub fn is_iterable(self) -> bool {
        !matches!(self, Self::Undefined | Self::None | Self::Int(_) | Self::Float(_) | Self::Other)
    }

    /// The type's name in messages.
    pub fn name(self) -> &'static str {
        match self {
            Self::Undefined | Self::Blank => "an undefined value",
            Self::None => "None",
            Self::Int(_) => "a whole number",
            Self::Float(_) => "a real number",
            Self::Text(_) => "text",
            Self::Bytes(_) => "bytes",
            Self::List => "a list",
            Self::Tuple => "a tuple",
            Self::Dict => "a map",
            Self::View(_) => "a range, a set or a map's view, which `| list` makes a list of",
            Self::Generator(_) => "a generator, which `| list` makes a list of",
            Self::Other => "an object",
        }
    }
}

/// The error for a value of the wrong type. For an undefined value, the error names the variable.
pub fn needs(wanted: &str, value: &Value) -> minijinja::Error {
    let markup = "the Markup of `json`, `yaml` or `escape`, which `~ ''` makes plain text of";
    let found = if value.is_safe() { markup } else { Py::of(value).name() };
    let wrong = || invalid(format!("this needs {wanted}, and has {found}"));
    values::defined(value).err().unwrap_or_else(wrong)
}

pub fn integer(number: i128) -> Value {
    i64::try_from(number).map_or(number.into(), Value::from)
}

pub fn too_many_digits() -> minijinja::Error {
    invalid("a whole number may have 38 digits at most")
}

/// Python's `int` of a real number.
pub fn truncate(real: f64) -> Result<i128> {
    if real.abs() < i128::MAX as f64 { Ok(real as i128) } else { Err(too_many_digits()) }
}

/// Checks the length of a text against the limit, before the text is made.
pub fn check_length(bytes: usize) -> Result<()> {
    if bytes > MAX_OUTPUT { Err(invalid("text may be 64 MiB long at most")) } else { Ok(()) }
}

/// Python's `len`.
pub fn length(value: &Value) -> Result<usize> {
    match Py::of(value) {
        Py::Blank => Some(0),
        Py::Text(_) | Py::Bytes(_) | Py::List | Py::Tuple | Py::Dict | Py::View(_) => value.len(),
        _ => None,
    }
    .ok_or_else(|| needs("text, a list or a map", value))
}

/// Jinja's `escape`. Its result is `Markup`: text that is not escaped again.
pub fn escape(value: &Value) -> Result<Value> {
    if value.is_safe() {
        return Ok(value.clone());
    }
    let entities = [("&", "&amp;"), ("<", "&lt;"), (">", "&gt;"), ("'", "&#39;"), ("\"", "&#34;")];
    let escaped =
        entities.iter().fold(repr::text(value)?, |text, (c, entity)| text.replace(c, entity));
    Ok(Value::from_safe_string(escaped))
}

/// Whether `{% autoescape %}` is on and one of the `parts` is `Markup`. Text that is made of them
/// is then `Markup` too, with the other parts escaped.
pub fn joins_markup<'a>(state: &State, parts: impl IntoIterator<Item = &'a Value>) -> bool {
    !matches!(state.auto_escape(), AutoEscape::None) && parts.into_iter().any(Value::is_safe)
}

/// Makes a value of `text`, which is `Markup` if `origin` is.
pub fn text_like(origin: &Value, text: impl Into<String>) -> Value {
    if origin.is_safe() { Value::from_safe_string(text.into()) } else { text.into().into() }
}
