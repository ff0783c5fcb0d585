//! The files on which the path policy is tested, both in a sandbox and in a fleet.

use crate::TestMinion;

/// A part of the error with which the policy refuses one of the user's links.
pub const REFUSAL: &str = "is a link that the user nobody can change";

/// Makes `home`, which `nobody` owns. In it, `current` leads to a release of theirs, and `app` to
/// root's `private`.
pub fn set_up(minion: &impl TestMinion) {
    minion.shell(
        "mkdir -p private home/releases/1/sub; echo mine >private/conf; echo a >home/releases/1/own
         ln -s ../private home/app; ln -s releases/1 home/current; ln -s ../private/new home/dangling
         ln -s ../../../private home/releases/1/out; chown -hR nobody home
         cd home/releases/1; mkdir sub/roots; echo mine | tee conf >sub/roots/conf",
    );
    minion.serve("tree/conf", "theirs");
}

/// A listing of `$W` that differs after any change to a file in it.
pub fn all_files(minion: &impl TestMinion) -> String {
    minion.shell("find . -printf '%p %u %m %s %C@\\n' | sort")
}
