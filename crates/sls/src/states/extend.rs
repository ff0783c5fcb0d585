//! What one declaration does to another: `extend`, the `_in` requisites, `use` and `exclude`.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::{Arg, Declaration, High, Requisite};
use crate::pattern::Pattern;
use crate::render::Location;
use crate::{Error, Errors, python, suggest};

/// The requisites that are turned around here. As in Salt, `listen_in` stays in the state's data.
const INWARD: &[&str] = &["require_in", "watch_in", "onfail_in", "onchanges_in", "prereq_in"];
/// The arguments that `use` does not copy, beside those of `INWARD`.
const NOT_USED: &[&str] = &[
    "name",
    "names",
    "use",
    "use_in",
    "require",
    "watch",
    "prereq",
    "onfail",
    "onfail_stop",
    "onchanges",
];

/// Arguments to add to states, by the id or name and the module of each state.
type Additions = IndexMap<(String, String), Vec<Arg>>;

/// Finds states by name: the key is a module and the text of an argument. In Salt, the value of any
/// argument serves as a state's name. Here, other arguments count only if no state has that `name`.
struct Names(HashMap<(String, String), Vec<Candidate>>);

struct Candidate {
    id: String,
    /// The text is the state's `name` or one of its `names`, and not some other argument.
    is_name: bool,
}

impl Names {
    fn of(high: &High) -> Self {
        let mut names = HashMap::<_, Vec<_>>::new();
        for (id, body) in &high.declarations {
            for (module, args) in &body.states {
                for (key, value) in args.iter().filter_map(Arg::entry) {
                    let listed = value.as_array().filter(|_| key == "names").into_iter().flatten();
                    for text in listed.chain([value]).filter_map(Json::as_str) {
                        names.entry((module.clone(), text.into())).or_default().push(Candidate {
                            id: id.clone(),
                            is_name: matches!(key, "name" | "names"),
                        });
                    }
                }
            }
        }
        Self(names)
    }

    /// The ids of the states that `module: name` refers to.
    fn ids(&self, high: &High, module: &str, name: &str) -> Vec<String> {
        if high.declarations.get(name).is_some_and(|body| body.states.contains_key(module)) {
            return vec![name.into()];
        }
        let found = self.0.get(&(module.into(), name.into())).map_or(&[][..], Vec::as_slice);
        let by_name = found.iter().any(|candidate| candidate.is_name);
        let mut ids: Vec<String> = found
            .iter()
            .filter(|candidate| candidate.is_name == by_name)
            .map(|candidate| candidate.id.clone())
            .collect();
        ids.dedup();
        ids
    }
}

/// A test for the declarations that one item of `exclude` matches.
fn exclusion(item: &Json) -> impl Fn(&String, &Declaration) -> bool {
    let glob = item.get("sls").unwrap_or(item).as_str().and_then(|text| Pattern::glob(text).ok());
    let id = item.get("id").map(python::text);
    move |own, body| {
        id.as_ref() == Some(own)
            || glob.as_ref().is_some_and(|glob| glob.matches(&body.sls).unwrap_or(false))
    }
}

impl High {
    /// Applies `extend`, then the `_in` requisites and `use`, and then `exclude`.
    pub fn resolve(mut self) -> Result<Self, Errors> {
        let mut errors = self.apply_extensions();
        errors.extend(self.apply_inward_arguments());
        self.exclude();
        Errors::check(errors).map(|()| self)
    }

    fn apply_extensions(&mut self) -> Vec<Error> {
        let names = Names::of(self);
        let mut errors = Vec::new();
        for (name, body) in std::mem::take(&mut self.extensions) {
            let names_its_sls = |item: &Json| item.get("sls").unwrap_or(item) == body.sls.as_str();
            if self.exclusions.iter().any(names_its_sls) {
                continue;
            }
            let Some(module) = body.states.keys().next() else { continue };
            let ids = if self.declarations.contains_key(&name) {
                vec![name.clone()]
            } else {
                names.ids(self, module, &name)
            };
            match self.sole_declaration(&ids, module, &name, &body.place) {
                Ok(target) => {
                    for (module, args) in body.states {
                        extend(target.states.entry(module).or_default(), args);
                    }
                }
                Err(error) => errors.push(error),
            }
        }
        errors
    }

    /// Applies the `_in` requisites, `use` and `use_in`.
    fn apply_inward_arguments(&mut self) -> Vec<Error> {
        let names = Names::of(self);
        let mut additions = Additions::new();
        for (id, body) in &self.declarations {
            for (module, args) in &body.states {
                for arg in args {
                    self.collect_additions(&names, (id, module), arg, &mut additions);
                }
            }
        }
        let mut errors = Vec::new();
        for ((name, module), args) in additions {
            let Some(place) = args.first().map(|arg| arg.place.clone()) else { continue };
            let ids = names.ids(self, &module, &name);
            match self.sole_declaration(&ids, &module, &name, &place) {
                Ok(target) => extend(target.states.entry(module).or_default(), args),
                Err(error) => errors.push(error),
            }
        }
        errors
    }

    fn exclude(&mut self) {
        for item in std::mem::take(&mut self.exclusions) {
            let is_excluded = exclusion(&item);
            self.declarations.retain(|id, body| !is_excluded(id, body));
        }
    }

    /// Whether this item of `exclude` matches any state.
    pub fn exclusion_matches(&self, item: &Json) -> bool {
        let is_excluded = exclusion(item);
        self.declarations.iter().any(|(id, body)| is_excluded(id, body))
    }

