//! Builds a recorded recipe in a worker, whatever has become of its headers.

use std::path::Path;

use crate::base::error::{Error, Result};
use crate::cache::{Build, Cache, Storing};
use crate::drivers::real::ClDriver;
use crate::opencl::handle::{RawDevice, RawProgram};
use crate::recipe::Recipe;
use crate::recipe::includes::Compiler;

/// Where and how a recorded recipe is built.
pub(super) struct Rebuild<'a> {
    pub cache: &'a Cache,
    pub driver: ClDriver<'a>,
    pub device: RawDevice,
    pub compiler: &'a Compiler,
    pub storing: Storing,
}

impl Rebuild<'_> {
    /// Headers that have gone from where they were are written below `scratch`.
    pub fn run(&self, recorded: &Recipe, scratch: &Path) -> Result<Build<RawProgram>> {
        let staged = self.stage(recorded, scratch)?;
        let first = self.build(staged.clone());
        let has_entry = first.as_ref().is_ok_and(|build| build.devices[0].entry.is_some());
        if has_entry || staged.changed_header().is_none() {
            return first;
        }
        // The application has removed or edited a header under the compiler.
        drop(first);
        self.build(self.stage(recorded, scratch)?)
    }

    fn stage(&self, recorded: &Recipe, scratch: &Path) -> Result<Recipe> {
        let mut recipe = recorded.clone();
        // An entry that is there can be finished even if its program can't be built again.
        if let Err(why) = recipe.stage(self.compiler, scratch)
            && !self.cache.probe(&self.driver, &mut recipe, self.device).outcome.is_hit()
        {
            return Err(Error::invalid("it can't be rebuilt from its recipe", why));
        }
        Ok(recipe)
    }

    fn build(&self, recipe: Recipe) -> Result<Build<RawProgram>> {
        self.cache.build(&self.driver, recipe, &[self.device], self.storing)
    }
}
