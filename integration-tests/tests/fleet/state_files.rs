//! The states of `file`, where a source comes from a master.

use brine_integration_tests::harness::*;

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
