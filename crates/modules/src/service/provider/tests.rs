//! The systemd provider, with a scripted `systemctl`. The guests test it with the real one.

use super::{Action, AtBoot, Init, ServiceName, Services};
use crate::sandbox::{Answer, Sandbox};

const SYSTEMCTL: &str = "systemctl --no-ask-password --no-pager ";
const SHOW: &str = "show --property=Id,LoadState,NeedDaemonReload brine-alias";
const LOADED: &str = "Id=web.service\nLoadState=loaded\nNeedDaemonReload=no\n";

/// A sandbox whose `systemctl` prints the text of the first entry with which its arguments start.
fn sandbox_with(answers: &[(&'static str, &'static str)]) -> Sandbox {
    let answers = answers.to_vec();
    let sandbox = Sandbox::new();
    sandbox.script("systemctl", move |command| {
        let arguments = command.argv[3..].join(" ");
        let answer = answers.iter().find(|(start, _)| arguments.starts_with(start));
        Answer::prints(answer.map_or("", |(_, text)| text))
    });
    sandbox
}

/// Gives `work` the provider, and a name that is an alias of `web.service`.
fn with_systemd<T: Send>(
    sandbox: &Sandbox,
    work: impl FnOnce(&dyn Services, &ServiceName) -> brine_exec::Result<T> + Send,
) -> Result<T, String> {
    let name = ServiceName("brine-alias".into());
    sandbox
        .with_executor(|executor| work(&*Init::Systemd.services(executor), &name))
        .map_err(|failure| failure.reason)
}

fn take_arguments(sandbox: &Sandbox) -> Vec<String> {
    let commands = sandbox.take_commands();
    commands.iter().map(|command| command.strip_prefix(SYSTEMCTL).unwrap().into()).collect()
}

#[test]
fn systemd_reloads_its_files_before_an_action_only_if_the_unit_has_changed() {
    let restart = |shown| {
        let sandbox = sandbox_with(&[("show", shown)]);
        with_systemd(&sandbox, |systemd, name| systemd.act(name, Action::Restart)).unwrap();
        take_arguments(&sandbox)
    };
    assert_eq!(restart(LOADED), [SHOW, "restart brine-alias"]);
    assert_eq!(
        restart("Id=web.service\nLoadState=loaded\nNeedDaemonReload=yes\n"),
        [SHOW, "daemon-reload", "restart brine-alias"]
    );
}

#[test]
fn a_systemd_that_does_not_answer_is_not_taken_for_a_stopped_service() {
    let sandbox = Sandbox::new();
    let is_running = || with_systemd(&sandbox, |systemd, name| systemd.is_running(name));
    sandbox.script("systemctl", |_| Answer::prints("active\n"));
    assert_eq!(is_running(), Ok(true));
    sandbox.script("systemctl", |_| Answer { code: 3, ..Answer::prints("inactive\n") });
    assert_eq!(is_running(), Ok(false));
    sandbox.script("systemctl", |_| Answer::fails(1, "Failed to connect to bus"));
    assert_eq!(
        is_running(),
        Err("systemctl exited with status 1: Failed to connect to bus".into())
    );
}

#[test]
fn what_is_enabled_prints_says_whether_a_unit_starts_at_boot() {
    for (printed, expected) in [
        ("enabled", AtBoot::Enabled),
        ("enabled-runtime", AtBoot::UntilReboot),
        ("static", AtBoot::Fixed),
        ("masked", AtBoot::Disabled),
        // Its `Also=` line decides.
        ("indirect", AtBoot::Enabled),
    ] {
        let sandbox = sandbox_with(&[
            ("show", LOADED),
            ("is-enabled web.service", printed),
            ("cat web.service", "[Install]\nAlso=web.socket\n"),
            ("is-enabled web.socket", "enabled"),
        ]);
        let at_boot = with_systemd(&sandbox, |systemd, name| systemd.at_boot(name));
        assert_eq!(at_boot, Ok(expected), "{printed}");
    }
}

#[test]
fn a_unit_is_disabled_by_its_own_name_and_for_this_boot_too() {
    let disable = |sandbox| with_systemd(sandbox, |systemd, name| systemd.set_enabled(name, false));
    let sandbox = sandbox_with(&[("show", LOADED), ("is-enabled", "enabled-runtime")]);
    disable(&sandbox).unwrap();
    assert_eq!(
        take_arguments(&sandbox),
        [SHOW, "disable web.service", "is-enabled web.service", "disable --runtime web.service"]
    );

    let missing = sandbox_with(&[("show", "Id=brine-alias.service\nLoadState=not-found\n")]);
    assert_eq!(disable(&missing), Err("There is no service brine-alias on this host.".into()));
    assert_eq!(take_arguments(&missing), [SHOW]);
}
