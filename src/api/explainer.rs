//! Finds the entries that an absent one is to be compared with, without reading the rest.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::SystemTime;

use crate::base::key::Key;
use crate::cache::Cache;
use crate::object::ObjectId;
use crate::object::entry::Entry;
use crate::recipe::explain::{Description, Explanation, Label, Texts};
use crate::store::{LocalStore, Root, index};

/// How many entries are read for one explanation, however many versions a program has.
const MAX_READ: usize = 16;

/// Explains any number of misses, against the entries that there are when it is first asked.
pub struct Explainer<'a> {
    cache: &'a Cache,
    entries: OnceCell<Vec<Labelled<'a>>>,
}

/// An entry in one of the stores on this machine.
struct Labelled<'a> {
    label: Label,
    used: SystemTime,
    store: &'a dyn LocalStore,
}

impl<'a> Explainer<'a> {
    /// Reads nothing yet.
    pub fn new(cache: &'a Cache) -> Self {
        Self { cache, entries: OnceCell::new() }
    }

    /// What the entries are for that are likeliest to be `wanted`'s nearest. Only those count whose
    /// key `is_candidate`.
    pub fn related(
        &self,
        wanted: &Description,
        is_candidate: impl Fn(Key) -> bool,
    ) -> Vec<Description> {
        let wanted = Label::of(wanted);
        let is_related = |label: &Label| {
            label.is_related_to(&wanted) && label.key != wanted.key && is_candidate(label.key)
        };
        let entries = self.entries.get_or_init(|| self.list());
        let mut related: Vec<_> = entries.iter().filter(|it| is_related(&it.label)).collect();
        related.sort_by_key(|it| (it.label.distance(&wanted), Reverse(it.used)));
        related.truncate(MAX_READ);

        let _held: Vec<_> = related.iter().map(|it| it.store.hold()).collect();
        related.iter().filter_map(|it| self.describe(it.store, it.label.key)).collect()
    }

    /// How `wanted` differs from the nearest of `cached`. The lines that differ come with it, if
    /// that entry's recipe is recorded and `texts` gives `wanted`'s own.
    pub fn compare<'d>(
        &self,
        wanted: &Description,
        cached: impl IntoIterator<Item = &'d Description>,
        texts: impl FnOnce() -> Option<Texts>,
    ) -> Explanation {
        let nearest = wanted.nearest(cached);
        let mut explanation = wanted.explain(nearest);
        if let Some(old) = nearest
            && wanted.has_other_texts_than(old)
            && let Some(recorded) = self.cache.tiers().recipe(old.recipe)
            && let Some(texts) = texts()
        {
            explanation.lines = texts.changes_since(&Texts::of(&recorded));
        }
        explanation
    }

    /// Labels every entry. Only those that no index has are read, and are then added to one.
    fn list(&self) -> Vec<Labelled<'a>> {
        let config = self.cache.config();
        let dirs = config.dir.iter().chain(&config.read_dirs);
        let mut known = BTreeMap::new();
        dirs.for_each(|dir| known.extend(index::read(&Root::read_only(dir, config))));

        let mut entries = Vec::new();
        let mut new = Vec::new();
        for (store, _) in self.cache.tiers().on_disk() {
            let (objects, _held) = store.held_entries();
            for object in objects {
                let label = known.get(&object.id.key).copied().or_else(|| {
                    let label = Label::of(&self.describe(store, object.id.key)?);
                    new.push(label);
                    Some(label)
                });
                entries.extend(label.map(|label| Labelled { label, used: object.used, store }));
            }
        }
        if let Some(root) = self.cache.tiers().root()
            && !new.is_empty()
            && root.is_in_use().unwrap_or(false)
        {
            index::add(root, config.max_size, &new);
        }
        entries
    }

    /// What an entry is for, if it is sound and trusted.
    fn describe(&self, store: &dyn LocalStore, key: Key) -> Option<Description> {
        let entry = Entry::open(key, store.get(ObjectId::entry(key)).ok()??).ok()?;
        self.cache.tiers().trust().standing(entry.bytes()).ok()?;
        Some(entry.meta().description.clone())
    }
}
