//! Resolves each requisite to the chunks that it refers to.

use std::collections::HashMap;

use indexmap::{IndexMap, IndexSet};
use serde_json::Value as Json;

use super::{Chunk, Link, Requisite, extend};
use crate::pattern::Pattern;
use crate::tree::is_glob;
use crate::{Error, Errors, python};

/// The indices of chunks, by the two halves of a reference such as `pkg: nginx`: first its kind (a
/// module, `id` or `sls`), and then its name.
pub(super) struct Index(HashMap<String, IndexMap<String, IndexSet<usize>>>);

impl Index {
    pub(super) fn of(chunks: &[Chunk]) -> Self {
        let mut index = HashMap::<String, IndexMap<String, IndexSet<usize>>>::new();
        for (at, chunk) in chunks.iter().enumerate().filter(|(_, chunk)| !chunk.is_prereq_check) {
            let mut add = |kind: &str, name: &str| {
                index.entry(kind.into()).or_default().entry(name.into()).or_default().insert(at);
            };
            for kind in [chunk.module.as_str(), "id"] {
                add(kind, &chunk.name);
                add(kind, &chunk.id);
            }
            let includers = chunk.data.get("__sls_included_from__").and_then(Json::as_array);
            for includer in includers.into_iter().flatten().filter_map(Json::as_str) {
                add("sls", includer);
            }
            add("sls", &chunk.sls);
        }
        Self(index)
    }

    /// For each item of the chunk's `argument`, the chunks that the item refers to.
    pub(super) fn targets(&self, chunk: &Chunk, argument: &str) -> Result<Vec<Vec<usize>>, Error> {
        let items = chunk.data.get(argument).and_then(Json::as_array).into_iter().flatten();
        let find = |item: &Json| {
            let (kind, name) = match item.as_object().and_then(|entries| entries.iter().next()) {
                Some((kind, name)) => (kind.split('.').next().unwrap_or(kind), name),
                None => ("id", item),
            };
            if name.is_null() {
                return Ok(Vec::new());
            }
            let name = python::text(name);
            self.find(kind, &name).ok_or_else(|| {
                let known =
                    self.0.get(kind).into_iter().flat_map(|all| all.keys().map(String::as_str));
                let message =
                    format!("`{argument}` refers to `{kind}: {name}`, and there is no such state");
                chunk.error(argument, message).hint(extend::advice(&name, known))
            })
        };
        items.map(find).collect()
    }

    /// `None` if the reference matches no chunk. Only a glob of SLS names may match none.
    fn find(&self, kind: &str, name: &str) -> Option<Vec<usize>> {
        let all = self.0.get(kind)?;
        let mut found: Vec<usize> = all.get(name).into_iter().flatten().copied().collect();
        if let Some(Ok(glob)) = is_glob(name).then(|| Pattern::glob(name)) {
            let matching = all.iter().filter(|(name, _)| glob.matches(name).unwrap_or(false));
            found.extend(matching.flat_map(|(_, chunks)| chunks));
        }
        (!found.is_empty() || (kind == "sls" && is_glob(name))).then_some(found)
    }
}

/// The links of each chunk. Two kinds are added to those that a chunk declares: another state's
/// `listen_in` becomes its `listen`, and the target of a `prereq` requires the state that has the
/// `prereq`.
pub fn links(chunks: &[Chunk]) -> Result<Vec<Vec<Link>>, Errors> {
    let index = Index::of(chunks);
    let mut links = vec![Vec::new(); chunks.len()];
    for (at, chunk) in chunks.iter().enumerate() {
        for requisite in Requisite::ALL {
            for target in index.targets(chunk, requisite.name())?.into_iter().flatten() {
                links[at].push(Link { requisite, target });
                if requisite == Requisite::Prereq && !chunk.is_prereq_check {
                    links[target].push(Link { requisite: Requisite::Require, target: at });
                }
            }
        }
        for listener in index.targets(chunk, "listen_in")?.into_iter().flatten() {
            if !chunk.is_prereq_check {
                links[listener].push(Link { requisite: Requisite::Listen, target: at });
            }
        }
    }
    Ok(links)
}
