//! `clstash cache pull`.

use std::process::ExitCode;

use super::transfer::{self, Choice, TransferFlags};
use crate::base::error::Result;
use crate::cli::catalogue::fit::fits;
use crate::cli::commands::output::err;
use crate::cli::commands::settings;
use crate::cli::commands::settings::Settings;
use crate::cli::transfer::Intake;

const EXAMPLES: &str = "\
Examples:
  clstash cache pull --remote s3://bucket/kernels --pin   For this machine's devices
  clstash cache pull --device H100                        For a device that is elsewhere
  clstash cache pull --app darktable                      Only what that application builds
  clstash cache pull --device all";

/// Copy from the remote what the cache lacks, by default for this machine's devices
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    choice: Choice,
    /// Leave out recipes
    #[arg(long)]
    binaries_only: bool,
    /// Have eviction take other entries first
    #[arg(long)]
    pin: bool,
    #[command(flatten)]
    flags: TransferFlags,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let cache = settings.cache()?;
        let (root, store) = settings::writable(&cache)?;
        let tally = self.flags.with(&cache, "pulling", |transfer| {
            let mut filter = self.choice.filter(self.binaries_only)?;
            if filter.devices.is_none() {
                let machine = transfer::machine().inspect_err(|_| {
                    err!("clstash: to pull for other machines, give --device NAME or --device all");
                })?;
                filter.devices = Some(Box::new(move |it| fits(it, &machine)));
            }
            transfer.pull(&filter, Intake::new(root, store, cache.tiers().trust(), self.pin)?)
        })?;
        transfer::restore_startup_files(&cache);
        if tally.entries + tally.present + tally.refused.len() == 0 {
            err!("clstash: the remote lists no entry for these devices and programs");
        }
        Ok(transfer::report(settings, "pulled", &tally, &[]))
    }
}
