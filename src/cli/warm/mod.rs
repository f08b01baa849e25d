//! What `cache warm` is to build, in what order, and where it sends the results.

mod inputs;
pub mod manifest;
mod order;
mod push;
mod remote;
pub mod schedule;
mod shard;

pub use inputs::{program_of, programs_in, recorded};
pub use order::longest_first;
pub use push::Pusher;
pub use remote::{GLANCE, StoppableRemote};
pub use shard::Shard;
