//! An edit changes only what it was asked to. `edit_property.rs` tries that with random files.

use crate::sandbox::{Sandbox, TestMinion, needs};

const ACL: &str = "system.posix_acl_access";

/// In the kernel's form: the owner may write, and the group and this user may read.
fn acl_for(uid: u32) -> Vec<u8> {
    let entries = [(1u16, 6u16, !0), (2, 4, uid), (4, 4, !0), (16, 4, !0), (32, 0, !0)];
    let mut bytes = 2u32.to_le_bytes().to_vec();
    for (tag, rights, id) in entries {
        bytes.extend([&tag.to_le_bytes()[..], &rights.to_le_bytes(), &id.to_le_bytes()].concat());
    }
    bytes
}

#[track_caller]
fn edits(sandbox: &Sandbox, before: &str, state: &str, after: &str) {
    sandbox.write("w/f", before);
    let state = format!("{state}, name: $W/f]");
    let run = sandbox.apply(&format!("first: {{{state}}}\nsecond: {{{state}}}"), &[]);
    assert_eq!(sandbox.read("w/f"), after, "{state}: {run:?}");
    run.has_states("first changed, second clean");
}

#[test]
fn a_marker_matches_its_own_block_only_and_the_rest_of_its_line_stays() {
    let sandbox = Sandbox::new();
    let state = "file.blockreplace: [marker_start: BEGIN app, marker_end: END app, content: new";
    for own in [
        "# BEGIN app\nold\n# END app\nkey=1\n",
        "<a>\n  <!-- BEGIN app -->\nold\n  <!--END app-->\n</a>",
        "# BEGIN app do not edit\nold\n# END app\n",
        "# BEGIN app2\na\n# END app2\n# BEGIN app\nold\n# END app\n",
        "# BEGIN app db\na\n# END\n# BEGIN app\nold\n# END app\n# BEGIN app\nold\n# END app\n",
    ] {
        edits(&sandbox, own, state, &own.replace("old", "new"));
    }
    for name in ["app2", "app-db", "app_db", "app.db", "app db", "app db replica", "app (db)"] {
        let others = format!("# BEGIN {name}\nkept\n# END {name}\n");
        let appending = format!("{state}, append_if_not_found: true");
        edits(&sandbox, &others, &appending, &format!("{others}BEGIN app\nnew\nEND app\n"));
    }
    let joined = "# BEGIN app\nnew# END app\n";
    edits(
        &sandbox,
        "# BEGIN app\nold# END app\n",
        &format!("{state}, append_newline: false"),
        joined,
    );
    edits(&sandbox, "BEGIN app\nnew END app\n", state, "BEGIN app\nnew\nnew END app\n");

    for next in ["app", "app db"] {
        sandbox.write("w/f", &format!("# BEGIN app\nkept\n# BEGIN {next}\nold\n# END {next}\n"));
        sandbox.refuses(&format!("{state}, name: $W/f]"), "Unterminated");
    }
    sandbox.write("w/f", "# BEGIN app\n# END app\n");
    sandbox.refuses(&format!("{state} END app, name: $W/f]"), "holds a marker");
}

#[test]
fn a_block_with_a_longer_name_stays_and_is_named_in_a_warning() {
    let sandbox = Sandbox::new();
    for (other, end) in [
        ("# BEGIN app 42\nkept\n# END app 42", "# END app"),
        ("# BEGIN app db (ours)\nkept\n# END app db", "# END app"),
        ("# BEGIN app db\nkept\n# END", "# END app"),
        ("# BEGIN app db\nkept\n# END", "# END"),
    ] {
        sandbox.write("w/f", &format!("top\n{other}\n"));
        let state = format!(
            "file.blockreplace: [name: $W/f, marker_start: '# BEGIN app', marker_end: '{end}', content: new"
        );
        sandbox.refuses(&format!("{state}]"), "Line 2 of");
        let result = sandbox.converges(&format!("{state}, append_if_not_found: true]"));
        assert!(result["warnings"].to_string().contains("Line 2 of"), "{result}");
        assert_eq!(sandbox.read("w/f"), format!("top\n{other}\n# BEGIN app\nnew\n{end}\n"));
    }
    sandbox.write("w/f", "BEGIN app\nkept\nBEGIN app db\nkept\nEND\n");
    sandbox.refuses(
        "file.blockreplace: [name: $W/f, marker_start: BEGIN app, marker_end: END]",
        "Unterminated",
    );
}

