//! The library: the builder, the built program and the one-line replacement.

mod builder;
mod built;
mod context;
mod drop_in;
mod explainer;
mod through;

pub use builder::ProgramBuilder;
pub use built::BuiltProgram;
pub use drop_in::create_and_build_from_source;
pub use explainer::Explainer;
