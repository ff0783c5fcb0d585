//! What one declaration does to another: `extend`, the `_in` requisites, `use` and `exclude`.

use std::collections::HashMap;

use indexmap::IndexMap;
use serde_json::{Value as Json, json};

use super::{Arg, Declaration, High, REQUISITES};
use crate::pattern::Pattern;
use crate::render::Place;
use crate::{Error, Errors, python, suggest};

/// `listen_in` is left for the run, as in Salt.
const INWARD: &[&str] = &["require_in", "watch_in", "onfail_in", "onchanges_in", "prereq_in"];
/// Beside those, `use` does not copy these.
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

/// Arguments to add, by id or name and by module.
type Additions = IndexMap<(String, String), Vec<Arg>>;

/// The ids that have an argument with some text, by module and that text. In Salt any argument
/// will do for finding a state by its name; here that counts only where no `name` fits.
struct Names(HashMap<(String, String), Vec<(String, bool)>>);

impl Names {
    fn of(high: &High) -> Self {
        let mut names = HashMap::<_, Vec<_>>::new();
        for (id, body) in &high.declarations {
            for (module, args) in &body.states {
                for (key, value) in args.iter().filter_map(Arg::entry) {
                    let listed = value.as_array().filter(|_| key == "names").into_iter().flatten();
                    for text in listed.chain([value]).filter_map(Json::as_str) {
                        names
                            .entry((module.clone(), text.into()))
                            .or_default()
                            .push((id.clone(), matches!(key, "name" | "names")));
                    }
                }
            }
        }
        Self(names)
    }

    fn ids(&self, high: &High, module: &str, name: &str) -> Vec<String> {
        if high.declarations.get(name).is_some_and(|body| body.states.contains_key(module)) {
            return vec![name.into()];
        }
        let found = self.0.get(&(module.into(), name.into())).map_or(&[][..], Vec::as_slice);
        let by_name = found.iter().any(|(_, is_name)| *is_name);
        let mut ids: Vec<String> = found
            .iter()
            .filter(|(_, is_name)| *is_name == by_name)
            .map(|(id, _)| id.clone())
            .collect();
        ids.dedup();
        ids
    }
}

fn exclusion(item: &Json) -> impl Fn(&String, &Declaration) -> bool {
    let glob = item.get("sls").unwrap_or(item).as_str().and_then(|text| Pattern::glob(text).ok());
    let id = item.get("id").map(python::text);
    move |own, body| {
        id.as_ref() == Some(own)
            || glob.as_ref().is_some_and(|glob| glob.matches(&body.sls).unwrap_or(false))
    }
}

impl High {
    pub fn resolve(mut self) -> Result<Self, Errors> {
        let (mut errors, names) = (Vec::new(), Names::of(&self));
        for (name, body) in std::mem::take(&mut self.extensions) {
            if self
                .exclusions
                .iter()
                .any(|item| item.get("sls").unwrap_or(item) == body.sls.as_str())
            {
                continue;
            }
            let Some(module) = body.states.keys().next() else { continue };
            let ids = if self.declarations.contains_key(&name) {
                vec![name.clone()]
            } else {
                names.ids(&self, module, &name)
            };
            match self.only(&ids, module, &name, &body.place) {
                Ok(target) => body.states.into_iter().for_each(|(module, args)| {
                    extend(target.states.entry(module).or_default(), args)
                }),
                Err(error) => errors.push(error),
            }
        }

        let (mut additions, names) = (Additions::new(), Names::of(&self));
        for (id, body) in &self.declarations {
            for (module, args) in &body.states {
                args.iter()
                    .for_each(|arg| self.turn_around(&names, (id, module), arg, &mut additions));
            }
        }
        for ((name, module), args) in additions {
            let Some(place) = args.first().map(|arg| arg.place.clone()) else { continue };
            match self.only(&names.ids(&self, &module, &name), &module, &name, &place) {
                Ok(target) => extend(target.states.entry(module).or_default(), args),
                Err(error) => errors.push(error),
            }
        }
        self.exclude();
        Errors::check(errors).map(|()| self)
    }

    fn exclude(&mut self) {
        for item in std::mem::take(&mut self.exclusions) {
            let is_meant = exclusion(&item);
            self.declarations.retain(|id, body| !is_meant(id, body));
        }
    }

    /// Whether this item of `exclude` means any state.
    pub fn has_excluded(&self, item: &Json) -> bool {
        let is_meant = exclusion(item);
        self.declarations.iter().any(|(id, body)| is_meant(id, body))
    }

    fn only(
        &mut self,
        ids: &[String],
        module: &str,
        name: &str,
        place: &Place,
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

    /// The states that an item of `use` or of an `_in` requisite means, as ids or names, with modules.
    fn meant(&self, item: &Json) -> Vec<(String, String)> {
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
            (module, name) => match name
                .as_str()
                .filter(|name| crate::tree::is_glob(name) && !self.declarations.contains_key(*name))
                .and_then(|name| Pattern::glob(name).ok())
            {
                Some(glob) => {
                    let fits = |text: &str| glob.matches(text).unwrap_or(false);
                    let is_named = |args: &Vec<Arg>| {
                        args.iter().any(|arg| arg.value["name"].as_str().is_some_and(fits))
                    };
                    let found = self.declarations.iter().filter(|(id, body)| {
                        body.states.get(module).is_some_and(|args| fits(id) || is_named(args))
                    });
                    let found: Vec<_> =
                        found.map(|(id, _)| (id.clone(), module.to_owned())).collect();
                    if found.is_empty() { vec![(python::text(name), module.into())] } else { found }
                }
                None => vec![(python::text(name), module.into())],
            },
        }
    }

    /// Notes what `arg`, of the state `own`, adds to other states, or takes from them.
    fn turn_around(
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
        for (name, module) in items.iter().flat_map(|item| self.meant(item)) {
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

pub fn advice<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    match suggest::closest(name, known).filter(|meant| *meant != name) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "check the module, and that the SLS which declares it is included".into(),
    }
}

/// Requisites are added to, and any other argument is replaced.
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
        match new.entry().filter(|(name, _)| REQUISITES.contains(name)) {
            Some((name, Json::Array(more))) => old.value[name]
                .as_array_mut()
                .into_iter()
                .for_each(|items| items.extend(more.iter().cloned())),
            _ => *old = new,
        }
    }
}
