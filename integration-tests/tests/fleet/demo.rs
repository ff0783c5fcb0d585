//! `brine demo`.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use brine_integration_tests::harness::*;

fn assert_nothing_is_left(temporary: &Path) {
    assert_eq!(std::fs::read_dir(temporary).unwrap().count(), 0);
    let mentions_it = |process: &Process| {
        let files = ["cmdline", "environ"]
            .map(|file| std::fs::read(format!("/proc/{}/{file}", process.pid)).unwrap_or_default());
        String::from_utf8_lossy(&files.concat()).contains(temporary.to_str().unwrap())
    };
    assert_eq!(Process::all().into_iter().filter(mentions_it).collect::<Vec<_>>(), []);
}

#[test]
fn the_tour_needs_no_root_and_cleans_up() {
    let (fleet, temporary) = (Fleet::new(""), tempfile::tempdir().unwrap());
    let mut command = Command::new(fleet.copy_of_binary());
    if brine_sys::user::current_uid() == 0 {
        std::fs::set_permissions(temporary.path(), PermissionsExt::from_mode(0o777)).unwrap();
        command.uid(65534).gid(65534);
    }
    let tour = Background::start(command.arg("demo").env_clear().env("TMPDIR", temporary.path()))
        .finish()
        .exits(0);
    for sight in [
        "web1: step 3",
        "started a daemon",
        "timed_out: ",
        "    before\n    after",
        "undelivered: ",
    ] {
        assert!(tour.stdout.contains(sight), "{sight:?} is not in:\n{}", tour.stdout);
    }
    assert_nothing_is_left(temporary.path());
}

#[test]
fn a_kept_fleet_takes_jobs_until_ctrl_c() {
    let temporary = tempfile::tempdir().unwrap();
    let demo = Background::start(
        Command::new(binary()).args(["demo", "--keep"]).env("TMPDIR", temporary.path()),
    );
    demo.wait_for(" events\n");
    let text = demo.text();
    let advice: Vec<&str> = text
        .lines()
        .skip_while(|line| !line.contains("export BRINE_CONFIG_DIR="))
        .take(2)
        .collect();
    let job = Background::start(Command::new("sh").args(["-c", &advice.join("\n")])).finish();
    assert!(["db1:", "web1:", "web2:"].iter().all(|id| job.stdout.contains(id)), "{}", job.stderr);
    let address = text.split_whitespace().find_map(|word| word.split_once("/#token="));
    let (url, token) = address.unwrap();
    assert_eq!(Api::at(url, token).get("minions/web1").is(200)["state"], "up");

    demo.signal(Signal::SIGINT);
    demo.finish().exits(0);
    assert_nothing_is_left(temporary.path());
}
