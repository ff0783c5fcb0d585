//! Jinja as Salt has it. minijinja runs the templates, after [`syntax`] has translated them. Its own
//! operators, filters and methods are not used: those of [`python`] and [`filters`] are.

mod arguments;
mod errors;
mod filters;
mod output;
mod python;
mod runtime;
mod salt;
pub(crate) mod serial;
mod syntax;
mod values;
mod work;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use brine_messages::limits::MIB;
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, UndefinedBehavior, Value};
use serde_json::Value as Json;

use crate::render::Subject;
use crate::{Error, Facts, Host, Keywords, data};
pub use filters::{filter_names, test_names};
pub use output::Output;
pub use salt::{is_template_function, template_functions};

/// For one file with all that it imports. A unit is an instruction, or 64 bytes.
const FUEL: u64 = 10_000_000;
const MAX_FILE: usize = 16 * MIB;
const MAX_OUTPUT: usize = 64 * MIB;

type Result<T, E = minijinja::Error> = std::result::Result<T, E>;

fn fault(message: impl Into<Cow<'static, str>>) -> minijinja::Error {
    minijinja::Error::new(minijinja::ErrorKind::InvalidOperation, message)
}

/// Carries one of this crate's errors through the engine.
fn wrap(error: Error) -> minijinja::Error {
    fault("").with_source(error)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub struct World {
    pub host: Arc<dyn Host>,
    /// The keys of its pillar are all text, as targets want them.
    pub facts: Facts,
    grains: Value,
    pillar: Value,
    opts: Value,
    /// Templates that render templates.
    nesting: Mutex<usize>,
}

impl World {
    pub fn new(host: Arc<dyn Host>, mut facts: Facts) -> Arc<Self> {
        let [grains, opts] = [&facts.grains, &facts.opts].map(values::from_json);
        // Salt's maps lose their mark as ordered on the way from a master.
        let is_local = facts.opts["file_client"] == "local";
        let pillar = if is_local { values::from_sls } else { values::from_json }(&facts.pillar);
        facts.pillar = data::untyped(facts.pillar);
        Arc::new(Self { host, facts, grains, pillar, opts, nesting: Mutex::new(0) })
    }

    /// With no BOM, and with `\n` for each line break.
    pub fn read(&self, saltenv: &str, path: &str) -> Result<Option<String>, Error> {
        let text = self.read_with_bom(saltenv, path)?;
        Ok(text.map(|text| text.trim_start_matches('\u{feff}').into()))
    }

    fn read_with_bom(&self, saltenv: &str, path: &str) -> Result<Option<String>, Error> {
        let Some(bytes) = self.host.read(saltenv, path).map_err(Error::new)? else {
            return Ok(None);
        };
        if bytes.len() > MAX_FILE {
            return Err(Error::new(format!("{path} is over {} MiB", MAX_FILE / MIB)));
        }
        let text = str::from_utf8(&bytes).map_err(|error| {
            let line =
                1 + bytes[..error.valid_up_to()].iter().filter(|byte| **byte == b'\n').count();
            Error::new("this is not UTF-8 text")
                .at(path, line, &String::from_utf8_lossy(&bytes))
                .hint("save the file as UTF-8")
        })?;
        Ok(Some(with_plain_line_breaks(text)))
    }
}

/// Jinja reads `\r\n` and `\r` as `\n`.
fn with_plain_line_breaks(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n")
}

/// The text of each template as its author wrote it, by path.
type Sources = Arc<Mutex<BTreeMap<String, Arc<str>>>>;

/// Those of one environment.
pub struct Templates {
    engine: Environment<'static>,
    salt: Arc<salt::Salt>,
    sources: Sources,
}

fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(folder, _)| folder)
}

fn variables_of_file(path: &str) -> [(&'static str, String); 3] {
    let folder = folder_of(path);
    let tpldir = if folder.is_empty() { "." } else { folder };
    [("tplfile", path.into()), ("tpldir", tpldir.into()), ("tpldot", folder.replace('/', "."))]
}

/// A name that begins with `./` or `../` is relative to the template that has it.
fn join<'a>(name: &'a str, parent: &'a str) -> Cow<'a, str> {
    let is_relative = name.starts_with("./") || name.starts_with("../");
    tidy([if is_relative { folder_of(parent) } else { "" }, name]).into()
}

/// Joins paths, and resolves `.` and `..`. The result has no slash at its start.
fn tidy<'a>(paths: impl IntoIterator<Item = &'a str>) -> String {
    let mut parts = Vec::new();
    for part in paths.into_iter().flat_map(|path| path.split('/')) {
        match part {
            "" | "." => {}
            ".." if parts.last().is_some_and(|last| *last != "..") => drop(parts.pop()),
            _ => parts.push(part),
        }
    }
    parts.join("/")
}

