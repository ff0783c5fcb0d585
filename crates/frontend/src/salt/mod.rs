//! Salt's runners, return values and events, in Salt's shapes.

mod arguments;
mod events;
pub mod jobs;
mod manage;
mod return_value;
mod runners;

use brine_proto::client::ClientError;

pub use events::{Listen, Translator};
pub use return_value::ReturnValue;
pub use runners::{Runner, RunnerCall, runner_names};

type Result<T, E = ClientError> = std::result::Result<T, E>;
