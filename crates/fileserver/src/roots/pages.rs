//! A listing in pages. A long one is kept between its pages, so that the tree is walked once for
//! the listing and not once for each page.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use brine_messages::limits::MIB;
use brine_messages::v1::{FileEntry, FileList, ListFiles};

use super::Roots;

const PAGE_BYTES: usize = MIB / 4;
const MAX_KEPT: usize = 4;
/// A listing that its reader has abandoned must not be served to a reader who began on another master.
const KEPT_FOR: Duration = Duration::from_secs(30);

struct Listing {
    saltenv: String,
    prefix: String,
    walk_began: Instant,
    walk_ended: Instant,
    /// In the order of their paths.
    entries: Vec<FileEntry>,
}

/// The listings whose last page nobody has read yet, oldest first.
#[derive(Default)]
pub struct Unfinished(Mutex<VecDeque<Arc<Listing>>>);

impl Listing {
    fn answers(&self, ask: &ListFiles) -> bool {
        self.saltenv == ask.saltenv && self.prefix == ask.prefix
    }

    fn page_after(&self, path: &str) -> FileList {
        let rest = &self.entries[self.entries.partition_point(|entry| *entry.path <= *path)..];
        let mut bytes = 0;
        let has_room = |entry: &&FileEntry| {
            bytes += entry.path.len() + 8;
            bytes <= PAGE_BYTES
        };
        let entries: Vec<FileEntry> = rest.iter().take_while(has_room).cloned().collect();
        FileList { more: entries.len() < rest.len(), entries }
    }
}

impl Unfinished {
    fn lock(&self) -> MutexGuard<'_, VecDeque<Arc<Listing>>> {
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        kept.retain(|listing| listing.walk_ended.elapsed() < KEPT_FOR);
        kept
    }

    /// Records that a page of `listing` was served. Only the newest walk for an ask is kept, so no
    /// reader gets a page that is older than its first.
    fn note(&self, ask: &ListFiles, listing: Arc<Listing>, has_more: bool) {
        let mut kept = self.lock();
        kept.retain(|other| !other.answers(ask) || other.walk_began > listing.walk_began);
        if has_more && !kept.iter().any(|other| other.answers(ask)) {
            if kept.len() == MAX_KEPT {
                kept.pop_front();
            }
            kept.push_back(listing);
        }
    }
}

impl Roots {
    /// A first page always comes from a new walk.
    pub(super) fn page(&self, ask: &ListFiles) -> io::Result<FileList> {
        let is_first = ask.after.is_empty();
        let kept = self.unfinished.lock().iter().find(|it| !is_first && it.answers(ask)).cloned();
        let listing = match kept {
            Some(listing) => listing,
            None => {
                let walk_began = Instant::now();
                let entries = self.list(&ask.saltenv, &ask.prefix)?.into_values().collect();
                Arc::new(Listing {
                    saltenv: ask.saltenv.clone(),
                    prefix: ask.prefix.clone(),
                    walk_began,
                    walk_ended: Instant::now(),
                    entries,
                })
            }
        };
        let page = listing.page_after(&ask.after);
        self.unfinished.note(ask, listing, page.more);
        Ok(page)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn the_pages_of_a_listing_come_from_one_walk_and_the_next_listing_from_another() {
        let root = tempfile::tempdir().unwrap();
        let names: Vec<String> = (0..3000).map(|number| format!("{number:0200}")).collect();
        names.iter().for_each(|name| fs::write(root.path().join(name), "").unwrap());
        let roots = Roots::new([("base".into(), vec![root.path().into()])].into());
        let list = |between_pages: &dyn Fn()| {
            let mut paths: Vec<String> = Vec::new();
            loop {
                let after = paths.last().cloned().unwrap_or_default();
                let ask = ListFiles { saltenv: "base".into(), prefix: String::new(), after };
                let page = roots.page(&ask).unwrap();
                paths.extend(page.entries.into_iter().map(|entry| entry.path));
                if !page.more {
                    return paths;
                }
                between_pages();
            }
        };
        assert_eq!(list(&|| fs::write(root.path().join("late"), "").unwrap()), names);
        assert!(roots.unfinished.lock().is_empty());
        assert_eq!(list(&|| ()), [names, vec!["late".into()]].concat());
    }
}
