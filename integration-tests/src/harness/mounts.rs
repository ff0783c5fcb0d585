//! A private mount namespace, in which a service sees a small disk or other system files.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Background, Fleet, MASTER};

/// A mount namespace, which needs root. Its mounts go away when its last process exits.
pub struct Mounts(Background);

impl Mounts {
    /// `script` makes the mounts, and knows the fleet's folder as `$DIR`.
    pub fn new(fleet: &Fleet, script: &str) -> Self {
        let script = format!("{script}\necho mounted; exec sleep 9999");
        let mut command = Command::new("unshare");
        command.args(["--mount", "--propagation=private", "sh", "-ec", &script]);
        let holder = Background::start(command.env("DIR", fleet.dir()));
        holder.wait_for("mounted\n");
        Self(holder)
    }

    /// Puts a service's data folder on a disk of its own.
    pub fn small_disk(fleet: &Fleet, service: &str, mib: u32) -> Self {
        let dir = format!("$DIR/{service}/var");
        Self::new(fleet, &format!("mkdir -p {dir}; mount -t tmpfs -o size={mib}m small {dir}"))
    }

    /// The path through which the test can reach a file as it is inside the namespace.
    pub fn path(&self, path: &Path) -> PathBuf {
        format!("/proc/{}/root{}", self.0.process.pid, path.display()).into()
    }

    /// Fills a service's small disk with a file `big` at its top, and returns that file's path.
    pub fn fill(&self, fleet: &Fleet, service: &str) -> PathBuf {
        let big = self.path(&fleet.path(service).join("var/big"));
        let mut file = std::fs::File::options().create(true).append(true).open(&big).unwrap();
        let error = std::io::copy(&mut std::io::repeat(1), &mut file).unwrap_err();
        assert_eq!(error.kind(), std::io::ErrorKind::StorageFull);
        big
    }

    pub fn start_service(&self, fleet: &mut Fleet, name: &str) {
        let service = fleet.service_command(name);
        let mut command = Command::new("nsenter");
        command.arg(format!("--mount=/proc/{}/ns/mnt", self.0.process.pid));
        fleet.adopt(
            name,
            Background::start(command.arg(service.get_program()).args(service.get_args())),
        );
        fleet.service(name).wait_for(if name == MASTER { "listening" } else { "started" });
    }
}
