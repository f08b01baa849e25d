//! Makes and finishes entries in processes of their own, which may crash or hang.
//!
//! ```text
//! application -> queue -> supervisor -> pool -> worker
//!                  clstash cache warm -> pool -> worker
//! ```

mod application;
mod child;
mod entry;
mod job;
mod launcher;
mod origin;
mod pool;
mod rebuild;
pub mod report;
mod shortfall;
mod slots;
pub mod spool;
pub mod strict;
mod supervisor;
mod wait;
mod watch;
mod worker;

pub use application::{Launches, build, launched, wait_for_own_jobs};
pub use job::{Done, Goal, Job, Origin, Program, Trouble};
pub use launcher::worker_hook;
pub use pool::Pool;
pub use shortfall::Shortfall;
pub use wait::{Absent, Waiter};
