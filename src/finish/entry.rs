//! Replaces an entry by one that leaves the driver nothing to compile.

use crate::drivers;
use crate::drivers::vendor::{Finishing, Unfinished};
use crate::object::entry::{Entry, Meta, State};
use crate::recipe::Step;

/// The finished entry, unless this one is as finished as it can be.
pub fn finish(job: &Unfinished) -> Option<Entry> {
    let meta = job.entry.meta();
    let identity = &meta.description.identity;
    let vendor = drivers::of(identity);
    let has_code =
        matches!(job.recipe.step, Step::Build) && !job.artifact.answers.kernels.is_empty();
    if !has_code || !vendor.finishes(identity, job.config) {
        return None;
    }
    let has_new_launches =
        vendor.uses_launches(identity) && !job.recipe.launches.is_subset(&meta.launches);
    if meta.state == State::Finished && !has_new_launches {
        return None;
    }

    let launches = job.recipe.launches.clone();
    let (meta, artifact) = match vendor.finish(job) {
        Finishing::Done(artifact) => {
            (Meta { state: State::Finished, launches, ..meta.clone() }, artifact)
        }
        Finishing::NotNeeded if has_new_launches => {
            (Meta { launches, ..meta.clone() }, job.artifact.clone())
        }
        Finishing::NotNeeded => return None,
        Finishing::Kept(why) => {
            (Meta { state: State::Kept(why), launches, ..meta.clone() }, job.artifact.clone())
        }
    };
    Entry::new(&meta, &artifact).ok()
}
