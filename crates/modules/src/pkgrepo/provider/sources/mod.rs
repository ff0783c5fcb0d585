//! Adds a repository to apt's sources, or takes it out, in memory. An entry may stand for many
//! repositories, such as three suites with two components each. It is split where a state names
//! only some of them, so that the others stay as they are.

mod entry;
mod file;
#[cfg(test)]
mod tests;

pub use entry::{ARCHITECTURES, Entry, Field};
pub use file::SourceFile;

/// Options that must agree in all entries of one URI and suite, or apt reads no source at all.
const SUITE_OPTIONS: [Field; 2] = [Field::Option("signed-by"), Field::Option("trusted")];

/// The repository that one state names.
pub struct Repository {
    /// The state's `name`, with arguments such as `dist` and `enabled` applied.
    pub line: Entry,
    /// The state gives `comps`, so the repository's entry is to have no other components.
    pub has_all_components: bool,
    /// The state gives `file`, so a one-line entry there is to have no other components.
    pub has_file: bool,
    /// The repositories of all `pkgrepo.managed` states of this run. Their entries are left alone,
    /// so that two states do not undo each other's changes in every run.
    pub peers: Vec<Repository>,
}

/// An entry's components. A flat repository has none, which counts as one with an empty name.
fn components(entry: &Entry) -> Vec<&str> {
    let names = entry.get(Field::Components);
    if names.is_empty() { vec![""] } else { names }
}

fn sorted(mut values: Vec<&str>) -> Vec<&str> {
    values.sort_unstable();
    values
}

impl Repository {
    /// Whether the repository has this value in a field. A field that it leaves out has every
    /// value.
    fn names(&self, field: Field, value: &str) -> bool {
        let own = self.line.get(field);
        own.is_empty()
            || own.iter().any(|own| own.trim_end_matches('/') == value.trim_end_matches('/'))
    }

    /// Whether the repository and the entry have a value in common in a field.
    fn shares(&self, entry: &Entry, field: Field) -> bool {
        entry.get(field).iter().any(|value| self.names(field, value))
    }

    fn has_same_origin(&self, entry: &Entry) -> bool {
        [Field::Types, Field::Uris, Field::Suites]
            .into_iter()
            .all(|field| self.shares(entry, field))
    }

    /// Whether the entry provides at least one of the repository's components.
    fn overlaps(&self, entry: &Entry) -> bool {
        let own = components(&self.line);
        self.has_same_origin(entry) && components(entry).iter().any(|name| own.contains(name))
    }

    fn has_same_architecture(&self, entry: &Entry) -> bool {
        entry.get(ARCHITECTURES).is_empty() || self.shares(entry, ARCHITECTURES)
    }

    /// Whether the entry overlaps the repository, and both have the same values in a field.
    fn names_exactly(&self, entry: &Entry, field: Field) -> bool {
        self.overlaps(entry) && sorted(self.line.get(field)) == sorted(entry.get(field))
    }

    /// Whether the entry is that of another state, which differs in its architectures.
    fn belongs_to_peer(&self, entry: &Entry) -> bool {
        !self.names_exactly(entry, ARCHITECTURES)
            && self.peers.iter().any(|peer| peer.names_exactly(entry, ARCHITECTURES))
    }

    /// Splits an entry along these fields. Returns the entries for what the repository does not
    /// name, and the entry for what it does.
    fn split(&self, entry: &Entry, fields: &[Field]) -> (Vec<Entry>, Entry) {
        let mut others = Vec::new();
        let mut own = entry.clone();
        for field in fields.iter().copied() {
            let (named, unnamed): (Vec<&str>, Vec<&str>) =
                entry.get(field).into_iter().partition(|value| self.names(field, value));
            if !unnamed.is_empty() && !named.is_empty() {
                others.push(own.with(field, &unnamed));
                own = own.with(field, &named);
            }
        }
        (others, own)
    }

