//! What a supervisor does once it has written its outcome.

use std::time::{Duration, Instant};

use brine_sys::{Isolation, Launch, Reaped, reap, tree};
use nix::sys::signalfd::SignalFd;

use super::PATH;
use super::pipes::{Pipes, wait};
use crate::spec::RunSpec;
use crate::spool::Writer;

/// The outcome is synced, so if the master is away for longer, it gets it after the reboot.
const ACK_WAIT: Duration = Duration::from_secs(60);

/// How long a spool gets to reach the master: a base, more for each MB, and the most.
const SHIPPING_MS: [u64; 3] = [100, 20, 3000];

/// Returns whether the master has stored the outcome in that time.
fn is_acked_within(limit: Duration, spool: &Writer) -> bool {
    let give_up = Instant::now() + limit;
    while !spool.is_deleted() && Instant::now() < give_up {
        std::thread::sleep(Duration::from_millis(20));
    }
    spool.is_deleted()
}

/// Sees to it that the outcome survives a power cut. Most spools are deleted before that takes a
/// sync, and so never reach the disk.
pub fn secure(spool: &Writer) {
    let [base, per_mb, most] = SHIPPING_MS;
    let patience = |size| Duration::from_millis(most.min(base + per_mb * (size / 1_000_000)));
    if spool.file_size().is_some_and(|size| !is_acked_within(patience(size), spool)) {
        spool.sync();
    }
}

/// Starts the plan's `afterwards`, once the master has stored the outcome.
pub fn follow_up(spec: &RunSpec, spool: &Writer) {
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

/// Discards what daemons go on writing, so that they neither block nor die of SIGPIPE. A keeper
/// also stays the parent of what was left running, until its run is over.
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
        let children =
            std::iter::repeat_with(reap).find(|end| !matches!(end, Reaped::Child { .. }));
        if pipes.is_empty() && !(is_keeper && children == Some(Reaped::Nothing)) {
            return;
        }
        wait(signals, Some(&pipes), u64::MAX);
        pipes.read(|_, _| {});
    }
}
