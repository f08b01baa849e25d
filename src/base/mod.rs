//! What every other module is written in: errors, outcomes, keys, units and logging.

pub mod error;
pub mod key;
pub mod log;
pub mod outcome;
pub mod retry;
pub mod sync;
pub mod text;
pub mod units;
