//! An edit changes only what it was asked to. `edit_property.rs` tries that with random files.

use std::fs;

use brine_integration_tests::harness::*;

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
fn edits(fleet: &Fleet, before: &str, state: &str, after: &str) {
    fleet.write("w/f", before);
    let state = format!("{state}, name: $W/f]");
    let run = fleet.apply(&format!("first: {{{state}}}\nsecond: {{{state}}}"), &[]);
    assert_eq!(fleet.read("w/f"), after, "{state}: {run:?}");
    run.has_states("first changed, second clean");
}

#[test]
fn a_marker_matches_its_own_block_only_and_the_rest_of_its_line_stays() {
    let fleet = Fleet::start(1);
    let state = "file.blockreplace: [marker_start: BEGIN app, marker_end: END app, content: new";
    for own in [
        "# BEGIN app\nold\n# END app\nkey=1\n",
        "<a>\n  <!-- BEGIN app -->\nold\n  <!--END app-->\n</a>",
        "# BEGIN app do not edit\nold\n# END app\n",
        "# BEGIN app2\na\n# END app2\n# BEGIN app\nold\n# END app\n",
        "# BEGIN app db\na\n# END\n# BEGIN app\nold\n# END app\n# BEGIN app\nold\n# END app\n",
    ] {
        edits(&fleet, own, state, &own.replace("old", "new"));
    }
    for name in ["app2", "app-db", "app_db", "app.db", "app db", "app db replica", "app (db)"] {
        let others = format!("# BEGIN {name}\nkept\n# END {name}\n");
        let appending = format!("{state}, append_if_not_found: true");
        edits(&fleet, &others, &appending, &format!("{others}BEGIN app\nnew\nEND app\n"));
    }
    let joined = "# BEGIN app\nnew# END app\n";
    edits(
        &fleet,
        "# BEGIN app\nold# END app\n",
        &format!("{state}, append_newline: false"),
        joined,
    );
    edits(&fleet, "BEGIN app\nnew END app\n", state, "BEGIN app\nnew\nnew END app\n");

    for next in ["app", "app db"] {
        fleet.write("w/f", &format!("# BEGIN app\nkept\n# BEGIN {next}\nold\n# END {next}\n"));
        fleet.refuses(&format!("{state}, name: $W/f]"), "Unterminated");
    }
    fleet.write("w/f", "# BEGIN app\n# END app\n");
    fleet.refuses(&format!("{state} END app, name: $W/f]"), "holds a marker");
}

#[test]
fn a_block_with_a_longer_name_stays_and_is_named_in_a_warning() {
    let fleet = Fleet::start(1);
    for (other, end) in [
        ("# BEGIN app 42\nkept\n# END app 42", "# END app"),
        ("# BEGIN app db (ours)\nkept\n# END app db", "# END app"),
        ("# BEGIN app db\nkept\n# END", "# END app"),
        ("# BEGIN app db\nkept\n# END", "# END"),
    ] {
        fleet.write("w/f", &format!("top\n{other}\n"));
        let state = format!(
            "file.blockreplace: [name: $W/f, marker_start: '# BEGIN app', marker_end: '{end}', content: new"
        );
        fleet.refuses(&format!("{state}]"), "Line 2 of");
        let result = fleet.converges(&format!("{state}, append_if_not_found: true]"));
        assert!(result["warnings"].to_string().contains("Line 2 of"), "{result}");
        assert_eq!(fleet.read("w/f"), format!("top\n{other}\n# BEGIN app\nnew\n{end}\n"));
    }
    fleet.write("w/f", "BEGIN app\nkept\nBEGIN app db\nkept\nEND\n");
    fleet.refuses(
        "file.blockreplace: [name: $W/f, marker_start: BEGIN app, marker_end: END]",
        "Unterminated",
    );
}

