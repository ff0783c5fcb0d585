//! Installs the binary and the init systems' files. These are the packages' files, with this host's
//! paths put in.

use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use brine_config::DEFAULT_DIR;
use brine_modules::service::provider::Init;
use brine_sys::files::{At, FileError};

use crate::args::Role;
use crate::failure::Failure;

const PACKAGED_BINARY: &str = "/usr/bin/brine";
pub const LOCAL_BINARY: &str = "/usr/local/bin/brine";
/// Ends each file that is written. A package that is installed later removes the files that have
/// it: see `packaging/take-over`.
const SIGNATURE: &str = "\n# Written by brine service install.\n";

/// A file's path, its mode and its text.
type Template = (String, u32, &'static str);

macro_rules! of_role {
    ($role:expr, $folder:literal, $suffix:literal) => {
        match $role {
            Role::Master => {
                include_str!(concat!("../../../packaging/", $folder, "/brine-master", $suffix))
            }
            Role::Minion => {
                include_str!(concat!("../../../packaging/", $folder, "/brine-minion", $suffix))
            }
        }
    };
}

fn templates(init: Init, role: Role) -> Vec<Template> {
    let name = format!("brine-{}", role.name());
    let rotation = (format!("/etc/logrotate.d/{name}"), 0o644, of_role!(role, "logrotate", ""));
    match init {
        Init::Systemd => vec![(
            format!("/etc/systemd/system/{name}.service"),
            0o644,
            of_role!(role, "systemd", ".service"),
        )],
        Init::Upstart => vec![
            (format!("/etc/init/{name}.conf"), 0o644, of_role!(role, "upstart", ".conf")),
            rotation,
        ],
        Init::SysV => {
            vec![(format!("/etc/init.d/{name}"), 0o755, of_role!(role, "sysv", "")), rotation]
        }
    }
}

/// Whether a package has installed this service's files. The debs have files for every init system,
/// and the rpms only for systemd.
pub fn is_packaged(init: Init, role: Role) -> bool {
    let is_deb = Path::new("/etc/debian_version").exists();
    let unit = |lib| Path::new(lib).join(format!("systemd/system/brine-{}.service", role.name()));
    (is_deb || init == Init::Systemd)
        && ["/lib", "/usr/lib"].into_iter().any(|lib| unit(lib).exists())
}

/// The `-c` flag for the service's command line, or nothing for the default folder. The path may
/// have only characters that no init system would split at or expand.
pub fn config_flag(dir: &Path) -> Result<String, Failure> {
    match dir
        .to_str()
        .filter(|dir| dir.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.".contains(c)))
    {
        _ if dir == Path::new(DEFAULT_DIR) => Ok(String::new()),
        Some(dir) => Ok(format!(" -c {dir}")),
        None => Err(Failure::usage(
            "a service's config folder may have only letters, digits and /-_. in its path",
        )),
    }
}

/// Copies this binary to `/usr/local/bin`, unless a package has installed one. Returns the path of
/// the service's binary, and whether that file has changed.
pub fn install_binary() -> Result<(&'static str, bool), FileError> {
    if Path::new(PACKAGED_BINARY).exists() {
        return Ok((PACKAGED_BINARY, false));
    }
    let own = Path::new("/proc/self/exe");
    Ok((LOCAL_BINARY, replace(Path::new(LOCAL_BINARY), &fs::read(own).at("read", own)?, 0o755)?))
}

/// Writes the init system's files, and returns whether any has changed.
pub fn write(init: Init, role: Role, program: &str, config_flag: &str) -> Result<bool, FileError> {
    let command = |program, flag| format!("{program} {}{flag}", role.name());
    let mut changed = false;
    for (path, mode, text) in templates(init, role) {
        let text = text.replace(&command(PACKAGED_BINARY, ""), &command(program, config_flag));
        let text = text.replace(PACKAGED_BINARY, program) + SIGNATURE;
        changed |= replace(path.as_ref(), text.as_bytes(), mode)?;
    }
    Ok(changed)
}

/// Removes the files of every init system, and the links and overrides that enabled or disabled the
/// service.
pub fn remove(role: Role) -> Result<(), FileError> {
    let name = format!("brine-{}", role.name());
    let written = [Init::Systemd, Init::Upstart, Init::SysV]
        .into_iter()
        .flat_map(|init| templates(init, role));
    let runlevels = "S0123456"
        .chars()
        .flat_map(|level| fs::read_dir(format!("/etc/rc{level}.d")))
        .flatten()
        .flatten();
    let links = runlevels.filter(|link| link.file_name().to_string_lossy().get(3..) == Some(&name));
    (written.map(|(path, ..)| path.into()))
        .chain(links.map(|link| link.path()))
        .chain([format!("/etc/init/{name}.override").into()])
        .try_for_each(|path: std::path::PathBuf| delete(&path))
}

/// Deletes a file or a folder, if it exists.
pub fn delete(path: &Path) -> Result<(), FileError> {
    let removed = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
    match removed {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        result => result.at("delete", path),
    }
}

/// Writes a file atomically, unless it already has these contents. Returns whether it has changed.
pub fn replace(path: &Path, contents: &[u8], mode: u32) -> Result<bool, FileError> {
    if fs::read(path).is_ok_and(|old| old == contents) {
        return Ok(false);
    }
    let dir = path.parent().unwrap_or(path);
    fs::create_dir_all(dir).at("create", dir)?;
    let mut temp_file = tempfile::NamedTempFile::new_in(dir).at("write in", dir)?;
    (temp_file.write_all(contents))
        .and_then(|()| temp_file.as_file().set_permissions(Permissions::from_mode(mode)))
        .and_then(|()| temp_file.as_file().sync_all())
        .at("write", path)?;
    temp_file.persist(path).at("write", path)?;
    Ok(true)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_init_file_has_the_command_that_gets_this_hosts_paths() {
        for init in [Init::Systemd, Init::Upstart, Init::SysV] {
            for role in [Role::Master, Role::Minion] {
                let command = format!("{PACKAGED_BINARY} {} ", role.name());
                assert_eq!(templates(init, role)[0].2.matches(&command).count(), 1, "{init:?}");
            }
        }
    }

    #[test]
    fn the_init_scripts_differ_only_in_their_role() {
        let master = templates(Init::SysV, Role::Master)[0].2.replace(" --default-user brine", "");
        assert_eq!(master.replace("master", "minion"), templates(Init::SysV, Role::Minion)[0].2);
    }

    /// Upstart ignores a whole job if it has an unknown stanza.
    #[test]
    fn the_upstart_jobs_have_only_stanzas_of_its_manual() {
        let known = [
            "description ",
            "start on ",
            "stop on ",
            "respawn",
            "kill timeout ",
            "limit nofile ",
            "umask ",
            "exec ",
            "post-stop exec ",
            "normal exit ",
        ];
        for role in [Role::Master, Role::Minion] {
            for line in templates(Init::Upstart, role)[0]
                .2
                .lines()
                .filter(|line| !line.is_empty() && !line.starts_with('#'))
            {
                assert!(known.iter().any(|stanza| line.starts_with(stanza)), "{line}");
            }
        }
    }
}
