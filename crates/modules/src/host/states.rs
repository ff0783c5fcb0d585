//! `host.*`: names in `/etc/hosts`, or in the file that the config's `hosts.file` names.

use std::net::IpAddr;
use std::path::{Path, PathBuf};

use brine_module_api::arguments::{Line, Texts, Word};
use brine_module_api::disk::{Put, Text};
use brine_module_api::state::footprint::Footprint;
use brine_module_api::state::plan::{Plan, Result, State};
use brine_module_api::state::scope::Scope;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

#[derive(Clone, PartialEq)]
struct Entry {
    address: String,
    names: Vec<String>,
    comment: String,
}

/// An address has many spellings, such as `2001:db8::1` and `2001:DB8:0::1`. It may end in a zone.
fn is_same_address(one: &str, other: &str) -> bool {
    let [left, right] = [one, other].map(|text| {
        let (bare, zone) = text.split_once('%').unwrap_or((text, ""));
        bare.parse::<IpAddr>().map(|address| (address, zone)).map_err(|_| text)
    });
    left == right
}

impl Entry {
    fn is_among(&self, addresses: &[String]) -> bool {
        addresses.iter().any(|address| is_same_address(&self.address, address))
    }

    /// The resolver ignores case.
    fn has(&self, name: &str) -> bool {
        self.names.iter().any(|own| own.eq_ignore_ascii_case(name))
    }

    fn remove(&mut self, name: &str) {
        self.names.retain(|own| !own.eq_ignore_ascii_case(name));
    }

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

    /// `line` with the names and the comment of this entry. All else in it stays as it is written.
    fn rewritten(&self, line: &str) -> Option<String> {
        let had = Self::parse(line)?;
        if had == *self {
            return Some(line.into());
        }
        self.names.first()?;
        let fields = line.split('#').next().unwrap_or_default().trim_end();
        let (start, mut rest) = fields.split_at(fields.find(&had.address)? + had.address.len());
        let first_gap = &rest[..rest.len() - rest.trim_start().len()];
        let mut gaps = Vec::new();
        for name in &had.names {
            let (gap, after) = rest.split_once(name.as_str())?;
            gaps.push((name, gap));
            rest = after;
        }
        let mut new = String::from(start);
        for (at, name) in self.names.iter().enumerate() {
            let own_gap = gaps.iter().skip(1).find(|(own, _)| *own == name).map(|(_, gap)| *gap);
            let gap = if at == 0 { Some(first_gap) } else { own_gap };
            new.extend([gap.filter(|gap| !gap.is_empty()).unwrap_or(" "), name]);
        }
        Some(match had.comment == self.comment {
            true => new + &line[fields.len()..],
            false => format!("{new}\t\t# {}", self.comment),
        })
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

fn hosts_file(scope: &Scope) -> PathBuf {
    PathBuf::from(
        scope.run.tree.borrow().facts().opts["hosts.file"].as_str().unwrap_or("/etc/hosts"),
    )
}

/// Lines that `edit` leaves alone stay as they are written.
fn plan<'a>(scope: &Scope, subject: &str, edit: impl FnOnce(&mut Vec<Entry>)) -> Result<Plan<'a>> {
    let path = hosts_file(scope);
    let mut text = Text::read(&path)?.unwrap_or_default();
    let old: Vec<Entry> = text.lines().filter_map(Entry::parse).collect();
    let mut new = old.clone();
    edit(&mut new);
    if new == old {
        return Ok(Plan::unchanged(format!("{subject} is in the correct state")));
    }
    let mut changes = json!({});
    for (key, these, those) in [("added", &new, &old), ("removed", &old, &new)] {
        for entry in these {
            let is_shared = |name: &&String| {
                those
                    .iter()
                    .any(|other| is_same_address(&other.address, &entry.address) && other.has(name))
            };
            let names: Vec<&String> = entry.names.iter().filter(|name| !is_shared(name)).collect();
            if !names.is_empty() {
                changes[key][&entry.address] = json!(names);
            }
        }
    }
    let mut entries = new.iter();
    text.rewrite(|line| match Entry::parse(line).and_then(|_| entries.next()) {
        Some(entry) => entry.rewritten(line),
        None => Some(line.into()),
    });
    text.extend(entries.filter_map(Entry::line));
    let changes = if changes == json!({}) { json!({"updated": subject}) } else { changes };
    Ok(Plan::unchanged("").or(
        Put::edit(&path, &text).step_as(changes)?,
        format!("{subject} is set to be changed"),
        format!("{subject} was updated"),
    ))
}

fn entry_for<'a>(entries: &'a mut Vec<Entry>, address: &str, name: &str) -> &'a mut Entry {
    let position = |test: &dyn Fn(&Entry) -> bool| {
        entries.iter().position(|entry| is_same_address(&entry.address, address) && test(entry))
    };
    let at = position(&|entry| entry.has(name)).or(position(&|_| true)).unwrap_or(entries.len());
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
    fn footprint(&self, scope: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(vec![Footprint::Entry(hosts_file(scope))])
    }

    fn check(&self) -> std::result::Result<(), String> {
        self.host.check()
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let Absent { name, ip: Texts(addresses) } = &self.host;
        plan(scope, &format!("Host {name}"), |entries| {
            for entry in entries.iter_mut().filter(|entry| self.clean && !entry.is_among(addresses))
            {
                entry.remove(name);
            }
            for address in addresses {
                let entry = entry_for(entries, address, name);
                if !entry.has(name) {
                    entry.names.push(name.to_string());
                }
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
    fn footprint(&self, scope: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(vec![Footprint::Entry(hosts_file(scope))])
    }

    fn check(&self) -> std::result::Result<(), String> {
        check_addresses(&self.ip.0)
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        plan(scope, &format!("Host {}", self.name), |entries| {
            entries
                .iter_mut()
                .filter(|entry| entry.is_among(&self.ip.0))
                .for_each(|entry| entry.remove(&self.name))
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
    fn footprint(&self, scope: &Scope, _: &Path) -> Result<Vec<Footprint>> {
        Ok(vec![Footprint::Entry(hosts_file(scope))])
    }

    fn check(&self) -> std::result::Result<(), String> {
        self.hostnames.words().and(check_addresses(std::slice::from_ref(&self.name)))
    }

    fn plan<'a>(&'a self, scope: &'a Scope) -> Result<Plan<'a>> {
        let names = self.hostnames.words()?;
        plan(scope, &format!("IP address {}", self.name), |entries| {
            entries
                .iter_mut()
                .filter(|entry| is_same_address(&entry.address, &self.name))
                .for_each(|entry| entry.names.clear());
            if !names.is_empty() {
                entry_for(entries, &self.name, "").names = names;
            }
        })
    }
}
