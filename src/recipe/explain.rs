//! Says why a key is absent, by comparing its program with the nearest that is cached.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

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

    /// How this differs from the nearest of `cached` that is the same program: one with the same
    /// code, name or first kernel. Of those equally near, the first counts.
    pub fn explain<'a>(&self, cached: impl IntoIterator<Item = &'a Self>) -> Explanation {
        let related = |old: &&Self| {
            old.code == self.code
                || (!self.name.is_empty() && old.name == self.name)
                || (self.kernel.is_some() && old.kernel == self.kernel)
        };
        let key = self.key();
        let nearest = (cached.into_iter().filter(related))
            .filter(|old| old.key() != key)
            .map(|old| (old, self.differences(old)))
            .min_by_key(|(old, found)| {
                (
                    old.identity.device() != self.identity.device(),
                    found.len(),
                    old.code != self.code,
                )
            });
        match nearest {
            Some((old, differences)) => Explanation { nearest: Some(old.key()), differences },
            None => Explanation {
                nearest: None,
                differences: vec!["no entry is for this program".to_owned()],
            },
        }
    }

    fn differences(&self, old: &Self) -> Vec<String> {
        let mut found = Vec::new();
        if old.code != self.code {
            found.push("the source changed".to_owned());
        }
        found.extend(option_differences(&old.options, &self.options));
        // New code or options seek other headers, which is no news.
        let only_contents = !found.is_empty();
        found.extend(header_differences(&old.headers, &self.headers, only_contents));
        found.extend(identity_differences(&old.identity, &self.identity));
        if found.is_empty() {
            found.push("the headers lie elsewhere, which matters to this program".to_owned());
        }
        found
    }
}

/// Why a build misses. Prints as its differences, joined.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explanation {
    /// The key of the entry that it was compared with, if any.
    pub nearest: Option<Key>,
    /// What differs, such as "kernels/common.h changed" or "driver 3.1 is now 7.1".
    pub differences: Vec<String>,
}

impl Explanation {
    /// An explanation that needs no comparison.
    pub(crate) fn plain(reason: impl fmt::Display) -> Self {
        Self { nearest: None, differences: vec![reason.to_string()] }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.differences.join("; "))
    }
}

fn option_differences(old: &[String], new: &[String]) -> Vec<String> {
    let mut removed: Vec<_> = old.iter().filter(|option| !new.contains(option)).collect();
    let mut found = Vec::new();
    for added in new.iter().filter(|option| !old.contains(option)) {
        let same_name = |option: &&String| option.split('=').next() == added.split('=').next();
        found.push(match removed.iter().position(same_name) {
            Some(at) => format!("option {} is now {added}", removed.remove(at)),
            None => format!("option {added} was added"),
        });
    }
    found.extend(removed.iter().map(|option| format!("option {option} was removed")));
    if found.is_empty() && old != new {
        found.push("the options are in another order, or repeated".to_owned());
    }
    found
}

fn header_differences(old: &[Sought], new: &[Sought], only_contents: bool) -> Vec<String> {
    let old: BTreeMap<_, _> = old.iter().map(|it| (&it.name, &it.found)).collect();
    let mut found = BTreeSet::new();
    for Sought { name, found: now } in new {
        let Some(before) = old.get(name) else { continue };
        let holds = |files: &[(String, Digest)], digest| files.iter().any(|it| it.1 == digest);
        let fresh: Vec<_> = now.iter().filter(|it| !holds(before, it.1)).collect();
        let gone: Vec<_> = before.iter().filter(|it| !holds(now, it.1)).collect();
        found.extend(fresh.iter().map(|(path, _)| match (before.is_empty(), gone.is_empty()) {
            (true, _) => format!("{path} now exists"),
            (false, true) => format!("{path} now shadows, or is shadowed by, another {name}"),
            (false, false) => format!("{path} changed"),
        }));
        if fresh.is_empty() && !only_contents {
            found.extend(gone.iter().map(|(path, _)| format!("{path} is no longer found")));
        }
    }
    found.into_iter().collect()
}

fn identity_differences(old: &Identity, new: &Identity) -> Vec<String> {
    let names: BTreeSet<_> = old.facts.keys().chain(new.facts.keys()).map(String::as_str).collect();
    let mut differing: Vec<_> =
        names.into_iter().filter(|it| old.facts.get(*it) != new.facts.get(*it)).collect();
    // Another driver or device brings other versions and extensions with it.
    let headline = [Identity::PLATFORM, Identity::DRIVER, Identity::DEVICE];
    if let Some(cause) = headline.iter().find(|name| differing.contains(name)) {
        differing.retain(|name| name == cause || name.starts_with('$'));
    }
    let describe = |name: &str| {
        let label = name.trim_start_matches('$');
        match (old.facts.get(name), new.facts.get(name)) {
            (Some(old), Some(new)) if old.len() + new.len() > 200 => format!("{label} changed"),
            (Some(old), Some(new)) => format!("{label} {old} is now {new}"),
            (None, Some(new)) => format!("{label} is now set to {new}"),
            _ => format!("{label} is no longer set"),
        }
    };
    differing.into_iter().map(describe).collect()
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
