//! Sets minijinja up for one environment of a tree, and renders files with it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use brine_messages::limits::MIB;
use minijinja::syntax::SyntaxConfig;
use minijinja::{AutoEscape, Environment, UndefinedBehavior, Value};

use super::context::{SourceFile, TreeContext, with_plain_line_breaks};
use super::fuel::{self, FUEL};
use super::output::Output;
use super::paths::{folder_of, join, variables_of_file};
use super::python::{self, values};
use super::{MAX_OUTPUT, TreeView, errors, extensions, filters, lock, runtime, salt, syntax, wrap};
use crate::{Error, Host};

/// The text of each template before its translation, by path, for errors to quote.
type Sources = Arc<Mutex<BTreeMap<String, Arc<str>>>>;

/// The Jinja engine of one environment. It caches the templates that it has loaded.
pub struct Templates {
    engine: Environment<'static>,
    salt: Arc<salt::Salt>,
    sources: Sources,
}

impl Templates {
    pub fn new(context: Arc<TreeContext>, saltenv: &str) -> Self {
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
            Ok(out.write_str(&fuel::charge(state, text)?)?)
        });
        filters::add_to(&mut engine);
        runtime::add_to(&mut engine);

        let view = TreeView::new(context.clone(), saltenv);
        extensions::add_to(&mut engine, &view);
        let salt = Arc::new(salt::Salt::new(view));
        engine.add_global("salt", Value::from_dyn_object(salt.clone()));
        engine.add_global("grains", context.grains.clone());
        engine.add_global("pillar", context.pillar.clone());
        engine.add_global("opts", context.opts.clone());
        engine.add_global("saltenv", saltenv);

        let sources = Sources::default();
        let seen = sources.clone();
        let saltenv = saltenv.to_owned();
        engine.set_loader(move |path| {
            let Some(text) = context.read_with_bom(&saltenv, path).map_err(wrap)? else {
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
        &*self.salt.context.host
    }

    pub fn view(&self) -> TreeView {
        self.salt.view()
    }

    pub fn render(&self, file: &SourceFile) -> Result<Output, Error> {
        let SourceFile { name, path, text, extra } = *file;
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
        let variables: BTreeMap<String, Value> =
            (of_sls.into_iter().chain(variables_of_file(path)))
                .map(|(name, text)| (name.into(), text.into()))
                .chain(extra.iter().map(|(name, value)| (name.clone(), values::from_sls(value))))
                .collect();

        lock(&self.sources).insert(path.into(), text.as_str().into());
        // As in Salt, the last line break stays even after a `-%}`.
        let body = text.strip_suffix('\n').unwrap_or(text);
        let source = syntax::translate(path, body)?;
        let rendered = (self.engine.template_from_named_str(path, &source))
            .and_then(|template| template.render_with_spans(variables));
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
}
