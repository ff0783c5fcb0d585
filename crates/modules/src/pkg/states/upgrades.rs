//! `pkg.latest` and `pkg.uptodate`

use brine_module_api::state::plan::{Plan, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::{Scope, keywords};
use brine_sls::Keywords;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{Fetching, KeptBack, Selection, check_none_behind, inventory, predicted, transact};

/// Installs packages, or upgrades them. It fetches the package lists under `test=True` too.
#[derive(Deserialize, JsonSchema)]
pub struct Latest {
    /// A package.
    name: String,
    /// In place of `name`, a list.
    pkgs: Option<Json>,
    #[serde(flatten)]
    fetching: Fetching,
    /// Leave out those that are not installed.
    #[serde(default)]
    only_upgrade: bool,
    /// Whether recommended packages come too.
    install_recommends: Option<bool>,
    /// Upgrade held packages too, which then stay held. Without it the state fails if one has an upgrade.
    #[serde(default)]
    update_holds: bool,
}

impl Latest {
    fn selection(&self) -> Selection {
        Selection { name: self.name.clone(), version: None, pkgs: self.pkgs.clone() }
    }
}

impl State for Latest {
    fn check(&self) -> std::result::Result<(), String> {
        self.selection().parse().map(drop)
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let inventory = inventory(scope)?;
        let installed = &inventory.installed;
        let wanted = self.selection().wanted(scope)?.into_iter().map(|one| one.name().to_owned());
        let wanted: Vec<String> =
            wanted.filter(|name| !self.only_upgrade || installed.contains_key(name)).collect();
        let mut newer = self.fetching.candidates(scope, &wanted)?;
        if let Some(name) =
            wanted.iter().find(|name| !newer.contains_key(*name) && !installed.contains_key(*name))
        {
            return Err(missing_prerequisite(format!("No information found for '{name}'.")));
        }
        let bound = newer.keys().filter(|_| !self.update_holds);
        let kept_back = KeptBack::among(scope, bound.cloned().collect())?;
        newer.retain(|name, _| !kept_back.contains(name));
        let changes = predicted(installed, newer.iter().map(|(name, new)| (&**name, &**new)));
        let targets = Vec::from_iter(newer.into_keys());
        let listed = targets.join(", ");
        let arguments = self.fetching.installing(json!({
            "pkgs": targets, "install_recommends": self.install_recommends, "update_holds": self.update_holds,
        }));
        let step = (!targets.is_empty()).then(|| {
            Step::open(changes, move |report| {
                transact(scope, "pkg.install", arguments, report)?;
                self.fetching.check_latest(scope, &targets)
            })
        });
        Ok(kept_back.fail(Plan::unchanged("All packages are up-to-date").or(
            step,
            format!("The following packages would be installed/upgraded: {listed}"),
            format!("The following packages were successfully installed/upgraded: {listed}"),
        )))
    }
}

/// Upgrades every package. It fetches the package lists only with `refresh: True`.
#[derive(Deserialize, JsonSchema)]
pub struct UpToDate {
    /// Only these.
    pkgs: Option<brine_module_api::arguments::Texts>,
    #[serde(flatten)]
    fetching: Fetching,
    /// apt only: also install and remove packages where an upgrade needs that.
    #[serde(default)]
    dist_upgrade: bool,
}

impl UpToDate {
    fn upgrades(&self, scope: &Scope) -> Result<Keywords> {
        let arguments =
            self.fetching.asking(json!({"refresh": false, "dist_upgrade": self.dist_upgrade}));
        let mut newer = keywords(scope.call("pkg.list_upgrades", arguments.into())?);
        newer.retain(|name, _| self.pkgs.as_ref().is_none_or(|only| only.0.contains(name)));
        Ok(newer)
    }
}

impl State for UpToDate {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        self.fetching.refresh(scope, false)?;
        let newer = self.upgrades(scope)?;
        let changes = predicted(
            &inventory(scope)?.installed,
            newer.iter().map(|(name, new)| (&**name, new.as_str().unwrap_or_default())),
        );
        let arguments = self.fetching.installing(json!({"dist_upgrade": self.dist_upgrade, "pkgs": self.pkgs.as_ref().map(|_| Vec::from_iter(newer.keys()))}));
        let step = (!newer.is_empty()).then(|| {
            Step::open(changes, move |report| {
                transact(scope, "pkg.upgrade", arguments, report)?;
                let left = self.upgrades(scope)?;
                check_none_behind(newer.keys().filter(|name| left.contains_key(*name)).cloned())
            })
        });
        Ok(Plan::unchanged("System is already up-to-date").or(
            step,
            "System update will be performed",
            "Upgrade ran successfully",
        ))
    }
}
