//! A service's log. It goes to stderr, which may be systemd's journal, or to a file that can be
//! rotated.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, fchown};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use brine_sys::files::{At, FileError};
use brine_sys::user::Credentials;
use tracing::level_filters::LevelFilter;
use tracing::{Level, Metadata};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt::MakeWriter;
use tracing_subscriber::prelude::*;

use crate::display;

/// The name of a log level in the config and in `--log-level`.
pub fn name_of(level: LevelFilter) -> String {
    if level == LevelFilter::OFF { "quiet".into() } else { level.to_string() }
}

/// Starts logging. If the service will change its user, `owner` is that user, who is given the
/// file. A log that cannot be opened or written never stops a service: a minion must start on a
/// full disk.
pub fn start(level: LevelFilter, file: Option<&PathBuf>, owner: Option<&Credentials>) {
    let filter =
        Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("brine", level);
    let format = tracing_subscriber::fmt::layer().with_target(false).log_internal_errors(false);
    let layer = match file {
        Some(path) => {
            let file = create(path, owner)
                .inspect_err(|error| display::note(&format!("warning: {error}")));
            format.with_writer(Mutex::new(LogFile { path: path.clone(), file: file.ok() })).boxed()
        }
        None if stderr_is_journal() => format.without_time().with_writer(Journal).boxed(),
        None => format.with_writer(io::stderr).boxed(),
    };
    tracing_subscriber::registry().with(layer).with(filter).init();
}

fn stderr_is_journal() -> bool {
    let stderr = io::stderr().as_fd().try_clone_to_owned().and_then(|fd| File::from(fd).metadata());
    stderr.is_ok_and(|stderr| {
        std::env::var("JOURNAL_STREAM") == Ok(format!("{}:{}", stderr.dev(), stderr.ino()))
    })
}

/// Writes to systemd's journal through stderr, with the syslog priority before each line.
struct Journal;

impl<'a> MakeWriter<'a> for Journal {
    type Writer = io::StderrLock<'static>;

    fn make_writer(&'a self) -> Self::Writer {
        io::stderr().lock()
    }

    fn make_writer_for(&'a self, event: &Metadata<'_>) -> Self::Writer {
        let mut stderr = self.make_writer();
        let _ = stderr.write_all(match *event.level() {
            Level::ERROR => b"<3>",
            Level::WARN => b"<4>",
            Level::INFO => b"<6>",
            _ => b"<7>",
        });
        stderr
    }
}

/// A log file that is reopened when it has been moved away, so that logrotate needs to send no
/// signal.
struct LogFile {
    path: PathBuf,
    file: Option<File>,
}

fn open(path: &Path) -> io::Result<File> {
    File::options()
        .create(true)
        .append(true)
        .mode(0o640)
        .custom_flags(nix::libc::O_NOFOLLOW)
        .open(path)
}

fn create(path: &Path, owner: Option<&Credentials>) -> Result<File, FileError> {
    if let Some(dir) = path.parent() {
        fs::create_dir_all(dir).at("create", dir)?;
    }
    let file = open(path).at("open", path)?;
    if let Some(ids) = owner.filter(|_| file.metadata().is_ok_and(|file| file.is_file())) {
        fchown(&file, Some(ids.uid.as_raw()), None).at("hand over", path)?;
    }
    Ok(file)
}

impl Write for LogFile {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let inode =
            |metadata: io::Result<fs::Metadata>| metadata.ok().map(|file| (file.dev(), file.ino()));
        if self
            .file
            .as_ref()
            .is_none_or(|file| inode(file.metadata()) != inode(fs::metadata(&self.path)))
        {
            self.file = create(&self.path, None).ok().or(self.file.take());
        }
        self.file.as_ref().map_or(Ok(line.len()), |mut file| file.write(line))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
