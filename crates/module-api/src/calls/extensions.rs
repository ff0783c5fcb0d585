//! Gives the template engine the renderers, filters and functions that Python has.

use brine_fileserver::python::{self, MODULES, RENDERERS};
use brine_python::{Presence, Request};
use brine_sls::{Extensions, JinjaKind, Keywords, Rendering, TreeView};
use serde_json::Value as Json;

use super::{Caller, Kind, Provider};

const JINJA_KINDS: [(JinjaKind, python::JinjaKind, Kind); 3] = [
    (JinjaKind::Filter, python::JinjaKind::Filter, Kind::Filter),
    (JinjaKind::Test, python::JinjaKind::Test, Kind::Test),
    (JinjaKind::Global, python::JinjaKind::Global, Kind::Global),
];

fn kinds_of(kind: JinjaKind) -> (python::JinjaKind, Kind) {
    let (_, in_python, kind) = JINJA_KINDS[kind as usize];
    (in_python, kind)
}

impl From<JinjaKind> for Kind {
    fn from(kind: JinjaKind) -> Self {
        kinds_of(kind).1
    }
}

impl Caller {
    /// The provider of a filter, a test or a global function that the template engine lacks or
    /// that the tree replaces.
    pub fn jinja_provider(&self, kind: JinjaKind, name: &str) -> Option<Provider> {
        let (in_python, kind) = kinds_of(kind);
        let find = || {
            let registered = (in_python, name.to_owned());
            if self.python.files().any(|(_, file)| file.jinja.contains(&registered)) {
                return Ok(Provider::Tree);
            }
            let is_of_salt = self.ask_library(&Request::LibraryHasJinja { kind: in_python, name });
            is_of_salt.then_some(Provider::Library).ok_or_else(String::new)
        };
        self.remember(kind, name, find).ok()
    }
}

impl Extensions for Caller {
    fn overrides_function(&self, view: &TreeView, name: &str) -> bool {
        self.python.files_in(MODULES).any(|file| file.may_have(name))
            && self.at(view).function(name) != Ok(Provider::Builtin)
    }

    fn overrides_renderer(&self, view: &TreeView, name: &str) -> bool {
        let found = self.at(view).in_tree(RENDERERS, &format!("{name}.render"));
        matches!(found, Presence::Available | Presence::Broken(_))
    }

    fn render(&self, view: &TreeView, rendering: Rendering) -> Result<Option<Json>, String> {
        let Rendering { renderer: name, arguments, input, source, path, sls, variables } =
            rendering;
        let site = self.at(view);
        let Some(provider) = site.renderer(name)? else { return Ok(None) };
        let (place, saltenv) = (provider.place(), view.saltenv());
        let request = Request::Render {
            name,
            place,
            arguments,
            input,
            source,
            path,
            sls,
            saltenv,
            variables,
        };
        site.ask(&request).map(|reply| Some(reply.value)).map_err(|error| error.reason)
    }

    fn jinja_names(&self) -> Vec<(JinjaKind, String)> {
        let registered = self.python.files().flat_map(|(_, file)| &file.jinja);
        registered.map(|(kind, name)| (JINJA_KINDS[*kind as usize].0, name.clone())).collect()
    }

    fn call_jinja(
        &self,
        view: &TreeView,
        (kind, name): (JinjaKind, &str),
        args: Vec<Json>,
        keywords: Keywords,
    ) -> Result<Option<Json>, String> {
        let Some(place) = self.jinja_provider(kind, name).and_then(|it| it.place()) else {
            return Ok(None);
        };
        self.require_python(name)?;
        let request =
            Request::Jinja { kind: kinds_of(kind).0, name, place, args: &args, kwargs: &keywords };
        self.at(view).ask(&request).map(|reply| Some(reply.value)).map_err(|error| error.reason)
    }
}