#[test]
fn an_indented_option_is_no_part_of_the_value_before_it() {
    let fleet = Fleet::start(1);
    for (before, options, after) in [
        ("k=1\n\tother = 5\n", "k: 2", "k = 2\n\tother = 5\n"),
        ("k=1\n\tother = 5\n", "other: 6", "k=1\n\tother = 6\n"),
        ("k=\n  a==1\n  b\n", "new: 1", "k=\n  a==1\n  b\nnew = 1\n"),
        ("k=1\n  http://a/?b=c\n", "k: 2", "k = 2\n"),
        ("k=1\n  a=1\n", r#"k: "1\na=2""#, "k = 1\n    a=2\n"),
    ] {
        edits(&fleet, before, &format!("ini.options_present: [sections: {{{options}}}"), after);
    }
}

#[test]
fn an_ini_option_is_found_however_it_is_written_and_its_comment_stays() {
    let fleet = Fleet::start(1);
    for (before, arguments, after) in [
        ("[s]\nflag\n", "sections: {s: {flag: 1}}", "[s]\nflag = 1\n"),
        ("[s]\nk=1\nflag\n", "sections: {s: {k: 1}}, strict: true", "[s]\nk=1\n"),
        ("k=a\n\n  b\n# c\n  d\nj=1\n", "sections: {k: 2}", "# c\nk = 2\nj=1\n"),
        ("[s]\nk=1 ; why\n", "sections: {s: {k: 2}}", "[s]\n; why\nk = 2\n"),
        ("[mysqld]\nk=1 # why\n", "sections: {mysqld: {k: 2}}", "[mysqld]\nk = 2 # why\n"),
        ("Port\t22\n", "sections: {Port: 23}, separator: ' '", "Port 23\n"),
    ] {
        edits(&fleet, before, &format!("ini.options_present: [{arguments}"), after);
    }
}

#[test]
fn lines_that_ask_for_the_same_place_are_added_once() {
    let fleet = Fleet::start(1);
    for (place, after) in [
        ("mode: insert, location: end", "top\nend\na\nb\n"),
        ("mode: insert, location: start", "b\na\ntop\nend\n"),
        ("mode: ensure, after: top", "top\nb\na\nend\n"),
        ("mode: ensure, before: end", "top\na\nb\nend\n"),
    ] {
        fleet.write("w/f", "top\nend\n");
        let state =
            |line| format!("{line}: {{file.line: [name: $W/f, content: {line}, {place}]}}\n");
        let sls = state("a") + &state("b");
        fleet.apply(&sls, &[]).has_states("a changed, b changed");
        fleet.apply(&sls, &[]).has_states("a clean, b clean");
        assert_eq!(fleet.read("w/f"), after);
    }
    let state = "file.line: [mode: ensure, content: k=1, after: two";
    edits(&fleet, "one\nk=1\ntwo\n", state, "one\nk=1\ntwo\nk=1\n");
}

#[test]
fn a_group_that_has_no_text_is_never_written() {
    let fleet = Fleet::start(1);
    fleet.write("w/f", "a\n");
    for group in [r"\2", r"\g<none>"] {
        let sls = format!("it: {{file.replace: [name: $W/none, pattern: (b), repl: '{group}']}}");
        fleet.apply(&sls, &[]).because("the pattern has no group");
    }
    fleet.refuses(
        r"file.replace: [name: $W/f, pattern: (b), repl: '\1=2', append_if_not_found: true]",
        "not_found_content",
    );
}

#[test]
fn a_merge_writes_the_other_values_back_as_they_are_spelled() {
    let fleet = Fleet::start(1);
    let state = "file.serialize: [dataset: {z: 1}, merge_if_exists: true";
    let own = "a: 0644\nb:\n- -010\n- yes\n- .inf\nc: 1.10\nd: 2024-01-01 10:00:00\ne: -123456789012345678901234\n";
    edits(&fleet, own, state, &format!("{own}z: 1\n"));

    fleet.write("w/f", "a: 1\non: push\n");
    fleet.refuses(&format!("{state}, name: $W/f]"), "In line 2, the key on would become true");
    fleet.write("w/f", "{\n\t\"id\": -123456789012345678901234\n}");
    fleet.refuses(&format!("{state}, name: $W/f, serializer: json]"), "would lose digits");
}

#[test]
fn a_link_is_not_renamed_over_what_it_leads_to() {
    let fleet = Fleet::start(1);
    fleet.shell("mkdir d; echo real >d/f; ln -s d/f link; ln -s link far; ln -s d/f twin");
    for (name, source) in [("d/f", "link"), ("d/f", "far"), ("d", "link"), ("link", "far")] {
        let state = format!("file.rename: [name: $W/{name}, source: $W/{source}, force: true]");
        fleet.refuses(&state, "is a link");
    }
    fleet.converges("file.rename: [name: $W/link, source: $W/twin, force: true]");
    assert_eq!(fleet.shell("cat far"), "real");
}

#[test]
fn a_pattern_that_names_a_line_ending_or_a_byte_order_mark_can_change_it() {
    let fleet = Fleet::start(1);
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
        edits(&fleet, before, &format!("file.replace: [{arguments}"), after);
    }
}

