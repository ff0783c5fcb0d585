//! Runs a tree's Python, and Salt's library, in a process beside the worker: the Python host.
//!
//! The host's source is in `host/`, and the binary carries it. A [`Bundle`] is one environment's
//! Python, with an index of what each file may provide. [`Python`] starts the host at the first
//! [`Request`], so a run that asks nothing starts none. While the host works on a request it may
//! send a [`Callback`], such as a call of `__salt__['cmd.run']`.

mod bundle;
mod cache;
mod process;
mod protocol;
mod session;

pub use bundle::{Bundle, trees_with_python, was_declared};
pub use cache::Cache;
pub use protocol::{Answer, Callback, Error, Place, Presence, Reply, Request};
pub use session::{Asker, Python, Settings};
