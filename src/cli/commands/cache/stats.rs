//! `clstash cache stats`.

use std::process::ExitCode;

use serde_json::json;

use super::count;
use crate::base::error::Result;
use crate::base::units::Size;
use crate::cli::catalogue::Catalogue;
use crate::cli::commands::output::{self, out};
use crate::cli::commands::settings::{self, Settings};
use crate::cli::commands::times;
use crate::finish::left::Backlog;

/// Count hits, misses and bypasses by reason, and show the size, the compile time saved and the jobs
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  clstash cache stats\n  clstash cache stats --zero")]
pub struct Args {
    /// First set the counts to zero, and forget the last misses. Entries stay
    #[arg(long)]
    zero: bool,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let cache = settings.cache()?;
        let config = cache.config();
        let (root, store) = settings::local(&cache)?;
        let catalogue = Catalogue::new((root, store));
        if self.zero {
            settings::writable(&cache)?;
            catalogue.forget_history()?;
        }
        let objects = store.list_all()?;
        let (entries, recipes) = count(objects.iter().map(|object| object.id));
        let size = Size(objects.iter().map(|object| object.size).sum());
        let disk = catalogue.disk_use();
        let totals = catalogue.history()?.totals;
        let Backlog { pending, failed } = Backlog::of(&cache, |entry| entry);
        let counts = [&totals.hits, &totals.misses, &totals.bypasses];
        let sums = counts.map(|by_reason| by_reason.values().sum::<u64>());
        if settings.json {
            let failed = Vec::from_iter(failed.iter().map(|(job, reason)| {
                let (device, key) = (job.identity.device(), job.key().to_string());
                json!({ "name": job.name, "device": device, "key": key, "reason": reason })
            }));
            output::json(&json!({
                "dir": root.to_string(),
                "store": config.store.to_string(),
                "entries": entries,
                "recipes": recipes,
                "size": size.0,
                "disk": disk.0,
                "max_size": config.max_size.0,
                "hits": sums[0],
                "misses": sums[1],
                "bypassed": sums[2],
                "hits_by_tier": totals.hits,
                "misses_by_reason": totals.misses,
                "bypassed_by_reason": totals.bypasses,
                "saved_millis": times::millis(totals.saved),
                // No worker runs but for a command, so all are unattended.
                "jobs": { "pending": pending.len(), "unattended": pending.len(), "failed": failed },
            }));
            return Ok(ExitCode::SUCCESS);
        }
        let line = |label: &str, value: &dyn std::fmt::Display| out!("{label:24}{value}");
        line("directory", &format!("{root} ({} store)", config.store));
        line("entries", &entries);
        line("recipes", &recipes);
        line("size", &format!("{size} of {} ({disk} on disk)", config.max_size));
        let builds = sums.iter().sum::<u64>().max(1) as f64;
        for ((label, sum), by_reason) in ["hits", "misses", "bypassed"].iter().zip(sums).zip(counts)
        {
            line(label, &format!("{sum} ({:.0}%)", 100.0 * sum as f64 / builds));
            by_reason.iter().for_each(|(code, count)| line(&format!("  {code}"), count));
        }
        line("compile time saved", &times::length(totals.saved));
        line("pending jobs", &pending.len());
        line("failed jobs", &failed.len());
        for (job, reason) in &failed {
            out!("  {} on {}: {reason}", job.name, job.identity.device());
        }
        Ok(ExitCode::SUCCESS)
    }
}