    /// Takes the repository out of a file. Entries that are disabled stay unless `all` is set.
    pub fn remove_from(&self, file: &mut SourceFile, all: bool) {
        let fields = [Field::Types, Field::Uris, Field::Suites, ARCHITECTURES, Field::Components];
        file.replace(|entry| {
            let is_named = self.has_same_origin(entry)
                && (self.line.get(Field::Components).is_empty() || self.overlaps(entry))
                && self.has_same_architecture(entry)
                && !self.belongs_to_peer(entry);
            (is_named && (all || entry.is_enabled())).then(|| self.split(entry, &fields).0)
        });
    }

    /// Whether the entry is to lose the components that the repository does not name.
    fn drops_components_of(&self, entry: &Entry) -> bool {
        self.has_all_components || (self.has_file && entry.is_line())
    }

    /// The entry with the repository's options, and enabled or disabled as the repository is. Its
    /// other options stay, unless it is a line with only the repository's components.
    fn with_settings(&self, entry: &Entry) -> Entry {
        let is_own = components(entry).iter().all(|name| components(&self.line).contains(name));
        let names =
            self.line.options().into_iter().chain(entry.options().into_iter().filter(|_| is_own));
        let mut new = entry.with_enabled(self.line.is_enabled());
        for field in names.map(Field::Option) {
            if sorted(new.get(field)) != sorted(self.line.get(field)) {
                new = new.with(field, &self.line.get(field));
            }
        }
        new
    }

    /// Whether the entry provides some of the repository, and needs no change.
    fn is_met_by(&self, entry: &Entry) -> bool {
        let has_others = !self.split(entry, &[Field::Components]).0.is_empty();
        self.overlaps(entry)
            && self.with_settings(entry) == *entry
            && !(has_others && self.drops_components_of(entry))
    }

    /// The entries that replace one which overlaps the repository, and is not as wanted.
    fn adjusted(&self, entry: &Entry) -> Vec<Entry> {
        // apt wants options such as `signed-by` to agree for all types and components of a suite.
        let mut fields = vec![Field::Uris, Field::Suites];
        let drops = self.drops_components_of(entry);
        let architectures = sorted(self.line.get(ARCHITECTURES));
        if drops
            || entry.is_enabled() != self.line.is_enabled()
            || !(architectures.is_empty() || architectures == sorted(entry.get(ARCHITECTURES)))
        {
            fields.push(Field::Types);
            fields.extend((!drops).then_some(Field::Components));
        }
        let (mut entries, mut own) = self.split(entry, &fields);
        // Disabling one component is no reason to drop the others.
        if drops {
            let (rest, named) = self.split(&own, &[Field::Components]);
            entries
                .extend(rest.into_iter().filter(|_| entry.is_enabled() && !self.line.is_enabled()));
            own = named;
        }
        entries.push(self.with_settings(&own));
        entries
    }

    /// The components that no entry in these files has as wanted.
    pub fn missing_in(&self, files: &[SourceFile]) -> Vec<&str> {
        let satisfying: Vec<Entry> = files
            .iter()
            .flat_map(SourceFile::entries)
            .filter(|entry| self.is_met_by(entry))
            .collect();
        let mut missing = components(&self.line);
        missing.retain(|name| !satisfying.iter().any(|entry| components(entry).contains(name)));
        missing
    }

    /// The index of the file in which the repository is enabled, or else of one with an enabled
    /// stanza for the same suite, or else of one in which the repository is disabled.
    pub fn best_file_among(&self, files: &[SourceFile]) -> Option<usize> {
        let find = |test: &dyn Fn(&Entry) -> bool| {
            files.iter().position(|file| file.entries().any(|entry| test(&entry)))
        };
        find(&|entry| entry.is_enabled() && self.overlaps(entry))
            .or_else(|| find(&|entry| entry.is_enabled() && self.is_sibling(entry)))
            .or_else(|| find(&|entry| self.overlaps(entry)))
    }

