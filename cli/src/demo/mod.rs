//! `brine demo`: a real fleet in a temporary folder, and a tour of it.

mod fleet;
mod tour;

use std::io::{self, Write};
use std::time::Duration;

use brine_messages::duration;
use brine_messages::v1::CreateApiToken;
use brine_messages::v1::api_token::Scope;
use tokio::signal::unix::{SignalKind, signal};

use crate::failure::{Exit, Failure};
use crate::shell::quote;
use fleet::Fleet;

pub async fn run(keep: bool) -> Result<(), Failure> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    let stopped = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hang_up.recv() => {}
        }
    };
    tokio::pin!(stopped);

    let mut fleet = Fleet::new()?;
    tokio::select! {
        toured = tour::take(&mut fleet) => toured?,
        () = &mut stopped => return Err(Failure::new(Exit::Interrupted, "")),
    }
    if keep {
        let program = quote(&fleet.program.to_string_lossy());
        let config = quote(&fleet.dir().to_string_lossy());
        let lifetime_ms = duration::millis(Duration::from_secs(7 * 86_400));
        let scope = Scope::Full.into();
        let token = CreateApiToken { name: "demo".into(), scope, rules: Vec::new(), lifetime_ms };
        let secret = fleet.client.create_api_token(token).await?.secret;
        let url = fleet.client.info().await?.http_url;
        writeln!(
            io::stdout(),
            "\nThe dashboard is at this address, which signs you in:\n\n    {url}/#token={secret}\n\nThe fleet is up until you press Ctrl-C. Send it jobs from another terminal:\n\n    \
             export BRINE_CONFIG_DIR={config}\n    {program} '*' cmd.run 'uptime'\n    {program} jobs\n    {program} events"
        )?;
        stopped.await;
    }
    drop(fleet);
    Ok(writeln!(io::stdout(), "\nThe fleet is stopped, and its folder is removed.")?)
}
