//! What each state of `file` does.

use serde_json::json;

use crate::sandbox::{Sandbox, TestMinion, needs};

#[test]
fn a_managed_file_gets_its_contents_from_each_kind_of_source() {
    let sandbox = Sandbox::new();
    sandbox.write("m1/srv/pillar/top.sls", "base: {'*': [p]}");
    sandbox.write("m1/srv/pillar/p.sls", "app: {key: secret}");
    sandbox.serve("plain", "{{ as it is }}");
    sandbox.serve("app/lib.jinja", "{% set port = 80 %}");
    sandbox.serve("app/conf", "{% from './lib.jinja' import port -%}\n{{ port }} {{ b }} {{ a.values() | join }} {{ extra }} {{ source }} {{ mode }}{% if true -%}\n{% endif -%}\n");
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
        sandbox.converges(&format!("file.managed: [name: $W/f, {arguments}]"));
        assert_eq!(sandbox.read("w/f"), text);
    }
    sandbox.converges("file.managed: [name: $W/a/b/copy, source: $W/f, makedirs: true, mode: 640]");
    assert_eq!(sandbox.shell("cmp f a/b/copy; stat -c %a a a/b a/b/copy"), "750\n750\n640");
    sandbox
        .refuses("file.managed: [name: $W/f, source: salt://nothing]", "salt://nothing not found");
    sandbox.refuses(
        "file.managed: [name: $W/f, contents_pillar: nothing]",
        "Pillar nothing does not exist",
    );
    sandbox.refuses("file.managed: [name: $W/x/y]", "makedirs");
    sandbox.refuses("file.managed: [name: $W/a]", "is a directory");
    sandbox.apply("a: {file.managed: [name: $W/f, contents: x, replace: false]}\nb: {file.managed: [name: $W/g, create: false]}", &[]).has_states("a clean, b clean");
}

#[test]
fn a_mode_is_octal_however_it_is_written() {
    let sandbox = Sandbox::new();
    for mode in ["644", "0644", "'0644'", "0o644"] {
        sandbox.shell("touch f; chmod 600 f");
        assert_eq!(
            sandbox.converges(&format!("file.managed: [name: $W/f, mode: {mode}]"))["changes"],
            json!({"mode": "0644"})
        );
        assert_eq!(sandbox.shell("stat -c %A f"), "-rw-r--r--");
    }
}

#[test]
fn a_change_has_a_diff_a_check_and_a_backup() {
    let sandbox = Sandbox::new();
    sandbox.shell("echo old >f");
    sandbox.refuses(
        "file.managed: [name: $W/f, contents: bad, check_cmd: grep -H new]",
        "check_cmd execution failed",
    );

    let result = sandbox.converges(
        "file.managed: [name: $W/f, contents: new, check_cmd: grep new, backup: minion]",
    );
    assert_eq!(result["changes"], json!({"diff": "--- \n+++ \n@@ -1 +1 @@\n-old\n+new\n"}));
    assert_eq!(sandbox.shell("cat ../m1/var/lib/brine/minion/file_backup$PWD/f_*"), "old");
    assert_eq!(
        sandbox.converges("file.managed: [name: $W/f, contents: key, show_changes: false]")["changes"]
            ["diff"],
        "<show_changes=False>"
    );
}

#[test]
fn a_file_is_replaced_in_one_step_and_keeps_its_owner_mode_and_attributes() {
    if !needs::root() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell("echo old >f; chown 1234:5678 f; chmod 4750 f");
    xattr::set(sandbox.path("w/f"), "user.note", b"kept").unwrap();
    let reader = std::fs::File::open(sandbox.path("w/f")).unwrap();

    sandbox.converges("file.managed: [name: $W/f, contents: new]");
    assert_eq!(std::io::read_to_string(reader).unwrap(), "old\n");
    assert_eq!(sandbox.shell("stat -c '%u:%g %a' f"), "1234:5678 4750");
    assert_eq!(xattr::get(sandbox.path("w/f"), "user.note").unwrap().unwrap(), b"kept");
    assert_eq!(
        sandbox.converges("file.managed: [name: $W/f, user: nobody, group: 0]")["changes"],
        json!({"user": "nobody", "group": "root"})
    );
    assert_eq!(sandbox.shell("stat -c %a f"), "4750");
    sandbox.refuses("file.managed: [name: $W/f, user: no-such-user]", "not available");
}

