//! The running minion: one thread that joins the journal to the link, the spools and the supervisors.

mod actions;
mod dialer;
mod errands;
mod link;
mod logging;
mod receipt;
mod relay;
mod schedule;
mod watcher;

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use brine_config::MinionConfig;
use brine_exec::context::{MasterAccess, MinionContext};
use brine_exec::spool::{Folders, SpoolError};
use brine_messages::limits::CHUNK;
use brine_messages::v1::from_master;
use brine_messages::{IdError, Jid, MinionId};
use brine_sys::files::{self, FileError};
use brine_sys::host::{self, uptime_ms};
use brine_sys::{Reaped, cgroup, memory, notify, reap, tree};
use brine_transport::tls::IdentityError;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;

use crate::identity::choose_id;
use crate::journal::Journal;
pub use dialer::Dialer;
pub use link::{Link, LinkEvent};
use logging::RunLog;
use receipt::ReceiptFile;
use relay::Relay;
use schedule::Schedule;
use watcher::Watcher;

const IDLE_AFTER: Duration = Duration::from_secs(3);

#[derive(Debug, thiserror::Error)]
pub enum MinionError {
    #[error("another minion is using {}: stop it, or give this one its own root_dir", .0.display())]
    InUse(PathBuf),
    #[error("the host's name cannot be the minion's id, so set `id` in its config: {0}")]
    Id(#[from] IdError),
    #[error("{} does not hold a fingerprint: remove it, and set master_finger or join_token", .0.display())]
    BadPin(PathBuf),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Identity(#[from] IdentityError),
    #[error(transparent)]
    Spool(#[from] SpoolError),
    #[error("the minion cannot start (is /proc mounted?): {0}")]
    System(#[from] io::Error),
}

/// Runs a minion until SIGTERM or SIGINT. Its runs go on without it.
pub fn serve(config: MinionConfig) -> Result<(), MinionError> {
    brine_sys::signals::unblock_all()?;
    memory::keep_heap();
    let _mark = tree::leave_run()?;
    let data_dir = &config.base.data_dir;
    let _lock = files::lock_dir(data_dir)?.ok_or_else(|| MinionError::InUse(data_dir.clone()))?;
    let id = choose_id(&config)?;

    let span = tracing::error_span!("minion", minion = %id);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(64)
        .build()?;
    let result = runtime.block_on(async { Minion::new(config, id)?.run().await }.instrument(span));
    // A sweep or a name look-up must not delay the exit. The next minion sweeps again.
    runtime.shutdown_background();
    result
}

struct Minion {
    config: MinionConfig,
    minion: MinionContext,
    relay: Relay,
    boot_id: String,
    /// The folder of the cgroup that is delegated to it.
    cgroups: Option<String>,
    journal: Journal,
    folders: Folders,
    receipt: ReceiptFile,
    link: Link,
    watcher: Watcher,
    sweeps: JoinSet<(Jid, Vec<String>)>,
    log: RunLog,
    mine_due: Option<Instant>,
    schedule: Schedule,
    /// When it counts as idle, unless the master has work for it first.
    idle_at: Option<Instant>,
}

impl Minion {
    fn new(config: MinionConfig, id: MinionId) -> Result<Self, MinionError> {
        let boot_id = host::boot_id()?;
        let mut folders =
            Folders::open(&config.base.data_dir, &config.base.run_dir, boot_id.clone())?;
        let cgroups = config
            .owns_cgroup
            .then(cgroup::own)
            .flatten()
            .and_then(|folder| folder.to_str().map(String::from));
        if config.owns_cgroup && cgroups.is_none() {
            tracing::info!("this host has no cgroups of version 2, so runs get none");
        }
        let watcher = Watcher::new();
        watcher.watch(folders.dirs());
        let receipt = ReceiptFile::of(&config.base.data_dir);
        let mut journal = Journal::new(boot_id.clone(), &mut folders);
        journal.set_receipt(&receipt.read());
        Ok(Self {
            journal,
            receipt,
            link: Link::new(Dialer::new(&config, &id)?),
            sweeps: JoinSet::new(),
            log: RunLog::default(),
            mine_due: Self::first_mine_update(&config),
            idle_at: None,
            schedule: Schedule::new(&config.schedule),
            minion: MinionContext::new(&config, &id, MasterAccess::Job)?,
            relay: Relay::listen(&config.base.run_dir),
            config,
            boot_id,
            cgroups,
            folders,
            watcher,
        })
    }

    async fn run(mut self) -> Result<(), MinionError> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut child_ended = signal(SignalKind::child())?;
        tracing::info!(version = brine_messages::VERSION, "started");
        notify::ready();
        self.run_grain_programs();
        let mut watchdog = notify::watchdog_period().map(tokio::time::interval);
        loop {
            let more_to_read = self.journal.poll(uptime_ms(), &mut self.folders);
            self.carry_out();
            self.report();
            let look_again = if more_to_read { Duration::ZERO } else { self.watcher.interval() };
            let mine_due = self.mine_due.filter(|_| self.link.is_up());
            let job_due = self.schedule.wait().filter(|_| self.link.is_up());
            tokio::select! {
                event = self.link.next() => self.on_link(event),
                () = self.watcher.changed() => {}
                Some(errand) = self.relay.next() => self.on_errand(errand),
                () = pause(look_again), if self.journal.is_watching() => {}
                Some(Ok((jid, survivors))) = self.sweeps.join_next() => self.journal.swept(jid, survivors),
                _ = child_ended.recv() => while let Reaped::Child { .. } = reap() {},
                Some(_) = async { Some(watchdog.as_mut()?.tick().await) } => notify::alive(),
                () = sleep_until(mine_due.unwrap_or_else(Instant::now)), if mine_due.is_some() => self.update_mine(),
                () = pause(job_due.unwrap_or_default()), if job_due.is_some() => self.ask_for_job(),
                () = sleep_until(self.idle_at.unwrap_or_else(Instant::now)), if self.idle_at.is_some() => {
                    self.idle_at = None;
                    memory::release_heap()
                }
                () = sleep_until(self.receipt.sync_at.unwrap_or_else(Instant::now)), if self.receipt.sync_at.is_some() => self.receipt.sync(),
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
            }
        }
        tracing::info!("stopped; any runs go on");
        Ok(())
    }

    fn on_link(&mut self, event: LinkEvent) {
        if !matches!(
            event,
            LinkEvent::Message(from_master::Body::Heartbeat(_)) | LinkEvent::Drained
        ) {
            self.idle_at = Some(Instant::now() + IDLE_AFTER);
        }
        match event {
            LinkEvent::Up { lost_after_ms } => {
                self.grains_for_link();
                self.journal.linked(lost_after_ms, &mut self.folders)
            }
            LinkEvent::Down => {
                self.relay.unlinked();
                self.schedule.unlinked();
                self.journal.unlinked()
            }
            LinkEvent::Message(from_master::Body::Response(told)) if Schedule::is_for(&told) => {
                self.schedule.answered(told)
            }
            LinkEvent::Message(from_master::Body::Response(told)) => self.relay.answer(told),
            LinkEvent::Message(message) => self.journal.receive(uptime_ms(), message),
            LinkEvent::Drained => {}
        }
        self.carry_out();
    }

    fn report(&mut self) {
        while self.link.backlog() < CHUNK
            && let Some(report) = self.journal.next_report(&mut self.folders)
        {
            self.log.reported(&report);
            self.link.send(report);
        }
    }
}

async fn pause(length: Duration) {
    if length.is_zero() { tokio::task::yield_now().await } else { tokio::time::sleep(length).await }
}
