//! The messages between a worker and its Python host. `host/brine_host/channel.py` is the other
//! end. All data in them may have [typed keys](brine_sls::data::key_of).
//!
//! Both ends are in one binary, so the protocol has no versions.

use brine_fileserver::python::JinjaKind;
use brine_sls::Keywords;
use serde::{Deserialize, Serialize};
use serde_json::Value as Json;

/// Where the host is to look for a name.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    Tree,
    Library,
}

/// What a worker asks of the host. `folder` is a tree's folder for that kind of module, such as
/// `_states`.
#[derive(Serialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Request<'a> {
    /// Loads what may have the function. Answered by a [`Presence`].
    Find {
        folder: &'a str,
        name: &'a str,
        place: Place,
    },
    /// Whether the source of Salt's library has the function, with all of these arguments. No
    /// module is loaded for it.
    LibraryDeclares {
        folder: &'a str,
        name: &'a str,
        arguments: &'a [String],
    },
    /// `jid` is set if the call is the job itself. The host then sends [`Callback::Begun`].
    Call {
        name: &'a str,
        place: Place,
        args: &'a [Json],
        kwargs: &'a Keywords,
        jid: Option<&'a str>,
    },
    /// With `watched`, the states that have changed, this calls the state's `mod_watch`.
    State {
        name: &'a str,
        place: Place,
        low: &'a Keywords,
        test: bool,
        watched: Option<Vec<&'a Keywords>>,
        saltenv: &'a str,
        umask: u32,
    },
    /// With no `place`, the renderer is the host's own `py`.
    Render {
        name: &'a str,
        place: Option<Place>,
        arguments: &'a str,
        input: Json,
        source: &'a str,
        path: &'a str,
        sls: &'a str,
        saltenv: &'a str,
        variables: &'a Keywords,
    },
    /// Whether Salt's library has this filter, test or global function.
    LibraryHasJinja {
        kind: JinjaKind,
        name: &'a str,
    },
    Jinja {
        kind: JinjaKind,
        name: &'a str,
        place: Place,
        args: &'a [Json],
        kwargs: &'a Keywords,
    },
    /// `name` is the path of a file in `_grains/`. Answered by a map of `grains` and `errors`.
    Grains {
        name: &'a str,
    },
    ExtPillar {
        name: &'a str,
        place: Place,
        config: &'a Json,
        pillar: &'a Json,
    },
    /// `name` is a file's path. Answered by the description of each of its functions.
    DescribeFile {
        name: &'a str,
    },
    /// Like `DescribeFile`, for these modules of the library, or for all of them.
    DescribeLibrary {
        modules: &'a [String],
    },
    /// Says of each import whether it is `standard`, of our `own` package, of Salt's `library`, or
    /// of another `package`.
    ClassifyImports {
        names: Vec<&'a str>,
    },
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Presence {
    Available,
    Missing,
    /// Its module has declined to load, for this reason.
    Unavailable(String),
    /// Its module has failed to load, with this error.
    Broken(String),
}

/// What the host asks of the worker, while it works on a request.
#[derive(Deserialize)]
#[serde(tag = "op", rename_all = "snake_case")]
pub enum Callback {
    /// The job's function has been found, takes the arguments, and is about to run.
    Begun,
    /// Calls a built-in function, or a program of `_modules/`.
    /// `test` is the module's own `__opts__['test']`.
    Function {
        name: String,
        args: Vec<Json>,
        kwargs: Keywords,
        test: bool,
    },
    HasProgram {
        name: String,
    },
    /// Applies a built-in state.
    State {
        name: String,
        kwargs: Keywords,
        test: bool,
    },
    /// The results of the run's states so far, for `__running__`.
    Results,
    /// All states of the run, for `__lowstate__`.
    LowState,
    /// Answered by the file's `sha256`, `mode` and `size`, or by null.
    FindFile {
        saltenv: String,
        path: String,
    },
    /// Answered by the path of a copy.
    FetchFile {
        saltenv: String,
        path: String,
    },
    /// Answered by the `files` and the `folders` under `prefix`.
    ListFiles {
        saltenv: String,
        prefix: String,
    },
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Reply {
    pub value: Json,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retcode: Option<i32>,
    /// All the grains, after a function that may have changed them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grains: Option<Json>,
}

#[derive(Debug, Deserialize, Serialize)]
pub struct Error {
    #[serde(rename = "error")]
    pub reason: String,
    /// Nothing has been done: there is no such function, or its arguments are wrong.
    #[serde(default)]
    pub is_rejected: bool,
}

pub type Answer = Result<Reply, Error>;

impl Reply {
    pub fn of(value: impl Into<Json>) -> Self {
        Self { value: value.into(), retcode: None, grains: None }
    }
}

impl Error {
    pub fn rejected(reason: impl ToString) -> Self {
        Self { reason: reason.to_string(), is_rejected: true }
    }
}

impl From<String> for Error {
    fn from(reason: String) -> Self {
        Self { reason, is_rejected: false }
    }
}

impl From<brine_exec::Failure> for Error {
    fn from(failure: brine_exec::Failure) -> Self {
        failure.reason.into()
    }
}
