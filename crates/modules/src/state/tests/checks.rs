//! What the engine refuses before it applies any state.

use crate::sandbox::{Sandbox, TestMinion};

const FIRST: &str = "first: {file.managed: [name: $W/first]}\n";

#[test]
fn the_whole_plan_is_checked_before_anything_is_applied() {
    let sandbox = Sandbox::new();
    let with = |state: &str| format!("{FIRST}it:\n  {}", state.replace(" - ", "\n    - "));
    // The last of each is what becomes of it under strict=False.
    for (state, error, lenient) in [
        (
            "file.managed: - name: $W/a - mdoe: '0600'",
            "t.sls:5: file.managed has no argument `mdoe`\n     5 |     - mdoe: '0600'\n  hint: did you mean `mode`?",
            Some("changed"),
        ),
        (
            "file.managed: - name: $W/b - attrs: i",
            "t.sls:5: Brine does not support the argument `attrs`",
            Some("changed"),
        ),
        (
            "file.touch: - name: $W/c - colour: red",
            "t.sls:5: file.touch has no argument `colour`",
            Some("failed"),
        ),
        (
            "file.managed: - name: $W/d - mode: 999",
            "t.sls:5: the argument `mode` of file.managed is wrong",
            Some("failed"),
        ),
        (
            "file.managed: - name: $W/d - source: s3://a",
            "t.sls:5: the argument `source`",
            Some("failed"),
        ),
        (
            "file.symlink: - name: $W/e",
            "t.sls:3: file.symlink needs the argument `target`",
            Some("failed"),
        ),
        ("cmd.run: - name: __slot__:salt:test.echo(a)", "no slots", Some("failed")),
        ("file.manged: - name: $W/f", "t.sls:3: Brine has no state file.manged", None),
        ("module.run: - test.eco: [a]", "did you mean `test.echo`?", None),
        ("test.nop: - unless: [fun: nothing.at_all]", "nothing.at_all is not available", None),
        ("test.nop: - listen: [file: nothing]", "there is no such state", None),
    ] {
        sandbox.shell("rm -f first");
        assert!(
            sandbox.apply(&with(state), &[]).is("failed", true).because(error)["return"].is_array()
        );
        assert_eq!(sandbox.shell("test -e first || echo untouched"), "untouched");
        match (lenient, sandbox.apply(&with(state), &["strict=False"])) {
            (Some(word), run) => assert!(
                run.has_states(&format!("first changed, it {word}"))
                    .state("it")
                    .to_string()
                    .contains("t.sls:")
            ),
            (None, run) => drop(run.because("Nothing was applied")),
        }
    }
    let secret =
        with("cmd.run: - name: 'true' - no_log: true - stdn: {{ 6 * 7 }}x - timeout: {{ 6 * 7 }}x");
    assert!(!sandbox.apply(&secret, &[]).because("`stdin`").to_string().contains("42x"));
    assert!(
        sandbox.apply_one("file.managed: [name: $W/g, colour: red, selinux: null]")["warnings"][0]
            .as_str()
            .unwrap()
            .contains("`colour`")
    );
}