#[test]
fn an_indented_option_is_no_part_of_the_value_before_it() {
    let sandbox = Sandbox::new();
    for (before, options, after) in [
        ("k=1\n\tother = 5\n", "k: 2", "k = 2\n\tother = 5\n"),
        ("k=1\n\tother = 5\n", "other: 6", "k=1\n\tother = 6\n"),
        ("k=\n  a==1\n  b\n", "new: 1", "k=\n  a==1\n  b\nnew = 1\n"),
        ("k=1\n  http://a/?b=c\n", "k: 2", "k = 2\n"),
        ("k=1\n  a=1\n", r#"k: "1\na=2""#, "k = 1\n    a=2\n"),
    ] {
        edits(&sandbox, before, &format!("ini.options_present: [sections: {{{options}}}"), after);
    }
}

#[test]
fn an_ini_option_is_found_however_it_is_written_and_its_comment_stays() {
    let sandbox = Sandbox::new();
    for (before, arguments, after) in [
        ("[s]\nflag\n", "sections: {s: {flag: 1}}", "[s]\nflag = 1\n"),
        ("[s]\nk=1\nflag\n", "sections: {s: {k: 1}}, strict: true", "[s]\nk=1\n"),
        ("k=a\n\n  b\n# c\n  d\nj=1\n", "sections: {k: 2}", "# c\nk = 2\nj=1\n"),
        ("[s]\nk=1 ; why\n", "sections: {s: {k: 2}}", "[s]\n; why\nk = 2\n"),
        ("[mysqld]\nk=1 # why\n", "sections: {mysqld: {k: 2}}", "[mysqld]\nk = 2 # why\n"),
        ("Port\t22\n", "sections: {Port: 23}, separator: ' '", "Port 23\n"),
    ] {
        edits(&sandbox, before, &format!("ini.options_present: [{arguments}"), after);
    }
}

#[test]
fn lines_that_ask_for_the_same_place_are_added_once() {
    let sandbox = Sandbox::new();
    for (place, after) in [
        ("mode: insert, location: end", "top\nend\na\nb\n"),
        ("mode: insert, location: start", "b\na\ntop\nend\n"),
        ("mode: ensure, after: top", "top\nb\na\nend\n"),
        ("mode: ensure, before: end", "top\na\nb\nend\n"),
    ] {
        sandbox.write("w/f", "top\nend\n");
        let state =
            |line| format!("{line}: {{file.line: [name: $W/f, content: {line}, {place}]}}\n");
        let sls = state("a") + &state("b");
        sandbox.apply(&sls, &[]).has_states("a changed, b changed");
        sandbox.apply(&sls, &[]).has_states("a clean, b clean");
        assert_eq!(sandbox.read("w/f"), after);
    }
    let state = "file.line: [mode: ensure, content: k=1, after: two";
    edits(&sandbox, "one\nk=1\ntwo\n", state, "one\nk=1\ntwo\nk=1\n");
}

#[test]
fn a_group_that_has_no_text_is_never_written() {
    let sandbox = Sandbox::new();
    sandbox.write("w/f", "a\n");
    for group in [r"\2", r"\g<none>"] {
        let sls = format!("it: {{file.replace: [name: $W/none, pattern: (b), repl: '{group}']}}");
        sandbox.apply(&sls, &[]).because("the pattern has no group");
    }
    sandbox.refuses(
        r"file.replace: [name: $W/f, pattern: (b), repl: '\1=2', append_if_not_found: true]",
        "not_found_content",
    );
}

#[test]
fn a_merge_writes_the_other_values_back_as_they_are_spelled() {
    let sandbox = Sandbox::new();
    let state = "file.serialize: [dataset: {z: 1}, merge_if_exists: true";
    let own = "a: 0644\nb:\n- -010\n- yes\n- .inf\nc: 1.10\nd: 2024-01-01 10:00:00\ne: -123456789012345678901234\n";
    edits(&sandbox, own, state, &format!("{own}z: 1\n"));

    sandbox.write("w/f", "a: 1\non: push\n");
    sandbox.refuses(&format!("{state}, name: $W/f]"), "In line 2, the key on would become true");
    sandbox.write("w/f", "{\n\t\"id\": -123456789012345678901234\n}");
    sandbox.refuses(&format!("{state}, name: $W/f, serializer: json]"), "would lose digits");
}

#[test]
fn a_link_is_not_renamed_over_what_it_leads_to() {
    let sandbox = Sandbox::new();
    sandbox.shell("mkdir d; echo real >d/f; ln -s d/f link; ln -s link far; ln -s d/f twin");
    for (name, source) in [("d/f", "link"), ("d/f", "far"), ("d", "link"), ("link", "far")] {
        let state = format!("file.rename: [name: $W/{name}, source: $W/{source}, force: true]");
        sandbox.refuses(&state, "is a link");
    }
    sandbox.converges("file.rename: [name: $W/link, source: $W/twin, force: true]");
    assert_eq!(sandbox.shell("cat far"), "real");
}

#[test]
fn a_pattern_that_names_a_line_ending_or_a_byte_order_mark_can_change_it() {
    let sandbox = Sandbox::new();
    for (before, arguments, after) in [
        ("a\r\nb\r\n", r"pattern: '\r$', repl: ''", "a\nb\n"),
        ("a\r\nb\r\n", r"pattern: '\x0d\n', repl: '\n'", "a\nb\n"),
        ("a \r\nb\r\n", r"pattern: '[ \r]+$', repl: ''", "a\nb\n"),
        ("a\nb\r\n", r"pattern: '\n', repl: '\r\n'", "a\r\nb\r\n"),
        ("\u{feff}a\n", r"pattern: '^\ufeff', repl: ''", "a\n"),
        ("a\r\nb\r\n", r"pattern: '\r?\n', repl: '\n'", "a\nb\n"),
        ("\u{feff}a\r\n", r"pattern: '^a\r$', repl: b", "\u{feff}b\n"),
        ("\u{feff}a\r\n", r"pattern: '^\ufeffa.*', repl: b", "b\r\n"),
        (
            "\u{feff}b=1\r\nc=1\r\n",
            r"pattern: '^b=.*\r?$', repl: b=2, append_if_not_found: true",
            "\u{feff}b=2\r\nc=1\r\n",
        ),
        ("a \r\nb", r"pattern: '\s+$', repl: ''", "a\r\nb"),
        ("C:\\r\r\nb\r\n", r"pattern: '^C:\\r.*', repl: a", "a\r\nb\r\n"),
        ("a\nb\r\nc\nd\r\n", r"pattern: '(?s)a\n(.*)', repl: '\1'", "b\r\nc\nd\r\n"),
    ] {
        edits(&sandbox, before, &format!("file.replace: [{arguments}"), after);
    }
}

#[test]
fn a_second_run_does_not_go_on_where_the_first_ended() {
    let sandbox = Sandbox::new();
    for (before, state, after) in [
        ("##a on\n", "file.uncomment: [regex: .*on", "a on\n"),
        ("k=1\nk=1\n", "file.line: [mode: replace, match: k=1, content: k=2", "k=2\nk=2\n"),
        ("#k=1\n#k=2\n", "file.line: [mode: replace, match: '#k', content: k=3", "k=3\nk=3\n"),
        ("k=1\nk=2\n", "file.line: [mode: replace, match: k=, content: k=3", "k=3\nk=2\n"),
        (
            "a\n",
            r"file.replace: [pattern: '^k.*', repl: 'k\t\\1', append_if_not_found: true",
            "a\nk\t\\1\n",
        ),
        ("k=1\n", "file.line: [mode: replace, match: k=, content: \"k=2\\nj=3\"", "k=2\nj=3\n"),
        (
            "[s]\n[t]\n[s]\na = 0\n",
            "ini.options_present: [sections: {s: {a: 1}}",
            "[s]\n[t]\n[s]\na = 1\n",
        ),
        ("[s]\n  flag\n", "ini.options_present: [sections: {s: {a: 1}}", "[s]\n  a = 1\n  flag\n"),
        (
            "\u{feff}a: 1\r\n",
            "file.serialize: [dataset: {b: 2}, merge_if_exists: true",
            "\u{feff}a: 1\r\nb: 2\r\n",
        ),
    ] {
        edits(&sandbox, before, state, after);
    }
    let growing = r#"it: {ini.options_present: [name: $W/f, sections: {s: {a: "1\n# 2"}}]}"#;
    sandbox.apply(growing, &[]).because("would be read as a comment");
}

#[test]
fn ordinary_patterns_work_on_a_large_file_and_a_hopeless_one_gives_up() {
    let sandbox = Sandbox::new();
    let filler = "1234567 abcdefg\n".repeat(200_000);
    for pattern in [r"\bneedle\b(?= here)", r"(?<!x)(\w)\1?eedle", r"(?<=^a )\w+(?= here$)"] {
        sandbox.write("w/f", &format!("{filler}a needle here\n"));
        let state = format!("file.replace: [name: $W/f, pattern: '{pattern}', repl: pin]");
        assert_eq!(sandbox.apply_one(&state)["result"], true, "{pattern}");
        assert!(sandbox.read("w/f") == format!("{filler}a pin here\n"), "{pattern}");
    }
    for pattern in [r"(?s)(?<=<).*(?=>)", r"(?<=[<*])[^!]+(?=>)"] {
        sandbox.write("w/f", &format!("a<b>{filler}>c"));
        let state = format!("file.replace: [name: $W/f, pattern: '{pattern}', repl: pin]");
        assert_eq!(sandbox.apply_one(&state)["result"], true, "{pattern}");
        assert!(sandbox.read("w/f") == "a<pin>c", "{pattern}");
    }
    let path = sandbox.write("w/f", &format!("{}needle", "x ".repeat(500_000)));
    for function in ["file.search", "file.contains_regex"] {
        sandbox.call(&[function, &path, r"(?<!y)\w(?<=n)eedle"]).returns(true);
    }
    sandbox.write("w/f", &"a".repeat(60));
    sandbox
        .refuses(r"file.replace: [name: $W/f, pattern: '^(a|a(?=a))+\1[bc]', repl: b]", "given up");
}

#[test]
fn an_edit_reaches_all_hard_links_and_a_managed_file_is_parted_from_them() {
    let sandbox = Sandbox::new();
    let path = sandbox.write("w/f", "a long line\n");
    sandbox.shell("chmod 2750 f; ln f other");
    sandbox.converges("file.replace: [name: $W/f, pattern: a long line, repl: b]");
    sandbox.converges("file.append: [name: $W/f, text: c]");
    assert_eq!(sandbox.shell("cat other f.bak; stat -c '%h %a' f"), "b\nc\na long line\n2 2750");
    sandbox.call(&["file.write", &path, "d"]).is("succeeded", true);
    sandbox.converges("file.managed: [name: $W/f, contents: e]");
    assert_eq!(sandbox.shell("cat other f; ls -A"), "d\ne\nf\nf.bak\nother");
}

#[test]
fn no_edit_builds_on_a_write_that_was_cut_short() {
    let sandbox = Sandbox::new();
    sandbox.shell("echo whole >.f.brine-old; printf wh >f; ln f other");
    sandbox.refuses("file.append: [name: $W/f, text: more]", "old contents are in");
    sandbox.shell("cat .f.brine-old >f");
    sandbox.converges("file.append: [name: $W/f, text: more]");
    assert_eq!(sandbox.shell("cat other; ls -A"), "whole\nmore\nf\nother");
}

#[test]
fn an_edit_and_its_backup_change_no_ones_access() {
    let sandbox = Sandbox::new();
    sandbox
        .shell("for f in plain own linked; do echo old >$f; chmod 640 $f; done; ln linked other");
    let has_acls = xattr::set(sandbox.path("w/own"), ACL, &acl_for(1234)).is_ok();
    if !needs::have("a temporary folder with ACLs", has_acls) {
        return;
    }
    xattr::set(sandbox.path("w"), "system.posix_acl_default", &acl_for(33)).unwrap();
    let access = |name: &str| {
        let acl = xattr::get(sandbox.path("w").join(name), ACL).unwrap();
        (sandbox.shell(&format!("stat -c '%u:%g %a' {name}")), acl)
    };
    for name in ["plain", "own", "linked"] {
        let before = access(name);
        sandbox.converges(&format!("file.replace: [name: $W/{name}, pattern: old, repl: new]"));
        assert_eq!(access(name), before, "{name}");
        assert_eq!(access(&format!("{name}.bak")), before, "{name}");
        sandbox.converges(&format!("file.managed: [name: $W/{name}, contents: newer]"));
        assert_eq!(access(name), before, "{name}");
    }
    sandbox.converges("file.append: [name: $W/fresh, text: new]");
    assert!(access("fresh").1.is_some(), "a new file has its folder's default ACL");
}

#[test]
fn a_template_is_not_overwritten_by_what_it_renders_to() {
    let sandbox = Sandbox::new();
    sandbox.shell("echo '{{ 1 + 1 }}' >f; ln -s f link");
    for source in ["$W/f", "file://$W/f", "$W/link", "$W/../w/f"] {
        let state = format!("file.managed: [name: $W/f, source: '{source}', template: jinja]");
        sandbox.refuses(&state, "the template would be overwritten");
    }
    sandbox.converges("file.managed: [name: $W/f, source: $W/f, mode: 600]");
}
