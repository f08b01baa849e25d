//! Why the last builds were not hits.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;

use super::Catalogue;
use super::streak::{Streak, Streaks};
use crate::api::Explainer;
use crate::base::error::Result;
use crate::base::outcome::{MissReason, Outcome};
use crate::cache::Cache;
use crate::finish::report::Verdict;
use crate::recipe::Options;
use crate::recipe::explain::{ChangedLines, Description, Explanation, Texts};
use crate::store::journal::{self, Event};

/// How a build went or would go, and why. Its fields are those of `explain --json`.
#[derive(Serialize)]
pub struct Explained {
    /// The program.
    pub name: String,
    /// The device, if that is known.
    pub device: Option<String>,
    /// The entry's key, if it has one.
    pub key: Option<String>,
    /// How it went.
    pub outcome: Verdict,
    /// Why it is not a hit.
    pub reasons: Vec<String>,
    /// The key of the entry that it was compared with.
    pub nearest: Option<String>,
    /// Where its texts first differ from that entry's.
    pub lines: Vec<ChangedLines>,
    /// When it ended, in seconds since 1970.
    pub time: Option<u64>,
    /// The misses for the same reason that led up to it, if it is the last of several.
    pub varies: Option<Streak>,
    /// The options that its key left out.
    pub ignored_options: Vec<String>,
}

impl Explained {
    /// A build of which only this is known yet.
    pub fn new(name: String, outcome: Verdict, reason: Option<String>) -> Self {
        Self {
            name,
            device: None,
            key: None,
            outcome,
            reasons: Vec::from_iter(reason),
            nearest: None,
            lines: Vec::new(),
            time: None,
            varies: None,
            ignored_options: Vec::new(),
        }
    }

    /// Takes a comparison with another entry as its reasons.
    pub fn set_explanation(&mut self, explanation: Explanation) {
        self.reasons = explanation.differences;
        self.nearest = explanation.nearest.map(|key| key.to_string());
        self.lines = explanation.lines;
    }

    /// Notes those of `options` that are left out of its key.
    pub fn set_ignored(&mut self, options: &Options) {
        let texts = options.ignored().iter().map(|it| String::from_utf8_lossy(it).into_owned());
        self.ignored_options = texts.collect();
    }
}

impl Catalogue<'_> {
    /// The last `count` misses, bypasses and failures, latest first. This catalogue is `cache`'s.
    pub fn misses(&self, count: usize, cache: &Cache) -> Result<Vec<Explained>> {
        let events: Vec<_> = self.history()?.misses.into_values().rev().collect();
        let journal = journal::files(self.root);
        let explainer = Explainer::new(cache);
        let mut streaks = Streaks::new(&journal);

        let mut builds = Vec::new();
        for (at, event) in events.iter().enumerate().take(count) {
            let (later, earlier) = (&events[..at], &events[at + 1..]);
            let verdict = if event.outcome.is_miss() { Verdict::Miss } else { Verdict::Bypass };
            let mut build = Explained::new(event.name.clone(), verdict, event.outcome.reason());
            build.key = event.key.map(|key| key.to_string());
            if let Some(wanted) = &event.description {
                build.device = Some(wanted.identity.device().to_owned());
                let recipe = cache.tiers().recipe(wanted.recipe);
                if let Some(recipe) = &recipe {
                    build.set_ignored(&recipe.options);
                }
                if is_absent(event) {
                    let texts = || recipe.as_ref().map(Texts::of);
                    build.set_explanation(explain(&explainer, wanted, earlier, later, texts));
                    build.varies = streaks.ending_with(wanted, earlier, later, texts);
                }
            }
            builds.push((event.time, build));
        }

        for failure in journal.iter().flat_map(|bytes| journal::failures(bytes)) {
            let reason = format!("the build failed: {}", failure.code);
            let mut build = Explained::new(failure.name, Verdict::Failed, Some(reason));
            build.reasons.extend(failure.first_error);
            build.device = Some(failure.device);
            builds.push((failure.time, build));
        }
        builds.sort_by_key(|(time, _)| Reverse(*time));
        let dated =
            |(time, build): (Duration, _)| Explained { time: Some(time.as_secs()), ..build };
        Ok(builds.into_iter().take(count).map(dated).collect())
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
