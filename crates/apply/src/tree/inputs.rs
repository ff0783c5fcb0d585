//! Gathers what a tree is rendered with: the config, the grains, the pillar, and what the master
//! says about its environments.

use std::sync::Arc;

use brine_config::CommonConfig;
use brine_exec::context::{MasterAccess, MinionContext};
use brine_exec::master::client::{MasterClient, unexpected};
use brine_exec::{Executor, Result, secrets};
use brine_grains::FromPython;
use brine_messages::limits::{CALL, MIB};
use brine_messages::v1::worker_request::Body as Request;
use brine_messages::v1::worker_response::Body as Response;
use brine_messages::v1::{GetPillar, GetPython, Nothing, PythonTree};
use brine_module_api::Registry;
use brine_module_api::calls::Caller;
use brine_sls::pillar::Merging;
use brine_sls::{Facts, Keywords, Tree};
use serde_json::{Value as Json, json};

use super::Choice;
use super::host::MinionHost;

#[derive(Clone)]
pub struct Inputs {
    pub config: CommonConfig,
    /// The `saltenv` that the call, or else the minion's config, names.
    pub saltenv: Option<String>,
    /// The environments that have Python.
    pub python: Vec<PythonTree>,
    /// Why the pillar of `facts` is empty.
    pub pillar_error: Option<String>,
    facts: Facts,
    environments: Vec<String>,
}

impl Inputs {
    pub fn load(
        registry: &'static Registry,
        executor: &Executor,
        choice: &Choice,
        from_python: &FromPython,
    ) -> Result<Self> {
        let minion = executor.minion();
        let config = minion.config()?;
        let is_local = minion.master_access() == MasterAccess::Local;
        let pillarenv = choice.pillarenv.clone().or(config.pillar.pillarenv.clone());
        let saltenv =
            choice.saltenv.clone().or_else(|| Some(config.opts.get("saltenv")?.as_str()?.into()));

        // The master works on these requests while the grains are collected.
        let mut master = MasterClient::open(minion)?;
        master.send(Request::GetTree(Nothing {}));
        master.send(Request::GetPython(GetPython::default()));
        if !is_local {
            master.send(pillar_request(pillarenv.as_deref(), choice.pillar.as_ref())?);
        }
        master.flush();
        let grains = brine_grains::collect_with(minion, from_python)?;
        let (Response::Tree(tree), Response::Python(python)) =
            (master.receive()?, master.receive()?)
        else {
            return Err(unexpected());
        };

        let given = Json::from(choice.pillar.clone().unwrap_or_default());
        let mut facts = Facts {
            id: minion.id.parse().map_err(|error| format!("{error}"))?,
            grains,
            pillar: given.clone(),
            opts: opts(minion, &config, choice, saltenv.as_deref(), pillarenv.as_deref()).into(),
            nodegroups: tree.nodegroups.into_iter().collect(),
        };
        let pillar = if is_local {
            let source = brine_pillar::Source {
                config: &config.pillar,
                python: &config.python,
                hidden_on_master: None,
            };
            brine_pillar::render(registry, executor, source, facts.clone(), pillarenv.as_deref())
                .map_err(|error| format!("The pillar does not render. {error}").into())
        } else {
            master.receive().and_then(read_pillar)
        };
        let pillar_error = pillar.as_ref().err().map(|failure| failure.reason.clone());
        facts.pillar = pillar.unwrap_or(json!({}));
        Merging::default().merge(&mut facts.pillar, given);
        for data in [&facts.pillar, &facts.opts] {
            secrets::learn_named(data.as_object().into_iter().flatten());
        }
        secrets::files::remember_in(minion);
        Ok(Self {
            config,
            saltenv,
            python: python.trees,
            pillar_error,
            facts,
            environments: tree.environments,
        })
    }

    pub fn into_tree(self, executor: &Executor, caller: &Arc<Caller>) -> Tree {
        let host = MinionHost {
            executor: executor.clone(),
            environments: self.environments,
            gpg_keydir: self.config.pillar.gpg_keydir,
            caller: caller.clone(),
        };
        Tree::new(Arc::new(host), self.facts)
    }
}

fn pillar_request(pillarenv: Option<&str>, given: Option<&Keywords>) -> Result<Request> {
    let given = given.map(|given| json!(given).to_string()).unwrap_or_default();
    if given.len() > CALL {
        return Err(format!("As JSON, `pillar=` may hold {} MiB at most.", CALL / MIB).into());
    }
    let pillarenv = pillarenv.unwrap_or_default().into();
    Ok(Request::GetPillar(GetPillar { pillarenv, given, lists_secrets: true }))
}

/// The master's response is two JSON values: the pillar, and the list of its secrets. The list may
/// be missing if the pillar is empty.
fn read_pillar(response: Response) -> Result<Json> {
    let Response::Data(json) = response else { return Err(unexpected()) };
    let values = serde_json::Deserializer::from_slice(&json).into_iter::<Json>();
    let mut values = values.map(|value| value.map_err(|_| unexpected()));
    let pillar = values.next().ok_or_else(unexpected)??;
    if let Some(Json::Array(list)) = values.next().transpose()? {
        secrets::learn_listed(&pillar, &list);
    }
    Ok(pillar)
}

/// The config as templates and modules see it.
fn opts(
    minion: &MinionContext,
    config: &CommonConfig,
    choice: &Choice,
    saltenv: Option<&str>,
    pillarenv: Option<&str>,
) -> Keywords {
    let mut opts = config.opts.clone();
    // Formulas look at `__cli` to learn whether they run under salt-ssh.
    let tool =
        if minion.master_access() == MasterAccess::Job { "salt-minion" } else { "salt-call" };
    let client = if minion.master_access() == MasterAccess::Local { "local" } else { "remote" };
    let own = [
        ("id", minion.id.as_str().into()),
        ("__cli", tool.into()),
        ("file_client", client.into()),
        ("test", choice.is_test.into()),
        ("saltenv", saltenv.or(choice.names_files.then_some("base")).into()),
        ("pillarenv", pillarenv.into()),
    ];
    opts.extend(own.map(|(key, value): (&str, Json)| (key.into(), value)));
    opts.entry("hash_type").or_insert("sha256".into());
    for (key, path) in [
        ("cachedir", minion.cache("")),
        ("config_dir", minion.config_dir().into()),
        ("root_dir", config.root_dir.clone()),
    ] {
        opts.entry(key).or_insert(path.components().as_path().to_string_lossy().into());
    }
    opts
}
