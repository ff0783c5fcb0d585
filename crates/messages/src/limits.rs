//! The bounds that more than one part must agree on. `docs/limits.md` lists every bound.

use std::time::Duration;

pub const KIB: usize = 1024;
pub const MIB: usize = 1024 * KIB;

/// One message, all of its frames together.
pub const MESSAGE: usize = 4 * MIB;
/// One message from a peer that is not admitted, and one subscription.
pub const SMALL_MESSAGE: usize = 4 * KIB;
/// A function's name and arguments, encoded.
pub const CALL: usize = MIB;
/// A return value, encoded. Output is not part of it.
pub const RETURN_VALUE: usize = 2 * MIB;
/// All of one minion's entries in the mine.
pub const MINE: usize = 60 * KIB;
/// One minion's pillar, as JSON. Also one response from the mine.
pub const PILLAR: usize = 3 * MIB;
/// The depth of lists and maps in a value. Protobuf decoders stop at 100 nested messages, and each
/// map takes 3.
pub const NESTING: usize = 24;
/// The data of one chunk of output.
pub const CHUNK: usize = 64 * KIB;
/// What a supervisor keeps of the end of the output, once it has had to drop some.
pub const OUTPUT_TAIL: usize = MIB;
/// Output up to this size comes inside the return value.
pub const INLINE_OUTPUT: usize = 64 * KIB;
/// One piece of a file in transit.
pub const PIECE: usize = 128 * KIB;
/// Worker requests that may be in flight on one link.
pub const WORKER_REQUESTS_IN_FLIGHT: usize = 16;
/// One worker request, encoded. The largest holds a call's `pillar=`.
pub const WORKER_REQUEST: usize = CALL + 64 * KIB;
/// The files that one `FindFiles` request may name.
pub const FILES_AT_ONCE: usize = 64;
/// A minion's grains, encoded.
pub const GRAINS: usize = 256 * KIB;
/// The data of `event.send`, encoded.
pub const EVENT_DATA: usize = 64 * KIB;

/// From SIGTERM to SIGKILL.
pub const GRACE: Duration = Duration::from_secs(5);
/// How long a package manager that is changing packages may hold up a stop.
pub const PACKAGE_GRACE: Duration = Duration::from_secs(600);
/// How long a supervisor has to stop its run, before the minion kills the supervisor too.
pub const SUPERVISOR_STOP: Duration =
    Duration::from_secs(GRACE.as_secs() + KILL_WAIT.as_secs() + 1);
/// How long a process may survive SIGKILL before the outcome names it and the run ends without it.
pub const KILL_WAIT: Duration = Duration::from_secs(3);
/// From a connection's start to its admission.
pub const HANDSHAKE: Duration = Duration::from_secs(10);
/// How long the master holds the connection of a pending key.
pub const PENDING_HOLD: Duration = Duration::from_secs(60);
/// How long a job waits for an absent minion, unless the job says otherwise.
pub const DELIVERY_WAIT: Duration = Duration::from_secs(5);
/// The longest duration that is accepted anywhere: ten years.
pub const LONGEST: Duration = Duration::from_secs(10 * 365 * 86_400);

/// The time between heartbeats.
pub fn heartbeat(lost_after: Duration) -> Duration {
    lost_after / 6
}
