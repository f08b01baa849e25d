//! `clstash cache list`.

use std::process::ExitCode;
use std::sync::LazyLock;

use serde_json::{Value, json};

use super::transfer;
use crate::base::error::Result;
use crate::base::units::Size;
use crate::cli::catalogue::fit::{Misfits, fits};
use crate::cli::catalogue::{Catalogue, Listed};
use crate::cli::commands::output::{JsonList, err};
use crate::cli::commands::settings::Settings;
use crate::cli::commands::table::Table;
use crate::cli::commands::{output, settings, times};
use crate::cli::transfer::apps::{self, Apps};
use crate::object::entry::State;
use crate::object::profile::Profile;
use crate::recipe::identity::Identity;
use crate::store::Object;

const EXAMPLES: &str = "\
Examples:
  clstash cache list
  clstash cache list --apps
  clstash cache list --app darktable --json";

/// List the entries, most recently used first
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only programs that this application builds
    #[arg(long, value_name = "NAME")]
    app: Vec<String>,
    /// List the applications that have profiles instead
    #[arg(long, conflicts_with = "app")]
    apps: bool,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let cache = settings.cache()?;
        let (root, store) = settings::local(&cache)?;
        if self.apps {
            list_apps(settings, &apps::profiles(store)?);
            return Ok(ExitCode::SUCCESS);
        }
        let apps = Apps::read(&[store], &self.app)?;
        let is_wanted = |entry: &Listed| match &entry.meta {
            Ok(meta) => apps.build(meta.description.recipe),
            Err(_) => self.app.is_empty(),
        };
        let catalogue = Catalogue::new((root, store));
        let pages = catalogue.list()?.map(|page| Ok(page?.into_iter().filter(is_wanted).collect()));
        if settings.json {
            print_json(pages)?;
        } else {
            print_table(pages)?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// This machine's devices. An empty cache is no reason to start the drivers, and there may be none.
fn machine() -> Option<&'static [Identity]> {
    static MACHINE: LazyLock<Option<Vec<Identity>>> = LazyLock::new(|| transfer::machine().ok());
    MACHINE.as_deref()
}

/// Whether a device here can load `entry`, if that can be told.
fn fit(entry: &Listed) -> Option<bool> {
    Some(fits(&entry.meta.as_ref().ok()?.description.identity, machine()?))
}

fn print_json(pages: impl Iterator<Item = Result<Vec<Listed>>>) -> Result<()> {
    let mut list = JsonList::new("entries");
    for page in pages {
        for entry in page? {
            let mut object = object(&entry);
            object["fits"] = json!(fit(&entry));
            list.print(&object);
        }
    }
    list.end();
    Ok(())
}

fn print_table(pages: impl Iterator<Item = Result<Vec<Listed>>>) -> Result<()> {
    let mut table =
        Table::new(["KEY", "NAME", "SIZE", "HITS", "USED", "STATE", "DEVICE", "OPTIONS"]);
    let mut misfits = Misfits::default();
    for page in pages {
        let entries = page?;
        if !entries.is_empty() {
            table.print(entries.iter().map(row));
        }
        for meta in entries.iter().flat_map(|entry| &entry.meta) {
            if let Some(machine) = machine() {
                misfits.check(&meta.description, machine);
            }
        }
    }
    // The heading, if there was no row.
    table.print([]);
    if !misfits.is_empty() {
        err!("clstash: {}\nclstash: {}", misfits.problem(), misfits.remedy());
    }
    Ok(())
}

fn list_apps(settings: &Settings, profiles: &[(Object, Profile)]) {
    if settings.json {
        let app = |(object, profile): &(Object, Profile)| {
            let recipes = Vec::from_iter(profile.recipes().map(|key| key.to_string()));
            json!({ "name": profile.app, "used": times::unix(object.used), "recipes": recipes })
        };
        return output::json(&json!({ "apps": Vec::from_iter(profiles.iter().map(app)) }));
    }
    let row = |(object, profile): &(Object, Profile)| {
        [profile.app.clone(), profile.programs.len().to_string(), times::ago(object.used)]
    };
    Table::new(["APP", "PROGRAMS", "USED"]).print(profiles.iter().map(row));
}

/// The entry's state, and the reason for it.
pub(super) fn state(entry: &Listed) -> (&'static str, Option<&String>) {
    match entry.meta.as_ref().map(|meta| &meta.state) {
        Ok(State::Plain) => ("plain", None),
        Ok(State::Finished) => ("finished", None),
        Ok(State::Kept(why)) => ("plain", Some(why)),
        Ok(State::Unloadable(why)) => ("unloadable", Some(why)),
        Err(why) => ("unreadable", Some(why)),
    }
}

pub(super) fn state_in_words(entry: &Listed) -> String {
    format!("{}{}", state(entry).0, if entry.pinned { ", pinned" } else { "" })
}

pub(super) fn object(entry: &Listed) -> Value {
    let meta = entry.meta.as_ref().ok();
    let (state, problem) = state(entry);
    let about = meta.map(|meta| &meta.description);
    json!({
        "key": entry.object.id.key.to_string(),
        "name": about.map(|it| it.label()),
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
        Ok(it) => [it.label(), it.identity.device().to_owned(), it.options.join(" ")],
        Err(why) => [format!("({why})"), String::new(), String::new()],
    };
    [
        format!("{:.12}", entry.object.id.key),
        name,
        Size(entry.object.size).to_string(),
        entry.uses.hits.to_string(),
        times::ago(entry.object.used),
        if fit(entry) == Some(false) { "doesn't fit".to_owned() } else { state_in_words(entry) },
        device,
        options,
    ]
}