#[test]
fn only_a_link_that_root_alone_can_change_is_followed_to_roots_files() {
    if !needs::root() {
        return;
    }
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir etc home; echo x >etc/f; ln -s etc/f own; ln -s etc/f theirs; ln -s ../etc home/dir; chown -h nobody theirs home");

    sandbox.converges("file.managed: [name: $W/own, contents: y]");
    assert_eq!(sandbox.shell("test -L own; cat etc/f"), "y");
    for state in [
        "file.managed: [name: $W/theirs, contents: z]",
        "file.append: [name: $W/home/dir/f, text: z]",
        "file.absent: [name: $W/home/dir/f]",
        "file.directory: [name: $W/home/dir, mode: 777]",
        "file.copy: [name: $W/copy, source: $W/theirs]",
    ] {
        sandbox.refuses(state, "is a link that the user nobody can change");
    }
    sandbox.shell("ln -s etc alias");
    assert!(
        sandbox.apply_one("file.directory: [name: $W/alias, user: nobody]")["warnings"].is_array()
    );
    sandbox.converges(
        "file.directory: [name: $W/home, user: daemon, mode: 700, recurse: [user, mode]]",
    );
    sandbox.converges("file.managed: [name: $W/theirs, contents: z, follow_symlinks: false]");
    assert_eq!(
        sandbox.shell("stat -c '%U %a' etc etc/f; cat etc/f theirs"),
        "root 755\nroot 644\ny\nz"
    );
}

#[test]
fn folders_are_made_set_and_cleaned() {
    let sandbox = Sandbox::new();
    sandbox.refuses("file.directory: [name: $W/a/b]", "makedirs");
    sandbox.converges("file.directory: [name: $W/a/b/, makedirs: true, mode: 2750]");
    sandbox.shell("touch a/f a/b/g a/b/x.keep a/kept; mkdir a/junk; touch a/junk/j plain");
    let state = "file.directory: [name: $W/a, dir_mode: 700, file_mode: 600, recurse: [mode]";
    sandbox.converges(&format!("{state}, max_depth: 0]"));
    assert_eq!(sandbox.shell("stat -c %a a a/b a/f"), "700\n2750\n644");
    sandbox.converges(&format!("{state}, max_depth: 1]"));
    assert_eq!(sandbox.shell("stat -c %a a a/b a/f a/b/g"), "700\n700\n600\n644");

    let sls = "kept: {file.managed: [name: $W/a/kept]}\nit: {file.directory: [name: $W/a, clean: true, exclude_pat: '*.keep', require: [kept]]}";
    sandbox.apply(sls, &["test=True"]).has_states("kept clean, it differs");
    sandbox.apply(sls, &[]).has_states("kept clean, it changed");
    sandbox.apply(sls, &[]).has_states("kept clean, it clean");
    assert_eq!(sandbox.shell("find a | sort"), "a\na/b\na/b/x.keep\na/kept");
    sandbox.refuses("file.directory: [name: $W/plain]", "force");
    sandbox.converges("file.directory: [name: $W/plain, force: true]");
}

#[test]
fn files_are_linked_copied_moved_touched_and_removed() {
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir d; echo a >d/f; chmod 640 d/f; ln -s f d/l; echo b >way");
    sandbox.converges("file.symlink: [name: $W/x/link, target: ../d, makedirs: true]");
    sandbox.converges("file.symlink: [name: $W/x/link, target: $W/d]");
    sandbox.refuses("file.symlink: [name: $W/way, target: d]", "force");
    sandbox.converges("file.symlink: [name: $W/way, target: d, backupname: way.old]");
    sandbox.converges("file.copy: [name: $W/e, source: $W/d]");
    sandbox.converges("file.copy: [name: $W/e/f, source: $W/way.old, force: true, mode: 600]");
    sandbox.converges("file.rename: [name: $W/y/e, source: $W/e, makedirs: true]");
    sandbox.converges("file.touch: [name: $W/t, atime: 1000, mtime: 2000]");
    assert_eq!(
        sandbox.shell("cat x/link/f y/e/l; stat -c '%a' y/e/f; stat -c %Y t"),
        "a\nb\n600\n2000"
    );

    sandbox.converges("file.absent: [name: $W/way/]");
    sandbox.converges("file.absent: [name: $W/y]");
    let sls = "a: {file.exists: [name: $W/d/f]}\nb: {file.exists: [name: $W/y]}\nc: {file.missing: [name: $W/way]}\nd: {file.missing: [name: $W/d]}";
    for arguments in [&[][..], &["test=True"]] {
        sandbox.apply(sls, arguments).has_states("a clean, b failed, c clean, d failed");
    }
}

