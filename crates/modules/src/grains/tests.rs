//! How the functions of `grains` edit the grains file.

use crate::sandbox::{Sandbox, TestMinion};

#[test]
fn a_grain_is_set_in_its_own_lines_of_the_file() {
    let sandbox = Sandbox::new();
    let file = |roles: &str| format!("# ours\r\n{roles}\r\n# where\r\nrack:   010  # old\r\n");
    sandbox.write("m1/grains", &file("roles:\r\n  - web\r\n"));
    sandbox.call(&["grains.append", "roles", "db"]).is("succeeded", true);
    assert_eq!(sandbox.read("m1/grains"), file("roles:\r\n- web\r\n- db\r\n"));
    sandbox.call(&["grains.delkey", "roles"]).is("succeeded", true);
    sandbox.call(&["grains.setval", "site", "north"]).is("succeeded", true);
    assert_eq!(sandbox.read("m1/grains"), file("") + "site: north\r\n");

    sandbox.write("m1/grains", "{a: 1, b: 2}");
    sandbox.call(&["grains.delkey", "a"]).is("succeeded", true);
    assert_eq!(sandbox.read("m1/grains"), "b: 2");
}
