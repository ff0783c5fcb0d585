//! The tree of a minion's master, or its own under `--local`.

use std::collections::HashMap;
use std::io::Read;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use brine_files::extensions;
use brine_proto::limits::{CALL, MIB, PIECE};
use brine_proto::v1::{
    FileEntry, FileName, GetPillar, Module, Nothing, Outcome, ReadFile, ask, told,
};
use brine_sls::pillar::Merging;
use brine_sls::{Facts, Host, Keywords, Tree};
use serde_json::{Value as Json, json};

use super::{calls, local, pillar};
use crate::home::Reach;
use crate::worker::line::{Line, unexpected};
use crate::worker::streams::Download;
use crate::worker::{Result, Shell, fetch};
use crate::{functions, grains, secrets};

/// What a call says about its environment and its pillar.
#[derive(Clone, Default)]
pub struct Choice {
    /// What templates see as `opts.test`.
    pub is_test: bool,
    pub saltenv: Option<String>,
    /// The call names SLS files. As in Salt, `opts.saltenv` is then `base` by default, not `None`.
    pub names_files: bool,
    pub pillarenv: Option<String>,
    /// It goes over what the master renders.
    pub pillar: Option<Keywords>,
}

struct Served {
    shell: Shell,
    environments: Vec<String>,
    gpg_keydir: PathBuf,
    /// What `_modules/` has, by prefix.
    modules: Mutex<HashMap<String, Vec<FileEntry>>>,
}

/// Also gives the environment that the call, or else the minion's config, names.
pub fn open(
    shell: &Shell,
    Choice { pillarenv, pillar: given, is_test, saltenv, names_files }: Choice,
) -> Result<(Tree, Option<String>)> {
    let home = shell.home();
    let (config, mut line) = (home.config()?, Line::open(home)?);
    let pillarenv = pillarenv.or(config.pillar.pillarenv.clone());
    // The master works on these while the grains are collected.
    line.send(ask::Body::GetTree(Nothing {}));
    if home.reach() != Reach::Local {
        let pillarenv = pillarenv.clone().unwrap_or_default();
        let given = given.as_ref().map(|given| json!(given).to_string()).unwrap_or_default();
        if given.len() > CALL {
            return Err(format!("As JSON, `pillar=` may hold {} MiB at most.", CALL / MIB).into());
        }
        line.send(ask::Body::GetPillar(GetPillar { pillarenv, given, lists_secrets: true }));
    }
    line.flush();
    let grains = grains::collect(home)?;
    let told::Body::Tree(tree) = line.receive()? else { return Err(unexpected()) };
    let saltenv = saltenv.or_else(|| Some(config.opts.get("saltenv")?.as_str()?.into()));

    let mut opts = config.opts;
    // Formulas look at `__cli` to learn whether they run under salt-ssh.
    let tool = if home.reach() == Reach::Job { "salt-minion" } else { "salt-call" };
    let client = if home.reach() == Reach::Local { "local" } else { "remote" };
    let own = [
        ("id", home.id.as_str().into()),
        ("__cli", tool.into()),
        ("file_client", client.into()),
        ("test", is_test.into()),
        ("saltenv", saltenv.as_deref().or(names_files.then_some("base")).into()),
        ("pillarenv", pillarenv.clone().into()),
    ];
    opts.extend(own.map(|(key, value): (&str, Json)| (key.into(), value)));
    for (key, path) in [
        ("cachedir", home.cache("")),
        ("config_dir", home.config_dir().into()),
        ("root_dir", config.root_dir),
    ] {
        opts.entry(key).or_insert(path.components().as_path().to_string_lossy().into());
    }
    let mut facts = Facts {
        id: home.id.parse().map_err(|error| format!("{error}"))?,
        grains,
        pillar: given.clone().unwrap_or_default().into(),
        opts: opts.into(),
        nodegroups: tree.nodegroups.into_iter().collect(),
    };
    facts.pillar = match home.reach() {
        Reach::Local => pillar::render(shell, &config.pillar, facts.clone(), pillarenv.as_deref())
            .map_err(|error| format!("The pillar does not render. {error}"))?,
        _ => match line.receive()? {
            told::Body::Data(json) => read_pillar(&json)?,
            _ => return Err(unexpected()),
        },
    };
    Merging::default().merge(&mut facts.pillar, given.unwrap_or_default().into());
    for data in [&facts.pillar, &facts.opts] {
        secrets::learn_named(data.as_object().into_iter().flatten());
    }
    secrets::files::remember_in(home);
    let host = Served {
        shell: shell.clone(),
        environments: tree.environments,
        gpg_keydir: config.pillar.gpg_keydir,
        modules: Mutex::default(),
    };
    Ok((Tree::new(Arc::new(host), facts), saltenv))
}

