//! `clstash cache pin` and `clstash cache unpin`.

use std::process::ExitCode;

use serde_json::json;

use super::transfer::{self, Choice};
use crate::base::error::{Error, Result};
use crate::cli::commands::output::out;
use crate::cli::commands::settings::Settings;
use crate::cli::commands::{output, settings};
use crate::object::Kind;

const EXAMPLES: &str = "\
Examples:
  clstash cache pin --program gemm
  clstash cache unpin && clstash cache pull --pin   Move the pins to a new release";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    choice: Choice,
}

impl Args {
    pub fn run(self, settings: &Settings, pin: bool) -> Result<ExitCode> {
        let cache = settings.cache()?;
        let (root, store) = settings::writable(&cache)?;
        let mut ids = self.choice.filter(false)?.select(store)?;
        if pin && ids.is_empty() {
            return Err(Error::store(root, "it holds nothing to pin, or nothing that matches"));
        }
        ids.retain(|id| pin || root.is_pinned(id.key));
        ids.iter().try_for_each(|id| if pin { root.pin(id.key) } else { root.unpin(id.key) })?;
        let [entries, recipes] =
            [Kind::Entry, Kind::Recipe].map(|kind| ids.iter().filter(|id| id.kind == kind).count());
        if settings.json {
            output::json(&json!({ "entries": entries, "recipes": recipes }));
        } else {
            out!(
                "{} {}",
                if pin { "pinned" } else { "unpinned" },
                transfer::amounts(entries, recipes)
            );
        }
        Ok(ExitCode::SUCCESS)
    }
}
