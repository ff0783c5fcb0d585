//! A live fleet of the latest release is upgraded to this version: first its master, then a minion.

use std::path::PathBuf;
use std::process::Command;

use brine_integration_tests::harness::*;

struct Released(PathBuf);

impl Released {
    fn build() -> Self {
        let built = Command::new(repository("scripts/build-released")).output().unwrap();
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        Self(String::from_utf8(built.stdout).unwrap().trim().into())
    }

    fn start(&self, fleet: &mut Fleet, name: &str) {
        let mut command = Command::new(&self.0);
        command.args(fleet.service_command(name).get_args());
        fleet.adopt(name, Background::start(&mut command));
    }

    #[track_caller]
    fn brine(&self, fleet: &Fleet, arguments: &[&str]) -> Output {
        let mut command = Command::new(&self.0);
        command.env("BRINE_CONFIG_DIR", fleet.path(MASTER)).args(arguments);
        Background::start(&mut command).finish().exits(0)
    }

    /// Submits a job with the released CLI, and returns its jid.
    fn submit(&self, fleet: &Fleet, arguments: &[&str]) -> String {
        let printed = self.brine(fleet, &[&["--async", "-t", "100"], arguments].concat()).stdout;
        printed.split_whitespace().last().unwrap().into()
    }
}

fn upgrade(released: &Released, mut fleet: Fleet) {
    fleet.configure_http();
    fleet.write("master/srv/pillar/top.sls", "base: {'*': [app]}");
    fleet.write("master/srv/pillar/app.sls", "port: 80");
    fleet.serve("motd", "{{ pillar.port }} {{ pillar.word }}");
    let state = "/{{ grains.id }}.motd: {file.managed: [source: salt://motd, template: jinja]}";
    fleet.serve("app.sls", &format!("{}{state}", fleet.dir().display()));
    released.start(&mut fleet, MASTER);
    for name in ["m1", "m2", "m3"] {
        fleet.configure_minion(name, "");
        released.start(&mut fleet, name);
    }
    fleet.wait_until_up(3);

    let token = released.brine(&fleet, &["token", "create", "ci"]).stdout;
    let ended = ["echo small", "seq 100000"].map(|command| {
        released.brine(&fleet, &["-t", "100", "--out=jsonl", "m1", "cmd.run", command]).record()
    });
    let script = format!("echo $BRINE_RUN >> $FLEET/marks; seq 50000; {}; echo end", Fleet::GATE);
    let running = ["m1", "m2"].map(|name| released.submit(&fleet, &[name, "cmd.run", &script]));
    for (jid, name) in running.iter().zip(["m1", "m2"]) {
        until("its output is in", || fleet.output(jid, name).ends_with("50000\n"));
    }
    fleet.kill("m3");
    let queued = released.submit(&fleet, &["m3", "cmd.run", "echo $A", "env={A: queued}"]);
    let backup = fleet.path("backup").display().to_string();
    released.brine(&fleet, &["master", "--backup", &backup]);

    // `m1` and `m3` stay as they are. `m2` is upgraded in the middle of its run.
    fleet.write("master/master.d/z.conf", "auto_accept: false");
    fleet.restart(MASTER);
    fleet.restart("m2");
    released.start(&mut fleet, "m3");
    fleet.open_gate();
    let numbers: String = (1..=50_000).map(|number| format!("{number}\n")).collect();
    for jid in &running {
        fleet.attach(jid).is("succeeded", true).returns(format!("{numbers}end"));
    }
    fleet.attach(&queued).is("succeeded", true).returns("queued");
    let check_history = |fleet: &Fleet| {
        for old in &ended {
            let shown = fleet.show(old.field("jid"));
            old.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(shown[key], *value));
        }
    };
    check_history(&fleet);
    let api = Api::at(&fleet.anonymous_api().url, token.trim());
    for name in ["m1", "m2"] {
        api.wait(&api.submit(name, "test.ping", &[]));
        fleet.call(&[name, "cmd.run", "echo $A; cat", "env={A: b}", "stdin=c"]).returns("b\nc");
        fleet.call(&[name, "state.apply", "app", "pillar={word: hello}"]).is("succeeded", true);
        assert_eq!(fleet.read(&format!("{name}.motd")), "80 hello");
    }
    released.brine(&fleet, &["-t", "100", "*", "cmd.run", "true"]);
    assert!(!fleet.service(MASTER).text().contains("ERROR"));

    fleet.lose_the_master();
    fleet.brine(&["master", "--restore", &backup]).exits(0).says("keys: 3. Jobs: 5.");
    fleet.start_service(MASTER);
    fleet.wait_until_up(3);
    check_history(&fleet);
    assert_eq!(fleet.read("marks").lines().count(), 2);
}

#[test]
#[ignore = "it builds the latest release, which takes minutes"]
fn the_store_backup_spools_and_minions_of_the_latest_release_go_on_working() {
    let released = Released::build();
    upgrade(&released, Fleet::new(SLED));
    if needs::postgres() {
        let mut fleet = Fleet::new(SLED);
        let url = fleet.database().url();
        fleet.write("master/master.d/upgrade.conf", &format!("store: {url}"));
        upgrade(&released, fleet);
    }
}
