//! `clstash cache prune`.

use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;

use super::{count, transfer};
use crate::base::error::Result;
use crate::base::units::{Size, parse_duration};
use crate::cli::catalogue::{Catalogue, Pruning};
use crate::cli::commands::settings::{self, Settings};

const EXAMPLES: &str = "\
Examples:
  clstash cache prune --max-size 500MB
  clstash cache prune --older-than 30d --dry-run
  clstash cache prune --absent-devices      After a driver upgrade";

/// Remove entries by size, by age, or because their device or driver has gone
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Remove the least recently used until the rest fit [default: the cache's limit]
    #[arg(long, value_name = "SIZE")]
    max_size: Option<Size>,
    /// Remove what has not been used for this long, such as 12h or 30d, unless pinned
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    older_than: Option<Duration>,
    /// Remove entries for devices and drivers that this machine lacks, unless pinned
    #[arg(long)]
    absent_devices: bool,
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let cache = settings.cache()?;
        let local = if self.dry_run { settings::local(&cache) } else { settings::writable(&cache) };
        let catalogue = Catalogue::new(local?);
        let objects = catalogue.to_remove(&Pruning {
            max_size: self.max_size.unwrap_or(cache.config().max_size),
            older_than: self.older_than,
            devices: self.absent_devices.then(transfer::machine).transpose()?,
        })?;
        let (verb, freed) = if self.dry_run {
            ("would free", Size(objects.iter().map(|object| object.size).sum()))
        } else {
            ("freed", catalogue.remove(&objects)?)
        };
        let (entries, recipes) = count(objects.iter().map(|object| object.id));
        let json = json!({
            "entries": entries,
            "recipes": recipes,
            "freed": freed.0,
            "removed": objects.iter().map(|it| it.id.to_string()).collect::<Vec<_>>(),
            "dry_run": self.dry_run,
        });
        Ok(settings
            .report(json, format!("{verb} {freed} (entries: {entries}, recipes: {recipes})")))
    }
}
