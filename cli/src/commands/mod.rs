//! Carries out a parsed command line. Each subcommand has a file here, or a folder beside this one.

mod backup;
mod call;
mod cp;
pub mod ctrl_c;
mod doc;
mod events;
mod follow;
mod job;
mod jobs;
mod keys;
mod lint;
mod minions;
mod run;
mod tokens;
mod transfer;

use std::path::Path;

use brine_config::MasterConfig;
use brine_proto::client::Client;

use crate::args::{Command, CommandArgs, MasterArgs, ServiceAction};
use crate::failure::{Exit, Failure};
use crate::route::Invocation;
use crate::{bootstrap, demo, display, install, services};

pub fn execute(invocation: Invocation) -> Result<(), Failure> {
    let format = match &invocation {
        Invocation::Job(args) => Some(&args.sending.format),
        Invocation::Command(args) => args.command.format(),
    };
    if let Some(format) = format {
        display::configure(format).map_err(|error| {
            Failure::usage(format!("--out-file: {}: {}", error.path.display(), error.source))
        })?;
    }
    let CommandArgs { command, config } = match invocation {
        Invocation::Job(args) => {
            Client::warm_up();
            return as_client(&args.config.dir, async |client, _| job::run(client, &args).await);
        }
        Invocation::Command(args) => args,
    };
    let dir = &config.dir;
    match command {
        Command::Demo { keep } => block_on(demo::run(keep)),
        Command::Master(MasterArgs { backup: Some(file), .. }) => {
            as_client(dir, async |client, config| backup::save(client, config, &file).await)
        }
        Command::Master(MasterArgs { restore: Some(file), .. }) => backup::restore(dir, &file),
        Command::Master(MasterArgs { migrate_to: Some(url), .. }) => backup::migrate(dir, &url),
        Command::Master(args) => services::master(dir, &args),
        Command::Minion(args) => services::minion(dir, &args),
        Command::Service(ServiceAction::Install(args)) => install::install(dir, &args),
        Command::Service(ServiceAction::Uninstall { role, purge }) => {
            install::uninstall(dir, role, purge)
        }
        Command::Bootstrap(args) => {
            as_client(dir, async |client, config| bootstrap::run(client, config, &args).await)
        }
        Command::Key(args) => as_client(dir, async |client, _| keys::run(client, &args).await),
        Command::Token(action) => {
            as_client(dir, async |client, config| tokens::run(client, config, action).await)
        }
        Command::Minions(format) => {
            as_client(dir, async |client, _| minions::run(client, format.out).await)
        }
        Command::Jobs { action, format } => {
            as_client(dir, async |client, _| jobs::run(client, action, &format).await)
        }
        Command::Events(args) => as_client(dir, async |client, _| events::run(client, &args).await),
        Command::Cp(args) => as_client(dir, async |client, _| cp::run(client, &args).await),
        Command::Call(args) => call::run(dir, &args),
        Command::Run(args) => as_client(dir, async |client, _| run::run(client, &args).await),
        Command::Lint(args) => lint::run(dir, &args),
        Command::Doc { names } => doc::run(dir, &names),
    }
}

fn block_on(work: impl Future<Output = Result<(), Failure>>) -> Result<(), Failure> {
    crate::runtime::new()?.block_on(work)
}

/// Runs `work` with a client of the master whose config is in `dir`.
fn as_client(
    dir: &Path,
    work: impl AsyncFnOnce(&mut Client, &MasterConfig) -> Result<(), Failure>,
) -> Result<(), Failure> {
    let config = MasterConfig::load(dir)?;
    let mut client = Client::new(&config.base.run_dir).with_patience(config.lost_after);
    block_on(work(&mut client, &config)).inspect_err(|failure| {
        // Normally only the master prints the config's warnings. Print them here too, as a misspelt
        // `root_dir` may be why its socket was not found.
        if failure.exit == Exit::NoMaster {
            for warning in &config.base.warnings {
                display::note(&format!("warning: {warning}"));
            }
        }
    })
}
