//! Divides up the master's file descriptors, so that minions never take the ones that the store and
//! the clients need.

/// The most connections that may be in their handshake. As many again may wait with a pending key.
const MAX_UNLINKED: u64 = 512;

#[derive(Clone, Copy)]
pub struct Capacity {
    pub descriptors: u64,
}

impl Capacity {
    /// Raises the process's limit on descriptors as far as it goes.
    pub fn claim() -> std::io::Result<Self> {
        Ok(Self { descriptors: brine_sys::host::raise_descriptor_limit()? })
    }

    pub fn unlinked(self) -> usize {
        (self.descriptors / 8).min(MAX_UNLINKED) as usize
    }

    /// How many minions may be linked. Of four shares of [`unlinked`](Self::unlinked) size, two are
    /// kept for handshakes and pending keys, and two for files and clients. HTTP may use one of the
    /// latter.
    pub fn links(self) -> usize {
        (self.descriptors as usize).saturating_sub(4 * self.unlinked())
    }

    /// Explains the limit on links, in the log, in `brine minions`, and to a minion that is
    /// refused.
    pub fn limit_message(self) -> String {
        format!(
            "the master may open {} descriptors, which is enough for {} linked minions and no \
             more: raise its limit (LimitNOFILE under systemd, or `ulimit -Hn`), and restart it",
            self.descriptors,
            self.links()
        )
    }
}
