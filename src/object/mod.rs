//! What is stored: its names, its formats, who vouches for it, and which copy wins.

pub mod entry;
pub mod envelope;
mod id;
pub mod merge;
pub mod pocl;
pub mod profile;
mod recipe;
pub mod signing;
pub mod startup;

pub use id::{Kind, MAX_OBJECT_SIZE, ObjectId};
