//! `clstash cache stats`.

use std::process::ExitCode;

use serde_json::json;

use crate::base::error::Result;
use crate::cli::catalogue::Catalogue;
use crate::cli::catalogue::jobs::Jobs;
use crate::cli::commands::output::out;
use crate::cli::commands::settings::Settings;
use crate::cli::commands::{output, settings, times};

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
        let usage = catalogue.usage()?;
        let totals = catalogue.history()?.totals;
        let jobs = Jobs::read(&cache);
        let counts = [&totals.hits, &totals.misses, &totals.bypasses];
        let sums = counts.map(|by_reason| by_reason.values().sum::<u64>());
        if settings.json {
            output::json(&json!({
                "dir": root.to_string(),
                "store": config.store.to_string(),
                "entries": usage.entries,
                "recipes": usage.recipes,
                "size": usage.size.0,
                "disk": usage.disk.0,
                "max_size": config.max_size.0,
                "hits": sums[0],
                "misses": sums[1],
                "bypassed": sums[2],
                "hits_by_tier": totals.hits,
                "misses_by_reason": totals.misses,
                "bypassed_by_reason": totals.bypasses,
                "saved_millis": times::millis(totals.saved),
                "jobs": jobs,
            }));
            return Ok(ExitCode::SUCCESS);
        }
        let line = |label: &str, value: &dyn std::fmt::Display| out!("{label:24}{value}");
        line("directory", &format!("{root} ({} store)", config.store));
        line("entries", &usage.entries);
        line("recipes", &usage.recipes);
        line("size", &format!("{} of {} ({} on disk)", usage.size, config.max_size, usage.disk));
        let builds = sums.iter().sum::<u64>().max(1) as f64;
        for ((label, sum), by_reason) in ["hits", "misses", "bypassed"].iter().zip(sums).zip(counts)
        {
            line(label, &format!("{sum} ({:.0}%)", 100.0 * sum as f64 / builds));
            by_reason.iter().for_each(|(code, count)| line(&format!("  {code}"), count));
        }
        line("compile time saved", &times::length(totals.saved));
        line("pending jobs", &jobs.pending);
        line("failed jobs", &jobs.failed.len());
        jobs.failed.iter().for_each(|job| out!("  {job}"));
        Ok(ExitCode::SUCCESS)
    }
}
