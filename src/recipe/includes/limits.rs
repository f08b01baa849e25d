//! Bounds on a scan's memory and time. `docs/configuration.md` lists those that programs may meet.

use crate::base::outcome::BypassReason;

/// The most there may be of something.
#[derive(Clone, Copy)]
pub struct Limit {
    most: usize,
    of: &'static str,
}

pub const OPTION_BYTES: Limit = Limit { most: 1 << 20, of: "bytes of options" };
pub const SOURCE_BYTES: Limit = Limit { most: 64 << 20, of: "bytes of source" };
pub const HEADER_BYTES: Limit = Limit { most: 16 << 20, of: "bytes in one header" };
pub const TOTAL_BYTES: Limit = Limit { most: 64 << 20, of: "bytes of headers" };
pub const HEADERS: Limit = Limit { most: 4096, of: "headers" };
pub const DEPTH: Limit = Limit { most: 256, of: "nested includes" };
pub const SEARCH_PATHS: Limit = Limit { most: 1024, of: "include directories" };
pub const NAME_BYTES: Limit = Limit { most: 4096, of: "bytes in the name of an include" };
pub const DIRECTIVES: Limit = Limit { most: 1 << 20, of: "includes and definitions" };
pub const PLACES: Limit = Limit { most: 1 << 18, of: "places to look for headers" };
pub const PATH_BYTES: Limit = Limit { most: 32 << 20, of: "bytes of paths to headers" };
pub const EXPANSIONS: Limit = Limit { most: 1024, of: "ways to expand one include" };
pub const EXPANSION_DEPTH: Limit = Limit { most: 32, of: "nested macros in an include" };
pub const EXPANSION_WORK: Limit = Limit { most: 1 << 21, of: "steps of macro expansion" };
pub const BRANCHES: Limit = Limit { most: 1 << 20, of: "branches of conditionals in one file" };
pub const CONDITION_WORK: Limit = Limit { most: 1 << 26, of: "steps to evaluate conditionals" };
pub const PASTING_WORK: Limit = Limit { most: 1 << 28, of: "steps to follow token pasting" };

impl Limit {
    pub fn check(self, count: usize) -> Result<(), BypassReason> {
        if count > self.most {
            return Err(BypassReason::TooLarge(format!("more than {} {}", self.most, self.of)));
        }
        Ok(())
    }

    /// Enough of `bytes` to tell whether something in them is past the limit.
    pub fn window(self, bytes: &[u8]) -> &[u8] {
        &bytes[..bytes.len().min(self.most + 1)]
    }

    /// Adds `more` to a running total, and checks that.
    pub fn spend(self, total: &mut usize, more: usize) -> Result<(), BypassReason> {
        *total = total.saturating_add(more);
        self.check(*total)
    }
}
