//! `brine master` and `brine minion`: run a service, in the foreground or with `--daemon`.

mod logging;
pub mod respawner;

use std::ffi::OsString;
use std::io::ErrorKind::{AlreadyExists, NotADirectory, PermissionDenied};
use std::path::{self, Path, PathBuf};

use brine_config::{CommonConfig, MasterConfig, MinionConfig};
use brine_exec::spool::SpoolError;
use brine_master::{MasterError, account};
use brine_minion::MinionError;
use brine_sys::user::Credentials;
use brine_transport::tls::IdentityError;

use crate::args::{MasterArgs, MinionArgs, Role, ServiceArgs};
use crate::display;
use crate::failure::{Exit, Failure};
use respawner::DaemonSpec;

pub fn master(dir: &Path, args: &MasterArgs) -> Result<(), Failure> {
    let failure = |error| match error {
        MasterError::Crashed | MasterError::System(_) => Failure::new(Exit::Failed, error),
        _ => Failure::new(Exit::Config, error),
    };
    let mut config = MasterConfig::load(dir)?;
    config.user = config.user.or(args.default_user.clone());
    let owner = account::credentials(&config).map_err(failure)?;
    let flags =
        args.default_user.iter().map(|user| format!("--default-user={user}").into()).collect();
    if let Some(result) = check_or_daemonise(Role::Master, dir, &config.base, &args.service, flags)
    {
        return result;
    }
    start_log(&config.base, &args.service, owner.as_ref());
    brine_master::serve(config, &brine_modules::REGISTRY).map_err(failure)
}

pub fn minion(dir: &Path, args: &MinionArgs) -> Result<(), Failure> {
    let config = MinionConfig { owns_cgroup: args.cgroups, ..MinionConfig::load(dir)? };
    if let Some(result) =
        check_or_daemonise(Role::Minion, dir, &config.base, &args.service, Vec::new())
    {
        return result;
    }
    start_log(&config.base, &args.service, None);
    brine_minion::serve(config).map_err(|error| match error {
        MinionError::System(_) => Failure::new(Exit::Failed, error),
        // A disk error may pass, so it must not exit as bad config: init systems don't restart a
        // minion after that status.
        MinionError::File(ref file)
        | MinionError::Identity(IdentityError::File(ref file))
        | MinionError::Spool(SpoolError::File(ref file))
            if !matches!(file.source.kind(), PermissionDenied | NotADirectory | AlreadyExists) =>
        {
            Failure::new(Exit::Failed, error)
        }
        _ => Failure::new(Exit::Config, error),
    })
}

fn log_file<'a>(base: &'a CommonConfig, args: &'a ServiceArgs) -> Option<&'a PathBuf> {
    base.log_file.as_ref().or(args.log_file.as_ref())
}

fn start_log(base: &CommonConfig, args: &ServiceArgs, owner: Option<&Credentials>) {
    logging::start(args.log_level.unwrap_or(base.log_level), log_file(base, args), owner);
    base.warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
}

/// Handles `--check-config` and `--daemon`. `None` means that neither was given, and this process
/// is to be the service. `flags` are the role's own flags, which are passed on to the daemon.
fn check_or_daemonise(
    role: Role,
    dir: &Path,
    base: &CommonConfig,
    args: &ServiceArgs,
    flags: Vec<OsString>,
) -> Option<Result<(), Failure>> {
    if args.check_config {
        base.warnings.iter().for_each(|warning| display::note(&format!("warning: {warning}")));
        return Some(Ok(()));
    }
    args.daemon.then(|| {
        let name = role.name();
        let default = base.root_dir.join(format!("var/log/brine/{name}.log"));
        let log_file = path::absolute(log_file(base, args).unwrap_or(&default))?;
        let pid_file =
            args.pid_file.clone().unwrap_or(base.root_dir.join(format!("run/brine-{name}.pid")));
        let mut arguments = vec![
            name.into(),
            "-c".into(),
            path::absolute(dir)?.into(),
            "--log-file".into(),
            log_file.clone().into(),
        ];
        arguments.extend(
            args.log_level.map(|level| format!("--log-level={}", logging::name_of(level)).into()),
        );
        arguments.extend(flags);
        let program = std::env::current_exe()?;
        respawner::start(
            name,
            &DaemonSpec { program, arguments, pid_file: path::absolute(pid_file)?, log_file },
        )
    })
}
