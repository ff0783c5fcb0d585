//! Compiles one minion's pillar from a tree of SLS files.

use std::collections::{HashMap, HashSet};

use serde_json::Value as Json;

use crate::render::Document;
use crate::top::Purpose;
use crate::tree::{MAX_INCLUDE_DEPTH, Sls};
use crate::yaml::{self, Kind, Node};
use crate::{Error, Keywords, Tree, data};

/// How a later source of pillar is merged over an earlier one.
#[derive(Clone, Copy, Debug, Default)]
pub struct Merging {
    /// A later top-level key replaces an earlier one whole.
    pub overwrites: bool,
    /// A later list adds its new items to an earlier list, instead of replacing it.
    pub merges_lists: bool,
}

impl Merging {
    /// Merges `later` into `pillar`. Both are maps with [typed keys](crate::data::key_of).
    pub fn merge(self, pillar: &mut Json, later: Json) {
        match (pillar, later) {
            (Json::Object(old), Json::Object(new)) if self.overwrites => old.extend(new),
            (Json::Object(old), Json::Object(new)) => {
                for (key, value) in new {
                    // A source in JSON, such as `pillar=`, has the key `"80"` where YAML has `80`.
                    // Treat them as one key.
                    let typed = data::key_of(yaml::resolve(&key));
                    let key = if old.contains_key(&typed) && !old.contains_key(&key) {
                        typed
                    } else {
                        key
                    };
                    self.merge(old.entry(key).or_insert(Json::Null), value)
                }
            }
            (Json::Array(old), Json::Array(mut new)) if self.merges_lists => {
                new.retain(|item| !old.contains(item));
                old.extend(new);
            }
            (old, new) => *old = new,
        }
    }
}

/// Renders and merges the SLS files that the top file gives the minion. While they render, their
/// `pillar` variable is the one in the tree's facts.
pub fn compile(tree: &mut Tree, pillarenv: Option<&str>, merging: Merging) -> Result<Json, Error> {
    let mut pillar = Json::Object(Keywords::new());
    for (saltenv, all) in tree.read_top(pillarenv, Purpose::Pillar)?.0 {
        let mut reader =
            Reader { tree, saltenv: &saltenv, merging, seen: HashMap::new(), depth: 0 };
        let mut listed = HashSet::new();
        for wanted in all.iter().filter(|wanted| listed.insert(&wanted.name)) {
            let mark = |error: Error| wanted.locate(error);
            for name in reader.tree.expand(&saltenv, &wanted.name)? {
                match reader.tree.find(&saltenv, &name).map_err(mark)? {
                    Some(sls) => merging.merge(&mut pillar, reader.read(&sls, &Keywords::new())?),
                    None if wanted.may_be_missing => {}
                    None => return Err(mark(reader.tree.missing(&saltenv, &name))),
                }
            }
        }
    }
    Ok(pillar)
}

/// Reads the pillar files of one environment, with their includes.
struct Reader<'a> {
    tree: &'a mut Tree,
    saltenv: &'a str,
    merging: Merging,
    /// The keys of each file that has been read, by path. As in Salt, a file that is included a
    /// second time gives only its own keys, and not those of its includes.
    seen: HashMap<String, Json>,
    depth: usize,
}

impl Reader<'_> {
    /// The data of one file. Its own keys override those of the files that it includes.
    fn read(&mut self, sls: &Sls, variables: &Keywords) -> Result<Json, Error> {
        let document = self.tree.render(sls, variables)?;
        let entries = document.entries(&document.node, "a pillar file")?;
        let mut own = match document.node.to_data() {
            Json::Object(entries) => entries,
            _ => Keywords::new(),
        };
        own.shift_remove("include");
        self.seen.insert(sls.path.clone(), own.clone().into());
        let mut pillar = Json::Object(Keywords::new());
        for (key, included) in entries.iter().filter(|(key, _)| key.name == "include") {
            for item in document.items(key, included)? {
                self.depth += 1;
                let result = self.include(sls, &document, item, &mut pillar);
                self.depth -= 1;
                result.map_err(|error| document.place(item.line).mark(error))?;
            }
        }
        self.merging.merge(&mut pillar, own.into());
        Ok(pillar)
    }

    /// Merges one item of an `include` list into `pillar`. `item` is a name, or
    /// `NAME: {defaults: VARIABLES, key: PATH}`.
    fn include(
        &mut self,
        from: &Sls,
        document: &Document,
        item: &Node,
        pillar: &mut Json,
    ) -> Result<(), Error> {
        if self.depth > MAX_INCLUDE_DEPTH {
            return Err(Error::new(format!(
                "includes may be nested {MAX_INCLUDE_DEPTH} deep at most"
            )));
        }
        let (name, options) = match (&item.kind, item.text()) {
            (_, Some(name)) => (name, Json::Null),
            (Kind::Map(entries), _) if entries.len() == 1 => {
                document.entries(&entries[0].1, "an include's options")?;
                (entries[0].0.name.as_str(), entries[0].1.to_data())
            }
            _ => return Err(Error::new("this must be the name of an SLS")),
        };
        let variables = options["defaults"].as_object().cloned().unwrap_or_default();
        for name in self.tree.expand(self.saltenv, &from.resolve(name)?)? {
            let sls = self
                .tree
                .find(self.saltenv, &name)?
                .ok_or_else(|| self.tree.missing(self.saltenv, &name))?;
            let data = match self.seen.get(&sls.path) {
                Some(data) => data.clone(),
                None => self.read(&sls, &variables)?,
            };
            if data.as_object().is_some_and(|entries| !entries.is_empty()) {
                // With `key: a:b`, the data is nested under those keys.
                let keys =
                    options["key"].as_str().into_iter().flat_map(|path| path.rsplitn(32, ':'));
                let nested = keys.fold(data, |data, key| Json::from_iter([(key, data)]));
                self.merging.merge(pillar, nested);
            }
        }
        Ok(())
    }
}
