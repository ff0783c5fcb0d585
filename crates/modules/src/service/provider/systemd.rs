//! Services under systemd, through `systemctl`.

use std::collections::BTreeSet;

use brine_exec::{Command, Executor, Result};

use super::{Action, AtBoot, ServiceName, Services};

pub struct Systemd<'a> {
    pub executor: &'a Executor,
    /// Actions are queued, and not waited for.
    pub no_block: bool,
}

fn systemctl(words: &[&str]) -> Command {
    Command::new(["systemctl", "--no-ask-password", "--no-pager"]).args(words.iter().copied())
}

impl Systemd<'_> {
    /// Resolves a name or an alias to the unit's own name. `None` if there is no such unit. As in
    /// Salt, systemd first reloads its files if the unit's file has changed, or its init script is
    /// new.
    fn load(&self, name: &ServiceName) -> Result<Option<String>> {
        let shown = self.executor.check(systemctl(&[
            "show",
            "--property=Id,LoadState,NeedDaemonReload",
            &name.0,
        ]))?;
        let has = |line: &str| shown.lines().any(|other| other == line);
        let is_found = !has("LoadState=not-found");
        let is_new_script =
            !is_found && std::path::Path::new(super::sysv::SCRIPTS).join(&name.0).exists();
        if has("NeedDaemonReload=yes") || is_new_script {
            self.reread()?;
        }
        let id = shown.lines().find_map(|line| line.strip_prefix("Id="));
        Ok(id.filter(|_| is_found || is_new_script).map(Into::into))
    }

    /// The state that `systemctl is-enabled` prints. Its exit status says too little: it is 0 for
    /// `static` and several other states too.
    fn file_state(&self, unit: &str) -> Result<String> {
        let done = self.executor.run(systemctl(&["is-enabled", unit]))?;
        let if_nothing_printed = if done.code == 0 { "enabled" } else { "disabled" };
        Ok(done.stdout.lines().last().unwrap_or(if_nothing_printed).trim().into())
    }

    /// An `indirect` unit is enabled through the units that its `Also=` lines name.
    fn at_boot_of_indirect(&self, unit: &str) -> Result<AtBoot> {
        let text = self.executor.check(systemctl(&["cat", unit]))?;
        let lists = text.lines().filter_map(|line| line.trim().strip_prefix("Also="));
        let others = lists.flat_map(str::split_whitespace);
        let states = others.map(|other| self.file_state(other)).collect::<Result<Vec<_>>>()?;
        let has = |word: &str| states.iter().any(|state| state == word);
        Ok(if has("enabled") {
            AtBoot::Enabled
        } else if has("disabled") {
            AtBoot::Disabled
        } else {
            AtBoot::Fixed
        })
    }

    pub fn unmask(&self, name: &ServiceName, runtime: bool) -> Result<()> {
        self.executor
            .check(systemctl(&["unmask", &name.0]).arg_if(runtime, "--runtime").streamed())
            .map(drop)
    }
}

impl Services for Systemd<'_> {
    fn act(&self, name: &ServiceName, action: Action) -> Result<()> {
        self.load(name)?;
        let command = systemctl(&[action.verb(), &name.0]).arg_if(self.no_block, "--no-block");
        self.executor.check(command.streamed()).map(drop)
    }

    fn is_running(&self, name: &ServiceName) -> Result<bool> {
        let done = self.executor.run(systemctl(&["is-active", &name.0]))?;
        // `is-active` also exits with an error if systemd does not answer, but then prints no
        // state.
        if done.stdout.trim().is_empty() { Err(done.failure()) } else { Ok(done.code == 0) }
    }

    fn is_enabled(&self, name: &ServiceName) -> Result<bool> {
        let Some(unit) = self.load(name)? else { return Ok(false) };
        Ok(self.executor.run(systemctl(&["is-enabled", &unit]))?.code == 0)
    }

    fn at_boot(&self, name: &ServiceName) -> Result<AtBoot> {
        let Some(unit) = self.load(name)? else { return Ok(AtBoot::Disabled) };
        Ok(match &*self.file_state(&unit)? {
            "enabled" => AtBoot::Enabled,
            "enabled-runtime" => AtBoot::UntilReboot,
            "indirect" => self.at_boot_of_indirect(&unit)?,
            "static" | "generated" | "transient" | "alias" => AtBoot::Fixed,
            _ => AtBoot::Disabled,
        })
    }

    fn set_enabled(&self, name: &ServiceName, enabled: bool) -> Result<()> {
        let unit =
            self.load(name)?.ok_or_else(|| format!("There is no service {name} on this host."))?;
        let verb = if enabled { "enable" } else { "disable" };
        self.executor.check(systemctl(&[verb, &unit]).streamed())?;
        if !enabled && self.file_state(&unit)? == "enabled-runtime" {
            self.executor.check(systemctl(&["disable", "--runtime", &unit]).streamed())?;
        }
        Ok(())
    }

    fn is_available(&self, name: &ServiceName) -> Result<bool> {
        Ok(self.load(name)?.is_some())
    }

    fn names(&self) -> Result<BTreeSet<String>> {
        let mut names = BTreeSet::new();
        for list in ["list-unit-files", "list-units"] {
            let text = self.executor.check(systemctl(&[
                list,
                "--type=service",
                "--full",
                "--plain",
                "--no-legend",
            ]))?;
            let units = text
                .lines()
                .filter_map(|line| line.split_whitespace().next()?.strip_suffix(".service"));
            names.extend(units.filter(|name| !name.ends_with('@')).map(String::from));
        }
        Ok(names)
    }

    fn reread(&self) -> Result<()> {
        self.executor.check(systemctl(&["daemon-reload"])).map(drop)
    }
}
