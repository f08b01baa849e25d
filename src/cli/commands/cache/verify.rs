//! `clstash cache verify`.

use std::process::ExitCode;

use serde_json::{Value, json};

use crate::base::error::Result;
use crate::cli::catalogue::{Catalogue, Finding};
use crate::cli::commands::output::{err, out};
use crate::cli::commands::settings::Settings;
use crate::cli::commands::{output, settings};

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
        let catalogue = Catalogue::new(local?);
        let found = catalogue.verify()?;
        if self.repair {
            catalogue.repair(&found)?;
        }
        let name = |it: &Finding| it.id.map_or("database".to_owned(), |id| id.to_string());
        if settings.json {
            let row = |it: &Finding| json!({ "object": name(it), "problem": it.problem });
            let rows = |findings: &[Finding]| findings.iter().map(row).collect::<Value>();
            output::json(&json!({
                "sound": found.sound,
                "damaged": rows(&found.damaged),
                "newer": rows(&found.newer),
                "unreadable": rows(&found.unreadable),
                "repaired": self.repair,
            }));
        } else {
            let damaged = if self.repair { "removed" } else { "damaged" };
            let mut summary = format!("{} sound", found.sound);
            for (label, findings) in [
                (damaged, &found.damaged),
                ("newer", &found.newer),
                ("unreadable", &found.unreadable),
            ] {
                findings.iter().for_each(|it| out!("{label:10} {}: {}", name(it), it.problem));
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
