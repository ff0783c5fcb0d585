//! The Python of one run: its bundles, and the host, which is started at the first request.

use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use brine_config::PythonConfig;
use brine_exec::Executor;
use brine_fileserver::python::PythonFile;
use brine_sls::TreeView;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use crate::process::{self, Process};
use crate::{Answer, Bundle, Cache, Callback, Error, Reply, Request};

/// The most memory for the data of a host that runs on the master.
const MEMORY_ON_MASTER: u64 = 1 << 30;
/// How deep requests and callbacks may be nested.
const MAX_DEPTH: usize = 32;
/// How many hosts may wait for one another, as when a module applies states that are Python.
const MAX_HOSTS: usize = 8;

pub struct Settings {
    pub config: PythonConfig,
    pub is_pillar: bool,
    /// Set on a master: the files that Python may not touch. Its errors then quote no source and
    /// no output, since they go to a minion.
    pub hidden_on_master: Option<Vec<PathBuf>>,
    /// False for lint: the host is not told of the bundles, so it cannot load anything of a tree.
    pub runs_tree: bool,
    /// The names of the built-in functions and states.
    pub functions: Vec<&'static str>,
    pub states: Vec<&'static str>,
}

/// Who is asking the host.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    /// Has the grains, the pillar and the config that modules see. A request that loads no module
    /// needs none.
    pub view: Option<&'a TreeView>,
    /// What modules print is dropped, as for a state with `no_log`.
    pub is_secret: bool,
    pub time_limit: Option<Duration>,
    pub on_callback: &'a dyn Fn(Callback) -> Answer,
}

pub struct Python {
    settings: Settings,
    executor: Executor,
    /// A module of an earlier bundle hides one of the same name in a later one.
    bundles: Vec<Bundle>,
    state: Mutex<State>,
    /// Declared last, as the host must be gone before a temporary cache is deleted.
    cache: Arc<Cache>,
}

#[derive(Default)]
struct State {
    process: Option<Arc<Process>>,
    /// The tree whose facts the host has.
    tree_number: Option<u64>,
    must_reload: bool,
    /// How many requests have no reply yet.
    depth: usize,
    /// Known once a host has started.
    has_library: Option<bool>,
}

