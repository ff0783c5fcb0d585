//! The states of `file`.

use brine_integration_tests::harness::*;
use serde_json::json;

#[test]
fn a_managed_file_gets_its_contents_from_each_kind_of_source() {
    let fleet = Fleet::start(1);
    fleet.write("master/srv/pillar/top.sls", "base: {'*': [p]}");
    fleet.write("master/srv/pillar/p.sls", "app: {key: secret}");
    fleet.serve("plain", "{{ as it is }}");
    fleet.serve("app/lib.jinja", "{% set port = 80 %}");
    fleet.serve("app/conf", "{% from './lib.jinja' import port -%}\n{{ port }} {{ b }} {{ a.values() | join }} {{ extra }} {{ source }} {{ mode }}{% if true -%}\n{% endif -%}\n");
    for (arguments, text) in [
        ("contents: [one, 2]", "one\n2\n"),
        ("contents: one, contents_newline: false", "one"),
        ("contents_pillar: 'app:key'", "secret\n"),
        ("contents_grains: id", "m1\n"),
        ("source: [salt://nothing, $W/nothing, salt://plain]", "{{ as it is }}"),
        (
            "source: salt://app/conf, template: jinja, defaults: {a: {b: 1, c: 2}, b: 1}, context: {a: {c: 3}}, extra: 4, mode: 600",
            "80 1 3 4 salt://app/conf 0600\n",
        ),
    ] {
        fleet.converges(&format!("file.managed: [name: $W/f, {arguments}]"));
        assert_eq!(fleet.read("w/f"), text);
    }
    fleet.converges("file.managed: [name: $W/a/b/copy, source: $W/f, makedirs: true, mode: 640]");
    assert_eq!(fleet.shell("cmp f a/b/copy; stat -c %a a a/b a/b/copy"), "750\n750\n640");
    fleet.refuses("file.managed: [name: $W/f, source: salt://nothing]", "salt://nothing not found");
    fleet.refuses(
        "file.managed: [name: $W/f, contents_pillar: nothing]",
        "Pillar nothing does not exist",
    );
    fleet.refuses("file.managed: [name: $W/x/y]", "makedirs");
    fleet.refuses("file.managed: [name: $W/a]", "is a directory");
    fleet.apply("a: {file.managed: [name: $W/f, contents: x, replace: false]}\nb: {file.managed: [name: $W/g, create: false]}", &[]).has_states("a clean, b clean");
}

#[test]
fn a_mode_is_octal_however_it_is_written() {
    let fleet = Fleet::start(1);
    for mode in ["644", "0644", "'0644'", "0o644"] {
        fleet.shell("touch f; chmod 600 f");
        assert_eq!(
            fleet.converges(&format!("file.managed: [name: $W/f, mode: {mode}]"))["changes"],
            json!({"mode": "0644"})
        );
        assert_eq!(fleet.shell("stat -c %A f"), "-rw-r--r--");
    }
}

#[test]
fn a_change_has_a_diff_a_check_and_a_backup() {
    let fleet = Fleet::start(1);
    fleet.shell("echo old >f");
    fleet.refuses(
        "file.managed: [name: $W/f, contents: bad, check_cmd: grep -H new]",
        "check_cmd execution failed",
    );

    let result = fleet.converges(
        "file.managed: [name: $W/f, contents: new, check_cmd: grep new, backup: minion]",
    );
    assert_eq!(result["changes"], json!({"diff": "--- \n+++ \n@@ -1 +1 @@\n-old\n+new\n"}));
    assert_eq!(fleet.shell("cat ../m1/var/lib/brine/minion/file_backup$PWD/f_*"), "old");
    assert_eq!(
        fleet.converges("file.managed: [name: $W/f, contents: key, show_changes: false]")["changes"]
            ["diff"],
        "<show_changes=False>"
    );
}

