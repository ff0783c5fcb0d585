//! Where a file's contents come from: URLs with their checksums, and `salt://`.

use serde_json::json;

use crate::sandbox::{Sandbox, TestMinion, WebServer};

#[test]
fn a_url_needs_its_sum_and_an_unchanged_file_is_not_fetched_again() {
    let sandbox = Sandbox::new();
    let server = WebServer::start();
    let sum = sandbox.shell("printf data | sha256sum | cut -c-64");
    server.serve("/f", "data");
    server.serve("/SUMS", &format!("{}  other\n{sum} *f\n", "0".repeat(64)));
    let state = |name: &str, more: &str| {
        format!(
            "file.managed: [name: $W/{name}, source: ['{0}/missing', '{0}/f'], {more}]",
            server.url
        )
    };

    sandbox
        .apply(&format!("it: {{{}}}", state("a", "mode: 644")), &[])
        .because("Nothing was applied")
        .because("needs a source_hash");
    sandbox.refuses(&state("a", &format!("source_hash: {}", "a".repeat(32))), "checksum");
    sandbox.converges(&state("a", &format!("source_hash: sha256={sum}")));
    sandbox.converges(&format!(
        "file.managed: [name: $W/b, source: '{0}/f', source_hash: '{0}/SUMS']",
        server.url
    ));
    assert_eq!((sandbox.shell("cat a b"), server.requests("/f")), ("datadata".into(), 1));

    sandbox.serve("big", "data");
    sandbox.shell("rm -r ../m1/var/lib/brine/minion/cache");
    assert_eq!(
        sandbox.apply_one("file.managed: [name: $W/a, source: salt://big]")["changes"],
        json!({})
    );
    assert_eq!(sandbox.shell("find ../m1 -name big ! -path '*/srv/salt/*'"), "");
}

#[test]
fn the_certificate_of_a_source_is_checked() {
    let sandbox = Sandbox::new();
    let server = WebServer::with_unknown_certificate();
    server.serve("/f", "data");
    let state = format!("file.managed: [name: $W/f, source: '{}/f', skip_verify: True", server.url);
    sandbox.refuses(&format!("{state}]"), "certificate");
    sandbox.converges(&format!("{state}, verify_ssl: False]"));
    assert_eq!(sandbox.read("w/f"), "data");
}

#[test]
fn a_source_gets_its_own_sum_from_a_file_that_has_others_of_its_name() {
    let sandbox = Sandbox::new();
    let server = WebServer::start();
    let sums = sandbox.shell(
        "mkdir gtk net; printf one >gtk/initrd; printf two >net/initrd; printf three >'net/my initrd'
        sha256sum ./gtk/initrd './net/my initrd' ./net/initrd",
    );
    for (path, body) in [
        ("/SUMS", &*sums),
        ("/net/initrd", "two"),
        ("/latest", "two"),
        ("/net/my%20initrd", "three"),
    ] {
        server.serve(path, body);
    }
    let state = |path: &str, more: &str| {
        format!(
            "file.managed: [name: $W/f, source: '{0}/{path}', source_hash: '{0}/SUMS', {more}]",
            server.url
        )
    };
    for (path, more, contents) in [
        ("latest", "source_hash_name: ./net/initrd", "two"),
        ("net/initrd", "", "two"),
        ("net/my%20initrd", "", "three"),
        ("net/my initrd", "source_hash_name: my initrd", "three"),
    ] {
        sandbox.write("w/f", "one");
        sandbox.converges(&state(path, more));
        assert_eq!(sandbox.read("w/f"), contents);
    }
    sandbox.refuses(&state("latest", "source_hash_name: initrd"), "several sums");
    sandbox.refuses(&state("latest", "source_hash_name: arm/my initrd"), "has no sum for arm/my");
}

#[test]
fn every_entry_of_a_source_is_copied_or_named_in_a_failure() {
    let sandbox = Sandbox::new();
    // This makes `minion.d`, so that a link can lead to a folder outside the root.
    sandbox.configure("");
    let root = sandbox.file_root().display().to_string();
    for name in ["shared/lib/a", "site/|b", "site/c?saltenv=dev", "site/d?env=e #%20"] {
        sandbox.serve(name, "x");
    }
    sandbox.shell(&format!(
        "cd {root}/site; ln -s {root}/shared/lib lib; ln -s {root}/shared/lib/a a"
    ));
    let state = "file.recurse: [name: $W/site, source: salt://site, clean: true]";
    sandbox.converges(state);
    let copied = "./a\n./c?saltenv=dev\n./d?env=e #%20\n./lib/a\n./|b";
    assert_eq!(sandbox.shell("cd site; find . -type f | LC_ALL=C sort; touch stale"), copied);

    for (make, cause) in [
        ("mkfifo odd", "site/odd cannot be copied"),
        ("ln -s nothing odd", "site/odd cannot be copied"),
        ("ln -s odd odd", "site/odd cannot be copied"),
        ("ln -s .. odd", "site/odd cannot be copied"),
        ("ln -s ../../../minion odd", "site/odd: it leads out of its root"),
        ("ln -s ../../../minion.d odd", "site/odd: it leads out of its root"),
        (r"touch $(printf 'odd\351')", "site/odd\u{fffd} cannot be copied"),
        (r"mkdir $(printf 'odd\351')", "site/odd\u{fffd}: its name is not UTF-8"),
        ("mkdir -p odd/$(printf 'a/%.0s' $(seq 256))", "over 256 folders deep"),
    ] {
        sandbox.shell(&format!("cd {root}/site; rm -rf odd*; {make}"));
        sandbox.refuses(state, cause);
    }
    sandbox.shell(&format!(
        "cd {root}/site; rm -r odd; mkfifo odd; mkdir -p $(printf 'e/%.0s' $(seq 70)) ../empty"
    ));
    sandbox.serve(&format!("site/{}deep", "e/".repeat(70)), "");
    sandbox.converges(
        "file.recurse: [name: $W/site, source: salt://site, clean: true, exclude_pat: odd]",
    );
    assert_eq!(sandbox.shell("find site -name deep -o -name stale | xargs basename -a"), "deep");
    sandbox.converges("file.recurse: [name: $W/empty, source: salt://empty]");
}

#[test]
fn a_bar_marks_a_source_whose_name_has_special_characters() {
    let sandbox = Sandbox::new();
    sandbox.serve("c/?flag", "q");
    sandbox.converges("file.managed: [name: $W/f, source: 'salt://|c/?flag']");
    sandbox.converges("file.recurse: [name: $W/d, source: 'salt://|c?saltenv=base']");
    assert_eq!(sandbox.shell("cat f 'd/?flag'"), "qq");
    sandbox.refuses("file.managed: [name: $W/f, source: 'salt://|c/?other']", "c/?other not found");
}