#[test]
fn a_second_run_does_not_go_on_where_the_first_ended() {
    let fleet = Fleet::start(1);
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
        edits(&fleet, before, state, after);
    }
    let growing = r#"it: {ini.options_present: [name: $W/f, sections: {s: {a: "1\n# 2"}}]}"#;
    fleet.apply(growing, &[]).because("would be read as a comment");
}

#[test]
fn ordinary_patterns_work_on_a_large_file_and_a_hopeless_one_gives_up() {
    let fleet = Fleet::start(1);
    let filler = "1234567 abcdefg\n".repeat(200_000);
    for pattern in [r"\bneedle\b(?= here)", r"(?<!x)(\w)\1?eedle", r"(?<=^a )\w+(?= here$)"] {
        fleet.write("w/f", &format!("{filler}a needle here\n"));
        let state = format!("file.replace: [name: $W/f, pattern: '{pattern}', repl: pin]");
        assert_eq!(fleet.apply_one(&state)["result"], true, "{pattern}");
        assert!(fleet.read("w/f") == format!("{filler}a pin here\n"), "{pattern}");
    }
    for pattern in [r"(?s)(?<=<).*(?=>)", r"(?<=[<*])[^!]+(?=>)"] {
        fleet.write("w/f", &format!("a<b>{filler}>c"));
        let state = format!("file.replace: [name: $W/f, pattern: '{pattern}', repl: pin]");
        assert_eq!(fleet.apply_one(&state)["result"], true, "{pattern}");
        assert!(fleet.read("w/f") == "a<pin>c", "{pattern}");
    }
    let path = fleet.write("w/f", &format!("{}needle", "x ".repeat(500_000)));
    for function in ["file.search", "file.contains_regex"] {
        fleet.call(&["m1", function, &path, r"(?<!y)\w(?<=n)eedle"]).returns(true);
    }
    fleet.write("w/f", &"a".repeat(60));
    fleet
        .refuses(r"file.replace: [name: $W/f, pattern: '^(a|a(?=a))+\1[bc]', repl: b]", "given up");
}

#[test]
fn an_edit_reaches_all_hard_links_and_a_managed_file_is_parted_from_them() {
    let fleet = Fleet::start(1);
    let path = fleet.write("w/f", "a long line\n");
    fleet.shell("chmod 2750 f; ln f other");
    fleet.converges("file.replace: [name: $W/f, pattern: a long line, repl: b]");
    fleet.converges("file.append: [name: $W/f, text: c]");
    assert_eq!(fleet.shell("cat other f.bak; stat -c '%h %a' f"), "b\nc\na long line\n2 2750");
    fleet.call(&["m1", "file.write", &path, "d"]).is("succeeded", true);
    fleet.converges("file.managed: [name: $W/f, contents: e]");
    assert_eq!(fleet.shell("cat other f; ls -A"), "d\ne\nf\nf.bak\nother");
}

#[test]
fn no_edit_builds_on_a_write_that_was_cut_short() {
    let fleet = Fleet::start(1);
    fleet.shell("echo whole >.f.brine-old; printf wh >f; ln f other");
    fleet.refuses("file.append: [name: $W/f, text: more]", "old contents are in");
    fleet.shell("cat .f.brine-old >f");
    fleet.converges("file.append: [name: $W/f, text: more]");
    assert_eq!(fleet.shell("cat other; ls -A"), "whole\nmore\nf\nother");
}

