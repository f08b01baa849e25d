//! `clstash cache prune`.

use std::process::ExitCode;
use std::time::Duration;

use serde_json::json;

use super::transfer;
use crate::base::error::Result;
use crate::base::units::{Size, parse_duration};
use crate::cli::catalogue::{Catalogue, Pruning};
use crate::cli::commands::output::out;
use crate::cli::commands::settings::Settings;
use crate::cli::commands::{output, settings};
use crate::object::Kind;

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
        let doomed = catalogue.doomed(&Pruning {
            max_size: self.max_size.unwrap_or(cache.config().max_size),
            older_than: self.older_than,
            devices: self.absent_devices.then(transfer::machine).transpose()?,
        })?;
        let freed = if self.dry_run {
            Size(doomed.iter().map(|object| object.size).sum())
        } else {
            catalogue.remove(&doomed)?
        };
        let [entries, recipes] = [Kind::Entry, Kind::Recipe]
            .map(|kind| doomed.iter().filter(|object| object.id.kind == kind).count());
        if settings.json {
            output::json(&json!({
                "entries": entries,
                "recipes": recipes,
                "freed": freed.0,
                "removed": doomed.iter().map(|it| it.id.to_string()).collect::<Vec<_>>(),
                "dry_run": self.dry_run,
            }));
        } else {
            let verb = if self.dry_run { "would free" } else { "freed" };
            out!("{verb} {freed} (entries: {entries}, recipes: {recipes})");
        }
        Ok(ExitCode::SUCCESS)
    }
}
