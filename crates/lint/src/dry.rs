//! The [`Host`] that templates have under lint. It reads the tree and runs nothing: a function that
//! would look at the minion returns a made-up result, called a stand-in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use brine_fileserver::local::{self, LocalTree};
use brine_messages::v1::{FileEntry, FileName};
use brine_module_api::calls::{Caller, Provider};
use brine_module_api::lint::InLint;
use brine_modules::REGISTRY;
use brine_sls::{Error, Extensions, Host, JinjaKind, Keywords, Rendering, TreeView, suggest};
use serde_json::{Value as Json, json};

use crate::report::{Report, lock};

/// What happened to the function calls of the templates, since [`DryRunHost::take_calls`].
#[derive(Clone, Copy, Default)]
pub struct Calls {
    /// A call got a stand-in result, which may be the cause of a later error.
    pub has_stand_in: bool,
    /// That result stood in for Python's, and so may not even be of the right type.
    pub has_skipped_python: bool,
    /// A call would fail on any minion.
    pub has_failed: bool,
}

/// Serves one folder as the environment `base`.
pub struct DryRunHost {
    folders: LocalTree,
    pub entries: Vec<FileEntry>,
    /// For each path, whether it is a folder.
    kinds: BTreeMap<String, bool>,
    /// Text that is served instead of `top.sls`.
    top_override: Mutex<Option<String>>,
    calls: Mutex<Calls>,
    /// The file whose rendering began last.
    current: Mutex<String>,
    /// What happened to the calls of each file that was rendered, and of all that it imports.
    calls_by_file: Mutex<BTreeMap<String, Calls>>,
    /// The paths of the files that were rendered or imported, or that a state would render.
    pub rendered: Mutex<BTreeSet<String>>,
    /// Some SLS is Python's to render, so its states are unknown.
    pub has_unknown_states: AtomicBool,
    pub caller: Caller,
    report: Arc<Mutex<Report>>,
}

impl DryRunHost {
    pub fn new(
        root: PathBuf,
        caller: Caller,
        report: &Arc<Mutex<Report>>,
    ) -> Result<Arc<Self>, String> {
        let folders = LocalTree::new([("base".into(), vec![root])].into());
        let entries = folders.entries("base")?;
        Ok(Arc::new(Self {
            kinds: entries.iter().map(|entry| (entry.path.clone(), entry.is_folder)).collect(),
            entries,
            top_override: Mutex::default(),
            calls: Mutex::default(),
            current: Mutex::default(),
            calls_by_file: Mutex::default(),
            rendered: Mutex::default(),
            folders,
            has_unknown_states: false.into(),
            caller,
            report: report.clone(),
        }))
    }

    /// Replaces the top file with one that gives every minion only this SLS.
    pub fn override_top(&self, name: &str) {
        *lock(&self.top_override) = Some(format!("#!yaml\nbase: {{'*': [{}]}}", json!(name)));
    }

    /// What has happened to function calls since this was last called.
    pub fn take_calls(&self) -> Calls {
        std::mem::take(&mut lock(&self.calls))
    }

    /// The base names, such as `defaults`, of the SLS files that templates import. Such a file may
    /// hold data instead of states.
    pub fn imported_sls_files(&self) -> BTreeSet<String> {
        let mut names = BTreeSet::new();
        let may_import =
            |entry: &&FileEntry| entry.path.ends_with(".sls") || entry.path.ends_with(".jinja");
        for entry in self.entries.iter().filter(may_import) {
            for line in self.text(&entry.path).lines().filter(|it| it.contains("import")) {
                let words = line.split(['"', '\'', '/']);
                names.extend(words.filter_map(|word| word.strip_suffix(".sls")).map(String::from));
            }
        }
        names
    }

    pub fn has(&self, path: &str, is_folder: bool) -> bool {
        if is_folder {
            return path.is_empty() || self.kinds.get(path) == Some(&true);
        }
        // Ask the file server, as a state would: a listing also has entries that cannot be served.
        let name = FileName { saltenv: "base".into(), path: path.into() };
        self.folders.0.open(&name).is_ok_and(|file| file.is_some())
    }

    /// Empty if the file cannot be read. That is reported where a state or a template needs it.
    pub fn text(&self, path: &str) -> String {
        String::from_utf8_lossy(&self.folders.read("base", path).ok().flatten().unwrap_or_default())
            .into()
    }

    pub fn contents(&self, name: &FileName) -> Option<Vec<u8>> {
        self.folders.read(&name.saltenv, &name.path).ok().flatten()
    }

    /// The file's SHA-256, in hex.
    pub fn sha256(&self, name: &FileName) -> Option<String> {
        let file = self.folders.0.open(name).ok()??;
        brine_sys::paths::copy_with_checksum(file, std::io::sink())
            .ok()
            .map(|(_, sum)| hex::encode(sum))
    }

