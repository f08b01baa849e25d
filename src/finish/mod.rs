//! Finishes entries: inside the application as it goes, and in workers where work is left.
//!
//! ```text
//! application:  a build -> the cache        a launch -> follower -> the entry
//! run, wait(), warm, export, push:  what is left -> pool -> worker
//! ```

pub mod ahead;
mod application;
mod child;
mod entry;
mod follower;
mod job;
mod launcher;
pub mod left;
mod origin;
pub mod outcomes;
mod pool;
mod rebuild;
pub mod report;
mod requester;
mod shortfall;
pub mod spool;
mod worker;

pub use application::{Launches, build, follow_up, launched, wait};
pub use job::{Done, Goal, Job, Origin, Program, Trouble};
pub use launcher::{ARGUMENT as WORKER_ARGUMENT, worker_hook};
pub use pool::Pool;
pub use requester::Requester;
pub use shortfall::Shortfall;
