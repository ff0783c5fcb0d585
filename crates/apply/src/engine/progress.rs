//! Writes the run's stream `states`: a line of JSON as each state begins and ends, without secrets.

use brine_exec::{RunOutput, secrets};
use brine_messages::limits::{KIB, NESTING};
use brine_messages::states::{self, Key, Step};
use brine_messages::v1::Stream;
use brine_module_api::state::task::Task;
use serde_json::{Value as Json, json};

/// The largest result that goes into an event whole.
const LARGEST_RESULT: usize = 60 * KIB;

pub struct Progress<'a> {
    output: &'a dyn RunOutput,
    /// How many states and listeners have begun.
    pub begun: u32,
    /// How many states are planned. Listeners are not, as they depend on the results.
    pub total: u32,
}

impl<'a> Progress<'a> {
    pub fn new(output: &'a dyn RunOutput) -> Self {
        Self { output, begun: 0, total: 0 }
    }

    /// Lists the run's states up front, so that a run that is cut short can say which never began.
    pub fn planned<'t>(&mut self, tasks: impl Iterator<Item = &'t Task>) {
        let steps: Vec<Step> = tasks
            .map(|task| Step::Planned {
                key: secrets::shown_state_key(&task.key().text()),
                sls: task.chunk.sls.clone(),
            })
            .collect();
        self.total = steps.len() as u32;
        self.write(&steps);
    }

    /// Returns how many states began before this one.
    pub fn began(&mut self, key: &Key) -> u32 {
        self.begun += 1;
        let key = secrets::shown_state_key(&key.text());
        self.write(&[Step::Began { key, number: self.begun, total: self.total }]);
        self.begun - 1
    }

    /// Writes the result of the state that began last.
    pub fn ended(&self, key: &Key, mut result: Json) {
        secrets::blank_state_result(&mut result);
        if states::nesting(&result) >= NESTING {
            result["changes"] = json!({"as JSON": result["changes"].to_string()});
        }
        let real_key = key.text();
        let key = secrets::shown_state_key(&real_key);
        let Self { begun: number, total, .. } = *self;
        if real_key.len() + result.to_string().len() <= LARGEST_RESULT {
            return self.write(&[Step::Ended { key, number, total, result }]);
        }
        let mut short = result.clone();
        short["comment"] = "The comment and the changes are too large for an event.".into();
        if result["changes"] != json!({}) {
            short["changes"] = json!({"omitted": true});
        }
        self.write(&[
            Step::Ended { key: key.clone(), number, total, result: short },
            Step::Whole { key, result },
        ]);
    }

    pub fn over(&self) {
        self.write(&[Step::Over]);
    }

    /// Returns once all lines so far are on the disk. Call it before a state changes anything, so
    /// that no crash can hide that the state began.
    pub fn sync(&self) {
        self.output.sync_states();
    }

    fn write(&self, steps: &[Step]) {
        let line = |step| serde_json::to_string(step).unwrap_or_default() + "\n";
        self.output.write(Stream::States, steps.iter().map(line).collect::<String>().as_bytes());
    }
}
