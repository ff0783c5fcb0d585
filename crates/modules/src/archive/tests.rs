//! `archive.extracted`, held against GNU tar and unzip.

use crate::sandbox::{Sandbox, TestMinion, needs};

fn has_archivers() -> bool {
    ["bzip2", "python3", "unzip", "xz", "zip", "zstd"].into_iter().all(needs::program)
}

fn state(archive: &str) -> String {
    format!(
        "archive.extracted: [name: $W/{archive}.brine, source: $W/{archive}, enforce_toplevel: false]"
    )
}

/// Unpacks it with the state and with `program`, and compares the two folders in every respect.
#[track_caller]
fn unpacks_like(sandbox: &Sandbox, program: &str, archive: &str) {
    // unzip exits with 1 after a warning.
    sandbox.shell(&format!(
        "umask 022; mkdir {archive}.real; cd {archive}.real; {program} ../{archive} || test $? = 1"
    ));
    sandbox.converges(&state(archive));
    let survey = |folder: &str| {
        sandbox.shell(&format!(
            "cd {archive}.{folder}; find . -mindepth 1 -printf '%p %y %m %U:%G %n %l\\n' | sort
             find . -type f -printf '%p %T@ ' -exec sha256sum {{}} ';' | sort"
        ))
    };
    assert_eq!(survey("brine"), survey("real"), "{archive}");
}

