//! Parses and edits a hosts file. Whatever an edit does not concern keeps its spelling and spacing.

use std::net::IpAddr;

use brine_module_api::disk::Text;

/// The entries of a hosts file, in their order.
///
/// No edit deletes an entry: one that loses its names stays, empty. So
/// [`write_into`](Self::write_into) can pair the entries with the lines that they came from.
#[derive(Clone, PartialEq)]
pub struct Hosts {
    entries: Vec<Entry>,
}

/// One line with an address.
#[derive(Clone, PartialEq)]
struct Entry {
    address: String,
    names: Vec<String>,
    comment: String,
}

/// Whether this is an IP address, which may end in a zone such as `%eth0`.
pub fn is_address(text: &str) -> bool {
    text.split('%').next().is_some_and(|bare| bare.parse::<IpAddr>().is_ok())
}

/// Compares by value, as an address has many spellings, such as `2001:db8::1` and `2001:DB8:0::1`.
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

    /// Ignores case, as the resolver does.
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

    /// The line for a new entry. `None` if the entry has no names.
    fn line(&self) -> Option<String> {
        let comment =
            if self.comment.is_empty() { String::new() } else { format!("\t\t# {}", self.comment) };
        (!self.names.is_empty())
            .then(|| format!("{}\t\t{}{comment}", self.address, self.names.join(" ")))
    }

    /// Rewrites the entry's original `line` with its present names and comment, and keeps the
    /// line's spacing. `None` if no name is left, so that the line is to be deleted.
    fn rewritten(&self, line: &str) -> Option<String> {
        let had = Self::parse(line)?;
        if had == *self {
            return Some(line.into());
        }
        if self.names.is_empty() {
            return None;
        }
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

impl Hosts {
    pub fn parse(text: &Text) -> Self {
        Self { entries: text.lines().filter_map(Entry::parse).collect() }
    }

    /// Applies the edits to `text`, which must be the text that was parsed.
    pub fn write_into(&self, text: &mut Text) {
        let mut entries = self.entries.iter();
        text.rewrite(|line| match Entry::parse(line).and_then(|_| entries.next()) {
            Some(entry) => entry.rewritten(line),
            None => Some(line.into()),
        });
        text.extend(entries.filter_map(Entry::line));
    }

    /// The entry of `address` that has `name`, or else its first entry, or else a new one.
    fn entry_for(&mut self, address: &str, name: &str) -> &mut Entry {
        let entries = &mut self.entries;
        let has_address = |entry: &Entry| is_same_address(&entry.address, address);
        let with_name = entries.iter().position(|entry| has_address(entry) && entry.has(name));
        let at =
            with_name.or_else(|| entries.iter().position(has_address)).unwrap_or(entries.len());
        if at == entries.len() {
            entries.push(Entry {
                address: address.into(),
                names: Vec::new(),
                comment: String::new(),
            });
        }
        &mut entries[at]
    }

    /// Gives an address a name. A `comment` replaces the one on that line.
    pub fn add_name(&mut self, address: &str, name: &str, comment: Option<&str>) {
        let entry = self.entry_for(address, name);
        if !entry.has(name) {
            entry.names.push(name.into());
        }
        if let Some(comment) = comment {
            entry.comment = comment.trim().into();
        }
    }

    pub fn remove_name_from(&mut self, addresses: &[String], name: &str) {
        for entry in self.entries.iter_mut().filter(|entry| entry.is_among(addresses)) {
            entry.remove(name);
        }
    }

    pub fn remove_name_except_from(&mut self, addresses: &[String], name: &str) {
        for entry in self.entries.iter_mut().filter(|entry| !entry.is_among(addresses)) {
            entry.remove(name);
        }
    }

    /// Puts these names on the address's first line, and empties its other lines.
    pub fn set_names(&mut self, address: &str, names: Vec<String>) {
        for entry in &mut self.entries {
            if is_same_address(&entry.address, address) {
                entry.names.clear();
            }
        }
        if !names.is_empty() {
            self.entry_for(address, "").names = names;
        }
    }

    /// For each entry that has names which `other` does not give its address: the address, and
    /// those names.
    pub fn names_not_in(&self, other: &Self) -> Vec<(&str, Vec<&String>)> {
        let mut found = Vec::new();
        for entry in &self.entries {
            let names: Vec<&String> =
                entry.names.iter().filter(|name| !other.has(&entry.address, name)).collect();
            if !names.is_empty() {
                found.push((entry.address.as_str(), names));
            }
        }
        found
    }

    fn has(&self, address: &str, name: &str) -> bool {
        self.entries.iter().any(|entry| is_same_address(&entry.address, address) && entry.has(name))
    }
}
