//! Another user's link leads a state only to what that user owns. The fleet tests of the same name
//! cover functions and `brine cp`.

use brine_test_kit::deploy_user::{self, REFUSAL, all_files};

use crate::sandbox::{Sandbox, TestMinion, needs};

fn sandbox_with_a_deploy_user() -> Sandbox {
    let sandbox = Sandbox::new();
    deploy_user::set_up(&sandbox);
    sandbox
}

#[test]
fn no_state_reaches_another_owners_file_through_a_users_link() {
    if !needs::root() {
        return;
    }
    let sandbox = sandbox_with_a_deploy_user();
    sandbox
        .shell("mkdir -p ../packed; echo theirs >../packed/conf; tar -cf a.tar -C ../packed conf");
    let mut states = vec![
        "file.managed: [name: $W/home/dangling, contents: x]".to_owned(),
        "file.managed: [name: $W/home/current/conf, contents: x, user: nobody]".into(),
        "file.managed: [name: $W/home/current/new, contents: x, user: daemon]".into(),
        "file.managed: [name: $W/home/current/own, user: root]".into(),
        "file.managed: [name: $W/f, contents: x, check_cmd: 'true', tmp_dir: $W/home/app]".into(),
        "file.absent: [name: $W/home/current/sub]".into(),
        "file.directory: [name: $W/home/current/sub, user: nobody, recurse: [user]]".into(),
    ];
    for folder in ["app", "current/out", "current/sub/roots", "current/../../../private"] {
        states.extend(
            [
                "file.managed: [name: @/new, contents: x]",
                "file.append: [name: @/conf, text: x]",
                "file.directory: [name: @/a/b, makedirs: true]",
                "file.symlink: [name: @/link, target: x]",
                "file.touch: [name: @/conf]",
                "file.absent: [name: @/conf]",
                "file.rename: [name: $W/home/taken, source: @/conf]",
                "file.copy: [name: $W/home/taken, source: @/conf]",
                "file.recurse: [name: @, source: 'salt://tree']",
                "archive.extracted: [name: @, source: $W/a.tar, enforce_toplevel: false, overwrite: true]",
            ]
            .map(|state| state.replace('@', &format!("$W/home/{folder}"))),
        );
    }
    let sls: String =
        states.iter().enumerate().map(|(at, state)| format!("s{at}: {{{state}}}\n")).collect();
    let before = all_files(&sandbox);
    let mount =
        "it: {mount.mounted: [name: $W/home/app, device: x, fstype: tmpfs, persist: false]}";
    let foreseen = sandbox.apply(mount, &["test=True"]);
    assert!(foreseen.state("it")["comment"].as_str().unwrap().contains(REFUSAL), "{foreseen:?}");
    let run = sandbox.apply(&sls, &[]);
    for (at, state) in states.iter().enumerate() {
        let result = run.state(&format!("s{at}"));
        assert_eq!(result["result"], false, "{state}");
        assert!(result["comment"].as_str().unwrap().contains(REFUSAL), "{state}: {result}");
    }
    assert_eq!(all_files(&sandbox), before);
}

#[test]
fn a_hard_link_in_a_users_folder_does_not_lead_an_edit_to_anothers_file() {
    if !needs::root() {
        return;
    }
    let sandbox = sandbox_with_a_deploy_user();
    sandbox.shell("ln private/conf home/keys");
    sandbox.refuses("file.append: [name: $W/home/keys, text: x]", "hard link to a file of root's");
}