    /// Whether the entry is a stanza for the repository's URI and suite.
    fn is_sibling(&self, entry: &Entry) -> bool {
        !entry.is_line() && self.shares(entry, Field::Uris) && self.shares(entry, Field::Suites)
    }

    /// Makes these files have the repository as wanted. Missing components go in `files[target]`.
    pub fn add_to(&self, files: &mut [SourceFile], target: usize) {
        let mut missing = self.missing_in(files);
        // An entry that is in use is changed before one that is disabled.
        for enabled in [true, false] {
            for file in files.iter_mut() {
                file.replace(|entry| {
                    if entry.is_enabled() != enabled
                        || !self.overlaps(entry)
                        || self.is_met_by(entry)
                        || self.belongs_to_peer(entry)
                    {
                        return None;
                    }
                    let before = missing.len();
                    missing.retain(|name| !components(entry).contains(name));
                    let must_stop =
                        enabled && !self.line.is_enabled() && self.has_same_architecture(entry);
                    (must_stop || missing.len() < before).then(|| self.adjusted(entry))
                });
            }
        }
        if !missing.is_empty() {
            missing.retain(|name| !name.is_empty());
            self.add_components(&mut files[target], &missing);
        }
    }

    /// The enabled entries that have some of the repository.
    pub fn entries_in(&self, files: &[SourceFile]) -> Vec<Entry> {
        let entries = files.iter().flat_map(SourceFile::entries);
        entries.filter(|entry| entry.is_enabled() && self.overlaps(entry)).collect()
    }

    /// If one of [`SUITE_OPTIONS`] has changed since the repository's entries were `before`, sets
    /// it in the suite's other entries too. An entry is left alone if a state asks for the value it
    /// has.
    pub fn spread_suite_options(&self, before: &[Entry], files: &mut [SourceFile]) {
        let suite = [Field::Uris, Field::Suites];
        let after = self.entries_in(files);
        for field in SUITE_OPTIONS {
            let has_it = |entry: &Entry| sorted(entry.get(field)) == sorted(self.line.get(field));
            if before.is_empty() || before.iter().any(has_it) || !after.iter().any(has_it) {
                continue;
            }
            let follow = |entry: &Entry| {
                let is_asked_for =
                    |peer: &Self| peer.line.is_enabled() && peer.names_exactly(entry, field);
                let must_follow = entry.is_enabled()
                    && suite.into_iter().all(|part| self.shares(entry, part))
                    && !has_it(entry)
                    && !self.peers.iter().any(is_asked_for);
                must_follow.then(|| {
                    let (mut entries, own) = self.split(entry, &suite);
                    entries.push(own.with(field, &self.line.get(field)));
                    entries
                })
            };
            files.iter_mut().for_each(|file| file.replace(follow));
        }
    }

    /// Adds components to the first entry that can take them, or else appends a new entry.
    fn add_components(&self, file: &mut SourceFile, missing: &[&str]) {
        let origin = [Field::Types, Field::Uris, Field::Suites];
        let mut is_added = false;
        file.replace(|entry| {
            let is_shared = self.is_sibling(entry)
                && self.shares(entry, Field::Types)
                && !self.has_all_components
                && self.with_settings(entry) == *entry;
            let fits =
                (is_shared || self.is_met_by(entry)) && self.split(entry, &origin).0.is_empty();
            if !fits || missing.is_empty() || is_added {
                return None;
            }
            is_added = true;
            let components = [&entry.get(Field::Components), missing].concat();
            Some(vec![entry.with(Field::Components, &components)])
        });
        if is_added {
            return;
        }
        // A new stanza is modelled on one of the same suite, whose `Signed-By` it must share.
        let sibling = file.entries().find(|entry| self.is_sibling(entry));
        let model = sibling.map_or(self.line.clone(), |entry| self.split(&entry, &origin).1);
        let new = model.with(Field::Types, &self.line.get(Field::Types));
        file.append(&self.with_settings(&new.with(Field::Components, missing)));
    }
}