#[test]
fn a_file_is_replaced_in_one_step_and_keeps_its_owner_mode_and_attributes() {
    if !needs::root() {
        return;
    }
    let fleet = Fleet::start(1);
    fleet.shell("echo old >f; chown 1234:5678 f; chmod 4750 f");
    xattr::set(fleet.path("w/f"), "user.note", b"kept").unwrap();
    let reader = std::fs::File::open(fleet.path("w/f")).unwrap();

    fleet.converges("file.managed: [name: $W/f, contents: new]");
    assert_eq!(std::io::read_to_string(reader).unwrap(), "old\n");
    assert_eq!(fleet.shell("stat -c '%u:%g %a' f"), "1234:5678 4750");
    assert_eq!(xattr::get(fleet.path("w/f"), "user.note").unwrap().unwrap(), b"kept");
    assert_eq!(
        fleet.converges("file.managed: [name: $W/f, user: nobody, group: 0]")["changes"],
        json!({"user": "nobody", "group": "root"})
    );
    assert_eq!(fleet.shell("stat -c %a f"), "4750");
    fleet.refuses("file.managed: [name: $W/f, user: no-such-user]", "not available");
}

#[test]
fn only_a_link_that_root_alone_can_change_is_followed_to_roots_files() {
    if !needs::root() {
        return;
    }
    let fleet = Fleet::start(1);
    fleet.shell("mkdir etc home; echo x >etc/f; ln -s etc/f own; ln -s etc/f theirs; ln -s ../etc home/dir; chown -h nobody theirs home");

    fleet.converges("file.managed: [name: $W/own, contents: y]");
    assert_eq!(fleet.shell("test -L own; cat etc/f"), "y");
    for state in [
        "file.managed: [name: $W/theirs, contents: z]",
        "file.append: [name: $W/home/dir/f, text: z]",
        "file.absent: [name: $W/home/dir/f]",
        "file.directory: [name: $W/home/dir, mode: 777]",
        "file.copy: [name: $W/copy, source: $W/theirs]",
    ] {
        fleet.refuses(state, "is a link that the user nobody can change");
    }
    fleet.shell("ln -s etc alias");
    assert!(
        fleet.apply_one("file.directory: [name: $W/alias, user: nobody]")["warnings"].is_array()
    );
    fleet.converges(
        "file.directory: [name: $W/home, user: daemon, mode: 700, recurse: [user, mode]]",
    );
    fleet.converges("file.managed: [name: $W/theirs, contents: z, follow_symlinks: false]");
    assert_eq!(
        fleet.shell("stat -c '%U %a' etc etc/f; cat etc/f theirs"),
        "root 755\nroot 644\ny\nz"
    );
}

#[test]
fn a_url_needs_its_sum_and_an_unchanged_file_is_not_fetched_again() {
    let (fleet, server) = (Fleet::start(1), WebServer::start());
    let sum = fleet.shell("printf data | sha256sum | cut -c-64");
    server.serve("/f", "data");
    server.serve("/SUMS", &format!("{}  other\n{sum} *f\n", "0".repeat(64)));
    let state = |name: &str, more: &str| {
        format!(
            "file.managed: [name: $W/{name}, source: ['{0}/missing', '{0}/f'], {more}]",
            server.url
        )
    };

    fleet
        .apply(&format!("it: {{{}}}", state("a", "mode: 644")), &[])
        .because("Nothing was applied")
        .because("needs a source_hash");
    fleet.refuses(&state("a", &format!("source_hash: {}", "a".repeat(32))), "checksum");
    fleet.converges(&state("a", &format!("source_hash: sha256={sum}")));
    fleet.converges(&format!(
        "file.managed: [name: $W/b, source: '{0}/f', source_hash: '{0}/SUMS']",
        server.url
    ));
    assert_eq!((fleet.shell("cat a b"), server.requests("/f")), ("datadata".into(), 1));

    fleet.serve("big", "data");
    fleet.shell("rm -r ../m1/var/lib/brine/minion/cache");
    assert_eq!(
        fleet.apply_one("file.managed: [name: $W/a, source: salt://big]")["changes"],
        json!({})
    );
    assert_eq!(fleet.shell("find ../m1 -name big"), "");
}

