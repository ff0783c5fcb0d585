//! `beside-salt SALT_FLEET_DIR` runs the same command lines with Brine and with real Salt, and
//! compares the results. `scripts/beside-salt` runs this.

use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

use brine_integration_tests::harness::*;

struct Side {
    /// The folder with `salt`, `salt-call` and the other tools.
    tools: PathBuf,
    /// The config folder of the minion `m1`.
    minion: PathBuf,
    /// A folder for this side's own files. Its path is replaced with `$D` before comparing.
    scratch: PathBuf,
}

impl Side {
    /// Runs a command line, and returns its stdout and exit status.
    fn run(&self, line: &str, fleet: &Fleet) -> String {
        let mut bash = Command::new("bash");
        bash.args(["-o", "pipefail", "-c", line]).current_dir(&self.scratch);
        bash.env("PATH", format!("{}:/usr/sbin:/usr/bin:/sbin:/bin", self.tools.display()));
        bash.env("BRINE_CONFIG_DIR", fleet.path(MASTER))
            .env("MINION", &self.minion)
            .env("D", &self.scratch);
        let output = Background::start(&mut bash).finish();
        format!(
            "{}[exit {:?}]",
            output.stdout.replace(self.scratch.to_str().unwrap(), "$D"),
            output.code.unwrap_or(-1)
        )
    }
}

fn main() -> ExitCode {
    let salt_dir = PathBuf::from(env::args_os().nth(1).expect("usage: beside-salt SALT_FLEET_DIR"));
    let read = |path: &str| fs::read_to_string(repository(path)).unwrap();
    let fleet = Fleet::start_with(3, &read("integration-tests/salt/nodegroups.conf"));
    for root in [fleet.file_root(), salt_dir.join("srv/salt")] {
        for (name, text) in [
            ("a.txt", "hello\n"),
            ("app/conf/x.conf", "x\n"),
            ("s.sh", "#!/bin/sh\necho \"$*\"; echo e >&2\n"),
        ] {
            fleet.write(root.join(name), text);
        }
    }
    fs::create_dir(fleet.path("bin")).unwrap();
    for tool in ["salt", "salt-call", "salt-cp", "salt-key", "salt-run"] {
        symlink(binary(), fleet.path("bin").join(tool)).unwrap();
    }
    let venv = fs::read_to_string(salt_dir.join("run/venv")).unwrap();
    let side = |name: &str, tools, minion| {
        fleet.write(format!("{name}/site/index.html"), "page\n");
        Side { tools, minion, scratch: fleet.path(name) }
    };
    let salt = side("of-salt", Path::new(venv.trim()).join("bin"), salt_dir.join("m1/etc"));
    let brine = side("of-brine", fleet.path("bin"), fleet.path("m1"));

    let (commands, manual) = (read("integration-tests/salt/commands"), read("docs/salt.md"));
    let (mut same, mut deliberate, mut wrong) = (0, 0, 0);
    for line in commands.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (difference, line) =
            match line.strip_prefix("! ").and_then(|rest| rest.split_once(" ! ")) {
                Some((difference, line)) => (Some(difference), line),
                None => (None, line),
            };
        let [theirs, ours] = [&salt, &brine].map(|side| side.run(line, &fleet));
        let problem = match difference {
            None if theirs != ours => "they differ",
            // A line that runs on neither side would also give equal results.
            None if ours.ends_with("[exit 127]")
                || ours.starts_with("[exit") && !ours.ends_with("[exit 0]") =>
            {
                "neither has run"
            }
            Some(_) if theirs == ours => "they are the same, and are marked as different",
            Some(difference) if !manual.contains(&format!("| {difference} |")) => {
                "docs/salt.md does not list this difference"
            }
            _ => "",
        };
        match (problem, difference) {
            ("", None) => same += 1,
            ("", Some(_)) => deliberate += 1,
            _ => wrong += 1,
        }
        if !problem.is_empty() || difference.is_some() {
            println!(
                "$ {line}\n--- Salt\n{theirs:.600}\n--- Brine\n{ours:.600}\n==> {}\n",
                if problem.is_empty() { "as documented" } else { problem }
            );
        }
    }
    println!(
        "{same} lines are the same, {deliberate} differ as documented, and {wrong} are wrong."
    );
    if wrong == 0 && same >= 40 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
