//! The client's retry loop, which carries a request across a restart of the master.

use std::time::Duration;

use brine_messages::v1::error::Kind;
use brine_messages::v1::{reply, request};
use tokio::time::{Instant, sleep};

use super::channel::{AttemptError, Channel};
use super::error::ClientError;

const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// A timeout that fires later than this shows that this process was suspended.
const TIMER_SLACK: Duration = Duration::from_secs(1);

/// Repeats a request until it has a reply, or the master has been away for `outage_timeout`.
pub async fn request(
    channel: &mut dyn Channel,
    body: request::Body,
    outage_timeout: Duration,
) -> Result<reply::Body, ClientError> {
    // The master may hold a Follow for this long before it replies.
    let long_poll = match &body {
        request::Body::Follow(follow) => Some(Duration::from_millis(follow.wait_ms)),
        _ => None,
    };
    let mut deadline = Instant::now() + long_poll.unwrap_or_default() + outage_timeout;
    // Once an attempt may have reached the master, `Unavailable` must not go to the caller, who
    // would take it to mean that nothing was done.
    let mut in_doubt = false;
    loop {
        let time_left = deadline.saturating_duration_since(Instant::now());
        let cause = match channel.attempt(body.clone(), time_left).await {
            Ok(reply::Body::Error(error)) => {
                let may_recover = match error.kind() {
                    Kind::InDoubt => true,
                    Kind::Unavailable => in_doubt || long_poll.is_some(),
                    _ => false,
                };
                if !(may_recover && channel.waits_for_recovery()) {
                    return Err(ClientError::Refused(error));
                }
                error.message
            }
            Ok(reply) => return Ok(reply),
            Err(AttemptError::Transient(cause)) => cause,
            Err(AttemptError::Final(error)) => return Err(error),
        };
        // The outage is counted from the first failure, unless that failure was the master staying
        // silent until the deadline. If the timer fired late, the silence was this process's own.
        let master_was_silent = Instant::now() >= deadline && deadline.elapsed() < TIMER_SLACK;
        if !in_doubt && !master_was_silent {
            deadline = Instant::now() + outage_timeout;
        }
        in_doubt = true;
        if Instant::now() >= deadline {
            return Err(ClientError::Away { waited: outage_timeout, cause });
        }
        sleep(RETRY_PAUSE).await;
    }
}
