//! AWS's profile files, and the variables that override them.

use std::collections::BTreeMap;
use std::env;
use std::path::PathBuf;

use configparser::ini::{Ini, IniDefault};

use crate::base::error::{Error, Result};
use crate::base::text::without_bom;

const MAX_FILE_SIZE: u64 = 4 << 20;

/// One section of a file. A setting that is nested below `s3 =` has a name like `s3.endpoint_url`.
pub(super) type IniSection = BTreeMap<String, String>;

/// A file's sections, by title.
type IniFile = BTreeMap<String, IniSection>;

pub(super) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty())
}

pub(super) struct AwsProfile {
    pub in_config_file: IniSection,
    pub in_credentials_file: IniSection,
    /// The `[services NAME]` that it names.
    services: IniSection,
}

impl AwsProfile {
    /// The one that `AWS_PROFILE` names, or the default one.
    pub fn chosen() -> Result<Self> {
        let name = variable("AWS_PROFILE").or_else(|| variable("AWS_DEFAULT_PROFILE"));
        let config = read("AWS_CONFIG_FILE", "config")?;
        let credentials = read("AWS_SHARED_CREDENTIALS_FILE", "credentials")?;
        Self::named(name.as_deref().unwrap_or("default"), &config, &credentials)
            .map_err(|problem| Error::invalid("AWS_PROFILE", problem))
    }

    fn named(name: &str, config: &IniFile, credentials: &IniFile) -> Result<Self, String> {
        let mut in_config_file = titled(config, "profile", name);
        let in_credentials_file = credentials.get(name);
        if name == "default" {
            in_config_file = in_config_file.or(config.get(name));
        } else if in_config_file.is_none() && in_credentials_file.is_none() {
            return Err(format!(
                "there is no profile {name:?}: AWS's configuration file has no [profile {name}], \
                 and its credentials file no [{name}]"
            ));
        }
        let mut profile = Self {
            in_config_file: in_config_file.cloned().unwrap_or_default(),
            in_credentials_file: in_credentials_file.cloned().unwrap_or_default(),
            services: IniSection::new(),
        };
        if let Some(name) = profile.get("services") {
            let absent = || format!("AWS's configuration file has no [services {name}]");
            profile.services = titled(config, "services", name).ok_or_else(absent)?.clone();
        }
        Ok(profile)
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.in_credentials_file.get(name).or(self.in_config_file.get(name)).map(String::as_str)
    }

    /// The first of `variables` that is set, or else the setting `name`.
    pub fn under(&self, variables: &[&str], name: &str) -> Option<String> {
        variables.iter().find_map(|it| variable(it)).or_else(|| self.get(name).map(str::to_owned))
    }

    /// Where `service` is, unless it is at AWS.
    pub fn endpoint(&self, service: &str) -> Option<String> {
        let switch = "AWS_IGNORE_CONFIGURED_ENDPOINT_URLS";
        let ignore = self.under(&[switch], "ignore_configured_endpoint_urls");
        if ignore.is_some_and(|it| it.eq_ignore_ascii_case("true")) {
            return None;
        }
        variable(&format!("AWS_ENDPOINT_URL_{}", service.to_uppercase()))
            .or_else(|| variable("AWS_ENDPOINT_URL"))
            .or_else(|| self.endpoint_in_files(service).map(str::to_owned))
    }

    /// AWS's tools read the first two places. The third is a plugin's, and to pass it over would send
    /// to AWS what is meant for another server.
    fn endpoint_in_files(&self, service: &str) -> Option<&str> {
        let nested = format!("{service}.endpoint_url");
        let in_services = self.services.get(&nested).map(String::as_str);
        in_services.or(self.get("endpoint_url")).or(self.get(&nested))
    }
}

/// The section `[KIND NAME]`. The name may be in quotes.
fn titled<'a>(sections: &'a IniFile, kind: &str, name: &str) -> Option<&'a IniSection> {
    let is_wanted = |title: &str| shlex::split(title).is_some_and(|words| words == [kind, name]);
    sections.iter().find(|(title, _)| is_wanted(title)).map(|(_, section)| section)
}