impl Python {
    pub fn new(
        settings: Settings,
        executor: &Executor,
        cache: Arc<Cache>,
        bundles: Vec<Bundle>,
    ) -> Self {
        Self { settings, executor: executor.clone(), bundles, state: Mutex::default(), cache }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn bundles(&self) -> &[Bundle] {
        &self.bundles
    }

    /// The modules and packages of all bundles, without those that are hidden.
    pub fn files(&self) -> impl Iterator<Item = (&Bundle, &PythonFile)> {
        self.bundles.iter().enumerate().flat_map(move |(index, bundle)| {
            let earlier = move || self.bundles[..index].iter().flat_map(|it| &it.files);
            let is_hidden = move |file: &PythonFile| {
                earlier().any(|other| other.name == file.name && other.folder() == file.folder())
            };
            bundle.files.iter().filter(move |file| !is_hidden(file)).map(move |file| (bundle, file))
        })
    }

    pub fn files_in(&self, folder: &str) -> impl Iterator<Item = &PythonFile> {
        self.files().map(|(_, file)| file).filter(move |file| file.folder() == folder)
    }

    /// The config's `salt_library`.
    pub fn uses_library(&self) -> bool {
        self.settings.config.uses_library
    }

    /// Whether Salt's library is there to be used. Only a running host can tell.
    pub fn has_library(&self) -> bool {
        let known = self.state().has_library;
        self.uses_library()
            && known
                .unwrap_or_else(|| self.process().is_ok() && self.state().has_library == Some(true))
    }

    /// Has every module decide again whether it loads, before the next request.
    pub fn reload(&self) {
        self.state().must_reload = true;
    }

    /// If the host dies, only this request fails, and those that it is nested in. The next request
    /// starts another host.
    pub fn ask(&self, asker: Asker, request: &Request) -> Answer {
        let process = self.process().map_err(Error::rejected)?;
        let mut message = json!(request);
        {
            let mut state = self.state();
            if state.depth == MAX_DEPTH {
                return Err(format!("Calls between Python and Brine are nested {MAX_DEPTH} deep: look for a function that calls itself.").into());
            }
            let is_new = |view: &&TreeView| {
                state.tree_number.replace(view.tree_number()) != Some(view.tree_number())
            };
            message["facts"] = asker.view.filter(is_new).map_or(Json::Null, facts_of);
            // Modules that are at work must not be unloaded.
            message["reloads"] =
                (state.depth == 0 && std::mem::take(&mut state.must_reload)).into();
            state.depth += 1;
        }
        message["is_secret"] = asker.is_secret.into();
        let deadline = asker.time_limit.map(|limit| Instant::now() + limit);
        let answer = self.exchange(&process, &message, deadline, asker.on_callback);
        self.state().depth -= 1;
        answer.unwrap_or_else(|error| Err(self.bury(&process, &error, asker.is_secret).into()))
    }

    fn exchange(
        &self,
        process: &Process,
        request: &Json,
        deadline: Option<Instant>,
        on_callback: &dyn Fn(Callback) -> Answer,
    ) -> io::Result<Answer> {
        process.send(request)?;
        loop {
            let message = process.receive(deadline)?;
            if let Some(changes) = message.get("env") {
                self.executor.change_env(Deserialize::deserialize(changes)?);
            }
            if message.get("op").is_none() {
                if let Some(version) = message["library"].as_str() {
                    self.executor.note_library_use(version.into());
                }
                return Ok(match message.get("error") {
                    Some(_) => Err(serde_json::from_value(message)?),
                    None => Ok(serde_json::from_value(message)?),
                });
            }
            let callback = serde_json::from_value(message).map_err(Error::rejected);
            process.send(
                &callback.and_then(on_callback).map_or_else(|it| json!(it), |it| json!(it)),
            )?;
        }
    }

    /// Forgets a host that has failed, and returns the reason.
    fn bury(&self, process: &Arc<Process>, error: &io::Error, is_secret: bool) -> String {
        self.state().process.take_if(|current| Arc::ptr_eq(current, process));
        process.end(error, !is_secret && self.settings.hidden_on_master.is_none())
    }

    fn process(&self) -> Result<Arc<Process>, String> {
        if let Some(process) = &self.state().process {
            return Ok(process.clone());
        }
        if self.executor.module_depth >= MAX_HOSTS {
            return Err(format!(
                "Runs of Python are nested {MAX_HOSTS} deep: look for a state that applies itself."
            ));
        }
        let Settings { config, hidden_on_master, .. } = &self.settings;
        let interpreter = process::find_interpreter(config.interpreter.as_deref())?;
        let (host, greeting) = self.prepare().map_err(|failure| failure.reason)?;
        let process = Arc::new(Process::start(&self.executor, &interpreter, &host)?);
        let greeted = self.exchange(&process, &greeting, None, &|_| Ok(Reply::of(())));
        let reply = greeted.map_err(|error| {
            let reason = process.end(&error, hidden_on_master.is_none());
            format!("{interpreter} does not work as Brine's Python, which must be 3.6 or later. {reason}")
        })?;
        let mut state = self.state();
        state.has_library = Some(reply.is_ok_and(|reply| reply.value == true));
        state.tree_number = None;
        Ok(state.process.insert(process).clone())
    }

    /// Returns the host's program, and its first message.
    fn prepare(&self) -> brine_exec::Result<(PathBuf, Json)> {
        let Settings { config, is_pillar, hidden_on_master, runs_tree, functions, states } =
            &self.settings;
        let host = self.cache.host()?;
        if let Some(hidden) = hidden_on_master {
            // This thread is confined too, as it runs the commands that modules ask for.
            brine_sys::landlock::hide(hidden, &self.executor.minion().cache("")).map_err(
                |error| format!("The master's keys cannot be hidden from Python: {error}."),
            )?;
        }
        let describe = |(bundle, file): (&Bundle, &PythonFile)| json!({"folder": bundle.folder.to_string_lossy(), "file": file});
        let files: Json = self.files().filter(|_| *runs_tree).map(describe).collect();
        let greeting = json!({
            "op": "start",
            "is_pillar": is_pillar,
            "is_on_master": hidden_on_master.is_some(),
            "memory_limit": hidden_on_master.as_ref().map(|_| MEMORY_ON_MASTER),
            "uses_library": config.uses_library,
            "opts": config.library_folders,
            "cachedir": self.cache.of_modules()?.to_string_lossy(),
            "functions": functions,
            "states": states,
            "files": files,
        });
        Ok((host, greeting))
    }
}

fn facts_of(view: &TreeView) -> Json {
    let facts = view.facts();
    json!({"opts": facts.opts, "grains": facts.grains, "pillar": view.typed_pillar()})
}
