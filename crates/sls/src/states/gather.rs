//! Reads SLS files and all that they include, and checks the form of each declaration.

use std::collections::HashSet;

use indexmap::IndexMap;
use serde_json::Value as Json;

use super::{Arg, Declaration, High, Requisite};
use crate::render::{Document, Location};
use crate::tree::{MAX_INCLUDE_DEPTH, Sls};
use crate::yaml::{Key, Kind, Node};
use crate::{Error, Errors, Keywords, Matches, Tree, data, versions};

/// The `order` of the first state that has none of its own.
const FIRST_ORDER: u64 = 10_000;

struct Gatherer<'a> {
    tree: &'a mut Tree,
    high: High,
    /// The environment and the path of each SLS that has been read.
    seen: HashSet<(String, String)>,
    /// The chain of SLS files whose `include` is being followed, the outermost first.
    includers: Vec<String>,
    next_order: u64,
    errors: Vec<Error>,
}

impl Tree {
    /// Renders these SLS files and all that they include.
    pub fn high(&mut self, matches: &Matches) -> Result<High, Errors> {
        let mut gatherer = Gatherer {
            tree: self,
            high: High::default(),
            seen: HashSet::new(),
            includers: Vec::new(),
            next_order: FIRST_ORDER,
            errors: Vec::new(),
        };
        for (saltenv, all) in &matches.0 {
            for wanted in all {
                gatherer.include(saltenv, &wanted.name, wanted.place.as_ref());
            }
        }
        Errors::check(gatherer.errors).map(|()| gatherer.high)
    }
}

impl Gatherer<'_> {
    /// Collects an error, so that one run reports them all. `place` is the line that asked for the
    /// SLS.
    fn note<T>(&mut self, result: Result<T, Error>, place: Option<&Location>) -> Option<T> {
        match (result, place) {
            (Ok(value), _) => return Some(value),
            (Err(error), Some(place)) => self.errors.push(place.mark(error)),
            (Err(error), None) => self.errors.push(error),
        }
        None
    }

    /// Reads each SLS that `pattern` matches, unless it has been read.
    fn include(&mut self, saltenv: &str, pattern: &str, place: Option<&Location>) {
        let names = self.tree.expand(saltenv, pattern);
        for name in self.note(names, place).unwrap_or_default() {
            let result = match self.tree.find(saltenv, &name) {
                Ok(Some(sls)) if self.seen.insert((saltenv.into(), sls.path.clone())) => {
                    self.read(&sls)
                }
                Ok(Some(_)) => Ok(()),
                Ok(None) => Err(self.tree.missing(saltenv, &name)),
                Err(error) => Err(error),
            };
            self.note(result, place);
        }
    }

    /// As in Salt, a file's states are listed before the states that it includes, but run after
    /// them.
    fn read(&mut self, sls: &Sls) -> Result<(), Error> {
        if self.includers.len() == MAX_INCLUDE_DEPTH {
            return Err(Error::new(format!(
                "includes may be nested {MAX_INCLUDE_DEPTH} deep at most"
            )));
        }
        let document = self.tree.render(sls, &Keywords::new())?;
        let first = self.high.declarations.len();
        let mut includes = &[][..];
        for (key, body) in document.entries(&document.node, "an SLS")? {
            let result = match key.name.as_str() {
                "include" => document.items(key, body).map(|items| includes = items),
                "exclude" => document
                    .items(key, body)
                    .map(|items| self.high.exclusions.extend(items.iter().map(Node::to_json))),
                "extend" => {
                    document.entries(body, "`extend`")?.iter().try_for_each(|(id, body)| {
                        self.high
                            .extensions
                            .push((id.name.clone(), declaration(&document, sls, id, body)?));
                        Ok(())
                    })
                }
                id if id.starts_with("__") => Ok(()),
                _ => self.declare(&document, sls, key, body),
            };
            self.note(result, None);
        }
        let own = first..self.high.declarations.len();

        self.includers.push(sls.name.clone());
        for item in includes {
            let place = document.place(item.line);
            let (saltenv, name) = match &item.kind {
                Kind::Map(entries) if entries.len() == 1 => {
                    (&entries[0].0.name, entries[0].1.text())
                }
                _ => (&sls.saltenv, item.text()),
            };
            let name = name
                .ok_or_else(|| Error::new("this must be the name of an SLS"))
                .and_then(|name| sls.resolve(name));
            if let Some(name) = self.note(name, Some(&place)) {
                self.include(saltenv, &name, Some(&place));
            }
        }
        self.includers.pop();

        for body in self.high.declarations[own].values_mut() {
            for args in body.states.values_mut() {
                if !args.iter().any(|arg| arg.name() == Some("order")) {
                    args.push(Arg::named("order", self.next_order.into(), &body.place));
                    self.next_order += 1;
                }
            }
        }
        Ok(())
    }

    fn declare(
        &mut self,
        document: &Document,
        sls: &Sls,
        id: &Key,
        body: &Node,
    ) -> Result<(), Error> {
        let mut new = declaration(document, sls, id, body)?;
        for (module, args) in &new.states {
            let mut functions = args.iter().filter(|arg| arg.value.is_string());
            match (functions.next(), functions.next()) {
                (Some(_), None) => {}
                (None, _) => {
                    return Err(new
                        .place
                        .error(format!("`{module}` under `{}` names no function", id.name))
                        .hint(format!("write `{module}.FUNCTION:`")));
                }
                (Some(extra), Some(_)) => {
                    return Err(extra
                        .place
                        .error(format!("{} reads as a second function of `{module}`", extra.value))
                        .hint("an argument needs a colon and a space, as in `- name: value`"));
                }
            }
        }
        if let Some(old) = self.high.declarations.get(&id.name) {
            return Err(new
                .place
                .error(format!("the id `{}` is also declared at {}", id.name, old.place.describe()))
                .hint("give one another id, with `- name:` for what it manages, or use `extend`"));
        }
        new.included_from = self.includers.iter().rev().cloned().collect();
        self.high.declarations.insert(id.name.clone(), new);
        Ok(())
    }
}

