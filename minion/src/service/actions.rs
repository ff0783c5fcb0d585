//! Carries out the journal's actions.

use brine_process::{Isolation, Signal};
use brine_proto::Jid;
use brine_proto::limits::KILL_WAIT;

use super::Minion;
use crate::journal::Action;
use crate::plan::Order;
use crate::runner;
use crate::spool::{FORMAT, Opened};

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
                Action::Launch { jid, plan, deadline, max_output } => {
                    self.log.launching(jid, &plan);
                    let (run, cgroups) = (format!("{jid}:{}", self.home.id), self.cgroups.clone());
                    let order = Order {
                        plan,
                        run,
                        deadline,
                        max_output,
                        cgroups,
                        is_step: false,
                        home: self.home.clone(),
                    };
                    if let Err(reason) = self.launch(jid, order) {
                        tracing::error!(%jid, reason, "cannot start the run");
                        self.journal.launch_failed(jid, reason);
                    }
                }
                Action::Rouse { runner, cancel } => {
                    if cancel {
                        runner.signal(runner::CANCEL);
                    }
                    runner.signal(Signal::SIGCONT);
                }
                Action::Sweep { jid, traces } => {
                    tracing::warn!(%jid, "the runner is dead or stuck; killing what is left of its run");
                    self.sweeps.spawn_blocking(move || (jid, traces.sweep(KILL_WAIT).describe()));
                }
                Action::SaveReceipt(receipt) => self.receipt.write(&receipt),
                Action::Delete(jid) => {
                    if let Err(error) = self.folders.delete(jid) {
                        tracing::warn!(%jid, "{error}");
                    }
                }
            }
        }
    }

    fn launch(&mut self, jid: Jid, mut order: Order) -> Result<(), String> {
        order.plan.add_env(&self.config.job_env);
        let opened = Opened {
            format: FORMAT,
            boot_id: self.boot_id.clone(),
            run: order.run.clone(),
            deadline: order.deadline,
            returns: order.plan.returns,
            extra_grace_ms: order.plan.extra_grace_ms,
            cgroups: order.cgroups.clone(),
        };
        let spool =
            self.folders.create(jid, opened).map_err(|error| format!("The minion {error}."))?;
        order.max_output = self.folders.output_room(jid, order.max_output);
        // The folder may be new.
        self.watcher.watch(self.folders.dirs());
        runner::launch(&order, spool, Isolation::Session)
            .map(drop)
            .map_err(|error| format!("The minion cannot start a runner: {error}."))
    }
}