    /// The paths of the files in a folder, at any depth.
    pub fn files_under(&self, folder: &str) -> impl Iterator<Item = &str> + use<'_> {
        let prefix = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let inside = self.kinds.range(prefix.clone()..);
        let inside = inside.take_while(move |(path, _)| path.starts_with(&prefix));
        inside.filter(|(_, is_folder)| !**is_folder).map(|(path, _)| path.as_str())
    }

    /// The path that was probably meant.
    pub fn closest(&self, path: &str, is_folder: bool) -> Option<&str> {
        let candidates = self.kinds.iter().filter(|(_, kind)| **kind == is_folder);
        suggest::closest(path, candidates.map(|(path, _)| path.as_str()))
    }

    fn note(&self, change: impl Fn(&mut Calls)) {
        change(&mut lock(&self.calls));
        change(lock(&self.calls_by_file).entry(lock(&self.current).clone()).or_default());
    }

    /// What happened to the calls of the file that has this error, if it was rendered itself.
    pub fn calls_before(&self, error: &Error) -> Option<Calls> {
        lock(&self.calls_by_file).get(error.file()?).copied()
    }

    fn note_stand_in(&self, function: &str) {
        lock(&self.calls).has_stand_in = true;
        lock(&self.report).not_run.insert(function.into());
    }

    fn note_skipped_python(&self, name: &str) {
        self.note_stand_in(name);
        self.note(|calls| calls.has_skipped_python = true);
    }

    fn paths(&self, is_folder: bool) -> Json {
        self.entries
            .iter()
            .filter(|entry| entry.is_folder == is_folder)
            .map(|entry| entry.path.as_str())
            .collect()
    }
}

impl Host for DryRunHost {
    fn environments(&self) -> Result<Vec<String>, String> {
        Ok(vec!["base".into()])
    }

    fn list(&self, _: &str) -> Result<Vec<String>, String> {
        Ok(local::files_of(self.entries.clone()))
    }

    fn read(&self, saltenv: &str, path: &str) -> Result<Option<Vec<u8>>, String> {
        if let Some(top) = &*lock(&self.top_override)
            && path == "top.sls"
        {
            return Ok(Some(top.clone().into()));
        }
        lock(&self.rendered).insert(path.into());
        self.folders.read(saltenv, path)
    }

    fn find_function(&self, view: &TreeView, name: &str) -> Result<(), String> {
        self.caller
            .at(view)
            .function(name)
            .map(drop)
            .inspect_err(|_| self.note(|calls| calls.has_failed = true))
    }

    fn extensions(&self) -> Option<&dyn Extensions> {
        Some(self)
    }

    fn call(
        &self,
        view: &TreeView,
        name: &str,
        args: Vec<Json>,
        keywords: Keywords,
    ) -> Result<Json, String> {
        let site = self.caller.at(view);
        if site.function(name)? != Provider::Builtin {
            self.note_skipped_python(name);
            return Ok("".into());
        }
        // After a stand-in result, a wrong argument may be that stand-in, so it is not the tree's
        // error.
        if !lock(&self.calls).has_stand_in {
            let checked = site.check_arguments(name, &args, &keywords);
            checked.inspect_err(|_| self.note(|calls| calls.has_failed = true))?;
        }
        let is_whole = REGISTRY.unknown_keywords(name, &keywords).is_empty();
        match REGISTRY
            .function(name)
            .filter(|_| is_whole)
            .map_or(InLint::TEXT, |function| function.in_lint)
        {
            InLint::Called => site.value(name, args, keywords),
            InLint::TreeFiles => Ok(self.paths(false)),
            InLint::TreeFolders => Ok(self.paths(true)),
            InLint::StandIn(json) => {
                self.note_stand_in(name);
                serde_json::from_str(json).map_err(|error| error.to_string())
            }
        }
    }

    fn guard_render(&self, path: &str) -> Box<dyn std::any::Any> {
        *lock(&self.current) = path.into();
        self.note(|_| ());
        Box::new(brine_exec::memory_limit::watch(path))
    }

    fn decrypt(&self, _: &str) -> Result<String, String> {
        self.note_stand_in("gpg");
        Ok("encrypted".into())
    }

    fn log(&self, level: &str, message: &str) {
        if level == brine_sls::TOP_FILE_WARNING {
            lock(&self.report).warnings.insert(message.into());
        }
    }
}

impl Extensions for DryRunHost {
    /// Brine's own function is a better stand-in than any other.
    fn overrides_function(&self, _: &TreeView, _: &str) -> bool {
        false
    }

    fn overrides_renderer(&self, _: &TreeView, _: &str) -> bool {
        false
    }

    fn render(&self, view: &TreeView, rendering: Rendering) -> Result<Option<Json>, String> {
        let Rendering { renderer, source, .. } = rendering;
        if self.caller.at(view).renderer(renderer)?.is_none() {
            self.note(|calls| calls.has_failed = true);
            return Ok(None);
        }
        self.note_skipped_python(&format!("#!{renderer}"));
        self.has_unknown_states.store(true, Ordering::Relaxed);
        let is_last = brine_sls::renderers_of(source).last() == Some(&renderer);
        Ok(Some(if is_last { json!({}) } else { json!("") }))
    }

    fn jinja_names(&self) -> Vec<(JinjaKind, String)> {
        self.caller.jinja_names()
    }

    fn call_jinja(
        &self,
        _: &TreeView,
        (kind, name): (JinjaKind, &str),
        args: Vec<Json>,
        _: Keywords,
    ) -> Result<Option<Json>, String> {
        if self.caller.jinja_provider(kind, name).is_none() {
            self.note(|calls| calls.has_failed = true);
            return Ok(None);
        }
        self.note_skipped_python(name);
        Ok(Some(args.into_iter().next().unwrap_or(json!(""))))
    }
}