/// Reads the file that `setting` names, or else `~/.aws/NAME`. One that is there must be readable,
/// since without it requests could go to another server.
fn read(setting: &str, name: &str) -> Result<IniFile> {
    let given = env::var_os(setting).filter(|it| !it.is_empty());
    let mut path = given.map_or_else(|| PathBuf::from("~/.aws").join(name), PathBuf::from);
    if let (Ok(rest), Some(home)) = (path.strip_prefix("~"), env::home_dir()) {
        path = home.join(rest);
    }
    if !path.is_file() {
        return Ok(IniFile::new());
    }
    let (bytes, _) = crate::sys::read_regular(&path, MAX_FILE_SIZE)
        .map_err(|why| Error::invalid(path.display(), why))?;
    parse(&String::from_utf8_lossy(without_bom(&bytes)))
        .map_err(|why| Error::invalid(path.display(), why))
}

fn parse(text: &str) -> Result<IniFile, String> {
    let mut syntax = IniDefault::default();
    syntax.default_section = String::new();
    syntax.case_sensitive = true;
    syntax.multiline = true;
    syntax.enable_inline_comments = false;
    let mut sections = IniFile::new();
    for (title, settings) in Ini::new_from_defaults(syntax).read(text.to_owned())? {
        let section = sections.entry(title).or_default();
        // In order, so that two spellings of one name give every process the same value.
        for (name, value) in BTreeMap::from_iter(settings) {
            add(section, &name.to_lowercase(), &value.unwrap_or_default());
        }
    }
    Ok(sections)
}

fn add(section: &mut IniSection, name: &str, value: &str) {
    if value.starts_with(['\r', '\n']) {
        for (nested, value) in value.lines().filter_map(|line| line.split_once('=')) {
            add(section, &format!("{name}.{}", nested.trim()), value.trim());
        }
    } else if !value.is_empty() {
        section.insert(name.to_owned(), value.to_owned());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn profile(name: &str, config: &str) -> Result<AwsProfile, String> {
        AwsProfile::named(name, &parse(config).unwrap(), &IniFile::new())
    }

    #[test]
    fn each_service_has_the_endpoint_that_is_meant_for_it() {
        let nested = "s3 =\n  endpoint_url = nested\n";
        let general = "endpoint_url = general\n";
        let services = "services = own\n[services own]\nsts =\n  endpoint_url = sts\n";
        for (settings, s3, sts) in [
            (nested.to_owned(), Some("nested"), None),
            (format!("{nested}{general}"), Some("general"), Some("general")),
            (format!("{general}{nested}"), Some("general"), Some("general")),
            (format!("{general}{services}"), Some("general"), Some("sts")),
            (format!("{services}s3 =\n  endpoint_url = s3"), Some("s3"), Some("sts")),
            ("[services unnamed]\ns3 =\n  endpoint_url = s3".to_owned(), None, None),
        ] {
            let profile = profile("default", &format!("[default]\n{settings}")).unwrap();
            let found = ["s3", "sts"].map(|service| profile.endpoint_in_files(service));
            assert_eq!(found, [s3, sts], "{settings}");
        }
        assert!(profile("default", "[default]\nservices = absent").is_err());
    }

    #[test]
    fn a_profile_has_only_the_settings_of_its_own_section() {
        let config = "[default]\nregion = a\n[profile default]\nregion = b\n[ci]\nregion = c\n\
                      [profile ci] # ours\n  Region=d\n  ; region = e\n  s3 =\n    region = f\n\
                      [profile \"two words\"]\nregion: g=h\n[bare]\nregion = i";
        for (name, region) in [("default", "b"), ("ci", "d"), ("two words", "g=h")] {
            assert_eq!(profile(name, config).unwrap().get("region"), Some(region));
        }
        assert!(profile("bare", config).is_err());
    }
}
