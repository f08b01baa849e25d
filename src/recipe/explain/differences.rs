//! How two descriptions of one program differ.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::Description;
use crate::base::key::Digest;
use crate::recipe::identity::Identity;
use crate::recipe::includes::Sought;

/// A part of a key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// The source, the IL or the linked objects.
    Code,
    /// The value of the option with this name, such as `-DN`.
    Option(String),
    /// Which options there are, or their order.
    Options,
    /// The header that is included by this name.
    Header(String),
    /// Where the headers are.
    Location,
    /// This fact of the identity.
    Fact(String),
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Code => write!(f, "the source"),
            Self::Option(name) => write!(f, "the value of {name}"),
            Self::Options => write!(f, "the list of options"),
            Self::Header(name) => write!(f, "the header {name}"),
            Self::Location => write!(f, "the headers' directory"),
            Self::Fact(name) => match name.strip_prefix('$') {
                Some(variable) => write!(f, "the variable {variable}"),
                None => write!(f, "the {name}"),
            },
        }
    }
}

/// What has happened to one part.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    pub text: String,
    pub part: Part,
}

impl Part {
    fn says(self, text: impl Into<String>) -> Difference {
        Difference { text: text.into(), part: self }
    }
}

/// At least one difference between descriptions whose keys differ.
pub fn between(old: &Description, new: &Description) -> Vec<Difference> {
    let mut found = Vec::new();
    if old.code != new.code {
        found.push(Part::Code.says("the source changed"));
    }
    found.extend(of_options(&old.options, &new.options));
    // New code or options seek other headers, which is no news.
    let only_contents = !found.is_empty();
    found.extend(of_headers(&old.headers, &new.headers, only_contents));
    found.extend(of_identities(&old.identity, &new.identity));
    if found.is_empty() {
        found.push(Part::Location.says("the headers are elsewhere, which matters to this program"));
    }
    found
}

fn name_of(option: &str) -> &str {
    option.split_once('=').map_or(option, |(name, _)| name)
}

fn of_options(old: &[String], new: &[String]) -> Vec<Difference> {
    let mut removed: Vec<_> = old.iter().filter(|option| !new.contains(option)).collect();
    let mut found = Vec::new();
    for added in new.iter().filter(|option| !old.contains(option)) {
        let name = name_of(added);
        found.push(match removed.iter().position(|option| name_of(option) == name) {
            Some(at) => {
                let before = removed.remove(at);
                Part::Option(name.to_owned()).says(format!("option {before} is now {added}"))
            }
            None => Part::Options.says(format!("option {added} was added")),
        });
    }
    for option in removed {
        found.push(Part::Options.says(format!("option {option} was removed")));
    }
    if found.is_empty() && old != new {
        found.push(Part::Options.says("the options are in another order, or repeated"));
    }
    found
}

fn of_headers(old: &[Sought], new: &[Sought], only_contents: bool) -> Vec<Difference> {
    let old: BTreeMap<_, _> = old.iter().map(|it| (&it.name, &it.found)).collect();
    let holds = |files: &[(String, Digest)], digest| files.iter().any(|it| it.1 == digest);
    let mut found = Vec::new();
    for Sought { name, found: now } in new {
        let Some(before) = old.get(name) else { continue };
        let fresh: Vec<_> = now.iter().filter(|it| !holds(before, it.1)).collect();
        let gone: Vec<_> = before.iter().filter(|it| !holds(now, it.1)).collect();
        let mut say = |text: String| found.push(Part::Header(name.clone()).says(text));
        for (path, _) in &fresh {
            say(match (before.is_empty(), gone.is_empty()) {
                (true, _) => format!("{path} now exists"),
                (false, true) => format!("{path} now shadows, or is shadowed by, another {name}"),
                (false, false) => format!("{path} changed"),
            });
        }
        if fresh.is_empty() && !only_contents {
            gone.iter().for_each(|(path, _)| say(format!("{path} is no longer found")));
        }
    }
    // One file may be included by several names.
    found.sort();
    found.dedup_by(|one, other| one.text == other.text);
    found
}

fn of_identities(old: &Identity, new: &Identity) -> Vec<Difference> {
    let names: BTreeSet<_> = old.facts.keys().chain(new.facts.keys()).map(String::as_str).collect();
    let mut differing: Vec<_> =
        names.into_iter().filter(|it| old.facts.get(*it) != new.facts.get(*it)).collect();
    if old.model.is_none() && new.model.as_deref() == Some(old.device()) {
        // Release 0.1.0 named this same device otherwise, and knew fewer facts of it.
        let was_known = |name: &str| name != Identity::DEVICE && old.facts.contains_key(name);
        differing.retain(|name| name.starts_with('$') || was_known(name));
    }
    // Another driver or device brings other versions and extensions with it.
    let headline = [Identity::PLATFORM, Identity::DRIVER, Identity::DEVICE];
    if let Some(cause) = headline.iter().find(|name| differing.contains(name)) {
        differing.retain(|name| name == cause || name.starts_with('$'));
    }
    let describe = |name: &str| {
        let label = name.trim_start_matches('$');
        let text = match (old.facts.get(name), new.facts.get(name)) {
            (Some(old), Some(new)) if old.len() + new.len() > 200 => format!("{label} changed"),
            (Some(old), Some(new)) => format!("{label} {old} is now {new}"),
            (None, Some(new)) => format!("{label} is now set to {new}"),
            _ => format!("{label} is no longer set"),
        };
        Part::Fact(name.to_owned()).says(text)
    };
    differing.into_iter().map(describe).collect()
}
