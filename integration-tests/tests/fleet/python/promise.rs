//! Whatever a module does, its run gets one true outcome with its cause, and leaks nothing.

use std::fs;

use serde_json::json;

use super::*;

const BAD: &str = r#"
import ctypes, os, subprocess, sys, threading, time

def hang():
    subprocess.Popen(["setsid", "sleep", "600"])
    open(os.environ["FLEET"] + "/hanging", "w").close()
    time.sleep(600)

def hang_in_command():
    __salt__["cmd.run"]("sleep 600")

def daemon():
    pid = os.fork()
    if pid == 0:
        os.setsid()
        time.sleep(600)
    return pid

def fork_and_return():
    pid = os.fork()
    if pid:
        os.waitpid(pid, 0)
    return "parent" if pid else "child"

def chatter():
    print('{"value": "forged"}')
    os.write(1, b"raw\n")
    os.system("echo from a command")
    return "real"

def read():
    return [sys.stdin.read(), os.read(0, 1), subprocess.check_output("cat")]

def threads():
    results = {}
    def work(n):
        results[n] = [__salt__["test.echo"](str(n)) for _ in range(20)] == [str(n)] * 20
    all = [threading.Thread(target=work, args=(n,)) for n in range(8)]
    [it.start() for it in all]
    [it.join() for it in all]
    threading.Thread(target=time.sleep, args=(600,)).start()
    return list(results.values())

def leave(code):
    print("last words")
    os._exit(code)

def exit():
    sys.exit(0)

def segfault():
    ctypes.string_at(0)

def recurse():
    return __salt__["bad.recurse"]()

def recurse_through_brine():
    return __salt__["slsutil.renderer"](string="{{ salt['bad.recurse_through_brine']() }}")

def huge(mib):
    return "x" * (mib << 20)

def odd(kind):
    ring = []
    ring.append(ring)
    return {"object": object(), "nan": float("nan"), "ring": ring, "big": 2**64}[kind]

def almost_data():
    return [(1, 2), {3}, b"text", {4: None}]

def scribble():
    for name in os.listdir("/proc/self/fd"):
        if os.path.realpath("/proc/self/fd/" + name).count("socket:"):
            os.write(int(name), b"\xff\xff\xff\xff nonsense")
    time.sleep(600)
"#;

fn bad_fleet() -> Option<Fleet> {
    let fleet = without_salt()?;
    fleet.serve("_modules/bad.py", BAD);
    Some(fleet)
}

#[track_caller]
fn assert_nothing_is_left(fleet: &Fleet) {
    until("no process of a run is left", || {
        fleet.commands().is_empty() && fleet.supervisors().is_empty()
    });
}

#[test]
fn a_module_that_hangs_is_stopped_at_the_deadline_or_by_a_cancel() {
    let Some(fleet) = bad_fleet() else { return };
    call(&fleet, &["bad.chatter"]).is("succeeded", true);
    for function in ["bad.hang", "bad.hang_in_command"] {
        fleet.call(&["m1", "--deadline", "2", function]).is("timed_out", true);
        assert_eq!(fleet.commands(), []);
    }
    let _ = fs::remove_file(fleet.path("hanging"));
    let jid = fleet.submit(&["m1", "bad.hang"]);
    until("the module hangs", || fleet.path("hanging").exists());
    until("the run is running", || fleet.show(&jid)["status"] == "running");
    fleet.brine(&["jobs", "cancel", &jid]);
    fleet.attach(&jid).is("cancelled", true);
    assert_nothing_is_left(&fleet);
}

#[test]
fn a_daemon_that_holds_the_output_and_the_socket_does_not_hold_the_run() {
    let Some(fleet) = bad_fleet() else { return };
    let daemon =
        process(&call(&fleet, &["bad.daemon"]).is("succeeded", true)["return"].to_string());
    assert!(daemon.is_alive());
    daemon.signal(Signal::SIGKILL);
    call(&fleet, &["bad.fork_and_return"]).returns("parent");
    assert_nothing_is_left(&fleet);
}

#[test]
fn the_standard_streams_and_threads_cannot_disturb_a_result() {
    let Some(fleet) = bad_fleet() else { return };
    let run = call(&fleet, &["bad.chatter"]).is("succeeded", true).returns("real");
    assert_eq!(stderr_of(&fleet, &run), "{\"value\": \"forged\"}\nraw\nfrom a command\n");
    call(&fleet, &["bad.read"]).returns(json!(["", "", ""]));
    call(&fleet, &["bad.threads"]).returns(vec![true; 8]);
    assert_nothing_is_left(&fleet);
}

