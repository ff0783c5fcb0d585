//! A tree of SLS files, as one minion sees it.

use std::collections::HashMap;
use std::sync::Arc;

use crate::jinja::{SourceFile, Templates, TreeContext};
use crate::pattern::Pattern;
use crate::render::{Document, Pipeline, render_nested};
use crate::sls_names::names_of;
use crate::{Error, Facts, Host, Keywords, TreeView, suggest};

/// How deep SLS files may include one another.
pub(crate) const MAX_INCLUDE_DEPTH: usize = 100;

/// The files of a [`Host`], rendered for one minion. A template is read and parsed once, however
/// often it is imported.
pub struct Tree {
    pub(crate) context: Arc<TreeContext>,
    /// The Jinja engine of each environment.
    templates: HashMap<String, Templates>,
    /// A cache of SLS names, by environment and by the prefix of the paths that were listed.
    names: HashMap<(String, String), Vec<String>>,
}

/// An SLS file that has been found and read.
pub(crate) struct Sls {
    pub saltenv: String,
    pub name: String,
    pub path: String,
    text: String,
}

pub(crate) fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

impl Sls {
    /// Makes a relative name in this file's `include`, such as `.config`, absolute.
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
        Self {
            context: TreeContext::new(host, facts, render_nested),
            templates: HashMap::new(),
            names: HashMap::new(),
        }
    }

    pub fn view(&self, saltenv: &str) -> TreeView {
        TreeView::new(self.context.clone(), saltenv)
    }

    pub fn facts(&self) -> &Facts {
        &self.context.facts
    }

    /// Renders the Jinja template of a managed file. Its imports are relative to `path`.
    pub fn render_file(
        &mut self,
        saltenv: &str,
        path: &str,
        text: &str,
        variables: &Keywords,
    ) -> Result<String, Error> {
        let _guard = self.context.host.guard_render(path);
        let file = SourceFile { name: "", path, text, extra: variables };
        Ok(self.templates(saltenv).render(&file)?.text)
    }

    /// The names of all SLS files in an environment, sorted.
    pub fn names(&mut self, saltenv: &str) -> Result<&[String], Error> {
        self.names_from(saltenv, String::new())
    }

    /// The names of the SLS files whose paths start with `prefix`, and perhaps more.
    fn names_from(&mut self, saltenv: &str, prefix: String) -> Result<&[String], Error> {
        let key = (saltenv.to_owned(), prefix);
        if !self.names.contains_key(&key) {
            let paths = self.context.host.list_from(saltenv, &key.1).map_err(Error::new)?;
            self.names.insert(key.clone(), names_of(&paths));
        }
        Ok(&self.names[&key])
    }

    /// The SLS names that a glob matches. If `name` is no glob or matches nothing, it is returned
    /// itself.
    pub(crate) fn expand(&mut self, saltenv: &str, name: &str) -> Result<Vec<String>, Error> {
        let mut found = Vec::new();
        if let Some(Ok(glob)) = is_glob(name).then(|| Pattern::glob(name)) {
            let literal_start = name.split(['*', '?', '[']).next().unwrap_or_default();
            let all = self.names_from(saltenv, literal_start.replace('.', "/"))?.iter();
            found.extend(all.filter(|name| glob.matches(name).unwrap_or(false)).cloned());
        }
        Ok(if found.is_empty() { vec![name.into()] } else { found })
    }

    /// Reads the SLS `a.b` from `a/b.sls`, or else from `a/b/init.sls`.
    pub(crate) fn find(&self, saltenv: &str, name: &str) -> Result<Option<Sls>, Error> {
        let stem = name.replace('.', "/");
        for path in [format!("{stem}.sls"), format!("{stem}/init.sls")] {
            if let Some(text) = self.context.read(saltenv, &path)? {
                return Ok(Some(Sls { saltenv: saltenv.into(), name: name.into(), path, text }));
            }
        }
        Ok(None)
    }

    /// The error for an SLS that does not exist.
    pub(crate) fn missing(&mut self, saltenv: &str, name: &str) -> Error {
        let names = self.names(saltenv).unwrap_or_default();
        let hint = match suggest::closest(name, names.iter().map(String::as_str)) {
            Some(meant) => format!("did you mean `{meant}`?"),
            None if name.ends_with(".sls") => "leave out the `.sls`".into(),
            None => format!("it would be {0}.sls or {0}/init.sls", name.replace('.', "/")),
        };
        Error::new(format!("the environment {saltenv} has no SLS `{name}`")).hint(hint)
    }

    /// Renders and parses an SLS. `extra` holds further variables for its template.
    pub(crate) fn render(&mut self, sls: &Sls, extra: &Keywords) -> Result<Document, Error> {
        let _guard = self.context.host.guard_render(&sls.path);
        let file = SourceFile { name: &sls.name, path: &sls.path, text: &sls.text, extra };
        Pipeline::of(file.text, "jinja|yaml").document(self.templates(&sls.saltenv), &file)
    }

    fn templates(&mut self, saltenv: &str) -> &Templates {
        let new = || Templates::new(self.context.clone(), saltenv);
        self.templates.entry(saltenv.into()).or_insert_with(new)
    }
}
