//! `clstash config`.

use std::process::ExitCode;

use serde_json::json;
use url::Url;

use super::table::Table;
use crate::base::error::Result;
use crate::cli::commands::output;
use crate::cli::commands::settings::Settings;
use crate::config::{Config, Secret, Shown, Source};

/// Show each setting's value and where it came from. Secrets are hidden
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  clstash config\n  clstash config --json")]
pub struct Args {}

impl Args {
    pub fn run(self, settings: &Settings) -> Result<ExitCode> {
        let config = settings.config()?;
        let mut shown = config.shown()?;
        for setting in &mut shown {
            if settings.flags().contains(&setting.name) {
                setting.source = Source::Flag;
            }
            if setting.name == "remote"
                && let Some(address) = config.remote.as_ref().and_then(without_credentials)
            {
                setting.value = address;
            }
        }
        let file = Config::file().map(|path| path.display().to_string());
        if settings.json {
            let rows: Vec<_> = shown.iter().map(object).collect();
            output::json(&json!({ "file": file, "settings": rows }));
        } else {
            let rows = shown.into_iter().map(|setting| row(setting, file.as_deref()));
            Table::new(["SETTING", "VALUE", "FROM"]).print(rows);
        }
        Ok(ExitCode::SUCCESS)
    }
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

fn object(setting: &Shown) -> serde_json::Value {
    let source = match setting.source {
        Source::Default => "default",
        Source::File => "file",
        Source::Variable => "variable",
        Source::Flag => "flag",
    };
    let value = Some(&setting.value).filter(|value| !value.is_empty());
    json!({ "name": setting.name, "variable": setting.variable, "value": value, "source": source })
}

fn row(setting: Shown, file: Option<&str>) -> [String; 3] {
    let source = match setting.source {
        Source::Default => "default".to_owned(),
        Source::File => file.unwrap_or_default().to_owned(),
        Source::Variable => setting.variable,
        Source::Flag => format!("--{}", setting.name),
    };
    let value = if setting.value.is_empty() { "(none)".to_owned() } else { setting.value };
    [setting.name.to_owned(), value, source]
}
