//! `brine events`

use std::io::{self, Write};
use std::time::Duration;

use brine_config::MasterConfig;
use brine_proto::client::{ClientError, Subscriber};
use brine_proto::v1::Event;
use tokio::time::{Instant, sleep};

use super::ctrl_c::CtrlC;
use crate::args::Out;
use crate::display::{self, records};
use crate::failure::{Exit, Failure};

pub async fn run(config: &MasterConfig, out: Out) -> Result<(), Failure> {
    CtrlC::catch()?;
    let mut subscriber = Subscriber::connect(&config.base.run_dir, "brine/").await?;
    display::note("Listening for events. Ctrl-C stops.");
    loop {
        match subscriber.next().await {
            Ok((topic, event)) => print(&topic, event, out)?,
            Err(ClientError::Disconnected) => {
                display::note(
                    "The connection to the master ended. Events are missed until it is back.",
                );
                subscriber = reconnect(config)
                    .await
                    .map_err(|error| Failure::new(Exit::MasterAway, error))?;
                display::note("Listening again.");
            }
            Err(error) => return Err(error.into()),
        }
    }
}

async fn reconnect(config: &MasterConfig) -> Result<Subscriber, ClientError> {
    let give_up = Instant::now() + config.lost_after;
    loop {
        match Subscriber::connect(&config.base.run_dir, "brine/").await {
            Err(_) if Instant::now() < give_up => sleep(Duration::from_millis(100)).await,
            result => return result,
        }
    }
}

fn print(topic: &str, event: Event, out: Out) -> io::Result<()> {
    let record = records::event(topic, event);
    match out {
        Out::Nested => writeln!(
            io::stdout(),
            "{}\t{}",
            display::escape_line(topic),
            display::json_line(&record["data"])
        ),
        _ => display::print_json(&record, out),
    }
}
