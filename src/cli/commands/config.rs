//! `clstash config`.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;

use serde_json::json;
use url::Url;

use super::settings::Settings;
use super::{output, table};
use crate::base::error::Result;
use crate::config::{Config, Secret, TomlFile, read_variable, variable};

/// Show each setting's value and where it came from. Secrets are hidden
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  clstash config\n  clstash config --json")]
pub struct Args {}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let config = settings.config()?;
        let file = Config::file();
        let in_file = file.as_deref().map_or(Ok(Vec::new()), settings_in)?;
        let file = file.map(|path| path.display().to_string());

        let mut objects = Vec::new();
        let mut rows = Vec::new();
        for (name, mut value) in config.shown() {
            if name == "remote" {
                value = config.remote.as_ref().and_then(without_credentials).unwrap_or(value);
            }
            let value = Some(value).filter(|value| !value.is_empty());
            let variable = variable(name);
            let (source, place) = if settings.has_flag(name) {
                ("flag", format!("--{name}"))
            } else if read_variable(name).is_some() {
                ("variable", variable.clone())
            } else if in_file.iter().any(|key| key == name) {
                ("file", file.clone().unwrap_or_default())
            } else {
                ("default", "default".to_owned())
            };
            objects.push(
                json!({ "name": name, "variable": variable, "value": value, "source": source }),
            );
            rows.push([name.to_owned(), value.unwrap_or("(none)".to_owned()), place]);
        }
        if settings.json {
            output::json(&json!({ "file": file, "settings": objects }));
        } else {
            table::print(["SETTING", "VALUE", "FROM"], rows);
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn settings_in(file: &Path) -> Result<Vec<String>> {
    let table: BTreeMap<String, toml::Value> = TomlFile::read(file)?.parse()?;
    Ok(table.keys().map(|key| key.replace('-', "_")).collect())
}

/// Gives nothing for text in which credentials can't be told from the rest.
fn without_credentials(remote: &Secret) -> Option<String> {
    let mut url = Url::parse(remote.expose()).ok()?;
    // A password with a slash or a `?` in it spills out of its place.
    if url[url::Position::BeforePath..].contains('@') {
        return None;
    }
    if !url.username().is_empty() || url.password().is_some() {
        url.set_username("hidden").and(url.set_password(None)).ok()?;
    }
    if url.query().is_some() {
        url.set_query(Some("hidden"));
    }
    url.set_fragment(None);
    Some(url.into())
}
