//! `events.sock`: a PUB that never waits for a subscriber.

use std::sync::Arc;

use brine_messages::limits::SMALL_MESSAGE;
use brine_transport::zmtp::{Connection, SocketType, Step, ZmtpError};
use tokio::net::UnixStream;

use super::{Backend, LocalSocket, WRITE_BACKLOG};
use crate::channels::hub::{Hub, Subscription};

pub async fn serve_events(socket: LocalSocket, hub: Arc<Hub>, backend: Arc<Backend>) {
    socket
        .accept_all(|stream, uid| {
            let hub = hub.clone();
            let is_operator = backend.access.operator(uid).is_some();
            async move {
                if !is_operator {
                    return;
                }
                let _ = serve(stream, Subscription::new(hub)).await;
            }
        })
        .await;
}

async fn serve(stream: UnixStream, mut subscription: Subscription) -> Result<(), ZmtpError> {
    let mut connection = Connection::new(stream, SocketType::Pub, SMALL_MESSAGE);
    loop {
        tokio::select! {
            biased;
            frames = subscription.next(connection.backlog() < WRITE_BACKLOG) => {
                let Some(frames) = frames else {
                    subscription.warn_if_behind();
                    return Ok(());
                };
                connection.queue_frames(&frames);
            }
            step = connection.step() => match step? {
                Step::Subscribe(prefix) => {
                    if !subscription.add(&prefix) {
                        return Err(ZmtpError::Protocol("it has too many subscriptions"));
                    }
                }
                Step::Unsubscribe(prefix) => subscription.remove(&prefix),
                Step::Message(_) | Step::Drained => {}
            },
        }
    }
}
