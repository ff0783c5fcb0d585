//! A tree of SLS files, as one minion sees it.

use std::collections::HashMap;
use std::sync::Arc;

use serde_json::Value as Json;

use crate::jinja::{Templates, World};
use crate::pattern::Pattern;
use crate::render::{Document, Pipeline, Subject};
use crate::{Error, Facts, Host, Keywords, suggest};

/// Files that include one another.
pub(crate) const MAX_INCLUDE_DEPTH: usize = 100;

/// It reads and parses a template once, however often that is imported.
pub struct Tree {
    pub(crate) world: Arc<World>,
    templates: HashMap<String, Templates>,
    /// By environment, and by the prefix of the paths that were listed.
    names: HashMap<(String, String), Vec<String>>,
}

/// An SLS that exists.
pub(crate) struct Sls {
    pub saltenv: String,
    pub name: String,
    pub path: String,
    text: String,
}

pub(crate) fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// The name by which a file is included.
fn name_of(path: &str) -> Option<String> {
    let stem = path.strip_suffix("/init.sls").or_else(|| path.strip_suffix(".sls"))?;
    (!stem.contains('.')).then(|| stem.replace('/', "."))
}

/// In order.
pub(crate) fn names_of(paths: &[String]) -> Vec<String> {
    let names: std::collections::BTreeSet<String> =
        paths.iter().filter_map(|path| name_of(path)).collect();
    names.into_iter().collect()
}

impl Sls {
    /// The full name for one that begins with dots.
    pub fn resolve(&self, name: &str) -> Result<String, Error> {
        let rest = name.trim_start_matches('.');
        let levels = name.len() - rest.len();
        if levels == 0 {
            return Ok(name.into());
        }
        let parts: Vec<&str> = self.path.split('/').collect();
        let kept = parts.len().checked_sub(levels).ok_or_else(|| {
            Error::new(format!("`{name}` leads above the top of the tree"))
                .hint("one dot is this file's folder, and each further dot goes up by one")
        })?;
        Ok([&parts[..kept], &[rest]].concat().join(".").trim_end_matches('.').into())
    }
}

impl Tree {
    pub fn new(host: Arc<dyn Host>, facts: Facts) -> Self {
        Self { world: World::new(host, facts), templates: HashMap::new(), names: HashMap::new() }
    }

    /// Calls one of the [functions that need only the facts](crate::template_functions).
    pub fn call(
        &mut self,
        function: &str,
        args: &[Json],
        keywords: &Keywords,
    ) -> Result<Json, Error> {
        let _guard = self.world.host.guard_render(function);
        self.templates("base").call(function, args, keywords)
    }

    /// The error says what to use instead.
    pub fn find_function(&self, name: &str) -> Result<(), String> {
        match crate::template_functions().any(|own| own == name) {
            true => Ok(()),
            false => self.world.host.find_function(name),
        }
    }

    pub fn facts(&self) -> &Facts {
        &self.world.facts
    }

    /// Renders the template of a file. Its imports are relative to `path`.
    pub fn render_file(
        &mut self,
        saltenv: &str,
        path: &str,
        text: &str,
        variables: &Keywords,
    ) -> Result<String, Error> {
        let _guard = self.world.host.guard_render(path);
        let subject = Subject { name: "", path, text, extra: variables };
        Ok(self.templates(saltenv).render(&subject)?.text)
    }

    /// Of every SLS, in order.
    pub fn names(&mut self, saltenv: &str) -> Result<&[String], Error> {
        self.names_from(saltenv, String::new())
    }

    /// At least those whose paths start with `prefix`.
    fn names_from(&mut self, saltenv: &str, prefix: String) -> Result<&[String], Error> {
        let key = (saltenv.to_owned(), prefix);
        if !self.names.contains_key(&key) {
            let paths = self.world.host.list_from(saltenv, &key.1).map_err(Error::new)?;
            self.names.insert(key.clone(), names_of(&paths));
        }
        Ok(&self.names[&key])
    }

    /// The names that a glob matches, or else the name itself.
    pub(crate) fn expand(&mut self, saltenv: &str, name: &str) -> Result<Vec<String>, Error> {
        let mut found = Vec::new();
        if let Some(Ok(glob)) = is_glob(name).then(|| Pattern::glob(name)) {
            let literal_start = name.split(['*', '?', '[']).next().unwrap_or_default();
            let all = self.names_from(saltenv, literal_start.replace('.', "/"))?.iter();
            found.extend(all.filter(|name| glob.matches(name).unwrap_or(false)).cloned());
        }
        Ok(if found.is_empty() { vec![name.into()] } else { found })
    }

    pub(crate) fn find(&self, saltenv: &str, name: &str) -> Result<Option<Sls>, Error> {
        let stem = name.replace('.', "/");
        for path in [format!("{stem}.sls"), format!("{stem}/init.sls")] {
            if let Some(text) = self.world.read(saltenv, &path)? {
                return Ok(Some(Sls { saltenv: saltenv.into(), name: name.into(), path, text }));
            }
        }
        Ok(None)
    }

    pub(crate) fn missing(&mut self, saltenv: &str, name: &str) -> Error {
        let names = self.names(saltenv).unwrap_or_default();
        let hint = match suggest::closest(name, names.iter().map(String::as_str)) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None if name.ends_with(".sls") => "leave out the `.sls`".into(),
            None => format!("it would be {0}.sls or {0}/init.sls", name.replace('.', "/")),
        };
        Error::new(format!("the environment {saltenv} has no SLS `{name}`")).hint(hint)
    }

    /// `extra` holds further variables for its template.
    pub(crate) fn render(&mut self, sls: &Sls, extra: &Keywords) -> Result<Document, Error> {
        let _guard = self.world.host.guard_render(&sls.path);
        let subject = Subject { name: &sls.name, path: &sls.path, text: &sls.text, extra };
        Pipeline::of(&subject, "jinja|yaml")?.document(self.templates(&sls.saltenv), &subject)
    }

    fn templates(&mut self, saltenv: &str) -> &Templates {
        let new = || Templates::new(self.world.clone(), saltenv);
        self.templates.entry(saltenv.into()).or_insert_with(new)
    }
}
