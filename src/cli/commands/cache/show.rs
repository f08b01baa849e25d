//! `clstash cache show`.

use std::fmt::Display;
use std::process::ExitCode;

use serde_json::{Value, json};

use super::list::EntrySummary;
use crate::base::error::{Error, Result};
use crate::base::text::one_line;
use crate::base::units::Size;
use crate::cli::catalogue::{Catalogue, Listed};
use crate::cli::commands::output::{self, out};
use crate::cli::commands::settings::{self, Settings};
use crate::cli::commands::times;
use crate::object::entry::Entry;
use crate::recipe::Recipe;

const EXAMPLES: &str = "\
Examples:
  clstash cache show 3f9a1c07           One entry
  clstash cache show blur.cl --source   Every entry of that name, and what it was built from";

/// Show an entry's facts, launches and build log
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// A program's name, or the start of a key, as `cache list` shows them
    #[arg(value_name = "KEY|NAME")]
    wanted: String,
    /// Also show its recipe: the options as they were given, the source and the headers
    #[arg(long)]
    source: bool,
}

struct WholeEntry {
    listed: Listed,
    entry: Entry,
    recipe: Option<Recipe>,
}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let cache = settings.cache()?;
        let (root, store) = settings::local(&cache)?;
        let found = Catalogue::new((root, store)).find(&self.wanted)?;
        let mut objects = Vec::new();
        let mut lacks_a_recipe = false;
        for (index, listed) in found.into_iter().enumerate() {
            let id = listed.object.id;
            let entry = Entry::open(id.key, store.get(id)?.unwrap_or_default());
            let entry = entry.map_err(|why| Error::store(&self.wanted, why))?;
            let recipe = cache.tiers().recipe(entry.meta().description.recipe);
            lacks_a_recipe |= recipe.is_none();
            let whole = WholeEntry { listed, entry, recipe };
            if settings.json {
                objects.push(whole.object(self.source));
            } else {
                if index > 0 {
                    out!("");
                }
                whole.print(self.source);
            }
        }
        if settings.json {
            output::json_list("entries", &objects);
        }
        if self.source && lacks_a_recipe {
            let problem = "its recipe is not here: it was evicted, or left out by \
                           CLSTASH_RECORD=false or --binaries-only";
            return Err(Error::store(self.wanted, problem));
        }
        Ok(ExitCode::SUCCESS)
    }
}

impl WholeEntry {
    fn kernels(&self) -> Vec<String> {
        self.entry.answers().map(|it| it.kernels.into_keys().collect()).unwrap_or_default()
    }

    /// Launches that applications have made, but that the entry holds no code for.
    fn other_launches(&self) -> Vec<String> {
        let recorded = self.recipe.iter().flat_map(|recipe| &recipe.launches);
        let held = &self.entry.meta().launches;
        recorded.filter(|launch| !held.contains(launch)).map(ToString::to_string).collect()
    }

    fn object(&self, with_source: bool) -> Value {
        let meta = self.entry.meta();
        let headers = meta.description.headers.iter().flat_map(|sought| &sought.found);
        let mut object = json!(EntrySummary::of(&self.listed));
        object["facts"] = json!(meta.description.identity.facts);
        object["kernels"] = json!(self.kernels());
        object["headers"] = headers.map(|(path, _)| path.as_str()).collect();
        object["launches"] = meta.launches.iter().map(ToString::to_string).collect();
        object["other_launches"] = json!(self.other_launches());
        object["log"] = json!(lossy(self.entry.log()));
        if with_source && let Some(recipe) = &self.recipe {
            let text = |(name, text)| json!({ "name": name, "text": lossy(text) });
            object["given_options"] = json!(lossy(recipe.options.as_bytes()));
            object["sources"] = recipe.texts().into_iter().map(text).collect();
        }
        object
    }

    fn print(&self, with_source: bool) {
        let Self { listed, entry, recipe } = self;
        let meta = entry.meta();
        let about = &meta.description;
        line("key", entry.key());
        line("name", about.label());
        let summary = EntrySummary::of(listed);
        line("state", summary.state_in_words());
        if let Some(problem) = summary.problem {
            line("because", problem);
        }
        line("size", Size(listed.object.size));
        line("build time", times::length(meta.build_time));
        let used = times::ago(times::unix(listed.object.used));
        line("hits", format!("{}, last used {used}", listed.uses.hits));
        line("recipe", about.recipe);
        line("options", about.options.join(" "));
        line("kernels", self.kernels().join(" "));
        for (path, _) in about.headers.iter().flat_map(|sought| &sought.found) {
            line("header", path);
        }
        meta.launches.iter().for_each(|launch| line("launch", launch));
        self.other_launches().iter().for_each(|launch| line("launch seen", launch));
        about.identity.facts.iter().for_each(|(name, value)| line(name, value));
        if !entry.log().trim_ascii().is_empty() {
            section("build log", entry.log());
        }
        if with_source && let Some(recipe) = recipe {
            section("options as given", recipe.options.as_bytes());
            recipe.texts().into_iter().for_each(|(name, text)| section(&name, text));
        }
    }
}

fn line(label: &str, value: impl Display) {
    out!("{}", one_line(format!("{label:22} {value}").trim_end()));
}

fn section(title: &str, text: &[u8]) {
    out!("--- {} ---\n{}", one_line(title), lossy(text).trim_end());
}

fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
