//! Builds a store from a backup. The new store is put in place only once it is complete.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use brine_config::MasterConfig;
use brine_ledger::records::{
    Changes, DataKind, JobState, Meta, OutputWrite, RunRecord, RunWrite, stored_size,
};
use brine_messages::limits::MIB;
use brine_messages::{Jid, MinionId, random};
use brine_store::{Database, PostgresStore, SledStore, Store};
use brine_sys::files::{self, At};
use brine_transport::tls::Identity;

use super::BackupError;
use super::format::{Entry, Reader};
use crate::host::account::DataDirLock;
use crate::host::clock::wall_micros;
use crate::host::secrets_key;
use crate::host::store_location::store_dir;

#[derive(Default)]
pub struct Restored {
    pub keys: u64,
    pub jobs: u64,
    /// The runs that were open, and are now lost.
    pub lost: u64,
}

/// Restores the backup at `path`. The master must be stopped, have no store, and have no key other
/// than the backup's.
pub fn restore(config: &MasterConfig, path: &Path) -> Result<Restored, BackupError> {
    let mut reader = Reader::open(path)?;
    let Entry::MasterKey(key) = reader.next()? else { return Err(reader.damaged()) };
    let fingerprint = Identity::parse(&key).ok_or_else(|| reader.damaged())?.fingerprint();
    let dir = store_dir(config);
    let key_file = config.key_file();
    let has_key = || match files::read_optional(&key_file)? {
        Some(other) if secrets_key::without_secrets_key(&other) != key => {
            Err(BackupError::Occupied(key_file.clone()))
        }
        found => Ok(found.is_some()),
    };
    let data_dir_lock = DataDirLock::begin(config)?;
    if config.database.is_none() && fs::read_dir(&dir).is_ok_and(|mut it| it.next().is_some()) {
        return Err(BackupError::Occupied(dir));
    }
    let has_key = data_dir_lock.with_key_access(has_key)?;
    let mut fill = |store: &mut dyn Store| {
        let restored = Builder::new(store).read_all(&mut reader)?;
        if !has_key {
            data_dir_lock.with_key_access(|| -> Result<(), BackupError> {
                files::create_private_dir(&config.base.pki_dir)?;
                Ok(files::write_private(&key_file, key.as_bytes())?)
            })?;
        }
        Ok::<_, BackupError>(restored)
    };
    if let Some(database) = &config.database {
        let database = Database::new(database, config.lost_after)?;
        return PostgresStore::open(&database, fingerprint)?.import(fill);
    }

    let temp = dir.with_extension("new");
    let _ = fs::remove_dir_all(&temp);
    let restored = fill(&mut SledStore::open(&temp)?);
    let restored = restored.inspect_err(|_| drop(fs::remove_dir_all(&temp)))?;
    fs::rename(&temp, &dir).at("create", &dir)?;
    files::sync_parent(&dir)?;
    Ok(restored)
}

struct Builder<'a> {
    store: &'a mut dyn Store,
    written_at_ms: u64,
    changes: Changes,
    now_micros: u64,
    /// The job, and in `run` the run, whose entries are being read.
    job: Option<(Jid, JobState)>,
    run: Option<(Jid, MinionId, RunRecord)>,
    restored: Restored,
}

impl<'a> Builder<'a> {
    fn new(store: &'a mut dyn Store) -> Self {
        Self {
            store,
            written_at_ms: Default::default(),
            changes: Default::default(),
            now_micros: wall_micros(),
            job: None,
            run: None,
            restored: Default::default(),
        }
    }

    fn read_all(mut self, reader: &mut Reader) -> Result<Restored, BackupError> {
        let mut uncommitted = 0;
        for count in 0.. {
            match reader.next()? {
                Entry::End(entries) if entries == count => break,
                entry => {
                    uncommitted += entry.encoded_len();
                    self.add(entry).ok_or_else(|| reader.damaged())?;
                }
            }
            if uncommitted > MIB {
                self.store.commit(&std::mem::take(&mut self.changes))?;
                while self.store.tidy()? {}
                uncommitted = 0;
            }
        }
        self.finish_job();
        self.store.commit(&self.changes)?;
        Ok(self.restored)
    }

    /// Returns `None` if the entry is invalid, or out of order.
    fn add(&mut self, entry: Entry) -> Option<()> {
        match entry {
            Entry::Meta(meta) => {
                // Minions may hold jids that the backup lacks. If the clock is behind, new jids
                // count up from here, and must not meet those.
                let leap = u64::from(u32::from_le_bytes(random::bytes()) >> 8);
                let last_jid_micros = self.now_micros.max(meta.last_jid_micros + leap);
                // Jump far above any subscriber's last event, so that each learns that it has
                // missed some.
                let last_event = self.now_micros.max(meta.last_event + leap);
                self.written_at_ms = meta.written_at_ms;
                self.changes.meta = Some(Meta { last_jid_micros, last_event, ..meta });
            }
            Entry::Key(mut key) => {
                key.record.unlink(self.written_at_ms);
                let minion: MinionId = key.minion.parse().ok()?;
                for kind in DataKind::ALL {
                    self.changes.minion_data[kind].push((minion.clone(), key.data(kind).take()));
                }
                self.changes.keys.push((minion, Some(key.record)));
                self.restored.keys += 1;
            }
            Entry::Job(job) => {
                self.finish_job();
                let jid = job.jid.parse().ok()?;
                self.changes.new_jobs.push((jid, Arc::new(job.spec)));
                self.job = Some((jid, job.state));
                self.restored.jobs += 1;
            }
            Entry::Run(run) => {
                self.finish_run();
                let (jid, state) = self.job.as_mut()?;
                let mut record = RunRecord { output_end: 0, ..run.record };
                self.restored.lost += u64::from(record.status().is_open());
                brine_ledger::restore_run(&mut record, state, self.now_micros);
                self.run = Some((*jid, run.minion.parse().ok()?, record));
            }
            Entry::Output(chunk) => {
                let (jid, minion, record) = self.run.as_mut()?;
                let position = record.output_end;
                record.output_end += stored_size(&chunk);
                let jid = *jid;
                let minion = minion.clone();
                let chunks = vec![chunk];
                self.changes.output.push(OutputWrite { jid, minion, position, chunks });
            }
            Entry::MasterKey(_) | Entry::End(_) => return None,
        }
        Some(())
    }

    fn finish_run(&mut self) {
        if let Some((jid, minion, record)) = self.run.take() {
            self.changes.runs.push(RunWrite { jid, minion, from: None, record });
        }
    }

    fn finish_job(&mut self) {
        self.finish_run();
        self.changes.job_states.extend(self.job.take());
    }
}
