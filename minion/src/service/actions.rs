//! Carries out the journal's actions.

use brine_exec::spec::RunSpec;
use brine_exec::spool::{FORMAT, Opened};
use brine_exec::supervisor;
use brine_messages::Jid;
use brine_messages::limits::KILL_WAIT;
use brine_sys::{Isolation, Signal};

use super::Minion;
use crate::journal::Action;

impl Minion {
    pub(super) fn carry_out(&mut self) {
        for action in self.journal.take_actions() {
            match action {
                Action::Send(message) => self.link.send(message),
                Action::DropLink(reason) => {
                    self.relay.unlinked();
                    self.schedule.unlinked();
                    self.link.hang_up(reason)
                }
                Action::Launch { jid, command, deadline, max_output } => {
                    self.log.launching(jid, &command);
                    let spec = RunSpec {
                        command,
                        run: format!("{jid}:{}", self.context.id),
                        deadline,
                        max_output,
                        cgroups: self.cgroups.clone(),
                        is_worker_command: false,
                        is_companion: false,
                        minion: self.context.clone(),
                    };
                    if let Err(reason) = self.launch(jid, spec) {
                        tracing::error!(%jid, reason, "cannot start the run");
                        self.journal.launch_failed(jid, reason);
                    }
                }
                Action::Wake { supervisor, cancel } => {
                    if cancel {
                        supervisor.signal(supervisor::CANCEL);
                    }
                    supervisor.signal(Signal::SIGCONT);
                }
                Action::Sweep { jid, traces } => {
                    tracing::warn!(%jid, "the supervisor is dead or stuck; killing what is left of its run");
                    self.sweeps.spawn_blocking(move || (jid, traces.sweep(KILL_WAIT).describe()));
                }
                Action::SaveReceipt(receipt) => self.receipt.write(&receipt),
                Action::Delete(jid) => {
                    if let Err(error) = self.spools.delete(jid) {
                        tracing::warn!(%jid, "{error}");
                    }
                }
            }
        }
    }

    /// Creates the run's spool and starts its supervisor. An error is the reason for rejecting the
    /// run.
    fn launch(&mut self, jid: Jid, mut spec: RunSpec) -> Result<(), String> {
        spec.command.add_env(&self.config.job_env);
        let opened = Opened {
            format: FORMAT,
            boot_id: self.boot_id.clone(),
            run: spec.run.clone(),
            deadline: spec.deadline,
            returns: spec.command.returns,
            extra_grace_ms: spec.command.extra_grace_ms,
            cgroups: spec.cgroups.clone(),
        };
        let spool =
            self.spools.create(jid, opened).map_err(|error| format!("The minion {error}."))?;
        spec.max_output = self.spools.output_room(jid, spec.max_output);
        // Creating the spool may have created its folder, which is then not watched yet.
        self.watcher.watch(self.spools.dirs());
        supervisor::launch(&spec, spool, Isolation::Session)
            .map(drop)
            .map_err(|error| format!("The minion cannot start a supervisor: {error}."))
    }
}
