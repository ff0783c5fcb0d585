//! `brine cp`

use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;
use std::process::Command;

use brine_integration_tests::harness::*;
use brine_messages::v1::use_parcel::Action;
use brine_messages::v1::{
    Submit, UseParcel, WorkerRequest, from_master, from_minion, worker_request, worker_response,
};

const MIB: u64 = 1 << 20;

fn write_noise(path: &Path, mebibytes: u64) {
    let (mut file, mut random, mut block) =
        (File::create(path).unwrap(), fastrand::Rng::with_seed(1), vec![0; MIB as usize]);
    for _ in 0..mebibytes {
        random.fill(&mut block);
        file.write_all(&block).unwrap();
    }
}

#[track_caller]
fn assert_same(left: &Path, right: &Path) {
    Background::start(Command::new("diff").args(["-r", "--no-dereference"]).args([left, right]))
        .finish()
        .exits(0);
}

fn parcels(fleet: &Fleet) -> usize {
    fs::read_dir(fleet.data_dir(MASTER).join("parcels")).map_or(0, Iterator::count)
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

#[test]
fn files_and_folders_go_out_and_come_back_a_folder_for_each_minion() {
    let fleet = Fleet::start(2);
    let (script, site, out) =
        (fleet.write("site/bin/run it", "#!/bin/sh\n"), fleet.path("site"), fleet.path("out"));
    fleet.write("site/empty", "");
    fs::create_dir(site.join("hollow")).unwrap();
    symlink("/nowhere", site.join("link")).unwrap();
    write_noise(&site.join("noise"), 3);
    let cp = |arguments: &[&str]| fleet.brine(&[&["cp", "-t", "100"], arguments].concat());

    cp(&["m1", text(&site), text(&out)]).exits(0);
    assert_same(&site, &out.join("site"));
    assert_eq!(out.join("site/bin/run it").metadata().unwrap().mode() & 0o777, 0o755);
    let renamed = cp(&["m1", &script, text(&out.join("new/name"))]).exits(0).stdout;
    assert_eq!(
        renamed,
        format!("m1:\n    ----------\n    {}/new/name:\n        True\n", out.display())
    );
    cp(&["m1", &script, text(&out)]).exits(0);
    assert!(out.join("run it").is_file());

    let back = fleet.path("back");
    cp(&["--from", "*", text(&site), text(&out.join("run*")), "/proc/version", text(&back)])
        .exits(0);
    for minion in ["m1", "m2"].map(|name| back.join(name)) {
        assert_same(&site, &minion.join("site"));
        assert_eq!(fs::read(minion.join("version")).unwrap(), fs::read("/proc/version").unwrap());
        assert!(minion.join("run it").is_file());
    }

    cp(&["m1", &format!("{}/.", text(&site)), text(&fleet.path("contents"))]).exits(0);
    assert_same(&site, &fleet.path("contents"));
    let [_, second] = ["logs/a/x.log", "logs/b/x.log"].map(|name| fleet.write(name, name));
    cp(&["--from", "m1", text(&fleet.path("logs/*/x.log")), text(&back)]).exits(0);
    assert_same(second.as_ref(), &back.join("m1/b/x.log"));
    let jid = block_on(fleet.client().jobs(1)).unwrap().remove(0).jid;
    fleet.brine(&["--retry", &jid]).exits(64).says("brine cp");

    let failed = |output: Output, words: &str| {
        drop(output.exits(1).record().is("failed", true).because(words))
    };
    failed(cp(&["--out=jsonl", "--from", "m1", "/none", text(&back)]), "/none: No such file");
    failed(cp(&["--out=jsonl", "m1", &script, &format!("{script}/x")]), "not a folder");
    fleet.write("blocked/m1", "");
    failed(
        cp(&["--out=jsonl", "--from", "m1", &script, text(&fleet.path("blocked"))]),
        "cannot be saved here",
    );
    cp(&["m1", "/none", "/tmp/"]).exits(64).says("/none");
    cp(&["m1", &script, "relative"]).exits(64).says("absolute");
    cp(&["none", &script, "/tmp/"]).exits(2);
    assert_eq!(parcels(&fleet), 0);
}

fn through_cut_links(minions: usize, mebibytes: u64) {
    let mut fleet = Fleet::start(0);
    let (source, landing) = (fleet.path("source"), fleet.path("landing"));
    write_noise(&source, mebibytes);
    fs::create_dir(&landing).unwrap();
    let names: Vec<String> = (1..=minions).map(|number| format!("m{number}")).collect();
    let proxies: Vec<Proxy> = names
        .iter()
        .map(|name| {
            let proxy = Proxy::to(fleet.address);
            proxy.cut_every(mebibytes * MIB / 4);
            fleet.configure_minion(name, &format!("master: {}", proxy.address));
            // In each minion's mount namespace, the one destination path is a folder of its own.
            let own = fleet.path(&format!("{name}/landing"));
            fs::create_dir(&own).unwrap();
            let mut command = Command::new("unshare");
            command.args([
                "--mount",
                "sh",
                "-c",
                r#"mount --bind "$0" "$1" && exec "$2" minion -c "$3""#,
            ]);
            fleet.adopt(
                name,
                Background::start(command.args([&own, &landing, &binary(), &fleet.path(name)])),
            );
            proxy
        })
        .collect();
    fleet.wait_until_up(minions);

    let master_before = usage(fleet.service(MASTER).process).heap_kib;
    let copy = |arguments: &[&str]| {
        let cli = fleet.background(&[&["cp", "-t", "100"], arguments].concat());
        let services = [fleet.service(MASTER).process, fleet.service("m1").process];
        let mut peaks_kib = [0; 4];
        // Count whole mebibytes, so that heartbeats do not pass for progress. The CLI's bytes are
        // added, as its own transfer to or from the master goes through no proxy.
        let moved = || {
            let carried: u64 = proxies.iter().map(Proxy::carried).sum();
            (carried + io_bytes(cli.process).unwrap_or(0)) / MIB
        };
        until_at_any_pace("the copy ends", moved, || {
            let workers = fleet.commands().into_iter().filter_map(heap_kib).max();
            let heaps =
                [heap_kib(cli.process), heap_kib(services[0]), heap_kib(services[1]), workers];
            peaks_kib =
                std::array::from_fn(|index| peaks_kib[index].max(heaps[index].unwrap_or(0)));
            !cli.process.is_alive()
        });
        cli.finish().exits(0);
        println!("the heaps of the CLI, the master, a minion and a worker: {peaks_kib:?} KiB");
        peaks_kib[1] = peaks_kib[1].saturating_sub(master_before);
        assert!(peaks_kib.iter().all(|peak| *peak < 16 * 1024), "{peaks_kib:?}");
    };
    copy(&["*", text(&source), text(&landing)]);
    for (name, proxy) in names.iter().zip(&proxies) {
        assert_same(&source, &fleet.path(&format!("{name}/landing/source")));
        assert!(
            proxy.accepted() > 4 && proxy.carried() < mebibytes * MIB * 3 / 2,
            "it has not resumed: {}",
            proxy.carried()
        );
    }
    copy(&["--from", "m1", text(&landing.join("source")), text(&fleet.path("back"))]);
    assert_same(&source, &fleet.path("back/m1/source"));
}

#[test]
fn a_file_resumes_after_each_cut_of_its_link_with_flat_memory() {
    if needs::root() {
        through_cut_links(2, 64);
    }
}

#[test]
#[ignore = "writes 7 GB; .ci/full runs it"]
fn a_gigabyte_reaches_three_minions_through_cut_links() {
    if needs::root() {
        through_cut_links(3, 1024);
    }
}

/// Returns the jid of a copy that has begun and cannot end: the proxy has cut each of the minion's
/// links after a part of the file, and now the minion has no link.
fn half_copied(fleet: &mut Fleet) -> String {
    write_noise(&fleet.path("source"), 32);
    fleet.write("landing/file", "old");
    let proxy = fleet.add_proxied("m1");
    proxy.cut_every(200 * 1024);
    let sent = fleet.brine(&[
        "cp",
        "--async",
        "-t",
        "100",
        "m1",
        text(&fleet.path("source")),
        text(&fleet.path("landing/file")),
    ]);
    let jid = sent.exits(0).stdout.trim().rsplit(' ').next().unwrap().to_owned();
    let is_writing = |worker: &Process| {
        worker
            .open_files()
            .any(|path| path.starts_with(fleet.path("landing")) && path != fleet.path("landing"))
    };
    until("the worker has begun the file", || fleet.commands().iter().any(is_writing));
    jid
}

#[test]
fn a_copy_waits_out_restarts_of_the_minion_and_the_master() {
    let mut fleet = Fleet::start(0);
    let jid = half_copied(&mut fleet);
    fleet.kill("m1");
    fleet.restart(MASTER);
    assert_eq!(fleet.read("landing/file"), "old");
    fleet.configure_minion("m1", "");
    fleet.start_service("m1");
    fleet.attach(&jid).is("succeeded", true);
    assert_same(&fleet.path("source"), &fleet.path("landing/file"));
}

#[test]
fn a_copy_that_is_cancelled_leaves_the_old_file_and_nothing_else() {
    let mut fleet = Fleet::start(0);
    let jid = half_copied(&mut fleet);
    fleet.brine(&["jobs", "cancel", &jid]).exits(0);
    fleet.configure_minion("m1", "");
    fleet.restart("m1");
    fleet.attach(&jid).is("cancelled", true);
    assert_eq!(
        (fleet.read("landing/file"), fs::read_dir(fleet.path("landing")).unwrap().count()),
        ("old".into(), 1)
    );
}

#[test]
fn a_parcel_that_nobody_comes_back_for_is_deleted_and_one_of_an_open_job_is_not() {
    let mut fleet = Fleet::start_with(1, &format!("lost_after: 2\n{SLED}"));
    fleet.kill("m1");
    let source = fleet.write("source", "x");
    let collect = ["cp", "--from", "--async", "m1", &source, text(fleet.dir())];
    fleet.brine(&collect).exits(64).says("cannot be used with '--async'");
    fleet.brine(&["cp", "--async", "-t", "2h", "m1", &source, text(&fleet.path("copy"))]).exits(0);
    block_on(fleet.client().use_parcel(UseParcel {
        parcel: "stray".into(),
        action: Action::Create.into(),
        ..Default::default()
    }))
    .unwrap();
    let mut age = Command::new("find");
    age.arg(fleet.data_dir(MASTER).join("parcels"))
        .args(["-exec", "touch", "-d", "-2 hours", "{}", "+"]);
    Background::start(&mut age).finish().exits(0);
    until("the stray one is gone", || parcels(&fleet) == 1);
    fleet.start_service("m1");
    until("the file arrives", || fleet.read("copy") == "x");
}

#[test]
fn a_minion_can_use_only_its_own_stream_of_the_parcel_of_its_own_job() {
    let fleet = Fleet::start_with(0, SLED);
    let request = |parcel: &str, action: Action| UseParcel {
        parcel: parcel.into(),
        action: action.into(),
        minion: "m2".into(),
        data: "x".into(),
        offset: 0,
    };
    block_on(async {
        fleet.client().use_parcel(request("p", Action::Create)).await.unwrap();
        fleet.write(fleet.data_dir(MASTER).join("parcels/p/m2"), "of m2");
        fleet.client().use_parcel(request("other", Action::Create)).await.unwrap();
        let mut minion = Impostor::link(fleet.address, "m1").await;
        let job = Submit { request_id: "p".into(), ..Submit::new("m1", "cp.collect", [""; 0]) };
        fleet.client().submit(job).await.unwrap();
        assert!(matches!(minion.receive().await, Ok(from_master::Body::Offer(_))));
        for (request, is_allowed) in [
            (request("p", Action::Write), true),
            (request("p", Action::Read), false),
            (request("p", Action::Delete), false),
            (request("q", Action::Create), false),
            (request("q", Action::Write), false),
            (request("other", Action::Write), false),
            (request("..", Action::Write), false),
            (UseParcel { offset: 1 << 40, ..request("p", Action::Write) }, false),
        ] {
            minion
                .send(from_minion::Body::Request(WorkerRequest {
                    id: 1,
                    body: Some(worker_request::Body::UseParcel(request.clone())),
                }))
                .await;
            let Ok(from_master::Body::Response(told)) = minion.receive().await else {
                panic!("no answer")
            };
            assert_eq!(
                !matches!(told.body, Some(worker_response::Body::Error(_))),
                is_allowed,
                "{request:?}"
            );
        }
    });
    let stream = |name: &str| {
        fs::read_to_string(fleet.data_dir(MASTER).join("parcels/p").join(name)).unwrap()
    };
    assert_eq!([stream("m1"), stream("m2")], ["x", "of m2"]);
}

#[test]
fn a_glob_passes_over_no_name_and_fails_where_it_cannot_look() {
    let fleet = Fleet::start(1);
    fleet.shell(r"mkdir -p logs/a/b; touch logs/1.log logs/a/b/2.log logs/a/other $(printf 'logs/caf\351.log')");
    let collect = |glob: &str| {
        fleet.brine(&["cp", "--from", "m1", text(&fleet.path(glob)), text(&fleet.path("w/back"))])
    };
    collect("w/logs/**/*.log").exits(0);
    assert_eq!(fleet.shell("LC_ALL=C ls -b back/m1"), "1.log\n2.log\ncaf\\351.log");
    fleet.shell("ln -s loop logs/loop");
    let output = collect("w/logs/*/o*").exits(1);
    assert!((output.stdout + &output.stderr).contains("logs/loop"));
}
