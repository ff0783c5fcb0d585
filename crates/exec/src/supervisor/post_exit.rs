//! What a supervisor does once it has written its outcome.

use std::time::{Duration, Instant};

use brine_sys::{Isolation, Launch, Reaped, reap, tree};
use nix::sys::signalfd::SignalFd;

use super::PATH;
use super::pipes::{Pipes, wait};
use crate::spec::RunSpec;
use crate::spool::Writer;

/// How long a run's `afterwards` program waits for the master to store the outcome. The outcome is
/// synced first, so a master that is away for longer gets it after the reboot.
const ACK_WAIT: Duration = Duration::from_secs(60);

/// How long a spool gets to reach the master before it is synced: a base, more for each MB of its
/// size, and an upper bound.
const SYNC_DELAY_BASE_MS: u64 = 100;
const SYNC_DELAY_PER_MB_MS: u64 = 20;
const SYNC_DELAY_MAX_MS: u64 = 3000;

/// Waits up to `limit` for the master to store the outcome, and returns whether it has.
fn is_acked_within(limit: Duration, spool: &Writer) -> bool {
    let give_up = Instant::now() + limit;
    while !spool.is_deleted() && Instant::now() < give_up {
        std::thread::sleep(Duration::from_millis(20));
    }
    spool.is_deleted()
}

/// Makes the outcome survive a power cut: either the master stores it soon, or the spool is synced.
/// Most spools are deleted before the delay is over, and so never reach the disk.
pub fn make_durable(spool: &Writer) {
    let Some(size) = spool.file_size() else { return };
    let delay_ms = SYNC_DELAY_BASE_MS + SYNC_DELAY_PER_MB_MS * (size / 1_000_000);
    if !is_acked_within(Duration::from_millis(delay_ms.min(SYNC_DELAY_MAX_MS)), spool) {
        spool.sync();
    }
}

/// Starts the command's `afterwards` program, once the master has stored the outcome.
pub fn start_afterwards(spec: &RunSpec, spool: &Writer) {
    spool.sync();
    is_acked_within(ACK_WAIT, spool);
    if let Some((program, args)) = spec.command.afterwards.split_first() {
        let mut launch = Launch::new(program, Isolation::Session);
        launch.args = args.iter().map(Into::into).collect();
        launch.env.insert("PATH".into(), PATH.into());
        launch.env.extend(spec.command.env.iter().map(|(name, value)| (name.into(), value.into())));
        let _ = launch.spawn();
    }
}

/// Discards what daemons go on writing to the command's pipes, so that they neither block nor die
/// of SIGPIPE. A [keeper](tree::become_keeper) also stays the parent of the processes that were
/// left running, until its run is over.
pub fn drain(mut pipes: Pipes, signals: &SignalFd, mut is_keeper: bool) {
    let _ = nix::sys::prctl::set_name(c"brine-drainer");
    let _ = tree::adopt_orphans(is_keeper);
    loop {
        while let Ok(Some(signal)) = signals.read_signal() {
            if signal.ssi_signo == tree::RELEASE as u32 {
                is_keeper = false;
                let _ = tree::adopt_orphans(false);
            }
        }
        let has_children = loop {
            match reap() {
                Reaped::Child { .. } => {}
                Reaped::Nothing => break true,
                Reaped::NoChildren => break false,
            }
        };
        if pipes.is_empty() && !(is_keeper && has_children) {
            return;
        }
        wait(signals, Some(&pipes), u64::MAX);
        pipes.read(|_, _| {});
    }
}
