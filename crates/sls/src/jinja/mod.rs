//! Jinja as Salt has it. minijinja runs the templates, after [`syntax`] has translated them.
//! minijinja's own operators, filters and methods differ from Python's, so those of [`python`] and
//! [`filters`] replace them.
//!
//! [`Templates`] is the entry point. It sets the engine up with [`runtime`], [`filters`] and
//! [`salt`], which all build on [`python`].

mod context;
mod errors;
mod extensions;
mod filters;
mod fuel;
mod output;
mod paths;
mod python;
mod runtime;
mod salt;
mod serializers;
mod syntax;
mod templates;
mod view;

use std::borrow::Cow;
use std::sync::{Mutex, MutexGuard, PoisonError};

use brine_messages::limits::MIB;

use crate::Error;
pub use context::{SourceFile, TreeContext};
pub use extensions::names_left_to_python;
pub use filters::{filter_names, test_names};
pub use output::Output;
pub use salt::{TEMPLATE_FUNCTIONS, TemplateFunction, template_function};
pub use serializers::to_json_text;
pub use templates::Templates;
pub use view::TreeView;

/// The most bytes in a template's output, and in any one text that a template makes.
const MAX_OUTPUT: usize = 64 * MIB;

type Result<T, E = minijinja::Error> = std::result::Result<T, E>;

/// The error for an operation that a template may not do.
fn invalid(message: impl Into<Cow<'static, str>>) -> minijinja::Error {
    minijinja::Error::new(minijinja::ErrorKind::InvalidOperation, message)
}

/// Carries one of this crate's errors through the engine, for [`errors::explain`] to unwrap.
fn wrap(error: Error) -> minijinja::Error {
    invalid("").with_source(error)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
