//! Brings the database to this version's format, and checks that it is this fleet's.

use brine_messages::Fingerprint;

use super::locks;
use super::session::{Session, statement};
use crate::{Result, StoreError};

/// Each script upgrades the previous format to the next. A released script is never changed.
const MIGRATIONS: [&str; 2] = [include_str!("format1.sql"), include_str!("format2.sql")];
const FORMAT: i32 = MIGRATIONS.len() as i32;

pub fn check_format(session: &Session, found: i32) -> Result<()> {
    let location = session.database.location.clone();
    let reads = FORMAT as u32;
    match found {
        0..=FORMAT => Ok(()),
        _ => Err(StoreError::Format { location, found: found.to_string(), reads }),
    }
}

/// The format, and the fingerprint of the masters' key.
fn inspect(session: &Session) -> Result<(i32, Option<String>)> {
    let is_there = "SELECT 1 FROM pg_tables WHERE (schemaname, tablename) = ('brine', 'head')";
    if session.one(statement!(is_there))?.is_empty() {
        return Ok((0, None));
    }
    let rows = session.one(statement!("SELECT format, master_key FROM brine.head"))?;
    let (format, key) = rows.first().map_or((0, None), |row| (row.get(0), row.get(1)));
    check_format(session, format).map(|()| (format, key))
}

pub fn prepare(session: &Session, key: Fingerprint) -> Result<()> {
    let key = key.to_string();
    let location = &session.database.location;
    if inspect(session)? != (FORMAT, Some(key.clone())) {
        locks::lock(session)?;
        let (format, theirs) = inspect(session)?;
        if let Some(theirs) = theirs.filter(|theirs| *theirs != key) {
            return Err(StoreError::Unfit(format!(
                "the masters of {location} have the key {theirs}, and this one has {key}: copy \
                 master.key from the pki_dir of one of them, over this master's"
            )));
        }
        MIGRATIONS[format as usize..].iter().try_for_each(|sql| session.script(sql))?;
        let mark = statement!("UPDATE brine.head SET format = $1, master_key = $2", FORMAT, &key);
        session.run(&[mark, statement!("COMMIT")])?;
        session.transaction.set(super::Transaction::None);
    }
    if !session.one(statement!("SELECT 1 WHERE current_setting('fsync') = 'off'"))?.is_empty() {
        tracing::warn!("{location} has fsync off: after a power cut there, a job may run twice");
    }
    Ok(())
}
