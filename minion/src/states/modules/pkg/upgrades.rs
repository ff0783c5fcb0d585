//! `pkg.latest` and `pkg.uptodate`

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{Fetching, Selection, foreseen, installed, transact};
use crate::states::plan::{Plan, Result, State, Step, lack};
use crate::states::scope::{Scope, keywords};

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
        let installed = installed(scope)?;
        let wanted = self.selection().wanted(scope)?.into_iter().map(|one| one.name().to_owned());
        let wanted: Vec<String> =
            wanted.filter(|name| !self.only_upgrade || installed.contains_key(name)).collect();
        let newer = self.fetching.candidates(scope, &wanted)?;
        if let Some(name) =
            wanted.iter().find(|name| !newer.contains_key(*name) && !installed.contains_key(*name))
        {
            return Err(lack(format!("No information found for '{name}'.")));
        }
        let (changes, targets) = (
            foreseen(&installed, newer.iter().map(|(name, new)| (&**name, &**new))),
            Vec::from_iter(newer.into_keys()),
        );
        let (listed, arguments) = (
            targets.join(", "),
            self.fetching.installing(
                json!({"pkgs": targets, "install_recommends": self.install_recommends}),
            ),
        );
        let step = (!targets.is_empty()).then(|| {
            Step::open(changes, |report| transact(scope, "pkg.install", arguments, report))
        });
        Ok(Plan::settled("All packages are up-to-date").or(
            step,
            format!("The following packages would be installed/upgraded: {listed}"),
            format!("The following packages were successfully installed/upgraded: {listed}"),
        ))
    }
}

/// Upgrades every package. It fetches the package lists only with `refresh: True`.
#[derive(Deserialize, JsonSchema)]
pub struct UpToDate {
    /// Only these.
    pkgs: Option<crate::states::arguments::Texts>,
    #[serde(flatten)]
    fetching: Fetching,
    /// apt only: also install and remove packages where an upgrade needs that.
    #[serde(default)]
    dist_upgrade: bool,
}

impl State for UpToDate {
    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        self.fetching.refresh(scope, false)?;
        let mut newer = keywords(
            scope.call(
                "pkg.list_upgrades",
                self.fetching
                    .asking(json!({"refresh": false, "dist_upgrade": self.dist_upgrade}))
                    .into(),
            )?,
        );
        newer.retain(|name, _| self.pkgs.as_ref().is_none_or(|only| only.0.contains(name)));
        let changes = foreseen(
            &*installed(scope)?,
            newer.iter().map(|(name, new)| (&**name, new.as_str().unwrap_or_default())),
        );
        let arguments = self.fetching.installing(json!({"dist_upgrade": self.dist_upgrade, "pkgs": self.pkgs.as_ref().map(|_| Vec::from_iter(newer.keys()))}));
        let step = (!newer.is_empty()).then(|| {
            Step::open(changes, |report| transact(scope, "pkg.upgrade", arguments, report))
        });
        Ok(Plan::settled("System is already up-to-date").or(
            step,
            "System update will be performed",
            "Upgrade ran successfully",
        ))
    }
}
