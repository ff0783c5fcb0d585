//! Which files show no diff, because they hold a secret or have held one.

use serde_json::Value as Json;

use crate::sandbox::{Sandbox, TestMinion};

const NO_DIFF: &str = "<no diff: the file holds a secret, or held one>";

#[test]
fn a_file_shows_no_diff_while_it_holds_a_secret_and_ordinary_ones_stay_readable() {
    let sandbox = Sandbox::new();
    let diff = |arguments: &str| -> Json {
        sandbox.apply_one(&format!("file.managed: [name: $W/f, {arguments}]"))["changes"]["diff"]
            .take()
    };
    sandbox.set_pillar("{db_password: first-secret, server_tokens: ProductOnly, note: a, pin: b}");
    assert_eq!(diff("contents: {{ pillar.db_password }}"), "New file");
    sandbox.set_pillar("{db_password: other-secret, server_tokens: ProductOnly, note: a, pin: b}");
    // The old secret is in no pillar now. An edit leaves it in the file, so that stays hidden too.
    for text in ["one", "two"] {
        let edit = sandbox.apply_one(&format!("file.append: [name: $W/f, text: {text}]"));
        assert_eq!(edit["changes"]["diff"], NO_DIFF);
    }
    assert_eq!(diff("contents: plain"), NO_DIFF);
    assert!(
        diff("contents_pillar: server_tokens")
            .as_str()
            .unwrap()
            .ends_with("-plain\n+ProductOnly\n")
    );
    assert_eq!(diff("contents_pillar: note, mode: 600"), NO_DIFF);
    assert_eq!(diff("contents_pillar: pin"), NO_DIFF);
}

#[test]
fn a_moved_or_copied_file_keeps_its_mark() {
    let sandbox = Sandbox::new();
    sandbox.set_pillar("db_password: first-secret");
    sandbox.apply_one(
        "file.managed: [name: $W/a/f, makedirs: true, contents: {{ pillar.db_password }}]",
    );
    sandbox.set_pillar("db_password: other-secret");
    sandbox.apply_one("file.rename: [name: $W/a/g, source: $W/a/f]");
    sandbox.apply_one("file.rename: [name: $W/b, source: $W/a]");
    sandbox.apply_one("file.copy: [name: $W/copy, source: $W/b/g]");
    for name in ["b/g", "copy"] {
        let result =
            sandbox.apply_one(&format!("file.managed: [name: $W/{name}, contents: plain]"));
        assert_eq!(result["changes"]["diff"], NO_DIFF, "{name}");
    }
}
