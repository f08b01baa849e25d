//! `clstash cache export`.

use std::path::PathBuf;
use std::process::ExitCode;

use super::transfer::{self, Sending};
use crate::base::error::Result;
use crate::cli::bundle;
use crate::cli::commands::settings::Settings;

const EXAMPLES: &str = "\
Examples:
  clstash cache export kernels.tar.zst
  clstash cache export kernels.tar.zst --device H100 --program gemm
  CLSTASH_SIGNING_KEY=ci.key clstash cache export release.tar.zst --binaries-only";

/// Write entries and their recipes to one file
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The file to write: a tar archive, compressed with zstd unless the name ends in .tar
    bundle: PathBuf,
    #[command(flatten)]
    sending: Sending,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let tally = self.sending.with(&settings.cache()?, |from| {
            transfer::with_bar("exporting", |progress| bundle::export(from, &self.bundle, progress))
        })?;
        Ok(transfer::report(settings, "exported", &tally, &[]))
    }
}
