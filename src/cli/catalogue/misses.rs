//! Why the last builds were not hits.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use super::Catalogue;
use super::streak::{Streak, Streaks};
use crate::api::Explainer;
use crate::base::error::Result;
use crate::base::key::Key;
use crate::base::outcome::{MissReason, Outcome};
use crate::cache::Cache;
use crate::finish::report::Verdict;
use crate::recipe::explain::{Description, Explanation, Texts};
use crate::store::journal::{self, Event, Failure};

/// A build that missed, bypassed the cache or failed.
pub struct Miss {
    /// When it ended, since 1970.
    pub time: Duration,
    /// The program.
    pub name: String,
    /// The device, if that is known.
    pub device: Option<String>,
    /// The entry's key, if it has one.
    pub key: Option<Key>,
    /// Which of the three it was.
    pub verdict: Verdict,
    /// Why.
    pub explanation: Explanation,
    /// The misses for the same reason that led up to it, if it is the last of several.
    pub streak: Option<Streak>,
    /// The options that its key left out.
    pub ignored: Vec<Vec<u8>>,
}

impl Catalogue<'_> {
    /// The last `count` misses, bypasses and failures, latest first. This catalogue is `cache`'s.
    pub fn misses(&self, count: usize, cache: &Cache) -> Result<Vec<Miss>> {
        let events: Vec<_> = self.history()?.misses.into_values().rev().collect();
        let journal = journal::files(self.root);
        let explainer = Explainer::new(cache);
        let mut streaks = Streaks::new(&journal);

        let mut misses = Vec::new();
        for (at, event) in events.iter().enumerate().take(count) {
            let (later, earlier) = (&events[..at], &events[at + 1..]);
            let mut miss = Miss::from(event);
            if let Some(wanted) = &event.description {
                let recipe = cache.recipe(wanted.recipe);
                let texts = || recipe.as_ref().map(Texts::of);
                miss.ignored.extend(recipe.iter().flat_map(|it| it.options.ignored()).cloned());
                if is_absent(event) {
                    miss.explanation = explain(&explainer, wanted, earlier, later, texts);
                    miss.streak = streaks.ending_with(wanted, earlier, later, texts);
                }
            }
            misses.push(miss);
        }

        let failures = journal.iter().flat_map(|bytes| journal::failures(bytes));
        misses.extend(failures.map(Miss::from));
        misses.sort_by_key(|miss| Reverse(miss.time));
        misses.truncate(count);
        Ok(misses)
    }
}

fn is_absent(event: &Event) -> bool {
    event.outcome == Outcome::Miss(MissReason::Absent)
}

/// Compares with what was cached at the time: what earlier misses built, even if it has gone since,
/// and what is there now but for what later ones built.
fn explain(
    explainer: &Explainer,
    wanted: &Description,
    earlier: &[Event],
    later: &[Event],
    texts: impl FnOnce() -> Option<Texts>,
) -> Explanation {
    let built = earlier.iter().filter(|event| event.outcome.is_miss());
    let built: Vec<_> = built.filter_map(|event| event.description.as_ref()).collect();
    if built.iter().any(|old| old.recipe == wanted.recipe && old.identity == wanted.identity) {
        return Explanation::plain("it was built before, but was evicted, removed or never stored");
    }
    let later = later.iter().filter(|event| is_absent(event));
    let built_later: BTreeSet<_> = later.filter_map(|event| event.key).collect();
    let cached = explainer.related(wanted, |key| !built_later.contains(&key));
    explainer.compare(wanted, built.into_iter().chain(&cached), texts)
}

impl From<&Event> for Miss {
    fn from(event: &Event) -> Self {
        Self {
            time: event.time,
            name: event.name.clone(),
            device: event.description.as_ref().map(|it| it.identity.device().to_owned()),
            key: event.key,
            verdict: if event.outcome.is_miss() { Verdict::Miss } else { Verdict::Bypass },
            explanation: Explanation::plain(event.outcome.reason().unwrap_or_default()),
            streak: None,
            ignored: Vec::new(),
        }
    }
}

impl From<Failure> for Miss {
    fn from(failure: Failure) -> Self {
        let mut explanation = Explanation::plain(format!("the build failed: {}", failure.code));
        explanation.differences.extend(failure.first_error);
        Self {
            time: failure.time,
            name: failure.name,
            device: Some(failure.device),
            key: None,
            verdict: Verdict::Failed,
            explanation,
            streak: None,
            ignored: Vec::new(),
        }
    }
}
