//! Tests of `file`, and of the other modules that edit text files in the same way.

mod cleaning;
mod edit_property;
mod edits;
mod functions;
mod path_policy;
mod secrets;
mod sources;
mod states;
mod templates;
