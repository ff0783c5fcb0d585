//! Brings a store of format 1 up to date. That had an entry in sled for each part of a job.
//!
//! Each job moves in one batch, so a crash leaves work for the next start and nothing else.

use brine_proto::Jid;

use super::disk::Disk;
use super::job_log::JobLog;
use super::tables::{Table, parse, put};
use super::{JobSpec, JobState, Result, RunRecord, StoreError};

const META: &[u8] = b"m";
const JOB_BYTES: &[u8] = b"b";
const EVENT_BYTES: &[u8] = b"f";
/// The jid follows each of these, and then the minion id where there is one.
const SPECS: u8 = b'j';
const STATES: u8 = b's';
const RUNS: u8 = b'r';
const CHANGES: u8 = b'c';
const OUTPUT: u8 = b'o';

pub fn upgrade(disk: &mut Disk) -> Result<()> {
    let Some(meta) = disk.tables.get(META)? else { return Ok(()) };
    tracing::info!("bringing the store from format 1 up to date");
    let mut last = None;
    loop {
        let next = disk.tables.scan(vec![STATES], last.as_deref(), None).next().transpose()?;
        let Some((jid, state)) = next else { break };
        move_job(disk, parse(&jid)?, state)?;
        last = Some(jid);
    }
    let mut draft = disk.draft();
    draft.root.meta = meta;
    draft.root.job_bytes = disk.tables.get(JOB_BYTES)?.unwrap_or_default();
    draft.root.event_bytes = disk.tables.get(EVENT_BYTES)?.unwrap_or_default();
    [META, JOB_BYTES, EVENT_BYTES].into_iter().for_each(|key| draft.batch.remove(key));
    disk.commit(draft)
}

fn move_job(disk: &mut Disk, jid: Jid, state: JobState) -> Result<()> {
    let key = |table: u8| [&[table], jid.as_str().as_bytes()].concat();
    let spec: Option<JobSpec> = disk.tables.get(&key(SPECS))?;
    let spec = spec.ok_or_else(|| StoreError::Damaged(format!("job {jid} has no record")))?;
    disk.dir.require_space(0)?;
    let (mut log, mut draft) = (JobLog::new(&spec), disk.draft());
    log.state = state;
    for row in disk.tables.scan::<RunRecord>(key(RUNS), None, None) {
        let (minion, record) = row?;
        log.add_run(&parse(&minion)?, &record);
    }
    for row in disk.tables.scan::<Vec<u8>>(key(OUTPUT), None, None) {
        let (minion, output) = row?;
        log.add_output(&parse(&minion)?, &output);
    }
    let head = log.seal(disk, &mut draft)?;
    put(&mut draft.batch, Table::Jobs.key(&[&jid.as_str()]), &head);
    for table in [SPECS, STATES, RUNS, CHANGES, OUTPUT] {
        disk.tables.delete_all(&mut draft.batch, &key(table))?;
    }
    disk.apply(draft).map(drop)
}
