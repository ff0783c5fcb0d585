//! Services under SysV init: the scripts in `/etc/init.d`, and their links in `/etc/rcN.d`.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;

use brine_exec::{Command, Executor, Result, find_program};
use brine_sys::files::file_names;
use brine_sys::host;

use super::{Action, ServiceName, Services};

pub const SCRIPTS: &str = "/etc/init.d";

pub struct SysV<'a> {
    pub executor: &'a Executor,
}

/// The path of the service's script, if that exists and is executable.
fn script(name: &str) -> Option<String> {
    let path = format!("{SCRIPTS}/{name}");
    let metadata = std::fs::metadata(&path).ok()?;
    (metadata.is_file() && metadata.permissions().mode() & 0o111 != 0).then_some(path)
}

fn required_script(name: &ServiceName) -> Result<String> {
    Ok(script(&name.0).ok_or_else(|| format!("There is no service {name} on this host."))?)
}

impl Services for SysV<'_> {
    fn act(&self, name: &ServiceName, action: Action) -> Result<()> {
        self.executor
            .check(Command::new([&*required_script(name)?, action.verb()]).streamed())
            .map(drop)
    }

    fn is_running(&self, name: &ServiceName) -> Result<bool> {
        let Some(script) = script(&name.0) else { return Ok(false) };
        Ok(self.executor.run(Command::new([&*script, "status"]))?.code == 0)
    }

    fn is_enabled(&self, name: &ServiceName) -> Result<bool> {
        let level = host::runlevel().filter(|level| ('2'..='5').contains(level)).unwrap_or('3');
        let mut links =
            ['S', level].into_iter().flat_map(|level| file_names(format!("/etc/rc{level}.d")));
        Ok(links.any(|link| link.starts_with('S') && link.get(3..) == Some(&name.0)))
    }

    fn set_enabled(&self, name: &ServiceName, enabled: bool) -> Result<()> {
        required_script(name)?;
        let name = name.0.as_str();
        let steps = if find_program("update-rc.d").is_some() {
            [
                ["update-rc.d", name, "defaults"],
                ["update-rc.d", name, if enabled { "enable" } else { "disable" }],
            ]
        } else {
            [["chkconfig", "--add", name], ["chkconfig", name, if enabled { "on" } else { "off" }]]
        };
        steps
            .into_iter()
            .try_for_each(|step| self.executor.check(Command::new(step).streamed()).map(drop))
    }

    fn is_available(&self, name: &ServiceName) -> Result<bool> {
        Ok(script(&name.0).is_some())
    }

    fn names(&self) -> Result<BTreeSet<String>> {
        // These are not services. Some, such as `halt`, would do their work even if asked for
        // `status`.
        const NOT_SERVICES: [&str; 8] =
            ["rc", "rcS", "halt", "reboot", "killall", "single", "functions", "skeleton"];
        Ok(file_names(SCRIPTS)
            .filter(|name| !NOT_SERVICES.contains(&&**name) && script(name).is_some())
            .collect())
    }

    fn reread(&self) -> Result<()> {
        Ok(())
    }
}
