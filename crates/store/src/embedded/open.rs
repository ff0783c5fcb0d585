//! Opens sled, checks all of it, and builds it anew from the checkpoint if it has lost anything.
//!
//! sled does not report damage to its log. Depending on where the damage is, sled drops all later
//! commits, or skips some and keeps the ones after them, or panics. The receipts of commits reveal
//! the first case, and the [`Digest`] the second.

use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::Path;
use std::time::{Duration, Instant};

use brine_messages::limits::MIB;
use brine_sys::files::{self, At};

use super::checkpoint::{Checkpoint, Contents};
use super::dir::deleted;
use super::tables::{Digest, Root, Table, Tables, WriteBatch};
use crate::{Result, StoreError};

/// How long an earlier `Db` of this process may keep its file after it was dropped.
const LOCK_WAIT: Duration = Duration::from_secs(10);

pub fn open(store_dir: &Path) -> Result<(Tables, Root)> {
    let sled_dir = store_dir.join("sled");
    let checkpoint = Checkpoint::of(store_dir);
    let shown = sled_dir.display();
    let (cause, contents) = match open_checked(&sled_dir) {
        Ok(opened) if checkpoint.batches() <= Some(opened.1.batches) => return Ok(opened),
        Ok(opened) => match checkpoint.read() {
            Ok(contents) => ("it has gone back behind what it once committed".into(), contents),
            Err(error) => {
                tracing::warn!("{error}; it will be written anew");
                return Ok(opened);
            }
        },
        Err(StoreError::Damaged(cause)) => match checkpoint.read() {
            Ok(contents) => (cause, contents),
            Err(error) if error.is_damage() => {
                return Err(StoreError::Damaged(format!(
                    "{shown} cannot be used ({cause}), and nor can {}. Put an earlier copy of the \
                     store folder in its place, or move that folder away and run `brine master \
                     --restore`. Neither runs any job again",
                    checkpoint.path.display()
                )));
            }
            Err(error) => return Err(error),
        },
        Err(error) => return Err(error),
    };
    let kept = sled_dir.with_extension("damaged");
    rebuild(&sled_dir, &kept, &contents)?;
    tracing::error!(
        "the store is damaged: {shown} could not be used ({cause}). It is now as it was at its last \
         checkpoint, and the damaged files are in {}. Check the disk",
        kept.display()
    );
    open_checked(&sled_dir)
}

fn rebuild(sled_dir: &Path, kept: &Path, contents: &Contents) -> Result<()> {
    let temp = sled_dir.with_extension("new");
    deleted(fs::remove_dir_all(&temp), &temp)?;
    let tables = Tables(open_db(&temp)?);
    for entry in &contents.entries {
        tables.0.insert(&*entry.key, &*entry.value)?;
    }
    if !contents.is_final {
        let mut root: Root = tables.get(&Table::Root.key(&[]))?.unwrap_or_default();
        root.may_have_gone_back = true;
        tables.apply(WriteBatch::default(), root)?;
    }
    tables.0.flush()?;
    drop(tables);
    let file = temp.join("db");
    wait_until_unlocked(&file)?;
    File::open(&file).and_then(|file| file.sync_all()).at("sync", &file)?;
    deleted(fs::remove_dir_all(kept), kept)?;
    fs::rename(sled_dir, kept).at("move", sled_dir)?;
    Ok(fs::rename(&temp, sled_dir).at("move", &temp)?)
}

/// Reads every entry once. Damage is always `StoreError::Damaged`.
fn open_checked(sled_dir: &Path) -> Result<(Tables, Root)> {
    let open = || {
        let tables = Tables(open_db(sled_dir)?);
        let mut digest = Digest::default();
        for entry in tables.0.iter() {
            let (key, value) = entry?;
            digest.add(&key, &value);
        }
        let empty = Root::default().with_digest(Digest::default());
        let root: Root = tables.get(&Table::Root.key(&[]))?.unwrap_or(empty);
        digest.check(&root)?;
        Ok((tables, root.with_digest(digest)))
    };
    match std::panic::catch_unwind(open) {
        // A bad sector gives EIO, and so does a flipped bit on a file system with checksums.
        Ok(Err(StoreError::Sled(sled::Error::Io(error))))
            if error.kind() != ErrorKind::UnexpectedEof
                && error.raw_os_error() != Some(nix::libc::EIO) =>
        {
            Err(sled::Error::Io(error).into())
        }
        Ok(Err(StoreError::Sled(error))) => Err(StoreError::Damaged(error.to_string())),
        Ok(opened) => opened,
        Err(_) => Err(StoreError::Damaged("its pages do not fit together".into())),
    }
}

