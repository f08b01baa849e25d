//! `clstash cache verify`.

use std::process::ExitCode;

use crate::base::error::Result;
use crate::cli::catalogue::Catalogue;
use crate::cli::commands::output::{self, err, out};
use crate::cli::commands::settings::{self, Settings};

/// Read every entry and recipe, and fail if any is damaged
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  clstash cache verify\n  clstash cache verify --repair")]
pub struct Args {
    /// Remove what is damaged, so that it is built again
    #[arg(long)]
    repair: bool,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let cache = settings.cache()?;
        let local = if self.repair { settings::writable(&cache) } else { settings::local(&cache) };
        let found = Catalogue::new(local?).verify(self.repair)?;
        if settings.json {
            output::json(&found);
        } else {
            let damaged = if self.repair { "removed" } else { "damaged" };
            let mut summary = format!("{} sound", found.sound);
            for (label, findings) in [
                (damaged, &found.damaged),
                ("newer", &found.newer),
                ("unreadable", &found.unreadable),
            ] {
                findings.iter().for_each(|it| out!("{label:10} {}: {}", it.object, it.problem));
                summary += &format!(", {} {label}", findings.len());
            }
            out!("{summary}");
        }
        let mended = self.repair || found.damaged.is_empty();
        if !mended {
            err!("clstash: `clstash cache verify --repair` removes what is damaged");
        }
        Ok(output::status(mended && found.unreadable.is_empty()))
    }
}