#[test]
fn an_edit_and_its_backup_change_no_ones_access() {
    let fleet = Fleet::start(1);
    fleet.shell("for f in plain own linked; do echo old >$f; chmod 640 $f; done; ln linked other");
    let has_acls = xattr::set(fleet.path("w/own"), ACL, &acl_for(1234)).is_ok();
    if !needs::have("a temporary folder with ACLs", has_acls) {
        return;
    }
    xattr::set(fleet.path("w"), "system.posix_acl_default", &acl_for(33)).unwrap();
    let access = |name: &str| {
        let acl = xattr::get(fleet.path("w").join(name), ACL).unwrap();
        (fleet.shell(&format!("stat -c '%u:%g %a' {name}")), acl)
    };
    for name in ["plain", "own", "linked"] {
        let before = access(name);
        fleet.converges(&format!("file.replace: [name: $W/{name}, pattern: old, repl: new]"));
        assert_eq!(access(name), before, "{name}");
        assert_eq!(access(&format!("{name}.bak")), before, "{name}");
        fleet.converges(&format!("file.managed: [name: $W/{name}, contents: newer]"));
        assert_eq!(access(name), before, "{name}");
    }
    fleet.converges("file.append: [name: $W/fresh, text: new]");
    assert!(access("fresh").1.is_some(), "a new file has its folder's default ACL");
}

#[test]
fn a_mounted_or_hard_linked_file_on_a_full_disk_keeps_its_old_contents() {
    if !needs::root() {
        return;
    }
    let mut fleet = Fleet::start(0);
    fleet.configure_minion("m1", "");
    fleet.shell("mkdir small; touch mounted");
    let mounts = Mounts::new(
        &fleet,
        "cd $DIR/w; mount -t tmpfs -o size=64k small small; echo old >small/f; echo old >small/g
         ln small/g small/other; mount --bind small/f mounted; head -c 1M /dev/zero >small/big || :",
    );
    mounts.start_service(&mut fleet, "m1");
    fleet.wait_until_up(1);
    let inside = |name: &str| mounts.path(&fleet.path("w").join(name));
    let long = "x".repeat(10_000);
    for (function, argument, name) in [
        ("append", "text", "mounted"),
        ("managed", "contents", "mounted"),
        ("append", "text", "small/g"),
    ] {
        let state = format!("file.{function}: [name: $W/{name}, {argument}: {long}]");
        let result = fleet.apply_one(&state);
        assert!(result["comment"].as_str().unwrap().contains("No space left"), "{result}");
        assert_eq!(fs::read_to_string(inside(name)).unwrap(), "old\n");
    }
    assert_eq!(fleet.shell("ls -A"), "mounted\nsmall");

    fs::remove_file(inside("small/big")).unwrap();
    let result = fleet.apply_one(&format!("file.append: [name: $W/mounted, text: {long}]"));
    assert_eq!(result["result"], true);
    assert_eq!(fs::read_to_string(inside("small/f")).unwrap(), format!("old\n{long}\n"));
    fleet.serve("new", "fetched");
    let mounted = fleet.path("w/mounted").display().to_string();
    fleet.call(&["m1", "cp.get_file", "salt://new", &mounted]).is("succeeded", true);
    assert_eq!(fs::read_to_string(inside("small/f")).unwrap(), "fetched");
}

#[test]
fn a_template_is_not_overwritten_by_what_it_renders_to() {
    let fleet = Fleet::start(1);
    fleet.shell("echo '{{ 1 + 1 }}' >f; ln -s f link");
    for source in ["$W/f", "file://$W/f", "$W/link", "$W/../w/f"] {
        let state = format!("file.managed: [name: $W/f, source: '{source}', template: jinja]");
        fleet.refuses(&state, "the template would be overwritten");
    }
    fleet.converges("file.managed: [name: $W/f, source: $W/f, mode: 600]");
}

#[test]
fn a_grain_is_set_in_its_own_lines_of_the_file() {
    let fleet = Fleet::start(1);
    let file = |roles: &str| format!("# ours\r\n{roles}\r\n# where\r\nrack:   010  # old\r\n");
    fleet.write("m1/grains", &file("roles:\r\n  - web\r\n"));
    fleet.call(&["m1", "grains.append", "roles", "db"]).is("succeeded", true);
    assert_eq!(fleet.read("m1/grains"), file("roles:\r\n- web\r\n- db\r\n"));
    fleet.call(&["m1", "grains.delkey", "roles"]).is("succeeded", true);
    fleet.call(&["m1", "grains.setval", "site", "north"]).is("succeeded", true);
    assert_eq!(fleet.read("m1/grains"), file("") + "site: north\r\n");

    fleet.write("m1/grains", "{a: 1, b: 2}");
    fleet.call(&["m1", "grains.delkey", "a"]).is("succeeded", true);
    assert_eq!(fleet.read("m1/grains"), "b: 2");
}
