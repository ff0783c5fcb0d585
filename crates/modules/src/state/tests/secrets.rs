//! No result and no error of a state run shows a secret.

use crate::sandbox::{Sandbox, TestMinion};

const MASK: &str = "**********";

#[test]
fn states_that_differ_only_in_a_secret_keep_a_result_each() {
    let sandbox = Sandbox::new();
    sandbox.set_pillar("passwords: [first-secret, other-secret, stdout]");
    let run = sandbox
        .apply("{% for it in pillar.passwords %}\necho {{ it }}: cmd.run\n{% endfor %}", &[]);
    let results = run["return"].as_object().unwrap();
    let keys = ["", " (2)", " (3)"].map(|it| format!("cmd_|-echo {MASK}_|-echo {MASK}{it}_|-run"));
    assert_eq!(Vec::from_iter(results.keys().cloned()), keys);
    assert!(results.values().all(|it| it["changes"]["stdout"] == MASK && it["result"] == true));
}

#[test]
fn a_rejection_names_a_secret_argument_and_does_not_quote_it() {
    let sandbox = Sandbox::new();
    let run = sandbox.call(&["state.apply", "pillar={db_password: x"]).is("rejected", false);
    assert_eq!(run["reason"], "The argument `pillar` of state.apply is wrong: expected a map.");
}

#[test]
fn an_error_quotes_its_line_up_to_a_secret() {
    let sandbox = Sandbox::new();
    sandbox.set_pillar(&format!("token: {}", "S3CR3T".repeat(40)));
    for (sls, quoted) in [
        ("a: {user.present: [password: !S3CR3T x]}", "[password: …"),
        ("{% set db_password = 'S3CR3T' oops %}", "set db_password = …"),
        ("{% set db_password = pillar.pasword.x %}", "= pillar.pasword.x %}"),
        // The line is cut in the middle of this one.
        ("a: {{ pillar.token }}: x", "became | a: **********"),
    ] {
        let error = sandbox.apply(sls, &[]).is("failed", true).0.to_string();
        assert!(!error.contains("S3CR3T") && error.contains(quoted), "{error}");
    }
}
