//! The limits of the HTTP server. `docs/limits.md` lists each.

use std::num::NonZero;
use std::time::Duration;

use brine_messages::limits::{KIB, MIB};
use governor::Quota;

/// The most bytes of a request's line and headers.
pub const MAX_HEAD: usize = 32 * KIB;
/// The timeout for a TLS handshake, and for a request's line and headers. It also closes an idle
/// connection.
pub const HEAD_TIMEOUT: Duration = Duration::from_secs(15);
/// The most bytes of a request's body: enough for the largest call with the largest target.
pub const MAX_BODY: usize = 2 * MIB;
/// The most bytes of a body that has the token in it, and so must be read before the token is
/// checked.
pub const MAX_ANONYMOUS_BODY: usize = 64 * KIB;
pub const BODY_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a peer may fail to answer TCP keepalives, or to read any of its response.
pub const STALL_TIMEOUT: Duration = Duration::from_secs(60);
/// The most bytes that one request may read from the master, unless its response is a stream.
pub const MAX_RESPONSE: usize = 64 * MIB;
/// The most bytes of output that are put into the return value of a single run, or of an event.
pub const MAX_INLINE_OUTPUT: u64 = 8 * MIB as u64;
/// The most connections from one address. Loopback is exempt, as a proxy may be there.
pub const MAX_CONNECTIONS_PER_ADDRESS: usize = 128;
/// The most streams and long polls that may be open, over all tokens.
pub const MAX_WAITS: usize = 256;
/// The most streams and long polls that one token may have open.
pub const MAX_WAITS_PER_TOKEN: usize = 64;
/// The request rate of one token: per second, and in a burst.
pub const TOKEN_RATE: Quota = quota(200, 1000);
/// The rate of requests without a valid token from one address.
pub const ANONYMOUS_RATE: Quota = quota(50, 200);

const fn quota(per_second: u32, burst: u32) -> Quota {
    Quota::per_second(NonZero::new(per_second).expect("it is not zero"))
        .allow_burst(NonZero::new(burst).expect("it is not zero"))
}