#[test]
fn an_archive_of_each_kind_is_unpacked_once() {
    if !["xz", "python3"].into_iter().all(needs::program) {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir -p app/bin; echo 1 >app/bin/run; chmod 750 app/bin/run; ln -s bin/run app/go; ln app/bin/run app/twin");
    sandbox.shell(
        "tar cf a.tar app; tar czf a.tgz ./app; tar cJf a.xz app; python3 -m zipfile -c a.zip app",
    );
    for name in ["tar", "tgz", "xz", "zip"] {
        sandbox.converges(&format!("archive.extracted: [name: $W/{name}, source: $W/a.{name}]"));
        assert_eq!(
            sandbox.shell(&format!("cd {name}/app; cat go twin; stat -c %a bin/run")),
            "1\n1\n750"
        );
    }

    let state = |sum: String| {
        format!(
            "archive.extracted: [name: $W/flat, source: $W/a.tar, options: --strip-components=1, source_hash: {sum}, source_hash_update: true]"
        )
    };
    sandbox.converges(&state(sandbox.shell("sha1sum a.tar | cut -c-40")));
    sandbox.converges(&state(
        sandbox.shell("echo 2 >app/bin/run; tar cf a.tar app; sha1sum a.tar | cut -c-40"),
    ));
    assert_eq!(sandbox.read("w/flat/go"), "2\n");
    if needs::root() {
        sandbox.shell("tar cf named.tar --owner=nobody:1234 app");
        sandbox
            .converges("archive.extracted: [name: $W/named, source: $W/named.tar, group: daemon]");
        assert_eq!(
            sandbox.shell("stat -c %U:%G named/app/bin named/app/twin | uniq"),
            "nobody:daemon"
        );
    }
    sandbox.shell("tar cf loose.tar -C app .; echo junk >junk");
    sandbox.refuses("archive.extracted: [name: $W/x, source: $W/loose.tar]", "enforce_toplevel");
    sandbox.refuses("archive.extracted: [name: $W/x, source: $W/junk]", "cannot unpack");
}

#[test]
fn no_entry_of_an_archive_leaves_its_folder() {
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir outside a b b/l; echo x >f; echo x >b/l/f; ln -s ../outside a/l");
    sandbox.shell("(cd a; tar cPf ../up.tar ../f); tar cPf absolute.tar $PWD/f; tar cf link.tar -C a l -C ../b l/f");
    let state = |name: &str| {
        format!("archive.extracted: [name: $W/in, source: $W/{name}.tar, enforce_toplevel: false]")
    };

    sandbox.refuses(&state("up"), "would leave the folder");
    sandbox.refuses(&state("link"), "would leave the folder by the link l");
    sandbox.converges(&state("absolute"));
    assert_eq!(sandbox.shell("cat in$PWD/f"), "x");
    sandbox.shell("tar cf through.tar -C b l/f; ln -s $PWD/outside in/l");
    sandbox.refuses(&state("through"), "leads out of the folder");
}

#[test]
fn what_gnu_tar_unpacks_is_unpacked_alike() {
    if !has_archivers() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell(
        r#"mkdir -p app/d app/empty; echo a >app/f; ln app/f app/twin; ln -s f app/link; mkfifo app/pipe
        echo b >"app/d/$(printf 'caf\351')"; echo c >app/d/$(printf %0200d 0); chmod 2750 app/d
        truncate -s 3M app/holes; echo middle >>app/holes; truncate -s 5M app/holes
        find app | tar czf twice.tgz -T -
        tar cf plain.tar app
        tar cSf gnu-sparse.tar app
        for v in 0.0 0.1 1.0; do tar cSf pax-$v.tar --format=pax --sparse-version=$v app; done
        tar cf labelled.tar --label=backup app
        tar cf incremental.tar --listed-incremental=snapshot app
        tar cf v7.tar --format=v7 app/f app/link
        echo x >BZh9; tar cf disguised.tar BZh9
        for program in gzip bzip2 xz zstd; do
            (head -c 2000 plain.tar | $program; tail -c +2001 plain.tar | $program) >parts.$program
        done
        xz --format=lzma <plain.tar >old.lzma
        (cat parts.gzip; head -c 999 /dev/zero) >padded.gzip
        (printf '\120\052\115\030\001\0\0\0x'; cat parts.zstd) >skippable.zstd
        mkdir -p 1/real 2/a 2/via 2/b; echo 1 >1/a; mkdir 1/c; ln -s real 1/via; ln -s real 1/b
        echo 2 >2/a/f; echo 2 >2/c; echo 2 >2/via/f; echo 2 >2/b/g
        tar cf replacing.tar -C 1 a b c real via -C ../2 a b c via/f"#,
    );
    for archive in [
        "twice.tgz",
        "gnu-sparse.tar",
        "pax-0.0.tar",
        "pax-0.1.tar",
        "pax-1.0.tar",
        "labelled.tar",
        "incremental.tar",
        "v7.tar",
        "disguised.tar",
        "parts.gzip",
        "parts.bzip2",
        "parts.xz",
        "parts.zstd",
        "padded.gzip",
        "replacing.tar",
    ] {
        unpacks_like(&sandbox, "tar xf", archive);
    }
    unpacks_like(&sandbox, "tar --lzma -xf", "old.lzma");
    unpacks_like(&sandbox, "tar --zstd -xf", "skippable.zstd");
    assert_eq!(sandbox.shell("cat twice.tgz.brine/app/f"), "a");
    let kib_on_disk = sandbox.shell("find pax-1.0.tar.brine -name holes -printf %k");
    assert!(kib_on_disk.parse::<u32>().unwrap() < 1024);
}

#[test]
fn what_unzip_unpacks_is_unpacked_alike_and_a_zip_from_windows_gets_the_umask() {
    if !has_archivers() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell(
        r#"mkdir -p app/empty; seq 999 >app/é; chmod 4751 app/é; ln -s é app/link
        zip -qry unix.zip app; zip -qry -Z bzip2 bzip2.zip app
        (echo '#!/bin/sh'; cat unix.zip) >program.zip
        python3 - <<'END'
import zipfile
def write(name, entries):
    with zipfile.ZipFile(name, "w") as archive:
        for number, (path, attributes) in enumerate(entries):
            info = zipfile.ZipInfo(path, (2020, 1, 2, 3, 4, 6))
            info.create_system, info.external_attr = 0, attributes
            archive.writestr(info, "" if attributes & 0x10 else str(number))
write("windows.zip", [("a/", 0x10), ("a/f", 0x20), ("a/locked", 0x21), ("a\\b\\c", 0x20), ("a/f", 0x20)])
write("python.zip", [("a/", 0o40777 << 16 | 0x10), ("a/f", 0o100666 << 16)])
END"#,
    );
    for archive in ["unix.zip", "bzip2.zip", "program.zip", "windows.zip"] {
        unpacks_like(&sandbox, "unzip -qo", archive);
    }
    sandbox.converges("archive.extracted: [name: $W/masked, source: $W/python.zip, umask: '027']");
    assert_eq!(sandbox.shell("stat -c %a masked/a masked/a/f"), "750\n640");
}

#[test]
fn what_gnu_tar_and_unzip_refuse_leaves_nothing_and_removes_nothing() {
    if !has_archivers() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell(
        r#"mkdir app; echo first >app/a; head -c 300000 /dev/urandom >app/b; ln app/b app/c
        tar cf whole app/a app/b app/c; zip -qr flipped.zip app/a app/b; head -c -30 flipped.zip >short.zip
        for program in gzip bzip2 xz zstd; do
            $program <whole >flipped.$program; head -c -3 flipped.$program >short.$program
        done
        (cat flipped.gzip; echo garbage) >garbage.gzip
        for file in flipped.*; do
            python3 -c 'import sys; f = open(sys.argv[1], "r+b"); f.seek(150000); b = f.read(1); f.seek(150000); f.write(bytes([b[0] ^ 1]))' $file
        done
        head -c 100000 whole >short.tar; : >empty.tar
        cp whole orphan.tar; tar --delete -f orphan.tar app/b
        mkdir -p other/app/a; touch other/app/a/f
        tar cf under-file.tar app/a -C other app/a/f
        tar cf over-folder.tar -C other app/a -C .. app/a
        tar cf long.tar app/a app/b --transform s/b$/$(printf %0300d 0)/
        mkdir -p kept/app; echo old >kept/app/a"#,
    );
    for archive in sandbox.shell("ls flipped.* short.* garbage.* *.tar | sort -u").lines() {
        let program = if archive.ends_with("zip") && !archive.ends_with("gzip") {
            "unzip -qo"
        } else {
            "tar xf"
        };
        sandbox.shell(&format!("cd $(mktemp -dp .); if {program} ../{archive}; then exit 1; fi"));
        sandbox.refuses(&state(archive), "cannot unpack");
        let replacing = format!(
            "archive.extracted: [name: $W/kept, source: $W/{archive}, clean: true, overwrite: true]"
        );
        sandbox.refuses(&replacing, "cannot unpack");
    }
}

#[test]
fn a_new_archive_on_the_host_is_noticed_and_one_that_yields_nothing_is_no_success() {
    let sandbox = Sandbox::new();
    for version in ["1", "2"] {
        sandbox.shell(&format!("mkdir -p app; echo {version} >app/v; tar cf a.tar app"));
        sandbox.converges(
            "archive.extracted: [name: $W/x, source: $W/a.tar, source_hash_update: true]",
        );
        assert_eq!(sandbox.shell("cat x/app/v"), version);
    }
    sandbox.refuses(
        "archive.extracted: [name: $W/x, source: $W/a.tar, options: --strip-components=2]",
        "has no entries that --strip-components leaves",
    );
    sandbox.shell("mkdir own; cp a.tar own");
    sandbox.refuses(
        "archive.extracted: [name: $W/own, source: $W/own/a.tar, clean_parent: true]",
        "keep it elsewhere",
    );
}
