//! Services under Upstart. A name that is not an Upstart job is looked up among the init scripts.

use std::collections::BTreeSet;
use std::path::Path;

use brine_exec::{Command, Executor, Result};
use brine_module_api::disk::Text;
use brine_sys::files::{At, file_names};
use brine_sys::paths::{Links, ResolvedPath};

use super::sysv::SysV;
use super::{Action, ServiceName, Services};

const JOBS: &str = "/etc/init";

pub struct Upstart<'a> {
    pub executor: &'a Executor,
    pub scripts: SysV<'a>,
}

fn is_job(name: &ServiceName) -> bool {
    Path::new(&format!("{JOBS}/{name}.conf")).exists()
}

impl Upstart<'_> {
    fn initctl(&self, verb: &str, name: &ServiceName) -> Result<String> {
        self.executor.check(Command::new(["initctl", verb, &name.0]))
    }

    /// The job's goal and state, such as `start/running`. The exit status of `initctl status` is of
    /// no use, as it is 0 for a stopped job too.
    fn state(&self, name: &ServiceName) -> Result<String> {
        let status = self.initctl("status", name)?;
        Ok(status.split([' ', ',', '\n']).nth(1).unwrap_or_default().into())
    }
}

impl Services for Upstart<'_> {
    fn act(&self, name: &ServiceName, action: Action) -> Result<()> {
        if !is_job(name) {
            return self.scripts.act(name, action);
        }
        // `start` and `stop` fail if there is nothing to do. `restart` fails for a stopped job,
        // and would not read a changed job file.
        let verbs: &[&str] = match (action, self.state(name)?.starts_with("start/")) {
            (Action::Start, true) | (Action::Stop, false) => &[],
            (Action::Start | Action::Restart, false) => &["start"],
            (Action::Stop, true) => &["stop"],
            (Action::Restart, true) => &["stop", "start"],
            (Action::Reload, _) => &["reload"],
        };
        verbs.iter().try_for_each(|verb| self.initctl(verb, name).map(drop))
    }

    fn is_running(&self, name: &ServiceName) -> Result<bool> {
        if is_job(name) {
            Ok(self.state(name)? == "start/running")
        } else {
            self.scripts.is_running(name)
        }
    }

    fn is_enabled(&self, name: &ServiceName) -> Result<bool> {
        if !is_job(name) {
            return self.scripts.is_enabled(name);
        }
        // While a job runs, `initctl show-config` shows the files as they were when it started.
        let read =
            |suffix| std::fs::read_to_string(format!("{JOBS}/{name}.{suffix}")).unwrap_or_default();
        let text = [read("conf"), read("override")].join("\n");
        let starts = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["start", "on", ..] => Some(true),
            ["manual"] => Some(false),
            _ => None,
        };
        Ok(text.lines().rev().find_map(starts).unwrap_or(false))
    }

    fn set_enabled(&self, name: &ServiceName, enabled: bool) -> Result<()> {
        if !is_job(name) {
            return self.scripts.set_enabled(name, enabled);
        }
        let path = Path::new(JOBS).join(format!("{name}.override"));
        let old = Text::read(&path).map_err(|error| error.reason)?;
        let mut text = old.clone().unwrap_or_default();
        let is_manual = |line: &str| line.trim() == "manual";
        // `manual` has an effect only after the last `start on`, so it must be the last line.
        if enabled || !text.lines().next_back().is_some_and(is_manual) {
            text.retain(|line| !is_manual(line));
            text.extend((!enabled).then_some("manual"));
        }
        if text.lines().next().is_some() {
            text.save(&path).map_err(|error| error.reason)?;
        } else if old.is_some() {
            ResolvedPath::find(&path, Links::Keep)
                .and_then(|resolved| resolved.remove())
                .at("delete", &path)?;
        }
        self.reread()?;
        match self.is_enabled(name)? == enabled {
            true => Ok(()),
            false => {
                Err(format!("{JOBS}/{name}.conf has `manual`, or no `start on`: edit that file.")
                    .into())
            }
        }
    }

    fn is_available(&self, name: &ServiceName) -> Result<bool> {
        Ok(is_job(name) || self.scripts.is_available(name)?)
    }

    fn names(&self) -> Result<BTreeSet<String>> {
        let jobs = file_names(JOBS).filter_map(|name| name.strip_suffix(".conf").map(String::from));
        Ok(jobs.chain(self.scripts.names()?).collect())
    }

    fn reread(&self) -> Result<()> {
        self.executor.check(Command::new(["initctl", "reload-configuration"])).map(drop)
    }
}
