//! Serves a listing in pages. A long listing is cached between its pages, so that the tree is
//! walked once for the listing and not once for each page.

use std::collections::VecDeque;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use brine_messages::limits::MIB;
use brine_messages::v1::{FileEntry, FileList, ListFiles};

use super::Roots;

const PAGE_BYTES: usize = MIB / 4;
const MAX_CACHED: usize = 4;
/// Cached listings expire. Otherwise a reader who got its first page from another master could be
/// given the stale listing that an earlier reader abandoned here.
const CACHED_FOR: Duration = Duration::from_secs(30);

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
pub struct ListingCache(Mutex<VecDeque<Arc<Listing>>>);

impl Listing {
    fn answers(&self, request: &ListFiles) -> bool {
        self.saltenv == request.saltenv && self.prefix == request.prefix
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

impl ListingCache {
    fn lock(&self) -> MutexGuard<'_, VecDeque<Arc<Listing>>> {
        let mut cached = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        cached.retain(|listing| listing.walk_ended.elapsed() < CACHED_FOR);
        cached
    }

    /// Records that a page of `listing` was served. Only the newest walk for a request stays
    /// cached, so that no reader gets a page that is older than its first page.
    fn note(&self, request: &ListFiles, listing: Arc<Listing>, has_more: bool) {
        let mut cached = self.lock();
        cached.retain(|other| !other.answers(request) || other.walk_began > listing.walk_began);
        if has_more && !cached.iter().any(|other| other.answers(request)) {
            if cached.len() == MAX_CACHED {
                cached.pop_front();
            }
            cached.push_back(listing);
        }
    }
}

impl Roots {
    /// The page that a request asks for. A first page always comes from a new walk.
    pub(super) fn page(&self, request: &ListFiles) -> io::Result<FileList> {
        let is_first = request.after.is_empty();
        let cached =
            self.listing_cache.lock().iter().find(|it| !is_first && it.answers(request)).cloned();
        let listing = match cached {
            Some(listing) => listing,
            None => {
                let walk_began = Instant::now();
                let entries = self.list(&request.saltenv, &request.prefix)?.into_values().collect();
                Arc::new(Listing {
                    saltenv: request.saltenv.clone(),
                    prefix: request.prefix.clone(),
                    walk_began,
                    walk_ended: Instant::now(),
                    entries,
                })
            }
        };
        let page = listing.page_after(&request.after);
        self.listing_cache.note(request, listing, page.more);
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
                let request = ListFiles { saltenv: "base".into(), prefix: String::new(), after };
                let page = roots.page(&request).unwrap();
                paths.extend(page.entries.into_iter().map(|entry| entry.path));
                if !page.more {
                    return paths;
                }
                between_pages();
            }
        };
        assert_eq!(list(&|| fs::write(root.path().join("late"), "").unwrap()), names);
        assert!(roots.listing_cache.lock().is_empty());
        assert_eq!(list(&|| ()), [names, vec!["late".into()]].concat());
    }
}
