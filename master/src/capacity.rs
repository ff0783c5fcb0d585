//! How the master shares out its descriptors, so that minions never take those that its store and
//! its clients need.

/// Connections in their handshake, and as many again for pending keys.
const MAX_UNLINKED: u64 = 512;

#[derive(Clone, Copy)]
pub struct Capacity {
    pub descriptors: u64,
}

impl Capacity {
    /// Raises the limit first.
    pub fn claim() -> std::io::Result<Self> {
        Ok(Self { descriptors: brine_sys::host::raise_descriptor_limit()? })
    }

    pub fn unlinked(self) -> usize {
        (self.descriptors / 8).min(MAX_UNLINKED) as usize
    }

    /// Files and clients get as many as the unlinked connections together, and HTTP half of those.
    pub fn links(self) -> usize {
        (self.descriptors as usize).saturating_sub(4 * self.unlinked())
    }

    /// For the log, for `brine minions`, and for a minion that is refused.
    pub fn complaint(self) -> String {
        format!(
            "the master may open {} descriptors, which is enough for {} linked minions and no \
             more: raise its limit (LimitNOFILE under systemd, or `ulimit -Hn`), and restart it",
            self.descriptors,
            self.links()
        )
    }
}
