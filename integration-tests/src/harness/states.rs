//! States on the minion `m1`. In their text, `$W` stands for the folder `w` of the fleet.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde_json::Value as Json;

use super::{Fleet, Record};

/// Any write changes it.
fn snapshot(path: &Path) -> Vec<String> {
    let it = fs::symlink_metadata(path).unwrap();
    let children = it.is_dir().then(|| fs::read_dir(path).unwrap()).into_iter().flatten();
    let own = format!("{} {} {}.{}", path.display(), it.ino(), it.ctime(), it.ctime_nsec());
    children.flat_map(|entry| snapshot(&entry.unwrap().path())).chain([own]).collect()
}

impl Fleet {
    /// Serves it as the SLS `t`.
    pub fn serve_states(&self, sls: &str) {
        fs::create_dir_all(self.path("w")).unwrap();
        self.serve("t.sls", &sls.replace("$W", self.path("w").to_str().unwrap()));
    }

    #[track_caller]
    pub fn apply(&self, sls: &str, arguments: &[&str]) -> Record {
        self.serve_states(sls);
        self.call(&[&["m1", "state.apply", "t"], arguments].concat())
    }

    /// Applies one state, given as its function and its arguments in brackets, and returns its result.
    #[track_caller]
    pub fn apply_one(&self, state: &str) -> Json {
        self.apply(&format!("it:\n  {state}"), &[]).state("it").clone()
    }

    /// Like [`apply_one`](Self::apply_one). `test=True` must foresee a change and touch nothing,
    /// and a second run must change nothing.
    #[track_caller]
    pub fn converges(&self, state: &str) -> Json {
        let (sls, folder) = (format!("it:\n  {state}"), self.path("w"));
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

    /// The state must fail with this in its comment, and touch nothing.
    #[track_caller]
    pub fn refuses(&self, state: &str, comment: &str) {
        self.serve_states("");
        let (before, result) = (snapshot(&self.path("w")), self.apply_one(state));
        assert!(
            result["result"] == false && result["comment"].as_str().unwrap().contains(comment),
            "{result}"
        );
        assert_eq!(snapshot(&self.path("w")), before, "{state}");
    }

    /// Runs shell in `$W`, which must succeed.
    #[track_caller]
    pub fn shell(&self, script: &str) -> String {
        fs::create_dir_all(self.path("w")).unwrap();
        let mut command = std::process::Command::new("sh");
        super::Background::start(command.args(["-ec", script]).current_dir(self.path("w")))
            .finish()
            .exits(0)
            .stdout
            .trim_end()
            .into()
    }
}

impl Record {
    #[track_caller]
    fn states(&self) -> impl Iterator<Item = &Json> {
        self["return"].as_object().unwrap_or_else(|| panic!("no states: {self:?}")).values()
    }

    #[track_caller]
    pub fn state(&self, id: &str) -> &Json {
        self.states()
            .find(|state| state["__id__"] == id)
            .unwrap_or_else(|| panic!("no state {id}: {self:?}"))
    }

    /// In their order, for example `a changed, b failed, c passed over`.
    #[track_caller]
    pub fn has_states(self, expected: &str) -> Self {
        let word = |state: &Json| {
            let is_passed_over = state["__state_ran__"] == false || state["skip_watch"] == true;
            let word = match (state["status"].as_str(), state["result"].as_bool()) {
                (Some(status), _) => status,
                (_, Some(false)) if is_passed_over => "blocked",
                (_, Some(false)) => "failed",
                (_, None) if state["changes"] != serde_json::json!({}) => "differs",
                (_, None) => "differs in nothing",
                _ if is_passed_over => "passed over",
                _ if state["changes"] == serde_json::json!({}) => "clean",
                _ => "changed",
            };
            format!("{} {word}", state["__id__"].as_str().unwrap())
        };
        assert_eq!(
            self.states().map(word).collect::<Vec<_>>().join(", "),
            expected,
            "{:.4000}",
            self.0.to_string()
        );
        self
    }
}
