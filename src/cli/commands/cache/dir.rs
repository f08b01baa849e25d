//! `clstash cache dir`.

use std::process::ExitCode;

use crate::base::error::Result;
use crate::cli::commands::settings::Settings;
use crate::cli::commands::{output, settings};

/// Print the cache directory's path
#[derive(clap::Args)]
#[command(after_help = "Example:\n  du -sh \"$(clstash cache dir)\"")]
pub struct Args {}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let cache = settings.cache()?;
        let (root, _) = settings::local(&cache)?;
        if settings.json {
            output::json(&serde_json::json!({ "dir": root.to_string() }));
        } else {
            output::verbatim(&[root.dir().as_os_str().as_encoded_bytes(), b"\n"].concat());
        }
        Ok(ExitCode::SUCCESS)
    }
}