#[test]
fn no_path_is_removed_to_make_room_for_what_it_holds() {
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir -p usr/lib/x d; touch usr/lib/x/only d/f d/other; ln -s usr/lib lib; ln -s usr/lib/x x");
    for state in [
        "file.rename: [name: $W/usr/lib/x, source: $W/lib/x, force: true]",
        "file.copy: [name: $W/usr/lib/x, source: $W/lib/x, force: true]",
        "file.copy: [name: $W/usr/lib/x, source: $W/x, force: true]",
        "file.directory: [name: $W/d/f, backupname: $W/d, force: true]",
        "file.symlink: [name: $W/d/f, target: a, backupname: ., force: true]",
    ] {
        sandbox.refuses(state, "inside one another");
    }
    sandbox.converges("file.directory: [name: $W/d/f, backupname: '', force: true]");
    assert_eq!(sandbox.shell("ls d"), "f\nother");
    sandbox.apply("$W/d: {file.directory: [clean: true, max_depth: 0]}", &[]).because("max_depth");
}

#[test]
fn text_is_edited_in_place() {
    let sandbox = Sandbox::new();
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
        sandbox.write("w/f", before);
        sandbox.converges(&format!("{state}, name: $W/f]"));
        assert_eq!(sandbox.read("w/f"), after, "{state}");
    }
    sandbox.shell(r"printf '# caf\351\na\n' >f");
    sandbox.converges("file.replace: [name: $W/f, pattern: ^a, repl: b]");
    sandbox.shell(r"printf '# caf\351\nb\n' | cmp f; printf '# caf\351\na\n' | cmp f.bak; printf '#<\n' >open");
    sandbox.refuses(&format!("file.blockreplace: [name: $W/open, {block}]"), "Unterminated");
    sandbox.refuses("file.comment: [name: $W/f, regex: nothing]", "Pattern not found");
    sandbox.refuses("file.replace: [name: $W/none, pattern: a, repl: b]", "file not found");
}

#[test]
fn data_is_written_as_yaml_json_or_ini() {
    let sandbox = Sandbox::new();
    sandbox.converges("file.serialize: [name: $W/y, dataset: {b: [1], 80: 'no'}]");
    sandbox
        .converges("file.serialize: [name: $W/j, dataset: {b: {x: 1}, a: null}, serializer: json]");
    sandbox.converges("file.serialize: [name: $W/j, dataset: {b: {y: 2}}, formatter: json, merge_if_exists: true]");
    assert_eq!(sandbox.read("w/y"), "b:\n- 1\n80: 'no'\n");
    assert_eq!(
        sandbox.read("w/j"),
        "{\n  \"a\": null,\n  \"b\": {\n    \"x\": 1,\n    \"y\": 2\n  }\n}\n"
    );

    sandbox.serve_states("a: {file.serialize: [dataset: {80: x}]}");
    assert_eq!(
        sandbox.call(&["state.show_low_sls", "t"])["return"][0]["dataset"],
        json!({"80": "x"})
    );

    sandbox.write("w/i", "; note\n[a]\nk=1\n  more\nsame=x\n\n[b]\nold = 1\n");
    let result = sandbox.converges("ini.options_present: [name: $W/i, sections: {top: 0, a: {k: 2, same: x, new: true}, c: {z: 1}}]");
    assert_eq!(result["changes"]["a"]["k"], json!({"before": "1\nmore", "after": "2"}));
    sandbox.converges(
        "ini.options_present: [name: $W/i, sections: {b: {n: 1}}, strict: true, no_spaces: true]",
    );
    assert_eq!(
        sandbox.read("w/i"),
        "top = 0\n; note\n[a]\nk = 2\nsame=x\nnew = True\n\n[b]\nn=1\n\n[c]\nz = 1\n"
    );
}

#[test]
fn nothing_is_replaced_by_a_link_to_itself() {
    let sandbox = Sandbox::new();
    sandbox
        .shell("mkdir -p usr/lib d/sub; echo only >usr/lib/f; ln -s usr/lib lib; ln -s lib/f far");
    for arguments in [
        "name: $W/usr/lib/f, target: f",
        "name: $W/usr/lib/f, target: $W/lib/f",
        "name: $W/lib/f, target: ../../far",
        "name: $W/d, target: d/sub",
        "name: $W/lib, target: $W/far",
    ] {
        sandbox.refuses(&format!("file.symlink: [{arguments}, force: true]"), "point at itself");
    }
    sandbox.converges("file.symlink: [name: $W/d/sub, target: .., force: true]");
}

#[test]
fn a_file_that_is_renamed_to_its_hard_link_loses_its_old_name() {
    let sandbox = Sandbox::new();
    sandbox.shell("echo a >old; ln old new");
    sandbox.converges("file.rename: [name: $W/new, source: $W/old, force: true]");
    assert_eq!(sandbox.shell("ls; cat new"), "new\na");
}
