//! `clstash cache remove`.

use std::process::ExitCode;

use serde_json::json;

use super::transfer;
use crate::base::error::{Error, Result};
use crate::cli::catalogue::Catalogue;
use crate::cli::commands::output::out;
use crate::cli::commands::settings::Settings;
use crate::cli::commands::{output, settings};
use crate::object::Kind;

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

        let count = |kind| objects.iter().filter(|object| object.id.kind == kind).count();
        let entries = count(Kind::Entry);
        let recipes = count(Kind::Recipe);
        if settings.json {
            output::json(&json!({ "entries": entries, "recipes": recipes, "freed": freed.0 }));
        } else {
            out!("removed {}, and freed {freed}", transfer::amounts(entries, recipes));
        }
        Ok(ExitCode::SUCCESS)
    }
}
