//! `clstash cache clear`.

use std::process::ExitCode;

use crate::base::error::Result;
use crate::cli::catalogue::Catalogue;
use crate::cli::commands::output::out;
use crate::cli::commands::settings::Settings;
use crate::cli::commands::{output, settings};

/// Remove every entry, recipe and pin, and the statistics
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  clstash cache clear\n  clstash cache clear --dir build/cache")]
pub struct Args {}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let freed = Catalogue::new(settings::writable(&settings.cache()?)?).clear()?;
        if settings.json {
            output::json(&serde_json::json!({ "freed": freed.0 }));
        } else {
            out!("freed {freed}");
        }
        Ok(ExitCode::SUCCESS)
    }
}
