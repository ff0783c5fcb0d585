//! The state `sysctl.present`.

use std::path::{Path, PathBuf};

use brine_module_api::arguments::{Line, Word};
use brine_module_api::disk::{Access, Put};
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State, Step, missing_prerequisite};
use brine_module_api::state::scope::Scope;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::provider::{self, Parameter};

/// Sets a kernel parameter now, and in a config file for each boot.
#[derive(Deserialize, JsonSchema)]
pub struct Present {
    /// The parameter's name, such as `vm.swappiness`.
    name: Word,
    /// The parameter's value, on one line. Several numbers have spaces between them.
    value: Line,
    /// The path of the file that sets the parameter at boot. Default `/etc/sysctl.d/99-salt.conf`
    /// under systemd, as in Salt, and otherwise `/etc/sysctl.conf`.
    config: Option<PathBuf>,
}

impl Present {
    fn config_file(&self) -> PathBuf {
        self.config.clone().unwrap_or_else(|| provider::default_config().into())
    }

    /// Fails if the kernel has accepted a number but taken another, as when it lacks the memory for
    /// huge pages. Other values are not checked, since the kernel may spell them in its own way.
    fn confirm(&self) -> Result<()> {
        let shown = Parameter::named(&self.name).read()?;
        if !provider::is_numeric(&self.value) || provider::is_in_force(&self.value, &shown) {
            return Ok(());
        }
        Err(format!("The kernel has accepted {}, yet {} is {shown}.", self.value, self.name).into())
    }
}

impl State for Present {
    fn footprint(&self, _: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(vec![Footprint::Entry(self.config_file())])
    }

    fn check(&self) -> std::result::Result<(), String> {
        if Parameter::named(&self.name).is_valid() {
            Ok(())
        } else {
            Err("this is not the name of a parameter".into())
        }
    }

    fn plan<'a>(&'a self, _: &'a Scope) -> Result<Plan<'a>> {
        let Self { name, value, .. } = self;
        let parameter = Parameter::named(name);
        if !parameter.exists() {
            return Err(missing_prerequisite(format!("The kernel has no parameter {name}.")));
        }
        let changes = json!({&**name: &**value});
        let before = parameter.read()?;
        let is_set = provider::is_in_force(value, &before);
        let set_now = (!is_set).then(|| {
            let changes = changes.clone();
            Step::reporting(changes.clone(), move |report| {
                parameter.write(value)?;
                if parameter.read()? != before {
                    report.add(changes);
                }
                Ok(())
            })
        });
        // Confirm after the config file is written: a value that fails now may still take effect at
        // boot.
        let confirm = (!is_set).then(|| Step::new(json!({}), || self.confirm()));

        let path = self.config_file();
        let text = provider::config_with(&path, name, value)?;
        let put = Put { makedirs: Some(Access::default()), ..Put::edit(&path, &text) };
        let persist = put.step_as(changes)?;
        Ok(Plan::unchanged(format!("Sysctl value {name} = {value} is already set")).or(
            set_now.into_iter().chain(persist).chain(confirm),
            format!("Sysctl option {name} set to be changed to {value}"),
            format!("Updated sysctl value {name} = {value}"),
        ))
    }
}
