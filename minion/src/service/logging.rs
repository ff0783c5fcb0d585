//! Logs each run. A command and its output appear only at its `output_loglevel`, and its `env`
//! and `stdin` never do.

use std::collections::HashMap;

use brine_exec::spec::CommandSpec;
use brine_messages::Jid;
use brine_messages::v1::from_minion::Body;
use tracing::Level;
use tracing::level_filters::LevelFilter;

#[derive(Default)]
pub struct RunLog {
    /// By jid, the level for the output of each run whose output is logged.
    levels: HashMap<String, Level>,
}

impl RunLog {
    pub fn launching(&mut self, jid: Jid, command: &CommandSpec) {
        tracing::info!(%jid, "starting a run");
        let level =
            brine_config::log_level(&command.log_level).ok().and_then(LevelFilter::into_level);
        if let Some(level) = level.filter(|level| *level <= LevelFilter::current()) {
            match &command.call {
                Some(call) => log_at(level, jid.as_str(), "function", &call.function),
                None => log_at(level, jid.as_str(), "command", &command.argv.join(" ")),
            }
            self.levels.insert(jid.to_string(), level);
        }
    }

    pub fn reported(&mut self, report: &Body) {
        match report {
            Body::Output(output) => {
                let Some(level) = self.levels.get(&output.jid) else { return };
                for chunk in &output.chunks {
                    log_at(
                        *level,
                        &output.jid,
                        chunk.stream().name(),
                        &String::from_utf8_lossy(&chunk.data),
                    );
                }
            }
            Body::Ended(ended) => {
                self.levels.remove(&ended.jid);
                let status = ended.outcome.as_ref().map(|outcome| outcome.status().name());
                tracing::info!(jid = %ended.jid, status, "the run has ended");
            }
            _ => {}
        }
    }
}

fn log_at(level: Level, jid: &str, what: &str, text: &str) {
    match level {
        Level::ERROR => tracing::error!(%jid, ?text, "{what}"),
        Level::WARN => tracing::warn!(%jid, ?text, "{what}"),
        Level::INFO => tracing::info!(%jid, ?text, "{what}"),
        Level::DEBUG => tracing::debug!(%jid, ?text, "{what}"),
        Level::TRACE => tracing::trace!(%jid, ?text, "{what}"),
    }
}
