//! Notices a program that misses time after time, because some part of its key is always new.

use std::collections::BTreeSet;
use std::fmt;
use std::time::Duration;

use serde::Serialize;

use crate::base::key::Key;
use crate::base::outcome::{Outcome, Tier};
use crate::recipe::explain::{Description, Part, Texts};
use crate::store::journal::{self, Event};

/// Fewer misses than this are ordinary edits.
const SHORTEST: usize = 3;

/// Misses of one program, each of which differs from the one before in the same parts. No later
/// process has loaded the entry of any.
#[derive(Serialize)]
pub struct Streak {
    /// How many there are.
    pub misses: usize,
    /// The parts, in words.
    pub parts: Vec<String>,
    /// What may end it.
    pub advice: Vec<String>,
}

impl fmt::Display for Streak {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { misses, parts, advice } = self;
        let parts = parts.join(" and ");
        write!(f, "{misses} misses in a row: it misses on every run that changes {parts}")?;
        advice.iter().try_for_each(|advice| write!(f, "\n{advice}"))
    }
}

/// Finds each streak once, when asked about misses from the latest back.
pub(super) struct Streaks {
    /// When the journal begins. Of hits before that, nothing is known.
    since: Duration,
    /// The entries that have been loaded from a store.
    loaded: BTreeSet<Key>,
    /// The misses of the streaks found so far.
    found: BTreeSet<Key>,
}

impl Streaks {
    pub fn new(journal: &[Vec<u8>]) -> Self {
        let mut streaks =
            Self { since: Duration::MAX, loaded: BTreeSet::new(), found: BTreeSet::new() };
        for (event, _) in journal.iter().flat_map(|bytes| journal::read(bytes)) {
            streaks.since = streaks.since.min(event.time);
            if event.outcome.is_hit() && event.outcome != Outcome::Hit(Tier::Memory) {
                streaks.loaded.extend(event.key);
            }
        }
        streaks
    }

    /// The streak whose last miss is `last`. `earlier` and `later` have the latest first.
    pub fn ending_with(
        &mut self,
        last: &Description,
        earlier: &[Event],
        later: &[Event],
        texts: impl FnOnce() -> Option<Texts>,
    ) -> Option<Streak> {
        if self.found.contains(&last.key()) || self.loaded.contains(&last.key()) {
            return None;
        }
        let earlier = earlier.iter().filter(|event| event.time >= self.since);
        let earlier: Vec<_> = earlier.filter_map(|event| event.description.as_ref()).collect();
        let mut earlier = &earlier[..];
        let parts = last.parts_unlike(last.nearest(earlier.iter().copied())?);
        // An option's value that has come round again is one of the program's variants.
        let mut later = later.iter().filter_map(|event| event.description.as_ref());
        let has_come_again = later.any(|it| it.name == last.name && it.options == last.options);
        if has_come_again && parts.iter().any(|part| matches!(part, Part::Option(_))) {
            return None;
        }

        let mut keys = BTreeSet::from([last.key()]);
        let mut miss = last;
        while let Some(before) = miss.nearest(earlier.iter().copied())
            && miss.parts_unlike(before) == parts
            && !self.loaded.contains(&before.key())
            && keys.insert(before.key())
        {
            let at = earlier.iter().position(|it| *it == before)?;
            earlier = &earlier[at + 1..];
            miss = before;
        }
        if keys.len() < SHORTEST {
            return None;
        }
        self.found.extend(&keys);
        let texts = texts();
        Some(Streak {
            misses: keys.len(),
            parts: parts.iter().map(Part::to_string).collect(),
            advice: parts.iter().filter_map(|part| advice(part, texts.as_ref())).collect(),
        })
    }
}

fn advice(part: &Part, texts: Option<&Texts>) -> Option<String> {
    if let Part::Fact(fact) = part {
        let variable = fact.strip_prefix('$')?.split(' ').next()?;
        return Some(format!(
            "if {variable} has no effect, set CLSTASH_IGNORE_VARIABLES={variable}"
        ));
    }
    let Part::Option(option) = part else { return None };
    let name = option.strip_prefix("-D")?;
    Some(if texts?.mention(name) {
        format!("the program mentions {name}; as a kernel argument, its value would need no build")
    } else {
        format!("if {name} has no effect, set CLSTASH_IGNORE_OPTIONS='{option}=*'")
    })
}