#[test]
fn folders_are_made_set_and_cleaned() {
    let fleet = Fleet::start(1);
    fleet.refuses("file.directory: [name: $W/a/b]", "makedirs");
    fleet.converges("file.directory: [name: $W/a/b/, makedirs: true, mode: 2750]");
    fleet.shell("touch a/f a/b/g a/b/x.keep a/kept; mkdir a/junk; touch a/junk/j plain");
    let state = "file.directory: [name: $W/a, dir_mode: 700, file_mode: 600, recurse: [mode]";
    fleet.converges(&format!("{state}, max_depth: 0]"));
    assert_eq!(fleet.shell("stat -c %a a a/b a/f"), "700\n2750\n644");
    fleet.converges(&format!("{state}, max_depth: 1]"));
    assert_eq!(fleet.shell("stat -c %a a a/b a/f a/b/g"), "700\n700\n600\n644");

    let sls = "kept: {file.managed: [name: $W/a/kept]}\nit: {file.directory: [name: $W/a, clean: true, exclude_pat: '*.keep', require: [kept]]}";
    fleet.apply(sls, &["test=True"]).has_states("kept clean, it differs");
    fleet.apply(sls, &[]).has_states("kept clean, it changed");
    fleet.apply(sls, &[]).has_states("kept clean, it clean");
    assert_eq!(fleet.shell("find a | sort"), "a\na/b\na/b/x.keep\na/kept");
    fleet.refuses("file.directory: [name: $W/plain]", "force");
    fleet.converges("file.directory: [name: $W/plain, force: true]");
}

#[test]
fn a_folder_is_filled_from_the_master() {
    let fleet = Fleet::start(1);
    for name in ["site/index", "site/css/a", "site/skip.tmp", "site-other/no"] {
        fleet.serve(name, "{{ grains.id }}\n");
    }
    fleet.shell("mkdir -p www/old; touch www/old/x www/own.tmp");

    fleet.converges("file.recurse: [name: $W/www, source: [salt://nothing, salt://site], template: jinja, clean: true, exclude_pat: '*.tmp', file_mode: 640, dir_mode: 750]");
    assert_eq!(
        fleet.shell("find www -printf '%p %m\\n' | sort; cat www/css/a"),
        "www 750\nwww/css 750\nwww/css/a 640\nwww/index 640\nwww/own.tmp 644\nm1"
    );
    fleet.converges(
        "file.recurse: [name: $W/raw/top, source: salt://site/, maxdepth: 0, include_pat: E@^ind]",
    );
    assert_eq!(fleet.shell("ls raw/top"), "index");
    fleet.serve("tools/run", "#!/bin/sh {{ 1 }}");
    fleet.serve("tools/picture", "\0{{");
    fleet.converges(
        "file.recurse: [name: $W/tools, source: salt://tools, file_mode: keep, template: jinja]",
    );
    fleet.converges("file.managed: [name: $W/run, source: salt://tools/run, mode: keep]");
    assert_eq!(fleet.shell("stat -c '%a %s' tools/* run"), "644 3\n755 11\n755 17");
    fleet.refuses("file.recurse: [name: $W/www, source: salt://sight, clean: true]", "no folder");
}