/// The master's answer is the pillar, and then the list of its secrets. An empty pillar may have none.
fn read_pillar(json: &[u8]) -> Result<Json> {
    let values = serde_json::Deserializer::from_slice(json).into_iter::<Json>();
    let mut values = values.map(|value| value.map_err(|_| unexpected()));
    let pillar = values.next().ok_or_else(unexpected)??;
    if let Some(Json::Array(list)) = values.next().transpose()? {
        secrets::learn_listed(&pillar, &list);
    }
    Ok(pillar)
}

/// Calls any function for its value.
pub fn call(
    shell: &Shell,
    name: &str,
    args: Vec<Json>,
    keywords: Keywords,
) -> std::result::Result<Json, String> {
    Served::without_tree(shell).call(name, args, keywords)
}

/// The same for its whole outcome.
pub fn outcome(
    shell: &Shell,
    name: &str,
    args: Vec<Json>,
    keywords: Keywords,
) -> std::result::Result<Outcome, String> {
    calls::outcome(shell, name, args, keywords, Served::without_tree(shell).module(name)?)
}

impl Served {
    fn without_tree(shell: &Shell) -> Self {
        Self {
            shell: shell.clone(),
            environments: Vec::new(),
            gpg_keydir: PathBuf::new(),
            modules: Mutex::default(),
        }
    }

    fn module(&self, function: &str) -> std::result::Result<Option<Module>, String> {
        calls::check_nesting(function)?;
        if calls::is_own(function) || brine_sls::template_functions().any(|name| name == function) {
            return Ok(None);
        }
        let (prefix, mut modules) = (
            extensions::module_prefix(function),
            self.modules.lock().unwrap_or_else(PoisonError::into_inner),
        );
        if !modules.contains_key(&prefix) {
            let entries = fetch::list(self.shell.home(), "base", &prefix)
                .map_err(|failure| failure.reason)?;
            modules.insert(prefix.clone(), entries);
        }
        match extensions::module_of(function, &modules[&prefix]) {
            Some(module) if module.obstacle.is_empty() => Ok(Some(module)),
            Some(module) => Err(module.obstacle),
            None => Err(functions::advice(function)),
        }
    }

    /// Into memory: it is not worth a place in the cache.
    fn download(&self, name: FileName) -> Result<Option<Vec<u8>>> {
        let mut line = Line::open(self.shell.home())?;
        let piece = |offset| ask::Body::ReadFile(ReadFile { name: Some(name.clone()), offset });
        // Most files have one piece, and so take one round trip.
        line.send(ask::Body::FindFile(name.clone()));
        line.send(piece(0));
        let told::Body::File(facts) = line.receive()? else { return Ok(None) };
        let told::Body::Data(start) = line.receive()? else { return Err(unexpected()) };
        let (size, mut bytes) = (facts.size.min(local::MOST_READ), Vec::from(start));
        let rest = size.saturating_sub(PIECE as u64);
        Download::new(line, rest, |offset| piece(PIECE as u64 + offset))
            .read_to_end(&mut bytes)
            .map_err(|error| error.to_string())?;
        if size == facts.size
            && brine_files::copy_summed(&bytes[..], std::io::sink())
                .is_ok_and(|(_, sum)| sum[..] != facts.sha256)
        {
            return Err(
                format!("salt://{} has changed while it was read: try again.", name.path).into()
            );
        }
        Ok(Some(bytes))
    }
}

impl Host for Served {
    fn environments(&self) -> std::result::Result<Vec<String>, String> {
        Ok(self.environments.clone())
    }

    fn list(&self, saltenv: &str) -> std::result::Result<Vec<String>, String> {
        self.list_from(saltenv, "")
    }

    fn list_from(&self, saltenv: &str, prefix: &str) -> std::result::Result<Vec<String>, String> {
        fetch::list(self.shell.home(), saltenv, prefix)
            .map(local::files_of)
            .map_err(|failure| failure.reason)
    }

    fn read(&self, saltenv: &str, path: &str) -> std::result::Result<Option<Vec<u8>>, String> {
        let name = FileName { saltenv: format!("{saltenv:.200}"), path: format!("{path:.4096}") };
        self.download(name).map_err(|failure| failure.reason)
    }

    fn find_function(&self, name: &str) -> std::result::Result<(), String> {
        self.module(name).map(drop)
    }

    fn call(
        &self,
        name: &str,
        args: Vec<Json>,
        keywords: Keywords,
    ) -> std::result::Result<Json, String> {
        calls::call(&self.shell, name, args, keywords, self.module(name)?)
    }

    fn guard_render(&self, path: &str) -> Box<dyn std::any::Any> {
        Box::new(super::memory::watch(path))
    }

    fn decrypt(&self, message: &str) -> std::result::Result<String, String> {
        calls::decrypt(&self.shell, &self.gpg_keydir, message)
    }

    fn log(&self, level: &str, message: &str) {
        if !["debug", "info"].contains(&level) {
            self.shell.say(&format!("{level}: {message}"));
        }
    }
}
