//! What a state is. It looks at the host through a [`Scope`](scope::Scope) and returns a
//! [`Plan`](plan::Plan), which the engine shows under `test=True`, and otherwise carries out.

pub mod common;
pub mod declaration;
pub mod footprint;
pub mod plan;
pub mod prefetch;
pub mod scope;
pub mod task;
