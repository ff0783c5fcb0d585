//! The states of `ssh_known_hosts`, held against `ssh-keygen`.

use crate::sandbox::{Sandbox, TestMinion, needs};

#[test]
fn ssh_finds_each_name_of_a_known_host_and_other_names_stay() {
    if !needs::program("ssh-keygen") {
        return;
    }
    let sandbox = Sandbox::new();
    let [old, new] = ["old", "new"].map(|name| {
        sandbox.shell(&format!("ssh-keygen -qt ed25519 -N '' -f {name}; cut -d' ' -f2 {name}.pub"))
    });
    let keys_of = |name: &str| {
        sandbox.shell(&format!("ssh-keygen -qF '{name}' -f hosts | cut -d' ' -f3 | tr -d '\\r'"))
    };
    let others = format!("# Ours\r\n@revoked b ssh-ed25519 {old}\r\n");
    sandbox.write("w/hosts", &format!("{others}b,c,d ssh-ed25519 {old}\r\n"));
    let present = |name: &str| {
        sandbox.converges(&format!(
            "ssh_known_hosts.present: [name: {name}, key: '{new}', config: $W/hosts]"
        ))
    };

    present("Git.Example.com");
    present("'a,C'");
    present("'E,f', port: 2222");
    for name in ["git.example.com", "a", "c", "[e]:2222", "[f]:2222"] {
        assert_eq!(keys_of(name), new, "{name}");
    }
    assert_eq!(sandbox.read("w/hosts").matches("|1|").count(), 5);

    for name in ["'GIT.example.com,a,c,d'", "'e,f', port: 2222"] {
        sandbox.converges(&format!("ssh_known_hosts.absent: [name: {name}, config: $W/hosts]"));
    }
    assert_eq!(sandbox.read("w/hosts"), format!("{others}b ssh-ed25519 {old}\r\n"));
}
