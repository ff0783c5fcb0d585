//! Helpers for tests of states, which a fleet and the modules' sandbox share.
//!
//! In the text of a state, `$W` stands for the folder `w` in the test's folder.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value as Json;
use tempfile::NamedTempFile;

use crate::{Record, spawn_lock, until_some};

/// The inode and the change time of all that is under `path`. Any write changes one of them.
fn snapshot(path: &Path) -> Vec<String> {
    let it = fs::symlink_metadata(path).unwrap();
    let children = it.is_dir().then(|| fs::read_dir(path).unwrap()).into_iter().flatten();
    let own = format!("{} {} {}.{}", path.display(), it.ino(), it.ctime(), it.ctime_nsec());
    children.flat_map(|entry| snapshot(&entry.unwrap().path())).chain([own]).collect()
}

/// A minion that a test can call, with a temporary folder for the test's files.
pub trait TestMinion {
    /// The test's folder.
    fn dir(&self) -> &Path;

    /// The folder that `salt://` refers to.
    fn file_root(&self) -> PathBuf;

    /// Calls a function, given with its arguments as on a command line.
    #[track_caller]
    fn call_function(&self, words: &[&str]) -> Record;

    fn path(&self, relative: &str) -> PathBuf {
        self.dir().join(relative)
    }

    /// Writes a file in the test's folder, with its parent folders, and returns its path. A text
    /// that starts with `#!` is made executable.
    fn write(&self, name: impl AsRef<Path>, text: &str) -> String {
        let path = self.dir().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, text).unwrap();
        fs::set_permissions(
            &path,
            fs::Permissions::from_mode(if text.starts_with("#!") { 0o755 } else { 0o644 }),
        )
        .unwrap();
        path.to_str().unwrap().into()
    }

    /// Like [`write`](Self::write), under [`file_root`](Self::file_root).
    fn serve(&self, name: &str, text: &str) -> String {
        self.write(self.file_root().join(name), text)
    }

    /// The text of a file in the test's folder. It is empty if there is no such file.
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Serves the text as the SLS `t`.
    fn serve_states(&self, sls: &str) {
        fs::create_dir_all(self.path("w")).unwrap();
        self.serve("t.sls", &sls.replace("$W", self.path("w").to_str().unwrap()));
    }

    /// Applies the text as an SLS, with these further arguments of `state.apply`.
    #[track_caller]
    fn apply(&self, sls: &str, arguments: &[&str]) -> Record {
        self.serve_states(sls);
        self.call_function(&[&["state.apply", "t"], arguments].concat())
    }

    /// Applies one state, given as its function and its arguments in brackets, and returns its
    /// result.
    #[track_caller]
    fn apply_one(&self, state: &str) -> Json {
        self.apply(&format!("it:\n  {state}"), &[]).state("it").clone()
    }

    /// Like [`apply_one`](Self::apply_one). `test=True` must predict a change and touch nothing,
    /// and a second run must change nothing.
    #[track_caller]
    fn converges(&self, state: &str) -> Json {
        let sls = format!("it:\n  {state}");
        let folder = self.path("w");
        self.serve_states(&sls);
        let before = snapshot(&folder);
        self.apply(&sls, &["test=True"]).has_states("it differs");
        assert_eq!(snapshot(&folder), before, "test=True has touched something: {state}");
        let run = self.apply(&sls, &[]).has_states("it changed");
        let after = snapshot(&folder);
        assert_ne!(after, before, "{state}");
        self.apply(&sls, &[]).has_states("it clean");
        assert_eq!(snapshot(&folder), after, "a second run has touched something: {state}");
        run.state("it").clone()
    }

    /// The state must fail with this text in its comment, and touch nothing.
    #[track_caller]
    fn refuses(&self, state: &str, comment: &str) {
        self.serve_states("");
        let before = snapshot(&self.path("w"));
        let result = self.apply_one(state);
        assert!(
            result["result"] == false && result["comment"].as_str().unwrap().contains(comment),
            "{result}"
        );
        assert_eq!(snapshot(&self.path("w")), before, "{state}");
    }

    /// Applies the states twice, and lists the files that are left in `$W/t`. The state `it` must
    /// remove something in the first run, and nothing may change in the second.
    #[track_caller]
    fn files_after_cleaning(&self, sls: &str) -> String {
        let first = self.apply(sls, &[]).is("succeeded", true);
        assert!(first.state("it")["changes"]["removed"].is_array(), "{first:?}");
        let second = self.apply(sls, &[]).is("succeeded", true);
        for state in second["return"].as_object().unwrap().values() {
            assert_eq!(state["changes"], serde_json::json!({}), "{state}");
        }
        self.shell("cd t; find . -name .git -prune -print -o ! -type d -print | cut -c3- | LC_ALL=C sort | xargs")
    }

    /// Runs a shell script in `$W`, and returns its stdout. The script must succeed.
    #[track_caller]
    fn shell(&self, script: &str) -> String {
        fs::create_dir_all(self.path("w")).unwrap();
        // Files and not pipes, so that a daemon which the script starts does not hold up the test.
        let stdout = NamedTempFile::new().unwrap();
        let stderr = NamedTempFile::new().unwrap();
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(self.path("w")).stdin(Stdio::null());
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        let mut child = {
            let _spawning = spawn_lock();
            command.spawn().unwrap()
        };
        let status = until_some("the script ends", || child.try_wait().unwrap());
        let [stdout, stderr] = [stdout, stderr]
            .map(|file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned());
        assert!(status.success(), "{status}\nstdout: {stdout:.2000}\nstderr: {stderr}");
        stdout.trim_end().into()
    }
}
