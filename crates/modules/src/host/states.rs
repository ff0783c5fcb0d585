//! The states of `host`. They edit `/etc/hosts`, or the file that the config's `hosts.file` names.

use std::path::{Path, PathBuf};

use brine_module_api::arguments::{Line, Texts, Word};
use brine_module_api::disk::{Put, Text};
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State};
use brine_module_api::state::scope::Scope;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use super::provider::{self, Hosts};

fn check_addresses(addresses: &[String]) -> std::result::Result<(), String> {
    let is_valid =
        |address: &String| provider::is_address(address) && Word::try_from(address.clone()).is_ok();
    match addresses.iter().find(|address| !is_valid(address)) {
        Some(address) => Err(format!("{address:?} is not an IP address")),
        None => Ok(()),
    }
}

fn hosts_file(scope: &Scope) -> PathBuf {
    PathBuf::from(
        scope.run.tree.borrow().facts().opts["hosts.file"].as_str().unwrap_or("/etc/hosts"),
    )
}

/// The plan that applies `edit` to the hosts file. `subject` names the host or address in the
/// comments.
fn plan_edit<'a>(scope: &Scope, subject: &str, edit: impl FnOnce(&mut Hosts)) -> Result<Plan<'a>> {
    let path = hosts_file(scope);
    let mut text = Text::read(&path)?.unwrap_or_default();
    let old = Hosts::parse(&text);
    let mut new = old.clone();
    edit(&mut new);
    if new == old {
        return Ok(Plan::unchanged(format!("{subject} is in the correct state")));
    }
    let mut changes = json!({});
    for (key, entries) in [("added", new.names_not_in(&old)), ("removed", old.names_not_in(&new))] {
        for (address, names) in entries {
            changes[key][address] = json!(names);
        }
    }
    new.write_into(&mut text);
    let changes = if changes == json!({}) { json!({"updated": subject}) } else { changes };
    Ok(Plan::unchanged("").or(
        Put::edit(&path, &text).step_as(changes)?,
        format!("{subject} is set to be changed"),
        format!("{subject} was updated"),
    ))
}

/// Gives one or more IP addresses a host name, in `/etc/hosts` or the file that the config's
/// `hosts.file` names.
#[derive(Deserialize, JsonSchema)]
pub struct Present {
    #[serde(flatten)]
    host: Absent,
    /// A comment for the end of each address's line. By default a line keeps its comment.
    comment: Option<Line>,
    /// Remove the name from all addresses that `ip` does not list. Default false.
    #[serde(default)]
    clean: bool,
}

impl State for Present {
    fn footprint(&self, scope: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(vec![Footprint::Entry(hosts_file(scope))])
    }

    fn check(&self) -> std::result::Result<(), String> {
        self.host.check()
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let Absent { name, ip: Texts(addresses) } = &self.host;
        let comment = self.comment.as_deref().filter(|text| !text.is_empty());
        plan_edit(scope, &format!("Host {name}"), |hosts| {
            if self.clean {
                hosts.remove_name_except_from(addresses, name);
            }
            for address in addresses {
                hosts.add_name(address, name, comment);
            }
        })
    }
}

/// Removes a host name from one or more IP addresses in the hosts file.
#[derive(Deserialize, JsonSchema)]
pub struct Absent {
    /// The host name. Case is ignored when it is compared.
    name: Word,
    /// An IPv4 or IPv6 address, or a list of them.
    ip: Texts,
}

impl State for Absent {
    fn footprint(&self, scope: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(vec![Footprint::Entry(hosts_file(scope))])
    }

    fn check(&self) -> std::result::Result<(), String> {
        check_addresses(&self.ip.0)
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        plan_edit(scope, &format!("Host {}", self.name), |hosts| {
            hosts.remove_name_from(&self.ip.0, &self.name)
        })
    }
}

/// Gives an IP address exactly these host names in the hosts file.
#[derive(Deserialize, JsonSchema)]
pub struct Only {
    /// The IPv4 or IPv6 address.
    name: String,
    /// The address's host name, or a list of them. An empty list removes the address from the file.
    hostnames: Texts,
}

impl State for Only {
    fn footprint(&self, scope: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(vec![Footprint::Entry(hosts_file(scope))])
    }

    fn check(&self) -> std::result::Result<(), String> {
        self.hostnames.words().and(check_addresses(std::slice::from_ref(&self.name)))
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let names = self.hostnames.words()?;
        plan_edit(scope, &format!("IP address {}", self.name), |hosts| {
            hosts.set_names(&self.name, names)
        })
    }
}
