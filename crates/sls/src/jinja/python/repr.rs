//! Python's `str` and `repr` for the values of templates.

use minijinja::Value;
use minijinja::value::ValueKind;

use super::objects::{Module, View, ViewKind};
use super::values::{self, MAX_DEPTH};
use super::{Py, check_length, needs};
use crate::jinja::{Result, fuel};
use crate::{python, yaml};

/// Python's `str`.
pub fn text(value: &Value) -> Result<String> {
    match Py::of(value) {
        Py::Text(text) => Ok(text.into()),
        Py::Blank => Ok(String::new()),
        _ => match value.downcast_object_ref::<Module>() {
            Some(module) => Ok(module.0.to_string()),
            None => repr(value),
        },
    }
}

/// Python's `repr`.
pub fn repr(value: &Value) -> Result<String> {
    Writer::default().written(value)
}

/// What `{{ value }}` prints. Salt writes a map so that YAML can read it back.
pub fn printed(value: &Value) -> Result<String> {
    match Py::of(value) {
        Py::List | Py::Tuple | Py::Dict => {
            Writer { is_for_yaml: true, ..Writer::default() }.written(value)
        }
        _ => text(value),
    }
}

#[derive(Default)]
struct Writer {
    out: String,
    depth: usize,
    is_for_yaml: bool,
}

impl Writer {
    fn written(mut self, value: &Value) -> Result<String> {
        self.write(value).map(|()| self.out)
    }

    fn write(&mut self, value: &Value) -> Result<()> {
        fuel::count(1).and(check_length(self.out.len()))?;
        self.out += &match Py::of(value) {
            Py::None => "None".into(),
            Py::Blank => "Undefined".into(),
            Py::Int(_) if value.kind() == ValueKind::Bool => value.to_string(),
            Py::Int(number) => number.to_string(),
            Py::Float(real) => python::float(real),
            Py::Text(text) if value.is_safe() => format!("Markup({})", python::quote(text)),
            Py::Text(text) => python::quote(text),
            Py::Bytes(bytes) => {
                let latin1: String = bytes.iter().map(|byte| char::from(*byte)).collect();
                format!("b{}", ascii(&python::quote(&latin1)))
            }
            Py::List => return self.sequence("[", value, "]"),
            Py::Tuple if value.len() == Some(1) => return self.sequence("(", value, ",)"),
            Py::Tuple => return self.sequence("(", value, ")"),
            Py::Dict if self.is_for_yaml || !values::is_ordered(value) => return self.map(value),
            Py::Dict if value.len() == Some(0) => "OrderedDict()".into(),
            Py::Dict => return self.sequence("OrderedDict([", &values::pairs(value)?.into(), "])"),
            Py::View(view) => return self.view(value, view),
            // Python would print where the object is in memory.
            Py::Undefined | Py::Generator(_) | Py::Other => {
                return Err(needs("a value that can be printed", value));
            }
        };
        Ok(())
    }

    fn view(&mut self, value: &Value, view: &View) -> Result<()> {
        let name = match view.kind {
            ViewKind::Keys => "keys",
            ViewKind::Values => "values",
            ViewKind::Items | ViewKind::Group => "items",
            ViewKind::Set if view.items.is_empty() => return self.sequence("set(", value, ")"),
            ViewKind::Set => return self.sequence("{", value, "}"),
            ViewKind::Range { start, stop, step } => {
                let step = if step == 1 { String::new() } else { format!(", {step}") };
                self.out += &format!("range({start}, {stop}{step})");
                return Ok(());
            }
        };
        let was_for_yaml = std::mem::take(&mut self.is_for_yaml);
        let owner = if view.is_ordered { "odict" } else { "dict" };
        self.sequence(&format!("{owner}_{name}(["), value, "])")?;
        self.is_for_yaml = was_for_yaml;
        Ok(())
    }

    fn enclose<T>(
        &mut self,
        [opening, closing]: [&str; 2],
        items: Vec<T>,
        write: impl Fn(&mut Self, T) -> Result<()>,
    ) -> Result<()> {
        if self.depth > MAX_DEPTH {
            return Err(values::too_large());
        }
        self.depth += 1;
        self.out += opening;
        for (index, item) in items.into_iter().enumerate() {
            self.out += if index > 0 { ", " } else { "" };
            write(self, item)?;
        }
        self.out += closing;
        self.depth -= 1;
        Ok(())
    }

    fn sequence(&mut self, opening: &str, value: &Value, closing: &str) -> Result<()> {
        self.enclose([opening, closing], values::items(value)?, |writer, item| writer.write(&item))
    }

    fn map(&mut self, value: &Value) -> Result<()> {
        self.enclose(["{", "}"], values::entries(value)?, |writer, (key, value)| {
            writer.write(&key)?;
            writer.out += ": ";
            match Py::of(&value) {
                // In single quotes, YAML would read `\n` as two characters.
                Py::Text(text) if writer.is_for_yaml && text.contains(['\n', '\r', '\t']) => {
                    // Salt would write `NULL` for `Markup` here, which nobody wants.
                    if value.is_safe() {
                        return Err(needs("plain text, a number, a list or a map", &value));
                    }
                    writer.out += &yaml::double_quoted(text);
                    Ok(())
                }
                Py::Blank if writer.is_for_yaml && writer.depth == 1 => Ok(()),
                _ => writer.write(&value),
            }
        })
    }
}

/// Escapes each character that is not ASCII, as Python's `ascii` does.
pub fn ascii(text: &str) -> String {
    text.chars().map(|c| if c.is_ascii() { c.into() } else { python::escape(c) }).collect()
}
