//! Signal state and names.

use std::io;

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

/// Gives every signal its default action and unblocks it. Safe between fork and exec.
pub(crate) fn reset_all() -> io::Result<()> {
    // A `sigaction` of all zeros is SIG_DFL with no flags and no mask, in the kernel's layout on
    // every platform.
    let default = [0_u64; 4];
    for signal in 1..=64 {
        // SAFETY: the kernel reads at most `default`, and writes nothing. This is the raw call
        // because libc refuses signals 32 and 33, which its own posix_spawn leaves ignored.
        unsafe {
            libc::syscall(libc::SYS_rt_sigaction, signal, default.as_ptr(), 0_usize, 8_usize)
        };
    }
    unblock_all()
}

/// Undoes any signal mask that this process inherited. Call it before starting threads.
pub fn unblock_all() -> io::Result<()> {
    Ok(SigSet::empty().thread_set_mask()?)
}

/// Blocks every signal that can be blocked, and delivers `wanted` through a descriptor.
pub fn take_over(wanted: &[Signal]) -> io::Result<SignalFd> {
    SigSet::all().thread_set_mask()?;
    let wanted: SigSet = wanted.iter().copied().collect();
    Ok(SignalFd::with_flags(&wanted, SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK)?)
}

/// For example `SIGKILL`.
pub fn name(signal: i32) -> String {
    match Signal::try_from(signal) {
        Ok(known) => known.as_str().into(),
        Err(_) if signal >= libc::SIGRTMIN() => format!("SIGRTMIN+{}", signal - libc::SIGRTMIN()),
        Err(_) => format!("SIG{signal}"),
    }
}

/// Calls `handler` on a thread of its own at the first SIGINT, so that it works even while the
/// caller is blocked in a write. Call it before starting other threads.
pub fn on_interrupt(handler: impl FnOnce() + Send + 'static) -> io::Result<()> {
    on_first(&[Signal::SIGINT], handler)
}

/// Like [`on_interrupt`], for SIGTERM and SIGHUP too.
pub fn on_any_stop(handler: impl FnOnce() + Send + 'static) -> io::Result<()> {
    on_first(&[Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP], handler)
}

/// Blocks every signal that can be blocked, and calls `handler` on a thread of its own when
/// `wanted` first comes. Call it before starting other threads.
pub fn ignore_all_but(wanted: Signal, handler: impl FnOnce() + Send + 'static) -> io::Result<()> {
    SigSet::all().thread_set_mask()?;
    on_first(&[wanted], handler)
}

fn on_first(signals: &[Signal], handler: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let wanted = SigSet::from_iter(signals.iter().copied());
    wanted.thread_block()?;
    std::thread::Builder::new().spawn(move || wanted.wait().map(|_| handler())).map(drop)
}
