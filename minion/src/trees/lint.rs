//! Compiles a tree with no master, and runs nothing.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use brine_files::extensions;
use brine_proto::MinionId;
use brine_proto::v1::FileEntry;
use brine_sls::pillar::Merging;
use brine_sls::target::Nodegroups;
use brine_sls::{Error, Errors, Facts, Host, InMemory, Keywords, Matches, Tree};
use serde_json::{Value as Json, json};

use super::local::{self, Folders};
use super::{calls, pillar};
use crate::home::Home;
use crate::states::check::Checker;
use crate::worker::Shell;
use crate::{functions, grains};

pub struct Request {
    pub tree: PathBuf,
    pub pillar_tree: Option<PathBuf>,
    /// With none, the top file and every SLS.
    pub names: Vec<String>,
    pub id: MinionId,
    pub grains: Keywords,
    /// A pillar SLS: its name, and what it holds.
    pub pillar_file: Option<(String, Vec<u8>)>,
    pub nodegroups: Nodegroups,
}

#[derive(Default)]
pub struct Report {
    pub errors: Vec<Error>,
    /// Functions that templates call, each with what to use instead.
    pub lacking: BTreeMap<String, String>,
    pub python: Vec<String>,
    /// Functions that got a stand-in result.
    pub not_run: BTreeSet<String>,
    pub warnings: BTreeSet<String>,
    pub compiled: usize,
}

struct Dry {
    folders: Folders,
    entries: Vec<FileEntry>,
    is_pillar: bool,
    report: Arc<Mutex<Report>>,
}

fn lock(report: &Mutex<Report>) -> MutexGuard<'_, Report> {
    report.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Dry {
    fn new(
        root: PathBuf,
        is_pillar: bool,
        report: &Arc<Mutex<Report>>,
    ) -> Result<Arc<Self>, String> {
        let folders = Folders::new([("base".into(), vec![root])].into());
        Ok(Arc::new(Self {
            entries: folders.entries("base")?,
            folders,
            is_pillar,
            report: report.clone(),
        }))
    }

    fn paths(&self, is_folder: bool) -> Json {
        self.entries
            .iter()
            .filter(|entry| entry.is_folder == is_folder)
            .map(|entry| entry.path.as_str())
            .collect()
    }
}

impl Host for Dry {
    fn environments(&self) -> Result<Vec<String>, String> {
        Ok(vec!["base".into()])
    }

    fn list(&self, _: &str) -> Result<Vec<String>, String> {
        Ok(local::files_of(self.entries.clone()))
    }

    fn read(&self, saltenv: &str, path: &str) -> Result<Option<Vec<u8>>, String> {
        self.folders.read(saltenv, path)
    }

    fn find_function(&self, name: &str) -> Result<(), String> {
        let prefix = extensions::module_prefix(name);
        let entries: Vec<FileEntry> =
            self.entries.iter().filter(|entry| entry.path.starts_with(&prefix)).cloned().collect();
        let found = match extensions::module_of(name, &entries) {
            _ if self.is_pillar => pillar::find_function(name, true),
            _ if calls::is_own(name) => calls::check_nesting(name),
            Some(module) if module.obstacle.is_empty() => Ok(()),
            Some(module) => Err(module.obstacle),
            None => Err(functions::advice(name)),
        };
        found.inspect_err(|advice| {
            drop(lock(&self.report).lacking.insert(name.into(), advice.clone()))
        })
    }

    fn call(&self, name: &str, args: Vec<Json>, keywords: Keywords) -> Result<Json, String> {
        let stand_in = match name {
            "file.basename" | "file.dirname" | "test.echo" => {
                return calls::call(&Shell::standalone(), name, args, keywords, None);
            }
            "cp.list_master" | "cp.list_master_dirs" => {
                return Ok(self.paths(name.ends_with("dirs")));
            }
            "cmd.retcode" | "pkg.version_cmp" => json!(0),
            "cmd.run_all" | "cmd.script" => {
                json!({"pid": 0, "retcode": 0, "stdout": "", "stderr": ""})
            }
            "cmd.has_exec" | "file.file_exists" | "file.directory_exists" => json!(false),
            "service.available" | "service.enabled" | "service.status" => json!(false),
            "cmd.which" => Json::Null,
            "file.readdir" => json!([".", ".."]),
            "network.ip_addrs" => json!(["192.0.2.1"]),
            "user.info" | "file.stats" | "network.interfaces" | "pkg.list_pkgs" | "disk.usage"
            | "http.query" | "mine.get" => json!({}),
            _ => json!(""),
        };
        lock(&self.report).not_run.insert(name.into());
        Ok(stand_in)
    }

