//! Salt's library serves what Brine lacks.

use std::process::Command;

use serde_json::json;

use super::*;

fn check_library(fleet: &Fleet, version: &str) {
    let is_served = |result: &serde_json::Value| {
        result["salt_library"].as_str().is_some_and(|it| it.starts_with(version))
    };
    let run =
        call(fleet, &["hashutil.base64_encodestring", "a"]).is("succeeded", true).returns("YQ==\n");
    assert!(is_served(&run), "{run:?}");
    assert!(call(fleet, &["test.ping"]).get("salt_library").is_none());
    assert!(is_served(&call(fleet, &["cmd.run", "echo a; echo", "rstrip=False"]).returns("a\n\n")));
    call(fleet, &["test.pnig"]).is("rejected", false).because("did you mean `test.ping`?");
    call(fleet, &["schedule.list"]).is("rejected", false);

    // A state that Brine lacks, with a file from the master.
    fleet.shell("echo old > a");
    fleet.serve("head", "{{ grains.id }} {{ salt['app.word']() }}\n");
    fleet.serve("_modules/app.py", "def word():\n    return 'first'\n");
    let sls = "a: {file.prepend: [name: $W/a, source: salt://head, template: jinja]}";
    fleet.apply(sls, &["test=True"]).has_states("a differs");
    assert!(is_served(fleet.apply(sls, &[]).has_states("a changed").state("a")));
    fleet.apply(sls, &[]).has_states("a clean");
    assert_eq!(fleet.read("w/a"), "m1 first\nold\n");

    // An argument, and a value, that only Salt's state has.
    assert!(is_served(
        &fleet.converges("file.managed: [name: $W/b, contents: é, encoding: latin-1]")
    ));
    assert_eq!(std::fs::read(fleet.path("w/b")).unwrap(), b"\xe9\n");
    assert!(is_served(&fleet.converges(
        "file.serialize: [name: $W/c, dataset: {a: {b: c}}, serializer: configparser]"
    )));
    assert_eq!(fleet.read("w/c").trim(), "[a]\nb = c");
    assert!(!is_served(&fleet.converges("file.managed: [name: $W/d, contents: a]")));
    fleet
        .apply("a: {file.managed: [name: $W/e, contnets: a]}", &[])
        .is("failed", true)
        .because("did you mean `contents`?");

    fleet.serve("list", "{{ accumulator.lines | join(',') }}");
    let sls = "f: {file.managed: [name: $W/f, source: salt://list, template: jinja]}\nlines: {file.accumulated: [filename: $W/f, text: [a, b], require_in: [file: f]]}";
    fleet.apply(sls, &[]).is("succeeded", true);
    assert_eq!(fleet.read("w/f"), "a,b");

    fleet
        .apply(
            "#!pyobjects\nwith Test.nop('a'):\n    Test.succeed_with_changes(grains('id'))\n",
            &[],
        )
        .has_states("a clean, m1 changed");
    assert_eq!(
        fleet
            .apply("a: {test.nop: [name: {{ 'ab' | to_camelcase(uppercamel=True) }}]}", &[])
            .state("a")["name"],
        "Ab"
    );
    assert_eq!(
        call(fleet, &["sys.list_functions", "hashutil.hmac*"])["return"],
        json!(["hashutil.hmac_compute", "hashutil.hmac_signature"])
    );
}

#[test]
fn salt_3008_serves_functions_states_arguments_filters_and_renderers() {
    let Some(python) = salt_3008() else { return };
    check_library(&with_salt(python), "3008.");
}

#[test]
#[ignore = "needs scripts/more-pythons"]
fn salt_3006_does_too_and_mako() {
    let Some(python) = interpreter("salt-3006", "more-pythons") else { return };
    let fleet = with_salt(python);
    check_library(&fleet, "3006.");
    loader::check_globals_and_rules(&fleet);
    fleet.apply("#!mako|yaml\n${grains['id']}: test.nop\n", &[]).has_states("m1 clean");
    fleet.serve("mako", "${1 + 1}");
    fleet.converges("file.managed: [name: $W/mako, source: salt://mako, template: mako]");
    assert_eq!(fleet.read("w/mako"), "2");
}

#[test]
fn a_trees_python_works_the_same_with_the_library() {
    let Some(python) = salt_3008() else { return };
    let fleet = with_salt(python);
    loader::check_globals_and_rules(&fleet);
    states::check_a_state(&fleet);
}

#[test]
fn its_states_get_the_pillar_and_show_no_diff_of_a_file_with_a_secret() {
    let Some(python) = salt_3008() else { return };
    let fleet = with_salt(python);
    fleet.write("master/srv/pillar/top.sls", "base: {'*': [p]}");
    let sls = "a: {file.managed: [name: $W/a, contents_pillar: password, encoding: utf-8]}\nb: {file.managed: [name: $W/b, contents: {{ pillar.motd }}, encoding: utf-8]}";
    let [_, rotated] =
        [("first-secret", "hello"), ("second-secret", "goodbye")].map(|(password, motd)| {
            fleet.write(
                "master/srv/pillar/p.sls",
                &format!("{{password: {password}, motd: {motd}}}"),
            );
            fleet.apply(sls, &[]).has_states("a changed, b changed")
        });
    assert_eq!(fleet.read("w/a").trim(), "second-secret");
    assert!(!rotated.to_string().contains("-secret"), "{rotated:?}");
    assert!(rotated.state("b")["changes"]["diff"].as_str().unwrap().contains("-hello\n+goodbye"));
}