/// Reads what stands under one id, in any of the forms that Salt accepts.
fn declaration(
    document: &Document,
    sls: &Sls,
    id: &Key,
    body: &Node,
) -> Result<Declaration, Error> {
    let place = document.place(id.line);
    let mut states = IndexMap::new();
    match (&body.kind, body.text().and_then(|text| text.split_once('.'))) {
        (_, Some((module, function))) => {
            states.insert(
                module.into(),
                vec![Arg { value: function.into(), place: document.place(body.line) }],
            );
        }
        (Kind::Map(entries), _) => {
            let mut entries: Vec<_> =
                entries.iter().filter(|(key, _)| !key.name.starts_with("__")).collect();
            // Salt orders the old form, with the function among the arguments, first.
            entries.sort_by_key(|(key, _)| key.name.contains('.'));
            for (key, list) in entries {
                let place = document.place(key.line);
                if list.is_null() {
                    return Err(place
                        .error(format!("`{}:` has a colon, and no arguments after it", key.name))
                        .hint(format!(
                            "write `{}: []`, or indent its arguments under it",
                            key.name
                        )));
                }
                let (module, function) = match key.name.split_once('.') {
                    Some((module, function)) => (module, Some(function)),
                    None => (key.name.as_str(), None),
                };
                let mut list = list.clone();
                versions::keep_under(&mut list, versions::arguments_of(module));
                let mut args = document
                    .items(key, &list)?
                    .iter()
                    .map(|item| arg(document, item))
                    .collect::<Result<Vec<_>, _>>()?;
                args.extend(
                    function.map(|function| Arg { value: function.into(), place: place.clone() }),
                );
                if states.insert(module.to_owned(), args).is_some() {
                    return Err(place
                        .error(format!("`{}` has two states of the module `{module}`", id.name))
                        .hint("give the second an id of its own"));
                }
            }
        }
        _ => {
            return Err(place
                .error(format!("`{}` declares no state", id.name))
                .hint("indent one under it, such as `pkg.installed: []`"));
        }
    }
    Ok(Declaration {
        sls: sls.name.clone(),
        saltenv: sls.saltenv.clone(),
        included_from: Vec::new(),
        states,
        place,
    })
}

/// Reads one item of a state's list, and checks the form of a requisite or of `names`.
fn arg(document: &Document, item: &Node) -> Result<Arg, Error> {
    if let Kind::Map(entries) = &item.kind
        && let Some((key, value)) = entries.first()
    {
        let is_requisite = Requisite::named(&key.name).is_some();
        if is_requisite || key.name == "names" {
            let items = document.items(key, value)?;
            if is_requisite {
                items.iter().try_for_each(|item| check_reference(document, item))?;
            }
        }
        if let Some((other, _)) = entries.get(1).filter(|_| is_requisite) {
            return Err(document
                .place(other.line)
                .error(format!("`{}` is in one item with `{}`", other.name, key.name))
                .hint("begin it with `- `"));
        }
    }
    // In data for a file or its template, the key 80 is not the key '80'.
    let value = item.to_data();
    let is_data = ["context", "defaults", "dataset"].iter().any(|name| value.get(name).is_some());
    Ok(Arg {
        value: if is_data { value } else { data::untyped(value) },
        place: document.place(item.line),
    })
}

fn check_reference(document: &Document, item: &Node) -> Result<(), Error> {
    let place = document.place(item.line);
    match (&item.kind, item.to_json()) {
        (_, Json::String(_)) => Ok(()),
        (Kind::Map(entries), _) if entries.len() == 1 && entries[0].1.text().is_some() => {
            match entries[0].0.name.split_once('.') {
                Some((module, _)) => Err(place
                    .error("a requisite names a module, not a function")
                    .hint(format!("write `{module}:`"))),
                None => Ok(()),
            }
        }
        _ => Err(place
            .error("a requisite must name one state")
            .hint("write `- ID`, `- MODULE: ID` or `- sls: NAME`")),
    }
}
