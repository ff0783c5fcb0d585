//! Tests of `state.apply` and its siblings, and so of the state engine.

mod checks;
mod engine;
mod secrets;
mod selection;