#[test]
fn files_are_linked_copied_moved_touched_and_removed() {
    let fleet = Fleet::start(1);
    fleet.shell("mkdir d; echo a >d/f; chmod 640 d/f; ln -s f d/l; echo b >way");
    fleet.converges("file.symlink: [name: $W/x/link, target: ../d, makedirs: true]");
    fleet.converges("file.symlink: [name: $W/x/link, target: $W/d]");
    fleet.refuses("file.symlink: [name: $W/way, target: d]", "force");
    fleet.converges("file.symlink: [name: $W/way, target: d, backupname: way.old]");
    fleet.converges("file.copy: [name: $W/e, source: $W/d]");
    fleet.converges("file.copy: [name: $W/e/f, source: $W/way.old, force: true, mode: 600]");
    fleet.converges("file.rename: [name: $W/y/e, source: $W/e, makedirs: true]");
    fleet.converges("file.touch: [name: $W/t, atime: 1000, mtime: 2000]");
    assert_eq!(
        fleet.shell("cat x/link/f y/e/l; stat -c '%a' y/e/f; stat -c %Y t"),
        "a\nb\n600\n2000"
    );

    fleet.converges("file.absent: [name: $W/way/]");
    fleet.converges("file.absent: [name: $W/y]");
    let sls = "a: {file.exists: [name: $W/d/f]}\nb: {file.exists: [name: $W/y]}\nc: {file.missing: [name: $W/way]}\nd: {file.missing: [name: $W/d]}";
    for arguments in [&[][..], &["test=True"]] {
        fleet.apply(sls, arguments).has_states("a clean, b failed, c clean, d failed");
    }
}

#[test]
fn no_path_is_removed_to_make_room_for_what_it_holds() {
    let fleet = Fleet::start(1);
    fleet.shell("mkdir -p usr/lib/x d; touch usr/lib/x/only d/f d/other; ln -s usr/lib lib; ln -s usr/lib/x x");
    for state in [
        "file.rename: [name: $W/usr/lib/x, source: $W/lib/x, force: true]",
        "file.copy: [name: $W/usr/lib/x, source: $W/lib/x, force: true]",
        "file.copy: [name: $W/usr/lib/x, source: $W/x, force: true]",
        "file.directory: [name: $W/d/f, backupname: $W/d, force: true]",
        "file.symlink: [name: $W/d/f, target: a, backupname: ., force: true]",
    ] {
        fleet.refuses(state, "inside one another");
    }
    fleet.converges("file.directory: [name: $W/d/f, backupname: '', force: true]");
    assert_eq!(fleet.shell("ls d"), "f\nother");
    fleet.apply("$W/d: {file.directory: [clean: true, max_depth: 0]}", &[]).because("max_depth");
}