#[test]
fn its_states_work_together_with_brines() {
    let Some(python) = salt_3008() else { return };
    let sls = "
role: {grains.present: [value: web]}
WORD: {environ.setenv: [value: hi]}
app/deployed: event.send
rendered: {cmd.run: [name: 'echo {% raw %}{{ grains.role }}{% endraw %}', template: jinja]}
seen: {cmd.run: [name: printenv WORD, onlyif: [{fun: grains.get, args: [role]}]]}";
    let run = with_salt(python).apply(sls, &[]).is("succeeded", true);
    assert_eq!(
        [&run.state("rendered")["changes"]["stdout"], &run.state("seen")["changes"]["stdout"]],
        ["web", "hi"]
    );
}

#[test]
fn it_loads_the_modules_of_module_dirs() {
    let Some(python) = salt_3008() else { return };
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("local.py"), "def f():\n    return __grains__['id']\n")
        .unwrap();
    let fleet = fleet_with(
        &format!("python: {}\nmodule_dirs: [{}]", python.display(), folder.path().display()),
        "",
    );
    call(&fleet, &["local.f"]).returns("m1");
}

#[test]
fn it_can_be_turned_off() {
    let Some(python) = salt_3008() else { return };
    let fleet = fleet_with(&format!("python: {}\nsalt_library: false", python.display()), "");
    call(&fleet, &["hashutil.base64_encodestring", "a"])
        .is("rejected", false)
        .because("salt_library: false");
    fleet.serve("_modules/a.py", "import salt\ndef f():\n    return 'own_salt' in salt.__file__\n");
    call(&fleet, &["a.f"]).returns(true);
}

#[test]
fn nothing_is_written_into_the_folders_of_salts_minion() {
    let Some(python) = salt_3008() else { return };
    if !needs::program("strace") {
        return;
    }
    let fleet = Fleet::new("");
    let salts = fleet.path("of-salt").display().to_string();
    fleet.configure_minion(
        "m1",
        &format!("python: {}\nextension_modules: {salts}\nlog_file: {salts}/log", python.display()),
    );
    fleet.write("m1/srv/salt/head", "a\n");
    let path = fleet.write("a", "b\n");
    let brine = fleet.cli(&[
        "call",
        "-c",
        fleet.path("m1").to_str().unwrap(),
        "--local",
        "state.single",
        "file.prepend",
        &path,
        "source=salt://head",
    ]);
    let mut strace = Command::new("strace");
    strace.args(["-f", "-e", "trace=openat,mkdir,mkdirat,connect", "-o"]).arg(fleet.path("trace"));
    Background::start(strace.arg(brine.get_program()).args(brine.get_args())).finish().exits(0);
    assert_eq!(fleet.read("a"), "a\nb\n");
    let trace = fleet.read("trace");
    let is_write = |line: &&str| {
        ["O_WRONLY", "O_RDWR", "mkdir", "connect("].iter().any(|it| line.contains(it))
    };
    let of_salt = ["/etc/salt", "/var/cache/salt", "/var/log/salt", "/run/salt", &salts];
    assert!(
        trace.lines().filter(is_write).any(|line| line.contains("/cache/python/salt/")),
        "the trace shows the library"
    );
    assert_eq!(
        Vec::from_iter(
            trace
                .lines()
                .filter(is_write)
                .filter(|line| of_salt.iter().any(|it| line.contains(it)))
        ),
        [""; 0]
    );
}

#[test]
#[ignore = "needs scripts/more-pythons"]
fn saltext_mysql_manages_a_real_mariadb() {
    let Some(python) = salt_3008() else { return };
    let server = repository("target/mariadb");
    if !needs::have("the MariaDB that scripts/more-pythons sets up", server.exists()) {
        return;
    }
    let mut fleet = Fleet::start(0);
    let dir = fleet.dir().display().to_string();
    let options = format!(
        "--no-defaults --user=$(id -un) --basedir={}/usr --datadir={dir}/db",
        server.display()
    );
    let libraries =
        format!("export LD_LIBRARY_PATH=$(echo {}/usr/lib/*-linux-gnu)", server.display());
    fleet.shell(&format!("{libraries}; {}/usr/bin/mariadb-install-db {options} --auth-root-authentication-method=normal", server.display()));
    let start = format!(
        "{libraries}; exec {}/usr/sbin/mariadbd {options} --skip-networking --socket={dir}/db.sock",
        server.display()
    );
    let mariadb = Background::start(Command::new("sh").args(["-c", &start]));
    until("MariaDB listens", || fleet.path("db.sock").exists());
    let config = format!(
        "python: {}\njob_env: {{PYTHONPATH: {}}}\nmysql.unix_socket: {dir}/db.sock\nmysql.user: root",
        python.display(),
        repository("target/saltext").display()
    );
    fleet.configure_minion("m1", &config);
    fleet.start_service("m1");
    fleet.wait_until_up(1);

    let sls = "shop: mysql_database.present
clerk: {mysql_user.present: [host: localhost, password: hunter2hunter2]}
rights: {mysql_grants.present: [grant: select, database: shop.*, user: clerk]}";
    assert!(fleet.apply(sls, &["test=True"]).state("shop")["result"].is_null());
    let run = fleet.apply(sls, &[]).has_states("shop changed, clerk changed, rights changed");
    assert!(!run.to_string().contains("hunter2") && run["salt_library"].is_string());
    fleet.apply(sls, &[]).has_states("shop clean, clerk clean, rights clean");
    let as_clerk =
        call(&fleet, &["mysql.db_list", "connection_user=clerk", "connection_pass=hunter2hunter2"]);
    assert!(as_clerk["return"].as_array().unwrap().contains(&json!("shop")), "{as_clerk:?}");
    mariadb.signal(Signal::SIGTERM);
    mariadb.finish();
}
