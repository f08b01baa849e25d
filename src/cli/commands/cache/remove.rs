//! `clstash cache remove`.

use std::process::ExitCode;

use serde_json::json;

use super::{count, transfer};
use crate::base::error::{Error, Result};
use crate::cli::catalogue::Catalogue;
use crate::cli::commands::settings::{self, Settings};

const EXAMPLES: &str = "\
Examples:
  clstash cache remove 3f9a1c07   One entry
  clstash cache remove blur.cl    Every entry of that name";

/// Remove a program's entries, with their pins and the recipes that nothing else is built from
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A program's name, or the start of a key, as `cache list` shows them
    #[arg(value_name = "KEY|NAME")]
    wanted: String,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let cache = settings.cache()?;
        let (root, store) = settings::writable(&cache)?;
        let catalogue = Catalogue::new((root, store));
        let objects = catalogue.find_with_recipes(&self.wanted)?;
        if objects.iter().any(|object| catalogue.is_newer(object)) {
            return Err(Error::store(self.wanted, "a newer clstash wrote it; remove it with that"));
        }
        let freed = catalogue.remove(&objects)?;
        objects.iter().try_for_each(|object| root.unpin(object.id.key))?;

        let (entries, recipes) = count(objects.iter().map(|object| object.id));
        let text = format!("removed {}, and freed {freed}", transfer::amounts(entries, recipes));
        Ok(settings
            .report(json!({ "entries": entries, "recipes": recipes, "freed": freed.0 }), text))
    }
}
