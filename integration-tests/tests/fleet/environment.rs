//! What a command inherits.

use std::process::Command;

use brine_integration_tests::harness::*;

#[test]
fn a_command_sees_nothing_of_how_its_minion_was_started() {
    let mut fleet = Fleet::start(0);
    fleet.configure_minion("m1", "");
    let terminal = nix::pty::openpty(None, None).unwrap();
    let script = r#"exec 7</etc/passwd; umask 077; trap '' PIPE INT HUP CHLD; cd /etc
        exec setsid --ctty env --block-signal=USR1,TERM LANG=fr_FR.UTF-8 LC_ALL=fr_FR.UTF-8 "$0" minion -c "$1""#;
    let mut command = Command::new("bash");
    command.args(["-c", script]).arg(binary()).arg(fleet.path("m1"));
    fleet.adopt("m1", Background::with_stdin(&mut command, terminal.slave));
    fleet.wait_until_up(1);
    assert!(fleet.service("m1").process.open_files().any(|path| path.ends_with("passwd")));

    let sees = |command: &str, expected: &str| {
        drop(fleet.run("m1", command).is("succeeded", true).returns(expected))
    };
    sees("ls /proc/$$/fd; true", "0\n1\n2");
    sees("umask", "0022");
    sees("echo $LANG ${LC_ALL-unset}", "C.UTF-8 unset");
    sees("cat; echo eof", "eof");
    sees("yes | head -1", "y");
    sees("(: </dev/tty) 2>/dev/null || echo no terminal", "no terminal");
    sees(r#"[ "$PWD" = "$(cd "$HOME" 2>/dev/null && pwd -P || echo /)" ] && echo home"#, "home");

    let bare = |command: &str| {
        fleet.call(&["m1", "cmd.run", command, "python_shell=False"]).is("succeeded", true)
    };
    bare("grep -E ^Sig(Blk|Ign) /proc/self/status")
        .returns("SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000");
    let run = bare("env");
    let names: Vec<&str> =
        run.field("return").lines().map(|line| line.split('=').next().unwrap()).collect();
    assert_eq!(names, ["BRINE_RUN", "FLEET", "HOME", "LANG", "LOGNAME", "PATH", "SHELL", "USER"]);
    assert!(run.field("return").starts_with(&format!("BRINE_RUN={}:m1\n", run.field("jid"))));

    fleet.stop("m1");
}

#[test]
fn runas_gives_that_users_ids_and_no_group_zero() {
    if !needs::root() {
        return;
    }
    let fleet = Fleet::start(1);
    let expected = Background::start(Command::new("id").arg("nobody")).finish().exits(0).stdout;
    assert!(!expected.contains("=0(") && !expected.contains(",0("));
    let as_nobody =
        |more: &[&str]| fleet.call(&[&["m1", "cmd.run"], more, &["runas=nobody"]].concat());
    as_nobody(&["id"]).is("succeeded", true).returns(expected.trim());
    as_nobody(&["echo $USER $PWD > /dev/stdout"]).returns("nobody /");
    as_nobody(&["cat /dev/stdin", "stdin=text"]).returns("text");
    as_nobody(&["id -gn", "group=daemon"]).returns("daemon");
    let private = format!("cwd={}", fleet.data_dir("m1").display());
    as_nobody(&["pwd", &private]).is("rejected", false).because("Permission denied");
}
