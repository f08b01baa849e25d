//! `clstash cache list`.

use std::process::ExitCode;

use serde::Serialize;
use serde_json::json;

use super::transfer;
use crate::base::error::Result;
use crate::base::units::Size;
use crate::cli::catalogue::fit::{Misfits, fits};
use crate::cli::catalogue::{Catalogue, Listed};
use crate::cli::commands::output::{self, err};
use crate::cli::commands::settings::{self, Settings};
use crate::cli::commands::{table, times};
use crate::cli::transfer::apps::{self, Apps};
use crate::object::Kind;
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
        // An empty cache is no reason to start the drivers, and there may be none.
        let is_empty = store.list(Kind::Entry)?.is_empty();
        let machine = if is_empty { None } else { transfer::machine().ok() };

        let mut rows = Vec::new();
        let mut misfits = Misfits::default();
        Catalogue::new((root, store)).list(|entry| {
            if !entry.description().map_or(self.app.is_empty(), |it| apps.build(it.recipe)) {
                return;
            }
            let mut row = ListRow { entry: EntrySummary::of(&entry), fits: None };
            if let (Some(description), Some(machine)) = (entry.description(), &machine) {
                row.fits = Some(fits(&description.identity, machine));
                misfits.check(description, machine);
            }
            rows.push(row);
        })?;

        if settings.json {
            output::json_list("entries", &rows);
        } else {
            let heading = ["KEY", "NAME", "SIZE", "HITS", "USED", "STATE", "DEVICE", "OPTIONS"];
            table::print(heading, rows.into_iter().map(ListRow::cells));
            if let Some((problem, remedy)) = misfits.problem_and_remedy() {
                err!("clstash: {problem}\nclstash: {remedy}");
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn list_apps(settings: &Settings, profiles: &[(Object, Profile)]) {
    if settings.json {
        let app = |(object, profile): &(Object, Profile)| {
            let recipes = Vec::from_iter(profile.recipes().map(|key| key.to_string()));
            json!({ "name": profile.app, "used": times::unix(object.used), "recipes": recipes })
        };
        return output::json_list("apps", &Vec::from_iter(profiles.iter().map(app)));
    }
    let row = |(object, profile): &(Object, Profile)| {
        let used = times::ago(times::unix(object.used));
        [profile.app.clone(), profile.programs.len().to_string(), used]
    };
    table::print(["APP", "PROGRAMS", "USED"], profiles.iter().map(row));
}

/// What `list` and `show` both tell of an entry.
#[derive(Serialize)]
pub(super) struct EntrySummary {
    key: String,
    name: Option<String>,
    device: Option<String>,
    driver: Option<String>,
    options: Option<Vec<String>>,
    recipe: Option<String>,
    state: &'static str,
    /// The reason for its state.
    pub problem: Option<String>,
    pinned: bool,
    size: u64,
    used: u64,
    hits: u64,
    build_millis: Option<f64>,
    saved_millis: f64,
}

impl EntrySummary {
    pub fn of(entry: &Listed) -> Self {
        let (state, problem) = match entry.meta.as_ref().map(|meta| &meta.state) {
            Ok(State::Plain) => ("plain", None),
            Ok(State::Finished) => ("finished", None),
            Ok(State::Kept(why)) => ("plain", Some(why)),
            Ok(State::Unloadable(why)) => ("unloadable", Some(why)),
            Err(why) => ("unreadable", Some(why)),
        };
        let about = entry.description();
        Self {
            key: entry.object.id.key.to_string(),
            name: about.map(|it| it.label()),
            device: about.map(|it| it.identity.device().to_owned()),
            driver: about.map(|it| it.identity.fact(Identity::DRIVER).to_owned()),
            options: about.map(|it| it.options.clone()),
            recipe: about.map(|it| it.recipe.to_string()),
            state,
            problem: problem.cloned(),
            pinned: entry.pinned,
            size: entry.object.size,
            used: times::unix(entry.object.used),
            hits: entry.uses.hits,
            build_millis: entry.meta.as_ref().ok().map(|it| times::millis(it.build_time)),
            saved_millis: times::millis(entry.uses.saved),
        }
    }

    pub fn state_in_words(&self) -> String {
        format!("{}{}", self.state, if self.pinned { ", pinned" } else { "" })
    }
}

#[derive(Serialize)]
struct ListRow {
    #[serde(flatten)]
    entry: EntrySummary,
    /// Whether a device here can load it, if that can be told.
    fits: Option<bool>,
}

impl ListRow {
    fn cells(self) -> [String; 8] {
        let Self { entry, fits } = self;
        let state = if fits == Some(false) { "doesn't fit".into() } else { entry.state_in_words() };
        [
            format!("{:.12}", entry.key),
            entry.name.unwrap_or_else(|| format!("({})", entry.problem.unwrap_or_default())),
            Size(entry.size).to_string(),
            entry.hits.to_string(),
            times::ago(entry.used),
            state,
            entry.device.unwrap_or_default(),
            entry.options.unwrap_or_default().join(" "),
        ]
    }
}
