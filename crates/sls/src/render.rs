//! Renderers: from a file's text to data, in which every line can be traced to its source.

use std::sync::Arc;

use crate::jinja::{Output, Templates};
use crate::yaml::{self, Key, Kind, Node, YamlError};
use crate::{Error, Host, Keywords};

const PGP_BEGIN: &str = "-----BEGIN PGP MESSAGE-----";
const PGP_END: &str = "-----END PGP MESSAGE-----";

pub struct Subject<'a> {
    /// As it is included.
    pub name: &'a str,
    pub path: &'a str,
    pub text: &'a str,
    pub extra: &'a Keywords,
}

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Yaml,
    Json,
}

#[derive(Default)]
pub struct Pipeline {
    jinja: bool,
    format: Option<Format>,
    gpg: bool,
    has_shebang: bool,
}

pub struct Document {
    pub node: Node,
    output: Arc<Output>,
}

/// A line of a rendered file.
#[derive(Clone)]
pub struct Place {
    output: Arc<Output>,
    line: usize,
}

impl Place {
    pub fn error(&self, message: impl Into<String>) -> Error {
        self.mark(Error::new(message))
    }

    pub fn mark(&self, error: Error) -> Error {
        self.output.mark(error, self.line)
    }

    /// For example `web/init.sls:3`.
    pub fn describe(&self) -> String {
        let (file, line) = self.output.source_of(self.line);
        format!("{file}:{line}")
    }
}

impl Document {
    pub fn place(&self, line: usize) -> Place {
        Place { output: self.output.clone(), line }
    }

    /// Those of a map, or none for an empty value.
    pub fn entries<'a>(&self, node: &'a Node, what: &str) -> Result<&'a [(Key, Node)], Error> {
        match &node.kind {
            Kind::Map(entries) => Ok(entries),
            _ if node.is_null() => Ok(&[]),
            _ => Err(self
                .place(node.line)
                .error(format!("{what} must be a map"))
                .hint("write lines of `key: value`, with a space after the colon")),
        }
    }

    pub fn items<'a>(&self, key: &Key, node: &'a Node) -> Result<&'a [Node], Error> {
        match &node.kind {
            Kind::List(items) => Ok(items),
            _ => Err(self
                .place(key.line)
                .error(format!("`{}` must be a list", key.name))
                .hint("put each item on a line of its own, after `- `")),
        }
    }
}

impl Pipeline {
    /// That of the file's `#!` line, if it has one.
    pub fn of(subject: &Subject, default: &str) -> Result<Self, Error> {
        let first = subject.text.lines().next().unwrap_or_default();
        let shebang = first.strip_prefix("#!").filter(|rest| !rest.starts_with('/'));
        let names = match shebang.unwrap_or(default).trim() {
            "yaml_jinja" => "jinja|yaml",
            "json_jinja" => "jinja|json",
            names => names,
        };
        let mut pipeline = Self { has_shebang: shebang.is_some(), ..Self::default() };
        for name in names.split('|').map(str::trim) {
            match (name, pipeline.format) {
                ("jinja", None) if !pipeline.jinja => pipeline.jinja = true,
                ("yaml", None) => pipeline.format = Some(Format::Yaml),
                ("json", None) => pipeline.format = Some(Format::Json),
                ("gpg", Some(_)) => pipeline.gpg = true,
                _ => return Err(refusal(name).at(subject.path, 1, subject.text)),
            }
        }
        Ok(pipeline)
    }

    pub fn makes_text(&self) -> bool {
        self.format.is_none()
    }

    pub fn text(&self, templates: &Templates, subject: &Subject) -> Result<Output, Error> {
        match self.jinja {
            true => templates.render(subject),
            false => Ok(Output::unchanged(subject.path, subject.text)),
        }
    }

    pub fn document(&self, templates: &Templates, subject: &Subject) -> Result<Document, Error> {
        let output = Arc::new(self.text(templates, subject)?);
        let parsed = match self.format {
            Some(Format::Yaml) => yaml::parse(&output.text),
            Some(Format::Json) if self.has_shebang => {
                parse_json(output.text.trim_start_matches(|c| c != '\n'))
            }
            Some(Format::Json) => parse_json(&output.text),
            None => {
                let error = Error::new("these renderers make text, and an SLS must be data");
                return Err(error.at(subject.path, 1, subject.text).hint("write `#!jinja|yaml`"));
            }
        };
        let mut node = parsed.map_err(|error| output.explain(error))?;
        if self.gpg {
            decrypt(&mut node, templates.host(), &output)?;
        }
        Ok(Document { node, output })
    }
}

fn refusal(renderer: &str) -> Error {
    match renderer {
        "py" | "pydsl" | "pyobjects" => {
            Error::new(format!("Brine runs no Python, so it has no renderer `{renderer}`"))
                .hint("write it in Jinja, or as a program in _modules/ that a template calls")
        }
        _ => Error::new(format!("Brine has no renderer `{renderer}`, or not at this point"))
            .hint("there are jinja, then yaml or json, then gpg"),
    }
}

pub fn parse_json(text: &str) -> Result<Node, YamlError> {
    let text = if text.trim().is_empty() { "null" } else { text };
    serde_json::from_str(text).map(|value| Node::from_json(&value)).map_err(|error| YamlError {
        line: error.line(),
        message: format!("this is not valid JSON: {error}"),
    })
}

fn decrypt(node: &mut Node, host: &dyn Host, output: &Output) -> Result<(), Error> {
    match &mut node.kind {
        Kind::List(items) => items.iter_mut().try_for_each(|item| decrypt(item, host, output))?,
        Kind::Map(entries) => {
            entries.iter_mut().try_for_each(|(_, value)| decrypt(value, host, output))?
        }
        Kind::Plain(text) | Kind::Quoted(text) if text.contains(PGP_BEGIN) => {
            let (mut clear, mut rest) = (String::new(), text.as_str());
            while let Some(start) = rest.find(PGP_BEGIN) {
                let end =
                    rest[start..].find(PGP_END).map_or(rest.len(), |at| start + at + PGP_END.len());
                // As in Salt, a message on one line has `\n` for its line breaks.
                let secret = host.decrypt(&rest[start..end].replace("\\n", "\n"));
                clear += &rest[..start];
                clear += &secret.map_err(|reason| output.mark(Error::new(reason), node.line))?;
                rest = &rest[end..];
            }
            node.kind = Kind::Quoted((clear + rest).trim_end_matches('\n').into());
        }
        _ => {}
    }
    Ok(())
}
