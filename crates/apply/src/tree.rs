//! Opens the state tree that a minion compiles, with its grains, pillar and `opts`. The files come
//! from the master, or under `--local` from the minion's own `file_roots`.

use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use brine_exec::context::MasterAccess;
use brine_exec::master::client::{MasterClient, unexpected};
use brine_exec::master::fetch;
use brine_exec::master::streams::Download;
use brine_exec::{Executor, Result, secrets};
use brine_fileserver::local;
use brine_messages::limits::{CALL, MIB, PIECE};
use brine_messages::v1::{FileName, GetPillar, Nothing, ReadFile, worker_request, worker_response};
use brine_module_api::Registry;
use brine_module_api::calls::Caller;
use brine_sls::pillar::Merging;
use brine_sls::{Facts, Host, Keywords, Tree};
use serde_json::{Value as Json, json};

/// What a call says about its environment and its pillar.
#[derive(Clone, Default)]
pub struct Choice {
    /// What templates see as `opts.test`.
    pub is_test: bool,
    pub saltenv: Option<String>,
    /// The call names SLS files. As in Salt, `opts.saltenv` is then `base` by default, not `None`.
    pub names_files: bool,
    pub pillarenv: Option<String>,
    /// The call's `pillar=`, which is merged over the rendered pillar.
    pub pillar: Option<Keywords>,
}

/// What a template on a minion can reach.
struct MinionHost {
    executor: Executor,
    environments: Vec<String>,
    gpg_keydir: PathBuf,
    caller: Caller,
}

/// Returns the tree, and the `saltenv` that the call, or else the minion's config, names.
pub fn open(
    registry: &'static Registry,
    executor: &Executor,
    Choice { pillarenv, pillar: given, is_test, saltenv, names_files }: Choice,
) -> Result<(Tree, Option<String>)> {
    let minion = executor.minion();
    let config = minion.config()?;
    let mut master = MasterClient::open(minion)?;
    let pillarenv = pillarenv.or(config.pillar.pillarenv.clone());
    // The master works on these requests while the grains are collected.
    master.send(worker_request::Body::GetTree(Nothing {}));
    if minion.master_access() != MasterAccess::Local {
        let pillarenv = pillarenv.clone().unwrap_or_default();
        let given = given.as_ref().map(|given| json!(given).to_string()).unwrap_or_default();
        if given.len() > CALL {
            return Err(format!("As JSON, `pillar=` may hold {} MiB at most.", CALL / MIB).into());
        }
        master.send(worker_request::Body::GetPillar(GetPillar {
            pillarenv,
            given,
            lists_secrets: true,
        }));
    }
    master.flush();
    let grains = brine_grains::collect(minion)?;
    let worker_response::Body::Tree(tree) = master.receive()? else { return Err(unexpected()) };
    let saltenv = saltenv.or_else(|| Some(config.opts.get("saltenv")?.as_str()?.into()));

    let mut opts = config.opts;
    // Formulas look at `__cli` to learn whether they run under salt-ssh.
    let tool =
        if minion.master_access() == MasterAccess::Job { "salt-minion" } else { "salt-call" };
    let client = if minion.master_access() == MasterAccess::Local { "local" } else { "remote" };
    let own = [
        ("id", minion.id.as_str().into()),
        ("__cli", tool.into()),
        ("file_client", client.into()),
        ("test", is_test.into()),
        ("saltenv", saltenv.as_deref().or(names_files.then_some("base")).into()),
        ("pillarenv", pillarenv.clone().into()),
    ];
    opts.extend(own.map(|(key, value): (&str, Json)| (key.into(), value)));
    for (key, path) in [
        ("cachedir", minion.cache("")),
        ("config_dir", minion.config_dir().into()),
        ("root_dir", config.root_dir),
    ] {
        opts.entry(key).or_insert(path.components().as_path().to_string_lossy().into());
    }
    let mut facts = Facts {
        id: minion.id.parse().map_err(|error| format!("{error}"))?,
        grains,
        pillar: given.clone().unwrap_or_default().into(),
        opts: opts.into(),
        nodegroups: tree.nodegroups.into_iter().collect(),
    };
    facts.pillar = match minion.master_access() {
        MasterAccess::Local => brine_pillar::render(
            registry,
            executor,
            &config.pillar,
            facts.clone(),
            pillarenv.as_deref(),
        )
        .map_err(|error| format!("The pillar does not render. {error}"))?,
        _ => match master.receive()? {
            worker_response::Body::Data(json) => read_pillar(&json)?,
            _ => return Err(unexpected()),
        },
    };
    Merging::default().merge(&mut facts.pillar, given.unwrap_or_default().into());
    for data in [&facts.pillar, &facts.opts] {
        secrets::learn_named(data.as_object().into_iter().flatten());
    }
    secrets::files::remember_in(minion);
    let host = MinionHost {
        executor: executor.clone(),
        environments: tree.environments,
        gpg_keydir: config.pillar.gpg_keydir,
        caller: Caller::new(registry, executor),
    };
    Ok((Tree::new(Arc::new(host), facts), saltenv))
}

