//! `outcomes SOCKET_DIR BOOKMARK` prints every run's outcome. It keeps its place in the file
//! BOOKMARK, so it misses none while it or the master is down.

use std::error::Error;
use std::{env, fs};

use brine_proto::client::{Client, Events, Heard, Since};
use brine_proto::v1::event::Body;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [socket_dir, bookmark] = &arguments[..] else {
        return Err("usage: outcomes SOCKET_DIR BOOKMARK".into());
    };
    let place = fs::read_to_string(bookmark).ok().and_then(|text| text.parse().ok());
    let since = Since::Sequence(place.unwrap_or(0));
    let mut events = Events::connect(Client::new(socket_dir), "brine/job/*/ret/*", since).await?;
    loop {
        match events.next().await? {
            Heard::Event { event, .. } => {
                if let Some(Body::Ret(run)) = &event.body {
                    println!("{} {} {}", run.jid, run.minion, run.status().name());
                }
                fs::write(bookmark, event.sequence.to_string())?;
            }
            Heard::Missed => eprintln!("some events are no longer kept"),
        }
    }
}
