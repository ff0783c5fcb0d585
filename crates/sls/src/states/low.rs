//! Turns declarations into chunks, Salt's "low data": one for each state, or for each of its
//! `names`.

use serde_json::{Value as Json, json};

use super::{Arg, Declaration, High, order};
use crate::render::Location;
use crate::{Error, Errors, Keywords, python};

/// The state modules that keep their `watch`, as in Salt, even where Brine lacks them or their
/// `mod_watch`. In other modules it is rewritten as `require`, unless the caller knows better.
/// `state.show_lowstate` shows that rewrite. A new module needs no entry here.
const SALTS_WATCHERS: &[&str] =
    &["at", "cmd", "etcd", "event", "module", "mount", "pkg", "service", "test"];

/// One call of a state function, with its arguments.
#[derive(Clone)]
pub struct Chunk {
    pub id: String,
    pub module: String,
    pub function: String,
    pub name: String,
    pub sls: String,
    /// The whole chunk, in the form that `state.show_lowstate` returns.
    pub data: Keywords,
    /// This is a copy of a later chunk, and stands for the dry run that a `prereq` on it asks for.
    pub is_prereq_check: bool,
    pub(super) place: Location,
    /// Where each argument was given.
    pub(super) places: Vec<(String, Location)>,
}

impl Chunk {
    /// The parts of the key that its result has: the module, the id, the name and the function.
    pub fn key(&self) -> [&str; 4] {
        [&self.module, &self.id, &self.name, &self.function]
    }

    /// An error at the line of `argument`, or at that of the function if there is no such argument.
    pub fn error(&self, argument: &str, message: impl Into<String>) -> Error {
        self.find_place(argument).error(message)
    }

    /// Where an argument was given, as in `web/init.sls:3`.
    pub fn location_of(&self, argument: &str) -> String {
        self.find_place(argument).describe()
    }

    fn find_place(&self, argument: &str) -> &Location {
        let given = self.places.iter().rev().find(|(name, _)| name == argument);
        given.map_or(&self.place, |(_, place)| place)
    }

    /// For example `file: /etc/motd (web/init.sls:3)`.
    pub(super) fn describe(&self) -> String {
        format!("{}: {} ({})", self.module, self.id, self.place.describe())
    }

    fn set_name(&mut self, name: Json) {
        self.name = python::text(&name);
        self.data.insert("name".into(), name);
    }

    fn watch_as_require(&mut self) {
        for (watch, require) in [("watch", "require"), ("watch_any", "require_any")] {
            let Some(Json::Array(watched)) = self.data.shift_remove(watch) else { continue };
            if let Json::Array(required) = self.data.entry(require).or_insert(json!([])) {
                required.extend(watched);
            }
            if let Some((_, place)) = self.places.iter().find(|(name, _)| name == watch) {
                self.places.insert(0, (require.into(), place.clone()));
            }
        }
    }
}

impl High {
    /// The chunks in their order of execution. The target of a `prereq` comes twice: first as its
    /// prereq check.
    pub fn low(&self) -> Result<Vec<Chunk>, Errors> {
        self.low_with(|_| false)
    }

    /// Like [`low`](Self::low). `has_mod_watch` names further modules whose states keep their
    /// `watch`.
    pub fn low_with(&self, has_mod_watch: impl Fn(&str) -> bool) -> Result<Vec<Chunk>, Errors> {
        let mut chunks = self.chunks()?;
        for chunk in &mut chunks {
            let watches = ["watch", "watch_any"].iter().any(|key| chunk.data.contains_key(*key));
            if watches
                && !SALTS_WATCHERS.contains(&chunk.module.as_str())
                && !has_mod_watch(&chunk.module)
            {
                chunk.watch_as_require();
            }
        }
        order::sort(chunks)
    }

    /// The chunks in the order of their declarations.
    pub fn chunks(&self) -> Result<Vec<Chunk>, Error> {
        let mut chunks = Vec::new();
        for (id, body) in &self.declarations {
            for (module, args) in &body.states {
                expand(id, body, module, args, &mut chunks)?;
            }
        }
        Ok(chunks)
    }
}

/// Adds the chunks of one state: one for each of its `names`, or else just one.
fn expand(
    id: &str,
    body: &Declaration,
    module: &str,
    args: &[Arg],
    chunks: &mut Vec<Chunk>,
) -> Result<(), Error> {
    let Some((function, place)) =
        args.iter().find_map(|arg| Some((arg.value.as_str()?, &arg.place)))
    else {
        return Err(args
            .first()
            .map_or(&body.place, |arg| &arg.place)
            .error(format!("`{id}` has no `{module}` state to extend"))
            .hint(format!("write `{module}.FUNCTION:` to add one")));
    };
    let head = [
        ("state", module),
        ("name", id),
        ("__sls__", &body.sls),
        ("__env__", &body.saltenv),
        ("__id__", id),
    ];
    let mut chunk = Chunk {
        id: id.into(),
        module: module.into(),
        function: function.into(),
        name: id.into(),
        sls: body.sls.clone(),
        data: head.into_iter().map(|(key, text)| (key.into(), text.into())).collect(),
        is_prereq_check: false,
        place: place.clone(),
        places: Vec::new(),
    };
    if !body.included_from.is_empty() {
        chunk.data.insert("__sls_included_from__".into(), json!(body.included_from));
    }
    let mut names = indexmap::IndexSet::new();
    for arg in args {
        for (key, value) in arg.value.as_object().into_iter().flatten() {
            match key.as_str() {
                "names" => names.extend(value.as_array().into_iter().flatten()),
                "name" => chunk.set_name(if value.is_string() { value.clone() } else { id.into() }),
                "state" => {}
                _ => drop(chunk.data.insert(key.clone(), value.clone())),
            }
            chunk.places.push((key.clone(), arg.place.clone()));
        }
    }
    chunk.data.insert("fun".into(), function.into());
    if names.is_empty() {
        chunks.push(chunk);
        return Ok(());
    }
    for (index, entry) in names.into_iter().enumerate() {
        let mut named = chunk.clone();
        match entry.as_object().and_then(|entries| entries.iter().next()) {
            Some((name, Json::Array(own))) => {
                named.set_name(name.as_str().into());
                named.data.extend(
                    own.iter()
                        .filter_map(Json::as_object)
                        .flatten()
                        .map(|(key, value)| (key.clone(), value.clone())),
                );
                named.name = python::text(&named.data["name"]);
            }
            Some((name, _)) => {
                return Err(
                    chunk.error("names", format!("the arguments of `{name}` must be a list"))
                );
            }
            None => named.set_name(entry.clone()),
        }
        named.data.insert("name_order".into(), (index + 1).into());
        chunks.push(named);
    }
    Ok(())
}
