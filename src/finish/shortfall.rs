//! What keeps an entry from meaning that nothing compiles. `--strict` fails on any of it.

use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::entry::can_be_finished;
use crate::cache::Served;
use crate::config::Config;
use crate::drivers;
use crate::object::entry::{Entry, State};
use crate::recipe::{Launch, Recipe};

/// One way in which an entry falls short of what is asked of it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Shortfall {
    /// The driver has more to compile after loading it. With the reason, if finishing was tried.
    Unfinished(Option<String>),
    /// No entry for its device can be finished, for this reason.
    NeverFinished(String),
    /// It has no code for this launch.
    LacksLaunch(Launch),
    /// A launch names this kernel, which the program doesn't have.
    NoSuchKernel(String),
}

impl Shortfall {
    /// How the entry of a build falls short, on this machine.
    pub fn of_build(served: &Served, recipe: &Recipe, config: &Config) -> Vec<Self> {
        let Some(entry) = &served.entry else { return Vec::new() };
        let mut found = Self::of(entry, recipe, config);
        found.extend(served.unrestored.clone().map(|why| Self::Unfinished(Some(why))));
        found
    }

    /// How `entry` falls short of `recipe` and its launches.
    pub fn of(entry: &Entry, recipe: &Recipe, config: &Config) -> Vec<Self> {
        let meta = entry.meta();
        let identity = &meta.description.identity;
        if meta.state == State::Finished && recipe.launches.is_empty() {
            return Vec::new();
        }
        let kernels = entry.answers().unwrap_or_default().kernels;
        let (possible, impossible): (Vec<_>, Vec<_>) =
            recipe.launches.iter().partition(|launch| kernels.contains_key(launch.kernel()));

        let mut found = Vec::new();
        match &meta.state {
            State::Plain if can_be_finished(entry, recipe, config) => {
                found.push(Self::Unfinished(None));
            }
            State::Plain if !kernels.is_empty() => {
                let why = drivers::of(identity).why_never_finished(identity);
                found.extend(why.map(|why| Self::NeverFinished(why.to_owned())));
            }
            State::Kept(why) => found.push(Self::Unfinished(Some(why.clone()))),
            State::Finished if drivers::of(identity).uses_launches(identity) => {
                let lacking = possible.into_iter().filter(|it| it.is_new_to(&meta.launches));
                found.extend(lacking.cloned().map(Self::LacksLaunch));
            }
            State::Plain | State::Finished | State::Unloadable(_) => {}
        }
        let names = BTreeSet::from_iter(impossible.into_iter().map(Launch::kernel));
        found.extend(names.into_iter().map(|name| Self::NoSuchKernel(name.to_owned())));
        found
    }

    /// Whether a worker could mend it, and none has tried.
    pub fn is_work(&self) -> bool {
        matches!(self, Self::Unfinished(None) | Self::LacksLaunch(_))
    }
}

/// To follow the program's name.
impl fmt::Display for Shortfall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unfinished(None) => write!(f, "is cached, but not finished"),
            Self::Unfinished(Some(why)) | Self::NeverFinished(why) => {
                write!(f, "is cached, but not finished: {why}")
            }
            Self::LacksLaunch(launch) => write!(f, "has no code for {launch}"),
            Self::NoSuchKernel(name) => write!(f, "has no kernel {name:?}, which a launch names"),
        }
    }
}
