//! Salt's renderers. They turn a file's text into data. With `jinja`, `yaml`, `json` and `gpg`,
//! every line can be traced to its source. Any other renderer is left to Python.

use std::sync::Arc;

use serde_json::Value as Json;

use crate::jinja::{Output, SourceFile, Templates, TreeContext};
use crate::yaml::{self, Key, Kind, Node, YamlError, parse_json};
use crate::{Error, Host, Rendering};

pub const OWN_RENDERERS: [&str; 4] = ["jinja", "yaml", "json", "gpg"];
const PGP_BEGIN: &str = "-----BEGIN PGP MESSAGE-----";
const PGP_END: &str = "-----END PGP MESSAGE-----";

/// The renderers that a file goes through, as in `#!jinja|yaml|gpg`.
pub struct Pipeline<'a>(&'a str);

/// What one renderer passes to the next.
enum Stage {
    Text(Output),
    Data(Document),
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

impl<'a> Pipeline<'a> {
    /// The pipeline that the file's `#!` line names, or else `default`.
    pub fn of(text: &'a str, default: &'a str) -> Self {
        let first = text.lines().next().unwrap_or_default();
        let shebang = first.strip_prefix("#!").filter(|rest| !rest.starts_with('/'));
        Self(match shebang.unwrap_or(default).trim() {
            "yaml_jinja" => "jinja|yaml",
            "json_jinja" => "jinja|json",
            "yaml_mako" => "mako|yaml",
            "json_mako" => "mako|json",
            names => names,
        })
    }

    /// The name of each renderer, with what follows that name.
    pub fn steps(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let steps = self.0.split('|').map(str::trim);
        steps
            .map(|step| step.split_once(' ').map_or((step, ""), |(name, rest)| (name, rest.trim())))
    }

    fn run(&self, templates: &Templates, file: &SourceFile) -> Result<Stage, Error> {
        let start = Stage::Text(Output::unchanged(file.path, file.text));
        self.steps().try_fold(start, |stage, step| stage.through(step, templates, file))
    }

    /// Runs all the renderers. Fails if none of them makes data.
    pub fn document(&self, templates: &Templates, file: &SourceFile) -> Result<Document, Error> {
        match self.run(templates, file)? {
            Stage::Data(document) => Ok(document),
            Stage::Text(_) => {
                let error = Error::new("these renderers make text, and an SLS must be data");
                Err(error.at(file.path, 1, file.text).hint("write `#!jinja|yaml`"))
            }
        }
    }
}

impl Stage {
    fn parsed(output: Output, parse: fn(&str) -> Result<Node, YamlError>) -> Result<Self, Error> {
        let node = parse(&output.text).map_err(|error| output.explain(error))?;
        Ok(Self::Data(Document { node, output: Arc::new(output) }))
    }

    fn into_json(self) -> Json {
        match self {
            Self::Text(output) => output.text.into(),
            Self::Data(document) => document.node.to_data(),
        }
    }

    /// Applies one renderer.
    fn through(
        self,
        (renderer, arguments): (&str, &str),
        templates: &Templates,
        file: &SourceFile,
    ) -> Result<Self, Error> {
        let host = templates.host();
        let is_own = arguments.is_empty()
            && !host
                .extensions()
                .is_some_and(|it| it.overrides_renderer(&templates.view(), renderer));
        let input = match (is_own.then_some(renderer), self) {
            (Some("jinja"), Self::Text(output)) => {
                return templates
                    .render(&SourceFile { text: &output.text, ..*file })
                    .map(Self::Text);
            }
            (Some("yaml"), Self::Text(output)) => return Self::parsed(output, yaml::parse),
            (Some("json"), Self::Text(output)) => {
                return Self::parsed(output, parse_json_after_shebang);
            }
            (Some("gpg"), Self::Data(mut document)) => {
                decrypt(&mut document.node, host, &document.output)?;
                return Ok(Self::Data(document));
            }
            (_, stage) => stage.into_json(),
        };
        let SourceFile { name: sls, path, text: source, extra: variables } = *file;
        let rendering = Rendering { renderer, arguments, input, source, path, sls, variables };
        let rendered =
            host.extensions().map_or(Ok(None), |it| it.render(&templates.view(), rendering));
        match rendered.map_err(Error::new).and_then(|it| it.ok_or_else(|| refusal(renderer))) {
            Ok(Json::String(text)) => Ok(Self::Text(Output::unchanged(path, &text))),
            Ok(data) => {
                let output = Arc::new(Output::unchanged(path, source));
                Ok(Self::Data(Document { node: Node::from_json(&data), output }))
            }
            Err(error) => Err(error.at(path, 1, source)),
        }
    }
}

fn parse_json_after_shebang(text: &str) -> Result<Node, YamlError> {
    parse_json(if text.starts_with("#!") { text.trim_start_matches(|c| c != '\n') } else { text })
}

/// The names of the renderers in a file's `#!` line, or else of the default ones.
pub fn renderers_of(text: &str) -> Vec<&str> {
    Pipeline::of(text, "jinja|yaml").steps().map(|(name, _)| name).collect()
}

/// Renders a file for `slsutil.renderer`: to data, or to a string if its pipeline makes only text.
pub fn render_nested(
    context: &Arc<TreeContext>,
    saltenv: &str,
    file: &SourceFile,
    default_renderers: &str,
) -> Result<Json, Error> {
    let templates = Templates::new(context.clone(), saltenv);
    Pipeline::of(file.text, default_renderers).run(&templates, file).map(Stage::into_json)
}

fn refusal(renderer: &str) -> Error {
    Error::new(format!("Brine has no renderer `{renderer}`, or not at this point")).hint(
        "there are jinja, then yaml or json, then gpg; py; those of _renderers/; and those of Salt's library, where that is installed",
    )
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
