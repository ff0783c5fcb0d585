//! `archive.extracted` on a full disk, and under limits on its process.

use brine_integration_tests::harness::*;

#[test]
fn an_archive_that_fills_the_disk_leaves_none_of_its_files() {
    if !needs::root() {
        return;
    }
    let mut fleet = Fleet::start(0);
    fleet.shell(
        "mkdir app small; echo a >app/a; head -c 2M /dev/zero >app/b; tar czf a.tgz app/a app/b",
    );
    let mounts = Mounts::new(&fleet, "mount -t tmpfs -o size=1m small $DIR/w/small");
    fleet.configure_minion("m1", "");
    mounts.start_service(&mut fleet, "m1");
    fleet.wait_until_up(1);
    let result = fleet.apply_one("archive.extracted: [name: $W/small, source: $W/a.tgz]");
    assert!(result["comment"].as_str().unwrap().contains("No space left"), "{result}");
    assert_eq!(std::fs::read_dir(mounts.path(&fleet.path("w/small"))).unwrap().count(), 0);
}

#[test]
fn a_small_archive_of_many_zeros_is_streamed_and_one_past_a_bound_is_refused() {
    if !["python3", "xz", "zstd"].into_iter().all(needs::program) {
        return;
    }
    let fleet = Fleet::new("");
    fleet.configure_minion("m1", "");
    fleet.shell(
        r#"mkdir app; truncate -s 600M app/zeros; tar c app | zstd -1 >zeros.zst
        truncate -s 129G app/zeros; tar c app | head -c 1M | zstd >huge.zst
        echo x | xz --lzma2=dict=1MiB >window.xz
        python3 - <<'END'
import tarfile, zlib
with tarfile.open("name.tgz", "w:gz", format=tarfile.GNU_FORMAT) as archive:
    archive.addfile(tarfile.TarInfo("x" * (17 << 20)))
# The block's header is made to ask for a window of 1 GiB.
data = bytearray(open("window.xz", "rb").read())
end = 12 + 4 * data[12]
data[data.index(b"\x21\x01", 14) + 2] = 36
data[end:end + 4] = zlib.crc32(data[12:end]).to_bytes(4, "little")
open("window.xz", "wb").write(data)
END"#,
    );
    let dry_run = |archive: &str| {
        let mut capped = std::process::Command::new("prlimit");
        capped.args(["--fsize=10000000", "--data=300000000"]).arg(binary());
        capped.args(["call", "--local", "-c"]).arg(fleet.path("m1"));
        capped.args(["state.single", "archive.extracted"]).arg(fleet.path("w/out"));
        capped.arg(format!("source={}", fleet.path("w").join(archive).display())).arg("test=True");
        Background::start(&mut capped).finish().stdout
    };
    for (archive, comment) in [
        ("zeros.zst", "would be extracted"),
        ("huge.zst", "it unpacks to over 128 GiB"),
        ("name.tgz", "over 16 MiB of headers"),
        ("window.xz", "mem"),
    ] {
        let output = dry_run(archive);
        assert!(output.contains(comment), "{archive}: {output}");
    }
    assert!(!fleet.path("w/out").exists());
}

#[test]
fn an_archive_that_was_not_unpacked_to_its_end_is_unpacked_again() {
    if !needs::root() {
        return;
    }
    let mut fleet = Fleet::start(0);
    fleet.shell(
        "mkdir app small; echo new >app/a; head -c 600K /dev/zero >app/b; tar czf a.tgz app",
    );
    let mounts = Mounts::new(
        &fleet,
        "cd $DIR/w; mount -t tmpfs -o size=1m small small; mkdir small/app
        touch small/app/a small/app/b; head -c 600K /dev/zero >small/big",
    );
    fleet.configure_minion("m1", "");
    mounts.start_service(&mut fleet, "m1");
    fleet.wait_until_up(1);
    let state =
        |more| format!("it: {{archive.extracted: [name: $W/small, source: $W/a.tgz, {more}]}}");
    fleet.apply(&state("overwrite: true"), &[]).has_states("it failed");

    let small = mounts.path(&fleet.path("w/small"));
    std::fs::remove_file(small.join("big")).unwrap();
    for outcome in ["it changed", "it clean"] {
        fleet.apply(&state("if_missing: $W/small/app/a"), &[]).has_states(outcome);
    }
    assert_eq!(small.join("app/b").metadata().unwrap().len(), 600 << 10);
}
