//! `clstash cache list`.

use std::process::ExitCode;

use serde_json::{Value, json};

use crate::base::error::Result;
use crate::base::units::Size;
use crate::cli::catalogue::{Catalogue, Listed};
use crate::cli::commands::settings::Settings;
use crate::cli::commands::{output, settings, times};
use crate::object::entry::State;
use crate::recipe::identity::Identity;

/// List the entries, most recently used first
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  clstash cache list\n  clstash cache list --json")]
pub struct Args {}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let entries = Catalogue::new(settings::local(&settings.cache()?)?).list()?;
        if settings.json {
            output::json(&json!({ "entries": entries.iter().map(object).collect::<Vec<_>>() }));
        } else {
            let heading = ["KEY", "NAME", "SIZE", "HITS", "USED", "STATE", "DEVICE", "OPTIONS"];
            output::table(heading, entries.iter().map(row));
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The entry's state, and the reason for it.
fn state(entry: &Listed) -> (&'static str, Option<&String>) {
    match entry.meta.as_ref().map(|meta| &meta.state) {
        Ok(State::Plain) => ("plain", None),
        Ok(State::Finished) => ("finished", None),
        Ok(State::Kept(why)) => ("plain", Some(why)),
        Ok(State::Unloadable(why)) => ("unloadable", Some(why)),
        Err(why) => ("unreadable", Some(why)),
    }
}

fn object(entry: &Listed) -> Value {
    let (meta, (state, problem)) = (entry.meta.as_ref().ok(), state(entry));
    let about = meta.map(|meta| &meta.description);
    json!({
        "key": entry.object.id.key.to_string(),
        "name": about.map(|it| &it.name),
        "device": about.map(|it| it.identity.device()),
        "driver": about.map(|it| it.identity.fact(Identity::DRIVER)),
        "options": about.map(|it| &it.options),
        "recipe": about.map(|it| it.recipe.to_string()),
        "state": state,
        "problem": problem,
        "pinned": entry.pinned,
        "size": entry.object.size,
        "used": times::unix(entry.object.used),
        "hits": entry.uses.hits,
        "build_millis": meta.map(|it| times::millis(it.build_time)),
        "saved_millis": times::millis(entry.uses.saved),
    })
}

fn row(entry: &Listed) -> [String; 8] {
    let [name, device, options] = match entry.meta.as_ref().map(|meta| &meta.description) {
        Ok(it) => [it.name.clone(), it.identity.device().to_owned(), it.options.join(" ")],
        Err(why) => [format!("({why})"), String::new(), String::new()],
    };
    [
        format!("{:.12}", entry.object.id.key),
        name,
        Size(entry.object.size).to_string(),
        entry.uses.hits.to_string(),
        times::ago(entry.object.used),
        format!("{}{}", state(entry).0, if entry.pinned { ", pinned" } else { "" }),
        device,
        options,
    ]
}
