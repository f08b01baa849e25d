//! Says why a key is absent, by comparing its program with the nearest that is cached.

mod differences;
mod label;
mod lines;

use std::collections::BTreeSet;
use std::fmt;

pub use differences::Part;
pub use label::Label;
pub use lines::{ChangedLines, Texts};
use serde::{Deserialize, Serialize};

use crate::base::key::{Digest, Key};
use crate::recipe::Recipe;
use crate::recipe::identity::Identity;
use crate::recipe::includes::Sought;

/// What went into a key, without the source text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    /// What people call the program.
    pub name: String,
    /// Its first kernel, by which an application's build is matched with a file that was warmed.
    pub kernel: Option<String>,
    /// The key of its recipe.
    pub recipe: Key,
    /// The device.
    pub identity: Identity,
    /// The digest of its source, IL or linked objects.
    pub code: Digest,
    /// The options that the key holds.
    pub options: Vec<String>,
    /// The headers that it seeks.
    pub headers: Vec<Sought>,
}

impl Description {
    /// Describes a resolved recipe, whose key is `key`, on one device.
    pub fn new(recipe: &Recipe, key: Key, identity: &Identity) -> Self {
        let options = recipe.options.keyed();
        Self {
            name: recipe.name.clone(),
            kernel: recipe.first_kernel(),
            recipe: key,
            identity: identity.clone(),
            code: recipe.code_digest(),
            options: options.iter().map(|it| String::from_utf8_lossy(it).into_owned()).collect(),
            headers: recipe.headers().map(|headers| headers.sought()).unwrap_or_default(),
        }
    }

    /// Its name. Earlier releases left some programs without one.
    pub fn label(&self) -> String {
        if self.name.is_empty() { super::name::by_digest(self.code) } else { self.name.clone() }
    }

    /// The key of the entry that this describes.
    pub fn key(&self) -> Key {
        self.identity.key(self.recipe)
    }

    /// The nearest of `cached` that is the same program: one with the same code, name or first
    /// kernel. `cached` has the latest first.
    ///
    /// Several may be equally near. Of those that differ in the same parts, the latest counts. Of those
    /// that differ in other parts, the earliest does: the later is another variant from this same run.
    pub fn nearest<'a>(&self, cached: impl IntoIterator<Item = &'a Self>) -> Option<&'a Self> {
        let is_related = |old: &&Self| {
            old.code == self.code
                || (!self.name.is_empty() && old.name == self.name)
                || (self.kernel.is_some() && old.kernel == self.kernel)
        };
        let key = self.key();
        let mut latest = Vec::<(BTreeSet<Part>, _, &Self)>::new();
        for old in cached.into_iter().filter(is_related).filter(|old| old.key() != key) {
            let differences = differences::between(old, self);
            let distance = (old.identity.device() != self.identity.device(), differences.len());
            let parts = differences.into_iter().map(|it| it.part).collect();
            if !latest.iter().any(|(known, near, _)| *known == parts && *near == distance) {
                latest.push((parts, distance, old));
            }
        }
        latest.into_iter().rev().min_by_key(|(_, distance, _)| *distance).map(|(.., old)| old)
    }

    /// How this differs from the [nearest](Self::nearest) of `cached`.
    pub fn explain<'a>(&self, cached: impl IntoIterator<Item = &'a Self>) -> Explanation {
        let Some(old) = self.nearest(cached) else {
            return Explanation::plain("no entry is for this program");
        };
        let differences = differences::between(old, self).into_iter().map(|it| it.text).collect();
        Explanation { nearest: Some(old.key()), differences, lines: Vec::new() }
    }

    /// The parts in which this differs from `old`.
    pub fn parts_unlike(&self, old: &Self) -> BTreeSet<Part> {
        differences::between(old, self).into_iter().map(|it| it.part).collect()
    }

    /// Whether its source or one of its headers differs from `old`'s.
    pub fn has_other_texts_than(&self, old: &Self) -> bool {
        self.parts_unlike(old).iter().any(|part| matches!(part, Part::Code | Part::Header(_)))
    }
}

/// Why a build misses. Prints as its differences, joined; with `{:#}`, its lines follow.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explanation {
    /// The key of the entry that it was compared with, if any.
    pub nearest: Option<Key>,
    /// What differs, such as "kernels/common.h changed" or "driver 3.1 is now 7.1".
    pub differences: Vec<String>,
    /// Where the source and headers first differ, if that entry's recipe is recorded.
    pub lines: Vec<ChangedLines>,
}

impl Explanation {
    /// An explanation that needs no comparison.
    pub(crate) fn plain(reason: impl fmt::Display) -> Self {
        Self { nearest: None, differences: vec![reason.to_string()], lines: Vec::new() }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.differences.join("; "))?;
        if f.alternate() {
            self.lines.iter().try_for_each(|lines| write!(f, "\n{lines}"))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(options: &str, facts: &[(&str, &str)], headers: &[(&str, &str)]) -> Description {
        let found =
            headers.iter().map(|(path, text)| (path.to_string(), Digest::of(text.as_bytes())));
        Description {
            name: String::new(),
            kernel: None,
            recipe: Key(Digest::of(format!("{options}{headers:?}").as_bytes())),
            identity: Identity {
                facts: facts
                    .iter()
                    .map(|(name, value)| (name.to_string(), value.to_string()))
                    .collect(),
                ..Identity::default()
            },
            code: Digest::default(),
            options: options.split_whitespace().map(Into::into).collect(),
            headers: vec![Sought { name: "h.h".into(), found: found.collect() }],
        }
    }

    #[test]
    fn the_nearest_entry_is_the_one_compared() {
        let cached = [described("-DN=2 -w", &[], &[]), described("-DN=4", &[], &[])];
        let explanation = described("-DN=8", &[], &[]).explain(&cached);
        assert_eq!(explanation.to_string(), "option -DN=4 is now -DN=8");
        assert_eq!(explanation.nearest, Some(cached[1].key()));
    }

    #[test]
    fn headers_are_named_by_path() {
        let between =
            |old, new| described("", &[], new).explain([&described("", &[], old)]).to_string();
        assert_eq!(between(&[("k/h.h", "1")], &[("k/h.h", "2")]), "k/h.h changed");
        assert_eq!(between(&[], &[("k/h.h", "2")]), "k/h.h now exists");
        assert_eq!(between(&[("k/h.h", "1")], &[]), "k/h.h is no longer found");
        assert!(
            between(&[("k/h.h", "1")], &[("h.h", "2"), ("k/h.h", "1")])
                .starts_with("h.h now shadows")
        );
    }

    #[test]
    fn a_new_driver_is_one_difference() {
        let old = described("", &[("driver", "3.1"), ("extensions", "a")], &[]);
        let new = described("", &[("driver", "7.1"), ("extensions", "b"), ("$V", "1")], &[]);
        assert_eq!(new.explain([&old]).to_string(), "V is now set to 1; driver 3.1 is now 7.1");
    }

    #[test]
    fn an_edited_program_of_another_name_is_known_by_its_first_kernel() {
        let program = |name: &str| Description {
            name: name.into(),
            kernel: Some("saxpy".into()),
            code: Digest::of(name.as_bytes()),
            recipe: Key(Digest::of(name.as_bytes())),
            ..described("", &[], &[])
        };
        assert_eq!(program("saxpy").explain([&program("a.cl")]).to_string(), "the source changed");
    }

    #[test]
    fn another_program_is_not_compared() {
        let other = Description { code: Digest::of(b"x"), ..described("-w", &[], &[]) };
        assert_eq!(described("", &[], &[]).explain([&other]).nearest, None);
    }
}
