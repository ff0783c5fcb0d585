//! Salt's renderers (`jinja`, `yaml`, `json` and `gpg`). They turn a file's text into data, in
//! which every line can be traced to its source.

use std::sync::Arc;

use serde_json::Value as Json;

use crate::jinja::{Output, SourceFile, Templates, TreeContext};
use crate::yaml::{self, Key, Kind, Node, parse_json};
use crate::{Error, Host};

const PGP_BEGIN: &str = "-----BEGIN PGP MESSAGE-----";
const PGP_END: &str = "-----END PGP MESSAGE-----";

#[derive(Clone, Copy, PartialEq)]
enum Format {
    Yaml,
    Json,
}

/// The renderers that a file goes through, as in `#!jinja|yaml|gpg`.
#[derive(Default)]
pub struct Pipeline {
    jinja: bool,
    format: Option<Format>,
    gpg: bool,
    has_shebang: bool,
}

/// A rendered and parsed file.
pub struct Document {
    pub node: Node,
    output: Arc<Output>,
}

/// A line of a rendered file, which can be traced back to its source for an error.
#[derive(Clone)]
pub struct Location {
    output: Arc<Output>,
    line: usize,
}

impl Location {
    pub fn error(&self, message: impl Into<String>) -> Error {
        self.mark(Error::new(message))
    }

    /// Locates an error at this line, unless it already has a location.
    pub fn mark(&self, error: Error) -> Error {
        self.output.mark(error, self.line)
    }

    /// The source's file and line, such as `web/init.sls:3`.
    pub fn describe(&self) -> String {
        let (file, line) = self.output.source_of(self.line);
        format!("{file}:{line}")
    }
}

impl Document {
    pub fn place(&self, line: usize) -> Location {
        Location { output: self.output.clone(), line }
    }

    /// The entries of a map. An empty value has none. For any other value, the error says that
    /// `what` must be a map.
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

    /// The items of `node`, which is the value of `key` and must be a list.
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
    /// The pipeline that the file's `#!` line names, or else `default`.
    pub fn of(file: &SourceFile, default: &str) -> Result<Self, Error> {
        let first = file.text.lines().next().unwrap_or_default();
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
                _ => return Err(refusal(name).at(file.path, 1, file.text)),
            }
        }
        Ok(pipeline)
    }

    fn text(&self, templates: &Templates, file: &SourceFile) -> Result<Output, Error> {
        match self.jinja {
            true => templates.render(file),
            false => Ok(Output::unchanged(file.path, file.text)),
        }
    }

    /// Runs all the renderers. Fails if none of them makes data.
    pub fn document(&self, templates: &Templates, file: &SourceFile) -> Result<Document, Error> {
        let output = Arc::new(self.text(templates, file)?);
        let parsed = match self.format {
            Some(Format::Yaml) => yaml::parse(&output.text),
            Some(Format::Json) if self.has_shebang => {
                parse_json(output.text.trim_start_matches(|c| c != '\n'))
            }
            Some(Format::Json) => parse_json(&output.text),
            None => {
                let error = Error::new("these renderers make text, and an SLS must be data");
                return Err(error.at(file.path, 1, file.text).hint("write `#!jinja|yaml`"));
            }
        };
        let mut node = parsed.map_err(|error| output.explain(error))?;
        if self.gpg {
            decrypt(&mut node, templates.host(), &output)?;
        }
        Ok(Document { node, output })
    }
}

/// Renders a file for `slsutil.renderer`: to data, or to a string if its pipeline makes only text.
pub fn render_nested(
    context: &Arc<TreeContext>,
    saltenv: &str,
    file: &SourceFile,
    default_renderers: &str,
) -> Result<Json, Error> {
    let pipeline = Pipeline::of(file, default_renderers)?;
    let templates = Templates::new(context.clone(), saltenv);
    match pipeline.format {
        None => Ok(pipeline.text(&templates, file)?.text.into()),
        Some(_) => Ok(pipeline.document(&templates, file)?.node.to_data()),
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

/// The `gpg` renderer: replaces each PGP message in the values with its clear text.
fn decrypt(node: &mut Node, host: &dyn Host, output: &Output) -> Result<(), Error> {
    match &mut node.kind {
        Kind::List(items) => items.iter_mut().try_for_each(|item| decrypt(item, host, output))?,
        Kind::Map(entries) => {
            entries.iter_mut().try_for_each(|(_, value)| decrypt(value, host, output))?
        }
        Kind::Plain(text) | Kind::Quoted(text) if text.contains(PGP_BEGIN) => {
            let mut clear = String::new();
            let mut rest = text.as_str();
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
