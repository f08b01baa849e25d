//! Which of a remote's recipes a watcher takes up, and when. Time is counted in rounds.

use std::collections::{BTreeMap, BTreeSet};

use crate::base::key::Key;

/// The rounds before each further try of a recipe that failed. Then it is given up.
const PAUSES_AFTER_FAILURE: [u64; 3] = [1, 8, 64];

/// A recipe that is put off waits twice as many rounds each time, up to this many.
const LONGEST_DELAY: u64 = 64;

/// What came of taking up a recipe.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum WarmResult {
    /// These entries are made.
    Warm(Vec<Key>),
    /// It is damaged or not trusted, or the remote would not give it or take its entry. That may
    /// change with no sign in a listing, and another try compiles nothing again.
    PutOff,
    /// It did not build.
    Failed,
}

struct Scheduled {
    /// A recipe that gains a launch keeps its key, and grows.
    size: u64,
    /// None if there is nothing more to do.
    due: Option<u64>,
    failures: usize,
    /// The rounds that it was last put off for, or 0.
    delay: u64,
    /// Its entries, once they are made.
    entries: Vec<Key>,
}

/// The recipes that a remote lists, and what has come of each.
#[derive(Default)]
pub struct Schedule {
    round: u64,
    recipes: BTreeMap<Key, Scheduled>,
}

impl Schedule {
    /// Starts a round, in which the remote lists these recipes and sizes.
    pub fn next_round(&mut self, listed: impl IntoIterator<Item = (Key, u64)>) {
        self.round += 1;
        let mut before = std::mem::take(&mut self.recipes);
        for (key, size) in listed {
            let new = Scheduled {
                size,
                due: Some(self.round),
                failures: 0,
                delay: 0,
                entries: Vec::new(),
            };
            self.recipes
                .insert(key, before.remove(&key).filter(|it| it.size == size).unwrap_or(new));
        }
    }

    /// Makes recipes due again whose entries are not among those that the remote lists.
    pub fn keep_only_entries(&mut self, listed: &BTreeSet<Key>) {
        for known in self.recipes.values_mut() {
            if !known.entries.iter().all(|key| listed.contains(key)) {
                known.due = Some(self.round);
            }
        }
    }

    /// The recipes to take up now. Each stays due until it is [settled](Self::settle).
    pub fn due(&self) -> Vec<Key> {
        let is_due = |known: &Scheduled| known.due.is_some_and(|round| round <= self.round);
        self.recipes.iter().filter(|(_, known)| is_due(known)).map(|(key, _)| *key).collect()
    }

    /// Whether `recipe` was put off last time.
    pub fn was_put_off(&self, recipe: Key) -> bool {
        self.recipes.get(&recipe).is_some_and(|known| known.delay > 0)
    }

    /// Notes what came of `recipe`. Gives the rounds until it is due again, if it ever is.
    pub fn settle(&mut self, recipe: Key, outcome: WarmResult) -> Option<u64> {
        let known = self.recipes.get_mut(&recipe)?;
        let last_delay = std::mem::take(&mut known.delay);
        known.entries.clear();
        let pause = match outcome {
            WarmResult::Warm(entries) => {
                known.entries = entries;
                None
            }
            WarmResult::PutOff => {
                known.delay = (2 * last_delay).clamp(1, LONGEST_DELAY);
                Some(known.delay)
            }
            WarmResult::Failed => {
                known.failures += 1;
                PAUSES_AFTER_FAILURE.get(known.failures - 1).copied()
            }
        };
        known.due = pause.map(|rounds| self.round + rounds);
        pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::key::Digest;

    const RECIPE: Key = Key(Digest([1; 32]));
    const ENTRY: Key = Key(Digest([2; 32]));

    /// Which of the next `rounds` the recipe is due in, if it has `size` and always ends in `outcome`.
    fn tries(schedule: &mut Schedule, rounds: u64, size: u64, outcome: WarmResult) -> Vec<u64> {
        let mut tries = Vec::new();
        for round in 0..rounds {
            schedule.next_round([(RECIPE, size)]);
            if schedule.due() == [RECIPE] {
                schedule.settle(RECIPE, outcome.clone());
                tries.push(round);
            }
        }
        tries
    }

    #[test]
    fn a_failing_recipe_is_tried_four_times_and_again_if_it_changes() {
        let schedule = &mut Schedule::default();
        assert_eq!(tries(schedule, 1000, 1, WarmResult::Failed), [0, 1, 9, 73]);
        assert_eq!(tries(schedule, 5, 2, WarmResult::Failed), [0, 1]);
    }

    #[test]
    fn a_recipe_that_is_put_off_is_looked_at_ever_less_often() {
        let tries = tries(&mut Schedule::default(), 200, 1, WarmResult::PutOff);
        assert_eq!(tries, [0, 1, 3, 7, 15, 31, 63, 127, 191]);
    }

    #[test]
    fn a_warm_recipe_is_due_again_only_if_it_grows_or_loses_its_entry() {
        let schedule = &mut Schedule::default();
        assert_eq!(tries(schedule, 100, 1, WarmResult::Warm(vec![ENTRY])), [0]);
        assert_eq!(tries(schedule, 100, 2, WarmResult::Warm(vec![ENTRY])), [0]);
        schedule.keep_only_entries(&[ENTRY].into());
        assert_eq!(schedule.due(), []);
        schedule.keep_only_entries(&[].into());
        assert_eq!(schedule.due(), [RECIPE]);
    }
}
