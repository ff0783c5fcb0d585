//! `host.*`: names in `/etc/hosts`, or in the file that the config's `hosts.file` names.

use std::net::IpAddr;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::states::arguments::{Line, Texts, Word};
use crate::states::disk::{Put, text};
use crate::states::plan::{Plan, Result, State};
use crate::states::scope::Scope;

#[derive(Clone, PartialEq)]
struct Entry {
    address: String,
    names: Vec<String>,
    comment: String,
}

impl Entry {
    fn parse(line: &str) -> Option<Self> {
        let (line, comment) = line.split_once('#').unwrap_or((line, ""));
        let mut words = line.split_whitespace().map(String::from);
        Some(Self {
            address: words.next()?,
            names: words.collect(),
            comment: comment.trim().into(),
        })
    }

    fn line(&self) -> Option<String> {
        let comment =
            if self.comment.is_empty() { String::new() } else { format!("\t\t# {}", self.comment) };
        (!self.names.is_empty())
            .then(|| format!("{}\t\t{}{comment}", self.address, self.names.join(" ")))
    }
}

fn check_addresses(addresses: &[String]) -> std::result::Result<(), String> {
    let is_bad = |address: &&String| {
        address.split('%').next().is_none_or(|bare| bare.parse::<IpAddr>().is_err())
            || Word::try_from(address.to_string()).is_err()
    };
    addresses
        .iter()
        .find(is_bad)
        .map_or(Ok(()), |address| Err(format!("{address:?} is not an IP address")))
}

/// Lines that `edit` leaves alone stay as they are written.
fn plan<'a>(scope: &Scope, subject: &str, edit: impl FnOnce(&mut Vec<Entry>)) -> Result<Plan<'a>> {
    let path = PathBuf::from(
        scope.host.tree.borrow().facts().opts["hosts.file"].as_str().unwrap_or("/etc/hosts"),
    );
    let text = text::read(&path)?.unwrap_or_default();
    let old: Vec<Entry> = text.lines().filter_map(Entry::parse).collect();
    let mut new = old.clone();
    edit(&mut new);
    if new == old {
        return Ok(Plan::settled(format!("{subject} is in the correct state")));
    }
    let mut changes = json!({});
    for (key, these, those) in [("added", &new, &old), ("removed", &old, &new)] {
        for entry in these {
            let is_shared = |name: &&String| {
                those
                    .iter()
                    .any(|other| other.address == entry.address && other.names.contains(name))
            };
            let names: Vec<&String> = entry.names.iter().filter(|name| !is_shared(name)).collect();
            if !names.is_empty() {
                changes[key][&entry.address] = json!(names);
            }
        }
    }
    let mut entries = new.iter();
    let mut lines: Vec<String> = text
        .lines()
        .filter_map(|line| {
            match Entry::parse(line).and_then(|had| entries.next().filter(|entry| **entry != had)) {
                Some(entry) => entry.line(),
                None => Some(line.into()),
            }
        })
        .collect();
    lines.extend(entries.filter_map(Entry::line));
    let changes = if changes == json!({}) { json!({"updated": subject}) } else { changes };
    Ok(Plan::settled("").or(
        Put::text(&path, &text::of_lines(lines)).step_as(changes)?,
        format!("{subject} is set to be changed"),
        format!("{subject} was updated"),
    ))
}

fn entry_for<'a>(entries: &'a mut Vec<Entry>, address: &str, name: &str) -> &'a mut Entry {
    let position = |test: &dyn Fn(&Entry) -> bool| {
        entries.iter().position(|entry| entry.address == address && test(entry))
    };
    let at = position(&|entry| entry.names.iter().any(|own| own == name))
        .or(position(&|_| true))
        .unwrap_or(entries.len());
    if at == entries.len() {
        entries.push(Entry { address: address.into(), names: Vec::new(), comment: String::new() });
    }
    &mut entries[at]
}

/// Gives addresses a name, in `/etc/hosts` or the file that the config's `hosts.file` names.
#[derive(Deserialize, JsonSchema)]
pub struct Present {
    #[serde(flatten)]
    host: Absent,
    /// A comment on its lines.
    comment: Option<Line>,
    /// Take the name from all other addresses.
    #[serde(default)]
    clean: bool,
}

impl State for Present {
    fn check(&self) -> std::result::Result<(), String> {
        self.host.check()
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let Absent { name, ip: Texts(addresses) } = &self.host;
        plan(scope, &format!("Host {name}"), |entries| {
            for entry in
                entries.iter_mut().filter(|entry| self.clean && !addresses.contains(&entry.address))
            {
                entry.names.retain(|own| *own != **name);
            }
            for address in addresses {
                let entry = entry_for(entries, address, name);
                entry
                    .names
                    .extend(Some(name.to_string()).filter(|name| !entry.names.contains(name)));
                self.comment
                    .iter()
                    .filter(|text| !text.is_empty())
                    .for_each(|text| entry.comment = text.trim().into());
            }
        })
    }
}

/// Takes a name from addresses.
#[derive(Deserialize, JsonSchema)]
pub struct Absent {
    /// The name.
    name: Word,
    /// An address, or a list.
    ip: Texts,
}

impl State for Absent {
    fn check(&self) -> std::result::Result<(), String> {
        check_addresses(&self.ip.0)
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        plan(scope, &format!("Host {}", self.name), |entries| {
            entries
                .iter_mut()
                .filter(|entry| self.ip.0.contains(&entry.address))
                .for_each(|entry| entry.names.retain(|own| *own != *self.name))
        })
    }
}

/// Gives an address these names, and no others.
#[derive(Deserialize, JsonSchema)]
pub struct Only {
    /// The address.
    name: String,
    /// Its names.
    hostnames: Texts,
}

impl State for Only {
    fn check(&self) -> std::result::Result<(), String> {
        self.hostnames.words().and(check_addresses(std::slice::from_ref(&self.name)))
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let names = self.hostnames.words()?;
        plan(scope, &format!("IP address {}", self.name), |entries| {
            entries
                .iter_mut()
                .filter(|entry| entry.address == self.name)
                .for_each(|entry| entry.names.clear());
            if !names.is_empty() {
                entry_for(entries, &self.name, "").names = names;
            }
        })
    }
}
