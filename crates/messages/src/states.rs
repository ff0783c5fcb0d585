//! The output stream `states`, in which a state run writes a line of JSON for each step.
//!
//! Both the run's events and its return value are made from these lines. So a run that is cut short
//! in any way still tells what it did.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};

use crate::limits::NESTING;
use crate::v1::{Chunk, Stream};

/// The values of `status` in the return value, for a state that has no result.
pub const RUNNING: &str = "running";
pub const NOT_BEGUN: &str = "not_begun";
pub const UNKNOWN: &str = "unknown";

const SEPARATOR: &str = "_|-";

/// One line of the stream.
#[derive(Debug, Deserialize, Serialize)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum Step {
    /// Written for every state, before the first one begins.
    Planned {
        key: String,
        sls: String,
    },
    Began {
        key: String,
        number: u32,
        total: u32,
    },
    /// A state's result, shortened if need be so that the line fits in one chunk.
    Ended {
        key: String,
        number: u32,
        total: u32,
        result: Json,
    },
    /// The whole result, after an `Ended` that had to be shortened.
    Whole {
        key: String,
        result: Json,
    },
    /// The run has come to its end. As in Salt, states that `failhard` kept back are left out.
    Over,
}

/// The parts of a state's key in Salt's return value: `MODULE_|-ID_|-NAME_|-FUNCTION`.
pub struct Key<'a> {
    pub module: &'a str,
    pub id: &'a str,
    pub name: &'a str,
    pub function: &'a str,
}

impl<'a> Key<'a> {
    pub fn parse(key: &'a str) -> Self {
        let (module, rest) = key.split_once(SEPARATOR).unwrap_or(("", key));
        let (rest, function) = rest.rsplit_once(SEPARATOR).unwrap_or((rest, ""));
        let (id, name) = rest.split_once(SEPARATOR).unwrap_or((rest, rest));
        Self { module, id, name, function }
    }

    pub fn text(&self) -> String {
        [self.module, self.id, self.name, self.function].join(SEPARATOR)
    }

    /// For example `3/20 pkg.installed nginx`.
    pub fn describe(&self, number: u32, total: u32) -> String {
        let Self { module, id, function, .. } = self;
        format!(
            "{number}/{total} {module:.40}.{function:.40} {:.80}",
            id.lines().next().unwrap_or(id)
        )
    }
}

fn parse(lines: &[u8]) -> impl Iterator<Item = Step> {
    // A client could not decode a value that is nested any deeper.
    let fits = |step: &Step| match step {
        Step::Ended { result, .. } | Step::Whole { result, .. } => nesting(result) < NESTING,
        _ => true,
    };
    let lines = lines.split(|byte| *byte == b'\n');
    lines.filter_map(|line| serde_json::from_slice(line).ok()).filter(fits)
}

/// The depth of the lists and maps in `value`.
pub fn nesting(value: &Json) -> usize {
    let in_map = value.as_object().into_iter().flat_map(Map::values);
    let children = value.as_array().into_iter().flatten().chain(in_map);
    children.map(|child| 1 + nesting(child)).max().unwrap_or(0)
}

/// The steps whose lines lie wholly in this chunk. Only [`Step::Whole`] may span chunks.
pub fn steps(chunk: &Chunk) -> impl Iterator<Item = Step> {
    parse(if chunk.stream() == Stream::States { &chunk.data } else { &[] })
}

/// Makes Salt's return value from a run's output. A state with no result is in it too, with a
/// `status` that says why.
pub fn fold(chunks: &[Chunk]) -> Json {
    let has_gap = chunks.iter().any(|chunk| chunk.gap > 0);
    let relevant = chunks.iter().filter(|chunk| chunk.gap > 0 || chunk.stream() == Stream::States);
    // A gap ends the line that it has cut, so that the next line can still be parsed.
    let lines: Vec<&[u8]> =
        relevant.map(|chunk| if chunk.gap > 0 { b"\n" } else { &chunk.data[..] }).collect();
    let mut ended = Map::new();
    // By key: the state's SLS, and its `status` if no result follows.
    let mut open = indexmap::IndexMap::new();
    for step in parse(&lines.concat()) {
        match step {
            Step::Planned { key, sls } => drop(open.insert(key, (sls, NOT_BEGUN))),
            Step::Began { key, .. } => open.entry(key).or_default().1 = RUNNING,
            Step::Ended { key, result, .. } | Step::Whole { key, result } => {
                ended.insert(key, result);
            }
            Step::Over if !has_gap => open.clear(),
            Step::Over => {}
        }
    }
    open.retain(|key, _| !ended.contains_key(key));
    open.sort_by_cached_key(|_, (_, status)| *status != RUNNING);
    for (key, (sls, status)) in open {
        let status = if has_gap { UNKNOWN } else { status };
        let comment = match status {
            RUNNING => "The run ended while this state was running, so it may be half done.",
            NOT_BEGUN => "The run ended before this state began.",
            _ => "The result of this state, if it has one, is in output that was dropped.",
        };
        let Key { id, name, .. } = Key::parse(&key);
        let result = json!({
            "name": name, "changes": {}, "result": false, "comment": comment, "status": status,
            "__sls__": sls, "__run_num__": ended.len(), "__id__": id,
        });
        ended.insert(key, result);
    }
    ended.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn statuses(chunks: &[Chunk]) -> Json {
        let results = fold(chunks);
        results.as_object().unwrap().iter().map(|(key, it)| (key, it["status"].clone())).collect()
    }

    #[test]
    fn a_state_is_never_said_not_to_have_begun_if_its_lines_may_be_missing() {
        let lines = r#"{"step":"planned","key":"a","sls":"s"}
            {"step":"planned","key":"b","sls":"s"}
            {"step":"planned","key":"c","sls":"s"}
            {"step":"ended","key":"a","number":1,"total":3,"result":{}}
            {"step":"began","key":"b","number":2,"total":3}
            {"step":"ended","key":"b","numb"#;
        let cut = Chunk::of(Stream::States, lines);
        let over = Chunk::of(Stream::States, r#"{"step":"over"}"#);

        assert_eq!(
            statuses(std::slice::from_ref(&cut)),
            json!({"a": null, "b": RUNNING, "c": NOT_BEGUN})
        );
        assert_eq!(
            statuses(&[cut, Chunk::missing(9), over]),
            json!({"a": null, "b": UNKNOWN, "c": UNKNOWN})
        );
    }
}