#[test]
fn text_is_edited_in_place() {
    let fleet = Fleet::start(1);
    let block = "marker_start: '#<', marker_end: '#>'";
    for (before, state, after) in [
        (
            "a=1\nb=2\n",
            r"file.replace: [pattern: '^(?P<k>A)=\d$', repl: '\g<k>=new', flags: [IGNORECASE, MULTILINE]",
            "a=new\nb=2\n",
        ),
        (
            "a=1",
            "file.replace: [pattern: '^b=.*', repl: b=2, append_if_not_found: true",
            "a=1\nb=2\n",
        ),
        (
            "a=1\n",
            "file.replace: [pattern: ^x, repl: y, prepend_if_not_found: true, not_found_content: z",
            "z\na=1\n",
        ),
        ("a  b\nab", "file.append: [text: [a b, b, \"c\\nd\"]", "a  b\nab\nb\nc\nd\n"),
        (
            "a\n",
            &format!("file.blockreplace: [{block}, content: x, append_if_not_found: true"),
            "a\n#<\nx\n#>\n",
        ),
        (
            "a\r\n#<\r\nold\r\n#>\r\nz",
            &format!("file.blockreplace: [{block}, content: \"x\\ny\\n\""),
            "a\r\n#<\r\nx\r\ny\r\n#>\r\nz",
        ),
        (
            "a\nz\n",
            &format!("file.blockreplace: [{block}, content: x, insert_before_match: ^z"),
            "a\n#<\nx\n#>\nz\n",
        ),
        ("on a\n  on b\n#on c\noff\n", "file.comment: [regex: ^on", "#on a\n  on b\n#on c\noff\n"),
        (
            ";on a\n;; on is a word\n",
            "file.uncomment: [regex: ^on, char: ;",
            "on a\n;; on is a word\n",
        ),
        ("  a\nz\n", "file.line: [mode: ensure, content: b, after: a", "  a\n  b\nz\n"),
        ("a\nold\nz\n", "file.line: [mode: ensure, content: b, after: ^a, before: ^z", "a\nb\nz\n"),
        ("a\nz", "file.line: [mode: insert, content: b, location: end", "a\nz\nb\n"),
        ("a\nz\n", "file.line: [mode: insert, content: b, before: z", "a\nb\nz\n"),
        (" k=1\n", "file.line: [mode: replace, content: k=2, match: k=", " k=2\n"),
        ("ab c\n", "file.append: [text: a bc", "ab c\na bc\n"),
        ("a\n", "file.line: [mode: insert, content: \"b\\nc\", after: a", "a\nb\nc\n"),
        (
            "keep\nx || true\nx || truer\n",
            "file.line: [mode: delete, content: x || true",
            "keep\nx || truer\n",
        ),
        ("x1\na\nx2\n", "file.line: [mode: delete, match: ^x", "a\n"),
    ] {
        fleet.write("w/f", before);
        fleet.converges(&format!("{state}, name: $W/f]"));
        assert_eq!(fleet.read("w/f"), after, "{state}");
    }
    fleet.shell(r"printf '# caf\351\na\n' >f");
    fleet.converges("file.replace: [name: $W/f, pattern: ^a, repl: b]");
    fleet.shell(r"printf '# caf\351\nb\n' | cmp f; printf '# caf\351\na\n' | cmp f.bak; printf '#<\n' >open");
    fleet.refuses(&format!("file.blockreplace: [name: $W/open, {block}]"), "Unterminated");
    fleet.refuses("file.comment: [name: $W/f, regex: nothing]", "Pattern not found");
    fleet.refuses("file.replace: [name: $W/none, pattern: a, repl: b]", "file not found");
}

#[test]
fn data_is_written_as_yaml_json_or_ini() {
    let fleet = Fleet::start(1);
    fleet.converges("file.serialize: [name: $W/y, dataset: {b: [1], 80: 'no'}]");
    fleet
        .converges("file.serialize: [name: $W/j, dataset: {b: {x: 1}, a: null}, serializer: json]");
    fleet.converges("file.serialize: [name: $W/j, dataset: {b: {y: 2}}, formatter: json, merge_if_exists: true]");
    assert_eq!(fleet.read("w/y"), "b:\n- 1\n80: 'no'\n");
    assert_eq!(
        fleet.read("w/j"),
        "{\n  \"a\": null,\n  \"b\": {\n    \"x\": 1,\n    \"y\": 2\n  }\n}\n"
    );

    fleet.serve_states("a: {file.serialize: [dataset: {80: x}]}");
    assert_eq!(
        fleet.call(&["m1", "state.show_low_sls", "t"])["return"][0]["dataset"],
        json!({"80": "x"})
    );

    fleet.write("w/i", "; note\n[a]\nk=1\n  more\nsame=x\n\n[b]\nold = 1\n");
    let result = fleet.converges("ini.options_present: [name: $W/i, sections: {top: 0, a: {k: 2, same: x, new: true}, c: {z: 1}}]");
    assert_eq!(result["changes"]["a"]["k"], json!({"before": "1\nmore", "after": "2"}));
    fleet.converges(
        "ini.options_present: [name: $W/i, sections: {b: {n: 1}}, strict: true, no_spaces: true]",
    );
    assert_eq!(
        fleet.read("w/i"),
        "top = 0\n; note\n[a]\nk = 2\nsame=x\nnew = True\n\n[b]\nn=1\n\n[c]\nz = 1\n"
    );
}