    fn decrypt(&self, _: &str) -> Result<String, String> {
        lock(&self.report).not_run.insert("gpg".into());
        Ok("encrypted".into())
    }

    fn log(&self, level: &str, message: &str) {
        if level == "top" {
            lock(&self.report).warnings.insert(message.into());
        }
    }
}

pub fn lint(request: Request) -> Result<Report, String> {
    let report = Arc::new(Mutex::new(Report::default()));
    let mut home = Home::default();
    home.id = request.id.to_string();
    let mut facts = Facts {
        grains: grains::core(&home).into_iter().chain(request.grains).collect(),
        opts: json!({"id": home.id, "__cli": "salt-minion", "file_client": "remote", "test": false}),
        id: request.id,
        pillar: json!({}),
        nodegroups: request.nodegroups,
    };
    let mut errors = Vec::new();
    if let Some(root) = request.pillar_tree {
        let mut tree = Tree::new(Dry::new(root, true, &report)?, facts.clone());
        match brine_sls::pillar::compile(&mut tree, Some("base"), Merging::default()) {
            Ok(pillar) => facts.pillar = pillar,
            Err(error) => errors.push(error),
        }
    }
    if let Some((name, bytes)) = request.pillar_file {
        let files =
            vec![("top.sls".into(), b"base: {'*': [given]}".into()), ("given.sls".into(), bytes)];
        let pillar = brine_sls::pillar::compile(
            &mut Tree::new(Arc::new(InMemory(files)), facts.clone()),
            None,
            Merging::default(),
        );
        Merging::default().merge(
            &mut facts.pillar,
            pillar.map_err(|error| error.to_string().replacen("given.sls", &name, 1))?,
        );
    }

    let host = Dry::new(request.tree, false, &report)?;
    let is_python =
        |path: &&String| path.starts_with('_') && path.contains('/') && path.ends_with(".py");
    let python = host.entries.iter().map(|entry| &entry.path).filter(is_python).cloned().collect();
    let programs = host.entries.clone();
    if facts.pillar.get("schedule").is_some() {
        lock(&report).warnings.insert("the pillar has a `schedule`, and Brine reads only that of a minion's config: have a state write it to minion.d".into());
    }
    let mut tree = Tree::new(host, facts);
    // An SLS may rely on another that only the top file brings in, so on its own it is not ordered.
    let compile = |tree: &mut Tree, matches: Matches, is_whole: bool| {
        let high = tree.high(&matches)?;
        let checker = Checker { tree, programs: &programs, is_strict: true };
        let tasks = if is_whole { checker.tasks(high, None)? } else { checker.unordered(&high)? };
        lock(&report).warnings.extend(tasks.into_iter().flat_map(|task| task.warnings));
        Ok::<_, Errors>(())
    };
    let mut names = request.names.clone();
    let whole = match names.is_empty() {
        true => tree
            .check_top("base")
            .map(|missing| errors.extend(missing))
            .and_then(|()| tree.top(Some("base"))),
        false => Ok(Matches::named("base", names.clone())),
    };
    errors.extend(
        whole
            .map_err(Errors::from)
            .and_then(|matches| compile(&mut tree, matches, true))
            .err()
            .into_iter()
            .flat_map(|all| all.0),
    );
    if names.is_empty() {
        names = tree.names("base").map_err(|error| error.to_string())?.to_vec();
        let has_top = names.iter().any(|name| name == "top");
        // Formulas keep the pillar of their tests beside their states.
        names.retain(|name| {
            name != "top" && !name.split('.').any(|part| ["pillar", "_pillar"].contains(&part))
        });
        let scope = match has_top {
            true => format!(
                "requisites are checked only in what the top file gives {} in `base`: try --id and --grains-file too",
                home.id
            ),
            false => {
                "with no top.sls, requisites are not checked: name the SLS files that go together"
                    .into()
            }
        };
        lock(&report).warnings.insert(scope);
        for name in &names {
            let result = compile(&mut tree, Matches::named("base", [name.clone()]), false);
            errors.extend(result.err().into_iter().flat_map(|all| all.0));
        }
    }
    let mut seen = std::collections::HashSet::new();
    errors.retain(|error| seen.insert(error.clone()));
    let report = std::mem::take(&mut *lock(&report));
    Ok(Report { errors, python, compiled: names.len(), ..report })
}