    /// The declaration that `module: name` refers to. It is an error unless `ids` has exactly one.
    fn sole_declaration(
        &mut self,
        ids: &[String],
        module: &str,
        name: &str,
        place: &Location,
    ) -> Result<&mut Declaration, Error> {
        match ids {
            [id] => Ok(&mut self.declarations[id]),
            [] => {
                let error = place
                    .error(format!("there is no `{module}` state with the id or name `{name}`"));
                Err(error.hint(advice(name, self.declarations.keys().map(String::as_str))))
            }
            _ => Err(place
                .error(format!("`{name}` is the name of several states: {}", ids.join(", ")))
                .hint("refer to one by its id")),
        }
    }

    /// The states that an item of `use` or of an `_in` requisite refers to: each is an id or a
    /// name, with its module.
    fn referred_states(&self, item: &Json) -> Vec<(String, String)> {
        let states = |(id, body): (&String, &Declaration)| {
            body.states.keys().map(|module| (id.clone(), module.clone())).collect::<Vec<_>>()
        };
        let entry = item.as_object().and_then(|entries| entries.iter().next());
        match entry.map(|(module, name)| (module.as_str(), name)).unwrap_or(("id", item)) {
            (_, Json::Null) => Vec::new(),
            ("sls", name) => self
                .declarations
                .iter()
                .filter(|(_, body)| name == body.sls.as_str())
                .flat_map(states)
                .collect(),
            ("id", name) => {
                let has_name =
                    |args: &[Arg]| args.iter().any(|arg| arg.value.get("name") == Some(name));
                let by_name = || {
                    self.declarations.iter().find_map(|(id, body)| {
                        body.states
                            .iter()
                            .find(|(_, args)| has_name(args))
                            .map(|(module, _)| (id.clone(), module.clone()))
                    })
                };
                let by_id = self
                    .declarations
                    .get_key_value(&python::text(name))
                    .and_then(|found| states(found).into_iter().next());
                by_id.or_else(by_name).into_iter().collect()
            }
            (module, name) => match self.glob_matches(module, name) {
                found if found.is_empty() => vec![(python::text(name), module.into())],
                found => found,
            },
        }
    }

    /// The states of `module` whose id or name matches `pattern`, if that is a glob and not an id.
    fn glob_matches(&self, module: &str, pattern: &Json) -> Vec<(String, String)> {
        let glob = pattern
            .as_str()
            .filter(|text| crate::tree::is_glob(text) && !self.declarations.contains_key(*text))
            .and_then(|text| Pattern::glob(text).ok());
        let Some(glob) = glob else { return Vec::new() };
        let fits = |text: &str| glob.matches(text).unwrap_or(false);
        let name_fits =
            |args: &Vec<Arg>| args.iter().any(|arg| arg.value["name"].as_str().is_some_and(fits));
        let found = self.declarations.iter().filter(|(id, body)| {
            body.states.get(module).is_some_and(|args| fits(id) || name_fits(args))
        });
        found.map(|(id, _)| (id.clone(), module.to_owned())).collect()
    }

    /// Notes what `arg` adds to other states, or with `use` copies from them. `own` is the id and
    /// the module of the state that has `arg`.
    fn collect_additions(
        &self,
        names: &Names,
        own: (&String, &String),
        arg: &Arg,
        additions: &mut Additions,
    ) {
        let Some((key, items)) =
            arg.entry().filter(|(key, _)| INWARD.contains(key) || ["use", "use_in"].contains(key))
        else {
            return;
        };
        let items = match items {
            Json::Object(entries) => {
                entries.iter().map(|(module, name)| json!({module: name})).collect()
            }
            other => other.as_array().cloned().unwrap_or_default(),
        };
        let own = (own.0.clone(), own.1.clone());
        for (name, module) in items.iter().flat_map(|item| self.referred_states(item)) {
            if INWARD.contains(&key) {
                let added =
                    Arg::named(key.trim_end_matches("_in"), json!([{&own.1: own.0}]), &arg.place);
                extend(additions.entry((name, module)).or_default(), vec![added]);
                continue;
            }
            for id in names.ids(self, &module, &name) {
                let other = (id, module.clone());
                let (from, to) = if key == "use" { (&other, &own) } else { (&own, &other) };
                let [given, held] =
                    [from, to].map(|(id, module)| &self.declarations[id].states[module]);
                let is_used = |name: &str| {
                    !NOT_USED.contains(&name)
                        && !INWARD.contains(&name)
                        && !held.iter().any(|arg| arg.name() == Some(name))
                };
                let used = given.iter().filter(|arg| arg.name().is_some_and(is_used));
                additions.entry(to.clone()).or_default().extend(used.cloned());
            }
        }
    }
}

/// The hint for a reference to `name`, which is none of the `known` names.
pub fn advice<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    match suggest::closest(name, known).filter(|meant| *meant != name) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "check the module, and that the SLS which declares it is included".into(),
    }
}

/// Merges `additions` into a state's arguments: a requisite's list grows, and any other argument
/// is replaced.
fn extend(args: &mut Vec<Arg>, additions: Vec<Arg>) {
    for new in additions {
        let is_same = |old: &&mut Arg| match (old.name(), new.name()) {
            (Some("names"), Some("name")) => true,
            (Some(old), Some(new)) => old == new,
            _ => old.value.is_string() && new.value.is_string(),
        };
        let Some(old) = args.iter_mut().rev().find(is_same) else {
            args.push(new);
            continue;
        };
        match new.entry().filter(|(name, _)| Requisite::named(name).is_some()) {
            Some((name, Json::Array(more))) => {
                if let Json::Array(items) = &mut old.value[name] {
                    items.extend(more.iter().cloned());
                }
            }
            _ => *old = new,
        }
    }
}
