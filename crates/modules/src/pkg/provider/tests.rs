//! The apt provider, with scripted commands. The guests test it with the real ones.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;

use super::{Family, Locks, Manager, Options, Wanted};
use crate::sandbox::{Answer, Sandbox};

/// Gives `work` apt, whatever the host has. It takes no lock of the host's, and waits for none.
fn with_apt<T: Send>(
    sandbox: &Sandbox,
    options: &Options,
    work: impl FnOnce(&dyn Manager) -> brine_exec::Result<T> + Send,
) -> brine_exec::Result<T> {
    sandbox.with_executor(|executor| {
        work(&*Family::Apt.manager(executor, &Locks::new(Duration::ZERO), options))
    })
}

fn install(sandbox: &Sandbox, wanted: Wanted, held: &[&str]) -> Result<(), String> {
    let held: BTreeSet<String> = held.iter().map(|name| name.to_string()).collect();
    with_apt(sandbox, &Options::default(), |apt| apt.install(&[wanted], &held))
        .map_err(|failure| failure.reason)
}

#[test]
fn dpkgs_packages_are_sorted_by_status_and_a_foreign_one_keeps_its_architecture() {
    let sandbox = Sandbox::new();
    sandbox.script("dpkg", |_| Answer::prints("amd64\n"));
    sandbox.script("dpkg-query", |_| {
        Answer::prints(
            "install ok installed vim 2:9.0-1 amd64
hold ok triggers-pending tzdata 2024a all
install ok installed libc6 2.36 i386
install ok half-configured broken 1 amd64
deinstall ok config-files gone 3 amd64
unknown ok not-installed never  amd64
",
        )
    });
    let inventory = with_apt(&sandbox, &Options::default(), |apt| apt.inventory()).unwrap();
    assert_eq!(
        json!(inventory.installed),
        json!({"vim": ["2:9.0-1"], "tzdata": ["2024a"], "libc6:i386": ["2.36"]})
    );
    assert_eq!(json!(inventory.unfinished), json!({"broken": ["1"]}));
    assert_eq!(json!(inventory.removed), json!({"gone": ["3"]}));
}

#[test]
fn a_comparison_installs_the_newest_version_that_meets_it_and_apt_asks_nothing() {
    let sandbox = Sandbox::new();
    sandbox.script("apt-cache", |_| {
        Answer::prints(
            "tool:
  Installed: 1
  Candidate: 3
  Version table:
     3 500
        500 file:/repository stable/main amd64 Packages
     2 500
 *** 1 100
",
        )
    });
    // It stands for `dpkg --compare-versions LEFT lt RIGHT`.
    sandbox.script("dpkg", |command| {
        assert_eq!(command.argv[3], "lt");
        Answer::fails(i32::from(command.argv[2] >= command.argv[4]), "")
    });
    sandbox.script("apt-get", |command| {
        assert_eq!(command.env["DEBIAN_FRONTEND"], "noninteractive");
        Answer::default()
    });
    install(&sandbox, Wanted::Version("tool".into(), "<3".into()), &[]).unwrap();
    let command = sandbox.take_commands().pop().unwrap();
    assert!(command.ends_with("-oAPT::Get::allow-downgrades=true install tool=2"), "{command}");
    assert!(command.contains(" -y ") && command.contains("--force-confold"), "{command}");

    assert_eq!(
        install(&sandbox, Wanted::Version("tool".into(), "<1".into()), &[]),
        Err("No version of tool is < 1. Available: 3, 2, 1.".into())
    );
    assert!(!sandbox.take_commands().iter().any(|command| command.starts_with("apt-get")));
}

#[test]
fn a_hold_is_put_back_even_if_the_installation_fails() {
    let sandbox = Sandbox::new();
    sandbox.script("apt-get", |_| Answer::fails(100, "E: Broken packages"));
    sandbox.script("apt-mark", |_| Answer::default());
    assert_eq!(
        install(&sandbox, Wanted::Latest("tool".into()), &["tool"]),
        Err("apt-get exited with status 100: E: Broken packages".into())
    );
    let command = sandbox.take_commands().pop().unwrap();
    assert!(command.starts_with("apt-mark") && command.ends_with(" hold tool"), "{command}");
}

#[test]
fn a_lock_error_is_waited_for_only_before_dpkg_has_begun() {
    for (stdout, reason) in [
        ("", "The package lock was not free"),
        ("(Reading database ...\n", "apt-get exited with status 100"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.script("apt-get", move |_| Answer {
            stdout: stdout.into(),
            ..Answer::fails(100, "E: Could not get lock")
        });
        let error = install(&sandbox, Wanted::Latest("tool".into()), &[]).unwrap_err();
        assert!(error.starts_with(reason), "{error}");
    }
}

#[test]
fn a_source_that_cannot_be_fetched_fails_a_refresh_only_with_failhard() {
    let sandbox = Sandbox::new();
    sandbox.script("apt-get", |_| {
        Answer::prints("Hit:1 same\nGet:2 new [1,234 kB]\nErr:3 down\nReading package lists...\n")
    });
    let sources = json!({"same": null, "new": true, "down": false});
    let refresh = |failhard| {
        with_apt(&sandbox, &Options { failhard, ..Options::default() }, |apt| apt.refresh())
    };
    assert_eq!(refresh(false).unwrap(), sources);
    let failure = refresh(true).unwrap_err();
    assert_eq!(failure.reason, "apt cannot fetch down.");
    assert_eq!(failure.value, Some(sources));
}
