//! AWS's profile files, and the variables that override them.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;

use configparser::ini::{Ini, IniDefault};

use crate::base::error::{Error, Result};

const MAX_FILE_SIZE: u64 = 4 << 20;

type Settings = BTreeMap<String, String>;

pub(super) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty())
}

pub(super) struct Profile(Settings);

impl Profile {
    /// The one that `AWS_PROFILE` names, or the default one.
    pub fn chosen() -> Result<Self> {
        read_profile().map(Self)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// The first of `variables` that is set, or else the setting `name`.
    pub fn under(&self, variables: &[&str], name: &str) -> Option<String> {
        variables.iter().find_map(|it| variable(it)).or_else(|| self.0.get(name).cloned())
    }
}

/// The chosen profile's settings, with the credentials file's over the configuration file's.
fn read_profile() -> Result<Settings> {
    let chosen = variable("AWS_PROFILE").or_else(|| variable("AWS_DEFAULT_PROFILE"));
    let name = chosen.as_deref().unwrap_or("default");
    let files = [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")];
    let mut profile = None::<Settings>;
    for (setting, file) in files {
        let path = env::var_os(setting).filter(|it| !it.is_empty()).map(PathBuf::from);
        let Some(path) = path.or_else(|| Some(env::home_dir()?.join(".aws").join(file))) else {
            continue;
        };
        let Ok((bytes, _)) = crate::sys::read_regular(&path, MAX_FILE_SIZE) else { continue };
        let text = String::from_utf8_lossy(crate::base::text::without_bom(&bytes));
        if let Some(found) =
            section(&text, name).map_err(|it| Error::invalid(path.display(), it))?
        {
            profile.get_or_insert_default().extend(found);
        }
    }
    if profile.is_none() && name != "default" {
        let problem =
            format!("no readable AWS configuration or credentials file has a profile {name:?}");
        return Err(Error::invalid("AWS_PROFILE", problem));
    }
    Ok(profile.unwrap_or_default())
}

/// The settings under `[name]` or `[profile name]`, with those nested under `s3 =`.
fn section(text: &str, name: &str) -> Result<Option<Settings>, String> {
    let mut syntax = IniDefault::default();
    syntax.default_section = String::new();
    syntax.delimiters = vec!['='];
    syntax.case_sensitive = true;
    syntax.multiline = true;
    syntax.enable_inline_comments = false;
    let mut found = None::<Settings>;
    for (title, settings) in Ini::new_from_defaults(syntax).read(text.to_owned())? {
        if title.strip_prefix("profile ").unwrap_or(&title).trim() == name {
            let settings = settings.into_iter().filter_map(|(key, value)| Some((key, value?)));
            found.get_or_insert_default().extend(settings.flat_map(unnest));
        }
    }
    Ok(found)
}

/// A setting and those indented below it, unless they are for a service other than S3.
fn unnest((key, value): (String, String)) -> Settings {
    if value.starts_with(['\r', '\n']) && !key.eq_ignore_ascii_case("s3") {
        return Settings::new();
    }
    let lines = format!("{key}={value}");
    let pairs = lines.lines().filter_map(|line| line.split_once('='));
    let pairs = pairs.map(|(key, value)| (key.trim().to_lowercase(), value.trim().to_owned()));
    pairs.filter(|(_, value)| !value.is_empty()).collect()
}

#[cfg(test)]
mod tests {
    use super::section;

    #[test]
    fn a_profile_takes_its_own_settings_and_those_for_s3() {
        let text = "[default]\nregion = a\n[profile ci] # ours\nRegion=b\n; region = c\nsts =\n  \
                    region = d\ns3 =\n  addressing_style = path\nkey = x=y\n[other]\nregion = e";
        let found = Vec::from_iter(section(text, "ci").unwrap().unwrap());
        let found: Vec<_> = found.iter().map(|(key, value)| format!("{key}:{value}")).collect();
        assert_eq!(found, ["addressing_style:path", "key:x=y", "region:b"]);
        assert_eq!(section(text, "absent"), Ok(None));
    }
}