/// The master's response is two JSON values: the pillar, and the list of its secrets. The list may
/// be missing if the pillar is empty.
fn read_pillar(json: &[u8]) -> Result<Json> {
    let values = serde_json::Deserializer::from_slice(json).into_iter::<Json>();
    let mut values = values.map(|value| value.map_err(|_| unexpected()));
    let pillar = values.next().ok_or_else(unexpected)??;
    if let Some(Json::Array(list)) = values.next().transpose()? {
        secrets::learn_listed(&pillar, &list);
    }
    Ok(pillar)
}

impl MinionHost {
    /// Reads an SLS or a template into memory. Such files are too small to be worth caching.
    fn download(&self, name: FileName) -> Result<Option<Vec<u8>>> {
        let mut master = MasterClient::open(self.executor.minion())?;
        let read_from =
            |offset| worker_request::Body::ReadFile(ReadFile { name: Some(name.clone()), offset });
        // Most files fit in one piece, so with both requests at once they take one round trip.
        master.send(worker_request::Body::FindFile(name.clone()));
        master.send(read_from(0));
        let worker_response::Body::File(facts) = master.receive()? else { return Ok(None) };
        let worker_response::Body::Data(start) = master.receive()? else {
            return Err(unexpected());
        };
        let size = facts.size.min(local::MAX_READ);
        let mut bytes = Vec::from(start);
        let rest = size.saturating_sub(PIECE as u64);
        Download::new(master, rest, |offset| read_from(PIECE as u64 + offset))
            .read_to_end(&mut bytes)
            .map_err(|error| error.to_string())?;
        if size == facts.size
            && brine_sys::paths::copy_with_checksum(&bytes[..], std::io::sink())
                .is_ok_and(|(_, sum)| sum[..] != facts.sha256)
        {
            return Err(
                format!("salt://{} has changed while it was read: try again.", name.path).into()
            );
        }
        Ok(Some(bytes))
    }
}

impl Host for MinionHost {
    fn environments(&self) -> std::result::Result<Vec<String>, String> {
        Ok(self.environments.clone())
    }

    fn list(&self, saltenv: &str) -> std::result::Result<Vec<String>, String> {
        self.list_from(saltenv, "")
    }

    fn list_from(&self, saltenv: &str, prefix: &str) -> std::result::Result<Vec<String>, String> {
        fetch::list(self.executor.minion(), saltenv, prefix)
            .map(local::files_of)
            .map_err(|failure| failure.reason)
    }

    fn read(&self, saltenv: &str, path: &str) -> std::result::Result<Option<Vec<u8>>, String> {
        let name = FileName { saltenv: format!("{saltenv:.200}"), path: format!("{path:.4096}") };
        self.download(name).map_err(|failure| failure.reason)
    }

    fn find_function(&self, name: &str) -> std::result::Result<(), String> {
        self.caller.find(name).map(drop)
    }

    fn call(
        &self,
        name: &str,
        args: Vec<Json>,
        keywords: Keywords,
    ) -> std::result::Result<Json, String> {
        self.caller.value(name, args, keywords)
    }

    fn guard_render(&self, path: &str) -> Box<dyn std::any::Any> {
        Box::new(brine_exec::memory_limit::watch(path))
    }

    fn decrypt(&self, message: &str) -> std::result::Result<String, String> {
        brine_pillar::gpg::decrypt(&self.executor, &self.gpg_keydir, message)
    }

    fn log(&self, level: &str, message: &str) {
        if !["debug", "info"].contains(&level) {
            self.executor.say(&format!("{level}: {message}"));
        }
    }
}
