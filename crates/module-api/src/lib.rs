//! What a module is written against.
//!
//! A module declares each of its [functions](Function) and [states](StateFunction) once, with a
//! struct of its arguments. Jobs, templates, states, lint, `brine doc` and the reference pages all
//! find them through one [`Registry`], and one [`binder`] fills those structs.

pub mod arguments;
pub mod binder;
pub mod calls;
pub mod disk;
mod function;
pub mod lint;
pub mod programs;
pub mod reference;
mod registry;
pub mod state;
pub mod types;
pub mod version;

pub use function::{Function, InPillar, Next, Prepared, in_worker};
pub use registry::{Module, Registry};
pub use state::declaration::{StateFunction, Unknown};
