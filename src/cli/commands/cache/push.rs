//! `clstash cache push`.

use std::process::ExitCode;

use super::transfer::{self, Sending, TransferFlags};
use crate::base::error::Result;
use crate::cli::commands::settings::Settings;

const EXAMPLES: &str = "\
Examples:
  CLSTASH_TOKEN=... clstash cache push --remote https://cache.example.com
  CLSTASH_SIGNING_KEY=ci.key clstash cache push --remote s3://bucket/kernels --binaries-only";

/// Copy to the remote what it lacks
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    sending: Sending,
    #[command(flatten)]
    flags: TransferFlags,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let cache = settings.cache()?;
        let tally = (self.flags).with(&cache, "pushing", |transfer| {
            self.sending.with(&cache, |from| transfer.push(from))
        })?;
        Ok(transfer::report(settings, "pushed", &tally, &[]))
    }
}