#[test]
fn a_module_that_dies_or_returns_no_data_is_a_failure_with_its_cause() {
    let Some(fleet) = bad_fleet() else { return };
    for (words, cause) in [
        (&["bad.leave", "0"][..], "Python exited with status 0: last words"),
        (&["bad.leave", "7"], "Python exited with status 7"),
        (&["bad.exit"], "bad.exit has raised SystemExit"),
        (&["bad.segfault"], "Python was killed with SIGSEGV"),
        (&["bad.recurse"], "RecursionError"),
        (&["bad.recurse_through_brine"], "deep"),
        (&["bad.huge", "20"], "The return value is over"),
        (&["bad.huge", "100"], "not data: it is over 64 MiB"),
        (&["bad.odd", "object"], "JSON has no value of the type object"),
        (&["bad.odd", "'nan'"], "JSON has no number nan"),
        (&["bad.odd", "ring"], "holds itself"),
        (&["bad.odd", "big"], "more than 64 bits"),
        (&["bad.scribble"], "A module has written to Python's socket"),
    ] {
        call(&fleet, words).is("failed", true).because(cause);
    }
    call(&fleet, &["bad.almost_data"]).returns(json!([[1, 2], [3], "text", {"4": null}]));
    assert_nothing_is_left(&fleet);
}

#[test]
fn a_broken_module_costs_only_its_own_callers() {
    let Some(fleet) = bad_fleet() else { return };
    fleet.serve("_modules/hangs.py", "import time\ntime.sleep(600)\ndef f():\n    pass\n");
    fleet.serve("_modules/crashes.py", "import os\nos.abort()\ndef f():\n    pass\n");
    fleet.serve("_states/typo.py", "def present(name):\n    return {\n");
    fleet.serve("_states/dies.py", "import os\ndef now(name):\n    os._exit(3)\n");
    call(&fleet, &["bad.chatter"]).is("succeeded", true);
    call(&fleet, &["crashes.f"]).is("rejected", false).because("SIGABRT");
    let run = fleet
        .apply("a: typo.present\nb: dies.now\nc: {module.run: [bad.chatter: []]}\nd: test.nop", &[])
        .has_states("a failed, b failed, c changed, d clean");
    assert!(
        run.state("a")["comment"]
            .as_str()
            .unwrap()
            .contains("_states/typo.py does not load: SyntaxError")
    );
    assert_eq!(run.state("b")["comment"], "Python exited with status 3.");
    assert_nothing_is_left(&fleet);
}

#[test]
fn a_host_with_no_python_says_so_and_runs_everything_else() {
    let fleet = fleet_with("python: no-such-python", "");
    fleet.serve("_modules/bad.py", BAD);
    fleet.serve("_states/mine.py", "def present(name):\n    pass\n");
    fleet.serve("_grains/mine.py", "def f():\n    return {}\n");
    call(&fleet, &["bad.chatter"])
        .is("rejected", false)
        .because("This needs Python, and the config's `python` names no-such-python");
    call(&fleet, &["test.pnig"]).is("rejected", false).because("did you mean `test.ping`?");
    let run = fleet
        .apply("a: mine.present\nb: test.succeed_with_changes", &[])
        .has_states("a failed, b changed");
    assert!(run.state("a")["comment"].as_str().unwrap().contains("This needs Python"));
    assert!(
        stderr_of(&fleet, &run)
            .contains("warning: _grains/mine.py gave no grains. This needs Python")
    );
}

#[test]
fn a_run_that_needs_no_python_starts_none() {
    let Some(python) = needs::python() else { return };
    let mut fleet = Fleet::start(0);
    let wrapper = fleet.write(
        "python",
        &format!("#!/bin/sh\necho >> $FLEET/starts\nexec {} \"$@\"", python.display()),
    );
    fleet.configure_minion("m1", &format!("python: {wrapper}\nmine_enabled: false"));
    fleet.start_service("m1");
    fleet.wait_until_up(1);
    fleet.serve("_modules/bad.py", BAD);
    fleet.serve("_states/mine.py", "def present(name):\n    pass\n");
    call(&fleet, &["test.ping"]).returns(true);
    fleet
        .converges("file.managed: [name: $W/a, contents: \"{{ salt['cmd.run']('id') | upper }}\"]");
    fleet
        .apply("a: test.nop\nb: {file.absent: [name: $W/b, watch: [a]]}", &[])
        .is("succeeded", true);
    assert_eq!(fleet.read("starts"), "");

    fleet.apply("{% for n in range(3) %}\na{{ n }}{{ salt['bad.chatter']() }}: {module.run: [bad.read: []]}\n{% endfor %}", &[]).is("succeeded", true);
    assert_eq!(fleet.read("starts"), "\n", "a run has one Python");
    assert_nothing_is_left(&fleet);
}

#[test]
fn secrets_are_kept_out_of_what_a_module_prints_returns_or_raises() {
    let Some(fleet) = without_salt() else { return };
    fleet.write("master/srv/pillar/top.sls", "base: {'*': [p]}");
    fleet.write("master/srv/pillar/p.sls", "password: hunter2hunter2");
    let source = "def tell(name):\n    print(name)\n    print(__pillar__['password'])\n    raise ValueError(__pillar__['password'])\n";
    fleet.serve("_modules/loose.py", source);
    fleet.serve("_states/loose.py", source);
    let runs = [
        call(&fleet, &["loose.tell", "a"]),
        fleet.apply("a: loose.tell\nb: {loose.tell: [name: unspeakable, no_log: true]}", &[]),
    ];
    for run in runs {
        let shown = format!("{run:?} {}", stderr_of(&fleet, &run));
        assert!(
            shown.contains("ValueError")
                && !shown.contains("hunter2")
                && !shown.contains("unspeakable"),
            "{shown}"
        );
    }
}
