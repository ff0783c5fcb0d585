//! The result of one call, and assertions on it that can be chained.

use serde_json::Value as Json;

/// A run, in the form of one line of `--out=jsonl`.
#[derive(Debug, PartialEq)]
pub struct Record(pub Json);

impl std::ops::Deref for Record {
    type Target = Json;

    fn deref(&self) -> &Json {
        &self.0
    }
}

impl Record {
    /// Checks the status, and whether the function ran.
    #[track_caller]
    pub fn is(self, status: &str, ran: impl Into<Json>) -> Self {
        assert!(
            self["status"] == status && self["ran"] == ran.into(),
            "expected {status}: {:.2000}",
            self.0.to_string()
        );
        assert_eq!(self["reason"].is_null(), matches!(status, "succeeded" | "running"), "{self:?}");
        self
    }

    /// Checks that the reason contains the text.
    #[track_caller]
    pub fn because(self, text: &str) -> Self {
        assert!(self.field("reason").contains(text), "{text:?} is not in the reason: {self:?}");
        self
    }

    #[track_caller]
    pub fn returns(self, value: impl Into<Json>) -> Self {
        assert_eq!(self["return"], value.into(), "{self:?}");
        self
    }

    #[track_caller]
    pub fn field(&self, name: &str) -> &str {
        self[name].as_str().unwrap_or_else(|| panic!("{name} is not text: {self:?}"))
    }

    #[track_caller]
    fn states(&self) -> impl Iterator<Item = &Json> {
        self["return"].as_object().unwrap_or_else(|| panic!("no states: {self:?}")).values()
    }

    /// The result of the state with this id.
    #[track_caller]
    pub fn state(&self, id: &str) -> &Json {
        self.states()
            .find(|state| state["__id__"] == id)
            .unwrap_or_else(|| panic!("no state {id}: {self:?}"))
    }

    /// Checks what became of each state, in order: for example `a changed, b failed, c passed
    /// over`.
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
