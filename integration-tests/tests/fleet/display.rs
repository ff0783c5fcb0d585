//! Output formats, and what a person sees on a terminal.

use std::process::Command;

use brine_integration_tests::harness::*;

#[test]
fn each_format_has_salts_layout() {
    let fleet = Fleet::start(2);
    let shown = |flags: &[&str]| {
        fleet
            .brine(&[&["-s", "-t", "100", "*", "cmd.run", "echo a; echo b"], flags].concat())
            .exits(0)
            .stdout
    };
    assert_eq!(shown(&["--out=yaml"]), "m1: 'a\n\n  b'\nm2: 'a\n\n  b'\n");
    assert_eq!(shown(&["--out=txt"]), "m1: a\nm1: b\nm2: a\nm2: b\n");
    assert_eq!(shown(&["--out=raw"]), "{'m1': 'a\\nb', 'm2': 'a\\nb'}\n");
    assert_eq!(
        shown(&["--out=json", "--out-indent", "-1"]),
        "{\"m1\": \"a\\nb\", \"m2\": \"a\\nb\"}\n"
    );
    assert_eq!(shown(&["--out=quiet"]), "");
    assert!(shown(&["--show-jid", "--out=quiet"]).starts_with("jid: 2"));
    assert!(
        shown(&["--summary"]).contains(
            "targeted: 2\n# of minions returned: 2\n# of minions that did not return: 0\n"
        )
    );
    assert_eq!(shown(&["--summary", "-v", "--out=jsonl"]).lines().count(), 2);

    let file = fleet.write("out", "old");
    assert_eq!(
        shown(&["--out=txt", "--out-file", &file])
            + &shown(&["--out=txt", "--out-file", &file, "--out-file-append"]),
        ""
    );
    assert_eq!(fleet.read("out"), shown(&["--out=txt"]).repeat(2));
    let quiet = fleet.brine(&["--out=quiet", "m1", "cmd.run", "echo a; false"]).exits(1);
    assert_eq!(quiet.stdout + &quiet.stderr, "");
}

#[test]
fn identical_results_are_folded() {
    let mut fleet = Fleet::start(6);
    ["m5", "m6"].into_iter().for_each(|name| fleet.kill(name));
    fleet.wait_until_up(4);
    let command = "echo same; [ ${BRINE_RUN#*:} != m3 ]";
    assert_eq!(
        fleet.brine(&["--out=grouped", "-t", "5", "*", "cmd.run", command]).exits(1).stdout,
        "m[1-2,4] (3 succeeded):\n    same\n\n\
         m[5-6] (2 undelivered):\n    # The minion was not linked during the delivery wait of 5s, so nothing ran.\n\n\
         m3 (1 failed):\n    # The command exited with status 1.\n    same\n"
    );
}

#[test]
fn a_terminal_gets_a_bar_with_the_stragglers_and_then_only_results_and_a_summary() {
    let fleet = Fleet::start(3);
    let command = format!("case $BRINE_RUN in *m2) {}; exit 1;; esac; echo ok", Fleet::GATE);
    let mut terminal =
        Terminal::start(fleet.cli(&["-t", "100", "-b", "2", "*", "cmd.run", &command]));
    terminal.wait_for("2 of 3 ended\n1 running, 2 succeeded\nWaiting for m2");
    fleet.open_gate();
    assert_eq!(terminal.finish(), Some(1));
    let jid = block_on(fleet.client().jobs(1)).unwrap().remove(0).jid;
    let expected = format!(
        "m1:\n    ok\nm3:\n    ok\nm2:\nm2: failed: The command exited with status 1.\n\n\
         Job {jid} has ended on 3 minions:\n  2 succeeded\n  1 failed       m2\n\
         To send it again where it did not succeed: brine --retry {jid}"
    );
    assert_eq!(terminal.screen(), expected);
}

#[test]
fn colour_is_only_for_a_terminal_and_only_if_it_is_wanted() {
    let fleet = Fleet::start(2);
    for (flags, no_color, expected) in
        [(&[][..], "", true), (&[], "1", false), (&["--no-color"], "", false)]
    {
        let mut command = fleet.cli(&[&["-t", "100", "*", "test.ping"], flags].concat());
        command.env("NO_COLOR", no_color);
        let mut terminal = Terminal::start(command);
        assert_eq!(
            (terminal.finish(), terminal.has_colour()),
            (Some(0), expected),
            "{flags:?} {no_color}"
        );
    }
    let piped = fleet.brine(&["-t", "100", "-s", "*", "test.ping"]).exits(0);
    assert_eq!(piped.stdout + &piped.stderr, "m1:\n    True\nm2:\n    True\n");
    assert!(fleet.brine(&["--force-color", "m1", "test.ping"]).stdout.contains("\x1b[33mTrue"));
    let failed = fleet.brine(&["--force-color", "m1", "cmd.run", "echo full; exit 1"]);
    assert!(failed.stdout.contains("\x1b[31mfull"), "a failure's text is red");
}

#[test]
fn a_copy_shows_its_bytes() {
    let mut fleet = Fleet::start(2);
    fleet.kill("m2");
    let (source, dest) = (fleet.write("source", &"x".repeat(3 << 20)), fleet.path("dest"));
    let mut terminal =
        Terminal::start(fleet.cli(&["cp", "-t", "100", "*", &source, dest.to_str().unwrap()]));
    terminal.wait_for("1 of 2 ended, 3.00 MiB copied");
    fleet.start_service("m2");
    assert_eq!(terminal.finish(), Some(0));
}

#[test]
fn a_closed_pipe_ends_every_format_quietly() {
    let fleet = Fleet::start(1);
    fleet.write("master/minion", "");
    let job = |format| vec!["-t", "100", "m1", "test.ping", format];
    let jobs = ["--out=nested", "--out=grouped", "--out=yaml", "--out=txt", "--out=json"].map(job);
    for arguments in jobs.into_iter().chain([
        vec!["doc"],
        vec!["minions"],
        vec!["events", "--since", "0"],
        vec!["call", "test.ping"],
    ]) {
        // The shell makes the closed pipe. One that this process made could stay open in a child
        // that another test has forked.
        let mut shell = Command::new("bash");
        shell
            .args(["-c", r#"exec 3> >(:); wait $!; exec "$@" >&3"#, "bash"])
            .arg(binary())
            .args(&arguments)
            .arg("-c")
            .arg(fleet.path(MASTER));
        let output = Background::start(&mut shell).finish().exits(141);
        assert_eq!(
            output.stderr.replace("Listening for events. Ctrl-C stops.\n", ""),
            "",
            "{arguments:?}"
        );
    }
}