#[test]
fn names_are_given_to_addresses_and_taken_from_them() {
    let fleet = Fleet::start(1);
    fleet.configure_minion(
        "m1",
        &format!(
            "hosts.file: {}",
            fleet.write("w/hosts", "# own\n::1   one   two\n192.0.2.1 db\n")
        ),
    );
    fleet.converges("host.present: [name: db, ip: [192.0.2.2, 192.0.2.3], clean: true]");
    fleet.converges("host.present: [name: web, ip: 192.0.2.2, comment: ours]");
    fleet.converges("host.absent: [name: db, ip: 192.0.2.2]");
    fleet.converges("host.only: [name: 192.0.2.3, hostnames: [a, b]]");
    assert_eq!(
        fleet.read("w/hosts"),
        "# own\n::1   one   two\n192.0.2.2\t\tweb\t\t# ours\n192.0.2.3\t\ta b\n"
    );

    fleet.write("w/hosts", "2001:DB8:0::1 DB web\n");
    let db = "[name: db, ip: '2001:db8::1']";
    fleet.apply(&format!("it: {{host.present: {db}}}"), &[]).has_states("it clean");
    fleet.converges(&format!("host.absent: {db}"));
    assert_eq!(fleet.read("w/hosts"), "2001:DB8:0::1 web\n");
}

#[test]
fn a_source_is_what_the_master_has_once_the_states_before_it_are_done() {
    let fleet = Fleet::start(1);
    let (large, root) = ("x".repeat(300_000), fleet.file_root().display().to_string());
    for (name, text) in [("first", "1"), ("changed", "old"), ("large", &large)] {
        fleet.serve(name, text);
    }
    let managed = |name: &str| {
        format!("{name}: {{file.managed: [name: $W/{name}, source: 'salt://{name}']}}\n")
    };
    let [first, changed, large_one, added] = ["first", "changed", "large", "added"].map(managed);
    fleet.apply(&format!("{first}{large_one}{changed}"), &[]).is("succeeded", true);

    let edit = format!("edit: {{cmd.run: [name: 'cd {root}; printf new | tee changed >added']}}\n");
    // A comment makes the SLS itself longer than one piece.
    let run = fleet.apply(&format!("# {large}\n{first}{large_one}{edit}{changed}{added}"), &[]);
    run.has_states("first clean, large clean, edit changed, changed changed, added changed");
    assert_eq!(fleet.shell("cat changed added; wc -c <large"), "newnew300000");
}

#[test]
fn the_certificate_of_a_source_is_checked() {
    let (fleet, server) = (Fleet::start(1), WebServer::with_unknown_certificate());
    server.serve("/f", "data");
    let state = format!("file.managed: [name: $W/f, source: '{}/f', skip_verify: True", server.url);
    fleet.refuses(&format!("{state}]"), "certificate");
    fleet.converges(&format!("{state}, verify_ssl: False]"));
    assert_eq!(fleet.read("w/f"), "data");
}

#[test]
fn a_large_source_goes_past_the_cache_unless_it_must_be_read_twice() {
    let fleet = Fleet::start(1);
    let (cache, state) =
        (fleet.data_dir("m1").join("cache"), "file.managed: [name: $W/f, source: salt://f");
    let cached = || fleet.shell(&format!("find {} -size +8M 2>/dev/null | wc -l", cache.display()));
    for (version, diff) in [("1", "New file"), ("2", "Replace large file")] {
        let text = version.repeat(9 << 20);
        fleet.serve("f", &text);
        assert_eq!(fleet.converges(&format!("{state}]"))["changes"]["diff"], diff);
        assert!(fleet.read("w/f") == text);
        assert_eq!(cached(), "0");
    }
    fleet.serve("f", &"3".repeat(9 << 20));
    fleet.refuses(&format!("{state}, check_cmd: grep -q 2]"), "check_cmd");
    fleet.converges(&format!("{state}, check_cmd: grep -q 3]"));
    assert_eq!(cached(), "1");
}
