//! Turns a job's [`Origin`] into a recipe, in a process whose working directory may be changed.

use std::path::Path;

use super::{Job, Origin};
use crate::base::error::{Error, IoContext, Result};

use crate::cache::Cache;
use crate::recipe;
use crate::recipe::{Code, Options, Recipe, Step};

const SPIRV_MAGIC: u32 = 0x0723_0203;

/// The same recipe that an application's builder makes from these files and options.
pub(super) fn recipe(cache: &Cache, job: &Job) -> Result<Recipe> {
    let (paths, directory, options, launches) = match &job.origin {
        Origin::Files { paths, directory, options, launches } => {
            (paths, directory, options, launches)
        }
        Origin::Recorded(key) => {
            let gone = "its recipe is damaged, evicted, or from elsewhere with no trusted \
                        signature; `clstash cache verify` finds damage";
            return cache.tiers().recipe(*key).ok_or_else(|| Error::store(&job.name, gone));
        }
    };
    if let Some(directory) = directory {
        std::env::set_current_dir(directory).at("enter", directory)?;
    }
    let text = recipe::read_joined(paths)?;
    let code = if text.starts_with(&SPIRV_MAGIC.to_ne_bytes()) {
        Code::Il { module: text, constants: Default::default() }
    } else {
        Code::Source(text)
    };
    let mut recipe = Recipe::new(code, Step::Build, options.clone());
    if let (None, Some(beside)) = (directory, paths.first().and_then(|it| Path::new(it).parent()))
        && needs_headers_from(beside, &recipe)
    {
        // Not `-I DIR`, since not every driver takes a path with spaces.
        std::env::set_current_dir(beside).at("enter", beside)?;
        recipe.options = Options::new([options.as_bytes(), b" -I ."].concat());
    }
    recipe.name.clone_from(&job.name);
    recipe.add_launches(launches.iter().cloned());
    Ok(recipe)
}

/// Whether `recipe` has no `-I`, finds none of its headers, and would find some in `dir`. Its key
/// with `dir` searched is the one that an application makes with any `-I` that finds them.
fn needs_headers_from(dir: &Path, recipe: &Recipe) -> bool {
    let mut scanned = recipe.clone();
    let searches = memchr::memmem::find(recipe.options.as_bytes(), b"-I").is_some();
    if searches {
        return false;
    }
    // A header that is missing is an error, but leaves the list of what was sought.
    let _ = scanned.resolve(&Default::default());
    let sought = scanned.headers().map(|headers| headers.sought()).unwrap_or_default();
    sought.iter().all(|it| it.found.is_empty())
        && sought.iter().any(|it| dir.join(&it.name).is_file())
}
