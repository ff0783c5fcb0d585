//! The running minion: one thread that joins the journal to the link, the spools and the
//! supervisors.

mod actions;
mod dialer;
mod link;
mod logging;
mod receipt;
mod refresh;
mod relay;
mod requests;
mod schedule;
mod watcher;

use std::time::Duration;

use brine_config::MinionConfig;
use brine_exec::context::{MasterAccess, MinionContext};
use brine_exec::spool::SpoolFiles;
use brine_messages::limits::CHUNK;
use brine_messages::v1::from_master;
use brine_messages::{Jid, MinionId};
use brine_sys::files;
use brine_sys::host::{self, uptime_ms};
use brine_sys::{Reaped, cgroup, memory, notify, reap, tree};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;

use crate::MinionError;
use crate::identity::choose_id;
use crate::journal::Journal;
pub use dialer::Dialer;
pub use link::{Link, LinkEvent};
use logging::RunLog;
use receipt::ReceiptFile;
use relay::Relay;
use schedule::Schedule;
use watcher::Watcher;

/// After this long without work from the master, the minion gives free memory back to the kernel.
const IDLE_AFTER: Duration = Duration::from_secs(3);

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
    context: MinionContext,
    relay: Relay,
    boot_id: String,
    /// The folder of the cgroup that is delegated to the minion.
    cgroups: Option<String>,
    journal: Journal,
    spools: SpoolFiles,
    receipt: ReceiptFile,
    link: Link,
    watcher: Watcher,
    /// The sweeps under way. Each gives its run's jid, and the processes that survive.
    sweeps: JoinSet<(Jid, Vec<String>)>,
    log: RunLog,
    mine_due: Option<Instant>,
    schedule: Schedule,
    /// When the minion counts as idle, unless the master has work for it first.
    idle_at: Option<Instant>,
}

impl Minion {
    fn new(config: MinionConfig, id: MinionId) -> Result<Self, MinionError> {
        let boot_id = host::boot_id()?;
        let mut spools =
            SpoolFiles::open(&config.base.data_dir, &config.base.run_dir, boot_id.clone())?;
        let own_cgroup = if config.owns_cgroup { cgroup::own() } else { None };
        let cgroups = own_cgroup.and_then(|folder| folder.to_str().map(String::from));
        if config.owns_cgroup && cgroups.is_none() {
            tracing::info!("this host has no cgroups of version 2, so runs get none");
        }
        let watcher = Watcher::new();
        watcher.watch(spools.dirs());
        let receipt = ReceiptFile::of(&config.base.data_dir);
        let mut journal = Journal::new(boot_id.clone(), &mut spools);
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
            context: MinionContext::new(&config, &id, MasterAccess::Job)?,
            relay: Relay::listen(&config.base.run_dir),
            config,
            boot_id,
            cgroups,
            spools,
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
            let more_to_read = self.journal.poll(uptime_ms(), &mut self.spools);
            self.carry_out();
            self.report();
            let poll_after = if more_to_read { Duration::ZERO } else { self.watcher.interval() };
            let mine_due = self.mine_due.filter(|_| self.link.is_up());
            let job_due = self.schedule.wait().filter(|_| self.link.is_up());
            tokio::select! {
                event = self.link.next() => self.on_link(event),
                () = self.watcher.changed() => {}
                Some(request) = self.relay.next() => self.on_worker_request(request),
                () = pause(poll_after), if self.journal.is_watching() => {}
                Some(Ok((jid, survivors))) = self.sweeps.join_next() => self.journal.swept(jid, survivors),
                _ = child_ended.recv() => while let Reaped::Child { .. } = reap() {},
                Some(_) = async { Some(watchdog.as_mut()?.tick().await) } => notify::alive(),
                () = sleep_until_some(mine_due) => self.update_mine(),
                () = pause(job_due.unwrap_or_default()), if job_due.is_some() => self.request_scheduled_job(),
                () = sleep_until_some(self.idle_at) => {
                    self.idle_at = None;
                    memory::release_heap()
                }
                () = sleep_until_some(self.receipt.sync_at) => self.receipt.sync(),
                _ = terminate.recv() => break,
                _ = interrupt.recv() => break,
            }
        }
        tracing::info!("stopped; any runs go on");
        Ok(())
    }

    fn on_link(&mut self, event: LinkEvent) {
        let is_routine = matches!(
            event,
            LinkEvent::Message(from_master::Body::Heartbeat(_)) | LinkEvent::Drained
        );
        if !is_routine {
            self.idle_at = Some(Instant::now() + IDLE_AFTER);
        }
        match event {
            LinkEvent::Up { lost_after_ms } => {
                self.collect_grains();
                self.journal.linked(lost_after_ms, &mut self.spools)
            }
            LinkEvent::Down => {
                self.relay.unlinked();
                self.schedule.unlinked();
                self.journal.unlinked()
            }
            LinkEvent::Message(from_master::Body::Response(response))
                if Schedule::expects(&response) =>
            {
                self.schedule.on_response(response)
            }
            LinkEvent::Message(from_master::Body::Response(response)) => {
                self.relay.respond(response)
            }
            LinkEvent::Message(message) => self.journal.receive(uptime_ms(), message),
            LinkEvent::Drained => {}
        }
        self.carry_out();
    }

    /// Sends the runs' reports for as long as the link has room.
    fn report(&mut self) {
        while self.link.backlog() < CHUNK
            && let Some(report) = self.journal.next_report(&mut self.spools)
        {
            self.log.reported(&report);
            self.link.send(report);
        }
    }
}

/// Never returns if `time` is `None`.
async fn sleep_until_some(time: Option<Instant>) {
    match time {
        Some(time) => sleep_until(time).await,
        None => std::future::pending().await,
    }
}

/// A timer of zero would still wait for the runtime's next tick, so that case only yields.
async fn pause(length: Duration) {
    if length.is_zero() { tokio::task::yield_now().await } else { tokio::time::sleep(length).await }
}
