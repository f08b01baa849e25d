//! What `cache warm` is to build, in what order, and where it sends the results.

mod inputs;
mod link;
pub mod manifest;
mod order;
mod push;
pub mod schedule;
mod shard;

pub use inputs::{program_of, programs_in, recorded};
pub use link::{GLANCE, Link};
pub use order::longest_first;
pub use push::Pusher;
pub use shard::Shard;