fn open_db(sled_dir: &Path) -> Result<sled::Db> {
    files::create_private_dir(sled_dir)?;
    wait_until_unlocked(&sled_dir.join("db"))?;
    // A kill during an earlier open can leave a half-written snapshot, and sled would then refuse
    // to open for ever.
    for entry in fs::read_dir(sled_dir).at("list", sled_dir)?.flatten() {
        if entry.path().extension().is_some_and(|extension| extension == "generating") {
            fs::remove_file(entry.path()).at("delete", &entry.path())?;
        }
    }
    let config = sled::Config::new().path(sled_dir).cache_capacity(2 * MIB as u64);
    Ok(config.flush_every_ms(Some(1000)).open()?)
}

/// sled fails at once if its file is locked. That lock outlives a dropped `Db` until sled's thread
/// pool has finished its writes, and until any child that was forked meanwhile has called exec.
fn wait_until_unlocked(path: &Path) -> Result<()> {
    let file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        file => file.at("open", path)?,
    };
    let deadline = Instant::now() + LOCK_WAIT;
    while matches!(file.try_lock(), Err(TryLockError::WouldBlock)) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(5));
    }
    // Closing would not be enough, as a forked child may share this descriptor too.
    Ok(file.unlock().at("unlock", path)?)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::super::tables::put;
    use super::*;

    type Values = BTreeMap<Vec<u8>, String>;

    const COMMITS: u64 = 300;
    const CHECKPOINTED: u64 = 200;

    /// Fills several of sled's own log segments. Returns the table's contents after each commit.
    fn fill(dir: &Path, random: &mut fastrand::Rng) -> Vec<Values> {
        let (tables, mut root) = open(dir).unwrap();
        let mut history = vec![Values::new()];
        for commit in 1..=COMMITS {
            let mut batch = WriteBatch::default();
            let mut contents = history.last().unwrap().clone();
            let name = random.u32(..200).to_string().into_bytes();
            let value = random.alphabetic().to_string().repeat(random.usize(1..8000));
            tables.delete(&mut batch, &Table::Grains.key(&[&name])).unwrap();
            put(&mut batch, Table::Grains.key(&[&name]), &value);
            contents.insert(name, value);
            history.push(contents);
            root.meta.commit = commit;
            root = tables.apply(batch, root).unwrap();
            tables.0.flush().unwrap();
            if commit == CHECKPOINTED {
                Checkpoint::of(dir).write(&tables, &root, false).unwrap();
            }
        }
        history
    }

    #[test]
    fn with_any_bit_flipped_it_holds_one_whole_commit_and_none_before_the_checkpoint() {
        let whole = tempfile::tempdir().unwrap();
        let mut random = fastrand::Rng::with_seed(1);
        let history = fill(whole.path(), &mut random);
        wait_until_unlocked(&whole.path().join("sled/db")).unwrap();
        let mut rebuilt = 0;
        for _ in 0..60 {
            let dir = tempfile::tempdir().unwrap();
            fs::create_dir(dir.path().join("sled")).unwrap();
            for name in ["checkpoint", "sled/conf", "sled/db"] {
                let mut bytes = fs::read(whole.path().join(name)).unwrap();
                if name == "sled/db" {
                    let at = random.usize(..bytes.len());
                    bytes[at] ^= 1 << random.u8(..8);
                }
                fs::write(dir.path().join(name), bytes).unwrap();
            }
            let (tables, root) = open(dir.path()).unwrap();
            let rows = tables.scan(Table::Grains.key(&[]), None, None);
            let contents: Values = rows.collect::<Result<_>>().unwrap();
            assert!(root.meta.commit >= CHECKPOINTED);
            assert!(contents == history[root.meta.commit as usize]);
            rebuilt += u32::from(dir.path().join("sled.damaged").exists());
        }
        assert!(rebuilt >= 5, "only {rebuilt} flips have needed the checkpoint");
    }

    #[test]
    fn an_entry_that_sled_has_lost_is_noticed_and_spoils_no_checkpoint() {
        let dir = tempfile::tempdir().unwrap();
        fill(dir.path(), &mut fastrand::Rng::with_seed(2));
        let (tables, root) = open(dir.path()).unwrap();
        tables.0.pop_max().unwrap();
        assert!(Checkpoint::of(dir.path()).write(&tables, &root, false).unwrap_err().is_damage());
        drop(tables);
        assert_eq!(open(dir.path()).unwrap().1.meta.commit, CHECKPOINTED);
    }
}
