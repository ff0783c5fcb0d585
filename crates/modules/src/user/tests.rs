//! The functions of `user`. The guests test its states, which change accounts.

use serde_json::json;

use crate::sandbox::Sandbox;

#[test]
fn the_hosts_users_are_described() {
    let sandbox = Sandbox::new();
    assert_eq!(sandbox.value(&["user.info", "root"])["uid"], 0);
    assert_eq!(sandbox.value(&["user.info", "no such"]), json!({}));
}
