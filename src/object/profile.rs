//! An application's profile: the programs that it builds, in order.
//!
//! A profile decides what is fetched or compiled early, and never what is loaded. So one that is
//! stale, damaged or false costs only time.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::base::key::{FieldHasher, Key};
use crate::object::envelope::{Envelope, Rejection};
use crate::object::{Kind, ObjectId, envelope};

/// The most programs in a profile.
pub const MAX_PROGRAMS: usize = 512;

/// The longest name of an application, in bytes.
pub const MAX_NAME: usize = 255;

/// No profile within those limits is larger, so a larger one is not decoded.
const MAX_SIZE: usize = 32 << 10;

/// The programs that an application has built.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    /// The application's name.
    pub app: String,
    /// In the order in which they were first built.
    pub programs: Vec<ProfiledProgram>,
}

/// One program of a profile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ProfiledProgram {
    /// Its recipe's key.
    pub recipe: Key,
    /// How long it took to compile, on whichever device that was last done.
    pub build_time: Duration,
}

impl Profile {
    /// The profile of an application that has built nothing.
    pub fn new(app: &str) -> Self {
        Self { app: app.to_owned(), programs: Vec::new() }
    }

    /// What the profile of the application `app` is stored as.
    pub fn id(app: &str) -> ObjectId {
        let mut hasher = FieldHasher::new("profile 1");
        hasher.field("app", app);
        ObjectId { kind: Kind::Profile, key: Key(hasher.finish()) }
    }

    /// The bytes to store.
    pub fn seal(&self) -> Vec<u8> {
        envelope::seal(Self::id(&self.app), &[&envelope::encode(self)])
    }

    /// Verifies and decodes what was stored as `id`.
    pub fn open(id: ObjectId, bytes: &[u8]) -> Result<Self, Rejection> {
        let too_large = || Rejection::Malformed("it is larger than a profile may be".to_owned());
        let [body] = Envelope::open(id, bytes)?.sections()?;
        if body.len() > MAX_SIZE {
            return Err(too_large());
        }
        let profile: Self = envelope::decode(&bytes[body])?;
        if profile.programs.len() > MAX_PROGRAMS || profile.app.len() > MAX_NAME {
            return Err(too_large());
        }
        if Self::id(&profile.app) != id {
            return Err(Rejection::WrongKey);
        }
        Ok(profile)
    }

    /// The keys of its recipes, in order.
    pub fn recipes(&self) -> impl Iterator<Item = Key> {
        self.programs.iter().map(|program| program.recipe)
    }

    /// The program whose recipe has this key.
    pub fn get(&self, recipe: Key) -> Option<&ProfiledProgram> {
        self.programs.iter().find(|program| program.recipe == recipe)
    }

    /// Its other programs as they are expected after `recipe`: those that follow it, and then those
    /// before it. There are none if `recipe` is not in it.
    pub fn after(&self, recipe: Key) -> Vec<ProfiledProgram> {
        match self.recipes().position(|known| known == recipe) {
            Some(at) => [&self.programs[at + 1..], &self.programs[..at]].concat(),
            None => Vec::new(),
        }
    }

    /// Appends those of `programs` that it lacks, and takes the times of the rest. Where there is no
    /// room, the oldest programs that are not among them go.
    pub fn add(&mut self, programs: &[ProfiledProgram]) {
        for new in programs {
            match self.programs.iter_mut().find(|known| known.recipe == new.recipe) {
                Some(known) => known.build_time = new.build_time,
                None => self.programs.push(*new),
            }
        }
        let added: BTreeSet<_> = programs.iter().map(|program| program.recipe).collect();
        let mut excess = self.programs.len().saturating_sub(MAX_PROGRAMS);
        self.programs.retain(|program| {
            let goes = excess > 0 && !added.contains(&program.recipe);
            excess -= usize::from(goes);
            !goes
        });
        self.programs.truncate(MAX_PROGRAMS);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::key::Digest;

    fn programs(numbers: impl IntoIterator<Item = usize>) -> Vec<ProfiledProgram> {
        let key = |number: usize| Key(Digest::of(&number.to_le_bytes()));
        let built = |number| ProfiledProgram { recipe: key(number), build_time: Duration::MAX };
        numbers.into_iter().map(built).collect()
    }

    fn profile(numbers: impl IntoIterator<Item = usize>) -> Profile {
        Profile { app: "a".repeat(MAX_NAME), programs: programs(numbers) }
    }

    #[test]
    fn programs_keep_the_order_of_their_first_build() {
        let mut profile = profile([3, 1]);
        profile.add(&programs([2, 3, 2]));
        assert_eq!(profile.programs, programs([3, 1, 2]));
        assert_eq!(profile.after(programs([1])[0].recipe), programs([2, 3]));
        assert_eq!(profile.after(programs([4])[0].recipe), []);
    }

    #[test]
    fn a_full_profile_loses_its_oldest_programs_but_none_that_is_added() {
        let mut profile = profile(0..MAX_PROGRAMS);
        profile.add(&programs([0, 1000, 1001]));
        let expected = [0].into_iter().chain(3..MAX_PROGRAMS).chain([1000, 1001]);
        assert_eq!(profile.programs, programs(expected));
    }

    #[test]
    fn the_largest_profile_opens_and_a_larger_or_misplaced_one_does_not() {
        let largest = profile(0..MAX_PROGRAMS);
        let id = Profile::id(&largest.app);
        assert_eq!(Profile::open(id, &largest.seal()).unwrap(), largest);
        for count in [MAX_PROGRAMS + 1, MAX_PROGRAMS * 10] {
            let opened = Profile::open(id, &profile(0..count).seal());
            assert!(matches!(opened, Err(Rejection::Malformed(_))));
        }
        let misplaced = envelope::seal(id, &[&envelope::encode(&Profile::new("other"))]);
        assert_eq!(Profile::open(id, &misplaced), Err(Rejection::WrongKey));
    }
}
