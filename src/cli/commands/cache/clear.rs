//! `clstash cache clear`.

use std::process::ExitCode;

use crate::base::error::Result;
use crate::cli::catalogue::Catalogue;
use crate::cli::commands::settings::{self, Settings};

/// Remove every entry, recipe and pin, and the statistics
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  clstash cache clear\n  clstash cache clear --dir build/cache")]
pub struct Args {}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let freed = Catalogue::new(settings::writable(&settings.cache()?)?).clear()?;
        Ok(settings.report(serde_json::json!({ "freed": freed.0 }), format!("freed {freed}")))
    }
}
