//! `brine master` and `brine minion`.

use std::path::Path;

use brine_config::{Base, MasterConfig, MinionConfig};
use brine_master::MasterError;
use brine_minion::MinionError;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::args::ServiceArgs;
use crate::failure::{Exit, Failure};

pub fn master(dir: &Path, args: &ServiceArgs) -> Result<(), Failure> {
    let config = MasterConfig::load(dir)?;
    start_logging(&config.base, args);
    brine_master::serve(config).map_err(|error| match error {
        MasterError::Crashed | MasterError::System(_) => Failure::new(Exit::Failed, error),
        _ => Failure::new(Exit::Config, error),
    })
}

pub fn minion(dir: &Path, args: &ServiceArgs) -> Result<(), Failure> {
    let config = MinionConfig::load(dir)?;
    start_logging(&config.base, args);
    brine_minion::serve(config).map_err(|error| match error {
        MinionError::System(_) => Failure::new(Exit::Failed, error),
        _ => Failure::new(Exit::Config, error),
    })
}

fn start_logging(base: &Base, args: &ServiceArgs) {
    let level = args.log_level.unwrap_or(base.log_level);
    let filter =
        Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("brine", level);
    // A log that cannot be written must not stop the service.
    let format = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    tracing_subscriber::registry().with(format).with(filter).init();
    for warning in &base.warnings {
        tracing::warn!("{warning}");
    }
}
