//! Why the last builds were not hits.

use std::cell::LazyCell;

use super::Catalogue;
use crate::base::error::Result;
use crate::base::outcome::{MissReason, Outcome};
use crate::recipe::explain::{Description, Explanation};
use crate::store::journal::Event;

/// A build that missed or bypassed the cache.
pub struct Miss {
    /// What the journal says of it.
    pub event: Event,
    /// Why.
    pub explanation: Explanation,
}

impl Catalogue<'_> {
    /// The last `count` misses and bypasses, latest first. `cached` tells what is cached now.
    pub fn misses(
        &self,
        count: usize,
        cached: impl FnOnce() -> Vec<Description>,
    ) -> Result<Vec<Miss>> {
        let events: Vec<_> = self.history()?.misses.into_values().rev().collect();
        let cached = LazyCell::new(cached);
        let miss = |(at, event): (usize, &Event)| {
            let explanation = match (&event.outcome, &event.description) {
                (Outcome::Miss(MissReason::Absent), Some(description)) => {
                    explain(description, &events[at + 1..], &events[..at], &cached)
                }
                (outcome, _) => Explanation::plain(outcome.reason().unwrap_or_default()),
            };
            Miss { event: event.clone(), explanation }
        };
        Ok(events.iter().enumerate().take(count).map(miss).collect())
    }
}

/// Compares with what was cached at the time: what earlier misses built, even if it has gone since,
/// and what is there now but for what later ones built.
fn explain(
    wanted: &Description,
    earlier: &[Event],
    later: &[Event],
    cached: &[Description],
) -> Explanation {
    let built = earlier.iter().filter(|event| event.outcome.is_miss());
    let built: Vec<_> = built.filter_map(|event| event.description.as_ref()).collect();
    if built.iter().any(|old| old.recipe == wanted.recipe && old.identity == wanted.identity) {
        return Explanation::plain("it was built before, but was evicted, removed or never stored");
    }
    let is_later = |old: &Description| {
        let key = Some(old.key());
        later.iter().any(|it| it.key == key && it.outcome == Outcome::Miss(MissReason::Absent))
    };
    wanted.explain(built.into_iter().chain(cached.iter().filter(|old| !is_later(old))))
}