impl Templates {
    pub fn new(world: Arc<World>, saltenv: &str) -> Self {
        let mut engine = Environment::empty();
        engine.set_syntax(
            SyntaxConfig::builder().keep_trailing_newline(true).build().unwrap_or_default(),
        );
        engine.set_debug(true);
        engine.set_fuel(Some(FUEL));
        engine.set_undefined_behavior(UndefinedBehavior::Strict);
        engine.set_auto_escape_callback(|_| AutoEscape::None);
        engine.set_path_join_callback(join);
        engine.set_unknown_method_callback(python::methods::call);
        engine.set_formatter(|out, state, value| {
            let text = match state.auto_escape() {
                AutoEscape::None => python::repr::printed(value),
                _ => python::escape(value).map(|text| text.to_string()),
            };
            Ok(out.write_str(&work::paid(state, text)?)?)
        });
        filters::add_to(&mut engine);
        runtime::add_to(&mut engine);

        let salt = Arc::new(salt::Salt::new(world.clone(), saltenv));
        engine.add_global("salt", Value::from_dyn_object(salt.clone()));
        engine.add_global("grains", world.grains.clone());
        engine.add_global("pillar", world.pillar.clone());
        engine.add_global("opts", world.opts.clone());
        engine.add_global("saltenv", saltenv);

        let (sources, saltenv) = (Sources::default(), saltenv.to_owned());
        let seen = sources.clone();
        engine.set_loader(move |path| {
            let Some(text) = world.read_with_bom(&saltenv, path).map_err(wrap)? else {
                return Ok(None);
            };
            // As in Salt, only the outermost file keeps its last line break.
            let source = syntax::translate(path, text.strip_suffix('\n').unwrap_or(&text));
            lock(&seen).insert(path.into(), text.into());
            source.map(Some).map_err(wrap)
        });
        Self { engine, salt, sources }
    }

    pub fn host(&self) -> &dyn Host {
        &*self.salt.world.host
    }

    pub fn render(&self, subject: &Subject) -> Result<Output, Error> {
        let Subject { name, path, text, extra } = *subject;
        let text = &with_plain_line_breaks(text);
        let options_line = 1 + usize::from(text.starts_with("#!") && !text.starts_with("#!/"));
        if text.lines().nth(options_line - 1).is_some_and(|line| line.starts_with("#jinja2:")) {
            let error = Error::new("Brine does not take Jinja options from this line");
            return Err(error
                .at(path, options_line, text)
                .hint("remove it, and trim with `{%-` and `-%}`"));
        }
        if !["{{", "{%", "{#"].iter().any(|mark| text.contains(mark)) {
            return Ok(Output::unchanged(path, text));
        }
        let folder = folder_of(path);
        let of_sls = [
            ("sls", name.to_owned()),
            ("slspath", folder.into()),
            ("slsdotpath", folder.replace('/', ".")),
            ("slscolonpath", folder.replace('/', ":")),
            ("sls_path", folder.replace('/', "_")),
            ("tplpath", path.into()),
        ];
        let context: BTreeMap<String, Value> = (of_sls.into_iter().chain(variables_of_file(path)))
            .map(|(name, text)| (name.into(), text.into()))
            .chain(extra.iter().map(|(name, value)| (name.clone(), values::from_sls(value))))
            .collect();

        lock(&self.sources).insert(path.into(), text.as_str().into());
        // As in Salt, the last line break stays even after a `-%}`.
        let body = text.strip_suffix('\n').unwrap_or(text);
        let source = syntax::translate(path, body)?;
        let rendered = (self.engine.template_from_named_str(path, &source))
            .and_then(|template| template.render_with_spans(context));
        let sources = lock(&self.sources);
        match rendered {
            Ok((output, _)) if output.len() > MAX_OUTPUT => {
                Err(Error::new(format!("{path} renders to more than {} MiB", MAX_OUTPUT / MIB)))
            }
            Ok((output, spans)) => {
                Ok(Output::new(path, output + &text[body.len()..], spans, &sources))
            }
            Err(error) => {
                Err(errors::explain(&error, &sources, self.salt.last_refusal()).at(path, 1, text))
            }
        }
    }

    pub fn call(&self, function: &str, args: &[Json], keywords: &Keywords) -> Result<Json, Error> {
        let mut args: Vec<Value> = args.iter().map(values::from_json).collect();
        let keywords =
            keywords.iter().map(|(name, value)| (name.as_str(), values::from_json(value)));
        args.push(minijinja::value::Kwargs::from_iter(keywords).into());
        let result = self.salt.invoke(function, &args).and_then(|value| values::to_json(&value));
        work::forget();
        result.map(data::untyped).map_err(|error| errors::explain(&error, &BTreeMap::new(), None))
    }
}
