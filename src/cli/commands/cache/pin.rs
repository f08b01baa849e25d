//! `clstash cache pin` and `clstash cache unpin`.

use std::process::ExitCode;

use serde_json::json;

use super::count;
use super::transfer::{self, Choice};
use crate::base::error::{Error, Result};
use crate::cli::commands::settings::{self, Settings};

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
        let (entries, recipes) = count(ids);
        let verb = if pin { "pinned" } else { "unpinned" };
        let text = format!("{verb} {}", transfer::amounts(entries, recipes));
        Ok(settings.report(json!({ "entries": entries, "recipes": recipes }), text))
    }
}
