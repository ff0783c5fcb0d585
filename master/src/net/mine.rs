//! Reads the mine, and checks the targets in it. Like [targeting](super::targeting), this works on
//! a snapshot and never on the engine's thread.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use brine_ledger::records::DataKind;
use brine_messages::MinionId;
use brine_messages::limits::{KIB, MIB, PILLAR};
use brine_messages::v1::{self, ChangeMine, GetMine, Mine};
use brine_sls::target::{Budget, Subject, Target};
use lru::LruCache;
use prost::Message;
use serde_json::{Value as Json, json};

use super::Backend;
use crate::channels::permits::FairSemaphore;
use crate::minions::matching::{FleetSnapshot, MATCH_TIMEOUT, Timed};

/// The most memory that the cache of parsed targets may take.
const CACHE_KIB: usize = 64 * KIB;

type Parsed = Result<Arc<Target>, String>;

pub struct MineReaders {
    permits: FairSemaphore,
    cache: Mutex<Cache>,
}

/// A cache of parsed targets. Each `mine.get` needs the `allow_tgt` of every entry that it finds,
/// and a regular expression takes a thousand times longer to compile than to match.
struct Cache {
    /// Each parsed target, with its memory in KiB.
    targets: LruCache<v1::Target, (Parsed, usize)>,
    kib: usize,
}

impl Default for MineReaders {
    fn default() -> Self {
        let cache = Cache { targets: LruCache::unbounded(), kib: 0 };
        Self { permits: FairSemaphore::new(4, 1), cache: Mutex::new(cache) }
    }
}

impl Cache {
    fn insert(&mut self, expression: &v1::Target, parsed: Parsed, kib: usize) {
        let replaced = self.targets.put(expression.clone(), (parsed, kib));
        self.kib = self.kib + kib - replaced.map_or(0, |(_, kib)| kib);
        while self.kib > CACHE_KIB
            && let Some((_, (_, kib))) = self.targets.pop_lru()
        {
            self.kib -= kib;
        }
    }
}

impl Backend {
    /// Serves `mine.get`. The result is JSON, by name and then by minion. `None` if the master
    /// cannot answer now.
    pub(super) async fn get_mine(
        self: &Arc<Self>,
        reader: MinionId,
        request: GetMine,
    ) -> Option<Result<String, String>> {
        let permit = self.mine.permits.take(reader.as_str()).await;
        let snapshot = self.snapshot().await.filter(|snapshot| snapshot.is_accepted(&reader))?;
        self.run_blocking(move |backend| {
            let _permit = permit;
            backend.read_mine(&snapshot, &reader, request)
        })
        .await
    }

    /// Fails if an entry's `allow_tgt` is wrong. `None` if the master is stopping.
    pub(super) async fn check_readers(
        self: &Arc<Self>,
        owner: &MinionId,
        change: &ChangeMine,
    ) -> Option<Result<(), String>> {
        let entries = change.add.iter().flat_map(|mine| mine.entries.values());
        let targets: HashSet<v1::Target> =
            entries.filter_map(|entry| entry.readers.clone()).collect();
        if targets.is_empty() {
            return Some(Ok(()));
        }
        let permit = self.mine.permits.take(owner.as_str()).await;
        let owner = owner.clone();
        self.run_blocking(move |backend| {
            let _permit = permit;
            let owner = Timed::new(&owner, Instant::now() + MATCH_TIMEOUT);
            targets.iter().try_for_each(|target| {
                owner.check_deadline().map_err(|error| error.message)?;
                backend.mine_target(target).map(drop)
            })
        })
        .await
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.mine.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn mine_target(&self, expression: &v1::Target) -> Parsed {
        if let Some((parsed, _)) = self.cache().targets.get(expression) {
            return parsed.clone();
        }
        let mut budget = Budget::default();
        let parsed = match Target::parse_within(expression, &self.nodegroups, &mut budget) {
            Ok(target) if target.uses_pillar() => Err("The mine takes no target by pillar, as a match would give away another minion's: use grains or ids.".into()),
            Ok(target) => Ok(Arc::new(target)),
            Err(error) => Err(error.to_string()),
        };
        // A parsed list of ids takes several times the bytes of its text.
        let kib = budget.memory_kib().saturating_add(8 * expression.encoded_len() / KIB);
        self.cache().insert(expression, parsed.clone(), kib.min(CACHE_KIB / 2));
        parsed
    }

    fn read_mine(
        &self,
        snapshot: &FleetSnapshot,
        reader: &MinionId,
        request: GetMine,
    ) -> Result<String, String> {
        let deadline = Instant::now() + MATCH_TIMEOUT;
        let target = self.mine_target(&request.target.unwrap_or_default())?;
        let names: HashSet<String> = request.names.into_iter().collect();
        let reader = snapshot.data.grains().of(reader);
        let reader = Timed::new(&reader, deadline);
        let mut verdicts: HashMap<v1::Target, bool> = HashMap::new();
        let mut found: BTreeMap<String, BTreeMap<&str, Json>> = BTreeMap::new();
        let mut bytes = 0;
        let too_large =
            || format!("The mine has more than {} MiB for this: narrow the target.", PILLAR / MIB);
        for owner in snapshot.data[DataKind::Mine].ids() {
            let is_match = target.matches(&Timed::new(&snapshot.data.grains().of(owner), deadline));
            if !is_match.map_err(|error| error.message)? {
                continue;
            }
            let entries = snapshot.data[DataKind::Mine].get::<Mine>(owner).entries.into_iter();
            for (name, entry) in entries.filter(|(name, _)| names.contains(name)) {
                let admits_reader = |readers: v1::Target| {
                    *verdicts.entry(readers).or_insert_with_key(|readers| {
                        let readers = self.mine_target(readers);
                        readers.is_ok_and(|readers| readers.matches(&reader).unwrap_or(false))
                    })
                };
                let is_allowed = entry.readers.is_none_or(admits_reader);
                // If matching `allow_tgt` has run out of time, fail the request, and do not just
                // leave the entry out.
                reader.check_deadline().map_err(|error| error.message)?;
                if is_allowed {
                    let value = entry.value.unwrap_or_default();
                    bytes += value.encoded_len();
                    found.entry(name).or_default().insert(owner.as_str(), value.into_json());
                }
            }
            if bytes > PILLAR {
                return Err(too_large());
            }
        }
        Some(json!(found).to_string()).filter(|json| json.len() <= PILLAR).ok_or_else(too_large)
    }
}
