//! What the application's profile says that it will build.

use std::time::Duration;

use super::{Cache, Served};
use crate::base::key::Key;
use crate::object::ObjectId;
use crate::object::profile::ProfiledProgram;
use crate::recipe::identity::Identity;

impl Cache {
    /// The application's other programs that have no entry for `identity`, if `recipe` is one of its.
    pub(crate) fn expected_misses(&self, recipe: Key, identity: &Identity) -> Vec<ProfiledProgram> {
        let entry_of = |program: &ProfiledProgram| ObjectId::entry(identity.key(program.recipe));
        let mut programs = self.0.expected_after(recipe);
        let absent = self.0.lacking(programs.iter().map(entry_of), programs.len());
        programs.retain(|program| absent.contains(&entry_of(program)));
        programs
    }

    /// Adds to the profile a build of the application's, which `took` this long in all.
    pub(super) fn note_in_profile(&self, recipe: Key, served: &Served, took: Duration) {
        if served.outcome.is_bypass() {
            return;
        }
        let build_time = served.entry.as_ref().map_or(took, |entry| entry.meta().build_time);
        self.0.add_to_profile(ProfiledProgram { recipe, build_time }, &served.outcome);
    }
}
