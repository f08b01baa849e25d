//! The keys that sign requests. Temporary ones are fetched on first use and renewed before they
//! expire, by whichever thread needs them next.

use std::path::Path;
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use rusty_s3::Credentials as Keys;

use super::profile::{AwsProfile, IniSection, variable};
use super::sources::{self, Issued, KeySource};
use crate::base::error::{Error, Result};
use crate::base::log;
use crate::base::sync::locked;
use crate::store::remote::Pace;

/// How long before they expire keys are renewed, at most.
const MARGIN: Duration = Duration::from_secs(300);

const KEY_NAMES: [&str; 3] = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];

const UNSUPPORTED: Credentials = Credentials::Anonymous(
    "the profile assumes a role or uses SSO, which clstash leaves to a `credential_process`",
);

const NOT_FOUND: Credentials = Credentials::Anonymous(
    "no credentials were found in the AWS_* variables or the profile; for an instance's role, set \
     AWS_EC2_METADATA_DISABLED=false",
);

pub(in crate::store::remote) enum Credentials {
    /// Requests are not signed, for this reason.
    Anonymous(&'static str),
    Fixed(Keys),
    Temporary(KeySource, Held),
}

impl Credentials {
    /// The first that the variables or the profile name, in the order of AWS's tools. Nothing is
    /// fetched yet.
    pub(super) fn chosen(
        profile: &AwsProfile,
        region: &str,
        ca_file: Option<&Path>,
    ) -> Result<Self> {
        let has = |name| profile.get(name).is_some();
        if let Some(keys) = fixed_keys(KEY_NAMES.map(variable))? {
            return Ok(Self::Fixed(keys));
        }
        // Any other source would be another identity than the role.
        let assumes_role = has("role_arn") && (has("source_profile") || has("credential_source"));
        if assumes_role {
            return Ok(sources::process(profile).map_or(UNSUPPORTED, Self::fetched_from));
        }
        if let Some(source) = sources::web_identity(profile, region, ca_file) {
            return Ok(Self::fetched_from(source));
        }
        if let Some(keys) = keys_in(&profile.in_credentials_file)? {
            return Ok(Self::Fixed(keys));
        }
        if let Some(source) = sources::process(profile) {
            return Ok(Self::fetched_from(source));
        }
        if let Some(keys) = keys_in(&profile.in_config_file)? {
            return Ok(Self::Fixed(keys));
        }
        if has("role_arn") || has("sso_session") || has("sso_start_url") {
            return Ok(UNSUPPORTED);
        }
        let source = sources::container().or_else(|| sources::instance(profile));
        Ok(source.map_or(NOT_FOUND, Self::fetched_from))
    }

    fn fetched_from(source: KeySource) -> Self {
        Self::Temporary(source, Held::default())
    }

    /// The keys to sign with now. Fetching them keeps to `pace`.
    pub fn keys(&self, pace: Pace) -> Result<Option<Keys>, String> {
        match self {
            Self::Anonymous(_) => Ok(None),
            Self::Fixed(keys) => Ok(Some(keys.clone())),
            Self::Temporary(fetch, held) => held.at(SystemTime::now(), || fetch(pace)).map(Some),
        }
    }

    /// Whether keys would have to be fetched for the first time.
    pub fn are_to_be_fetched(&self) -> bool {
        matches!(self, Self::Temporary(_, held) if locked(&held.0).is_none())
    }

    /// Drops keys that the server calls expired. Says whether new ones can be had.
    pub fn discard(&self) -> bool {
        let Self::Temporary(_, held) = self else { return false };
        *locked(&held.0) = None;
        true
    }
}

fn keys_in(section: &IniSection) -> Result<Option<Keys>> {
    fixed_keys(KEY_NAMES.map(|name| section.get(&name.to_lowercase()).cloned()))
}

/// The `parts` come from one place, so that a key never gets another's secret or token.
fn fixed_keys(parts: [Option<String>; 3]) -> Result<Option<Keys>> {
    match parts {
        [Some(key), Some(secret), None] => Ok(Some(Keys::new(key, secret))),
        [Some(key), Some(secret), Some(token)] => {
            Ok(Some(Keys::new_with_token(key, secret, token)))
        }
        [None, None, _] => Ok(None),
        _ => Err(Error::invalid(KEY_NAMES[..2].join(" and "), "only one of them is set")),
    }
}

/// The keys last issued. The lock is never held during a fetch, which a `fork` could interrupt.
#[derive(Default)]
pub(in crate::store::remote) struct Held(Mutex<Option<Lease>>);

struct Lease {
    issued: Issued,
    /// None for keys that never expire.
    renew_at: Option<SystemTime>,
}

impl Lease {
    fn new(issued: Issued, now: SystemTime) -> Self {
        let renew_at = issued.expires.map(|expires| {
            let left = expires.duration_since(now).unwrap_or_default();
            expires - MARGIN.min(left / 2)
        });
        Self { issued, renew_at }
    }
}

impl Held {
    fn at(
        &self,
        now: SystemTime,
        fetch: impl FnOnce() -> Result<Issued, String>,
    ) -> Result<Keys, String> {
        let mut still_valid = None;
        if let Some(lease) = &mut *locked(&self.0) {
            if lease.renew_at.is_none_or(|time| now < time) {
                return Ok(lease.issued.keys.clone());
            }
            if lease.issued.expires.is_some_and(|time| now < time) {
                // Other threads go on with these, and a failed renewal is not repeated at once.
                *lease = Lease::new(lease.issued.clone(), now);
                still_valid = Some(lease.issued.keys.clone());
            }
        }
        match fetch() {
            Ok(issued) => {
                *locked(&self.0) = Some(Lease::new(issued.clone(), now));
                Ok(issued.keys)
            }
            Err(why) => {
                log::debug(format_args!("{why}"));
                still_valid.ok_or(why)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time(seconds: u64) -> SystemTime {
        SystemTime::UNIX_EPOCH + Duration::from_secs(seconds)
    }

    /// The key in use at `now`, if a fetch would give `offer`: a key and when it expires.
    fn key_at(held: &Held, now: u64, offer: Option<(&str, u64)>) -> Result<String, String> {
        let issued = offer.map(|(key, expires)| Issued {
            keys: Keys::new(key, ""),
            expires: Some(time(expires)),
        });
        held.at(time(now), || issued.ok_or("down".to_owned())).map(|keys| keys.key().to_owned())
    }

    #[test]
    fn keys_are_renewed_five_minutes_before_they_expire() {
        let held = Held::default();
        assert_eq!(key_at(&held, 0, Some(("first", 3600))).unwrap(), "first");
        assert_eq!(key_at(&held, 3299, Some(("second", 7200))).unwrap(), "first");
        assert_eq!(key_at(&held, 3300, Some(("second", 7200))).unwrap(), "second");
    }

    #[test]
    fn keys_outlive_a_failed_renewal_but_not_their_expiry() {
        let held = Held::default();
        key_at(&held, 0, Some(("first", 3600))).unwrap();
        assert_eq!(key_at(&held, 3400, None).unwrap(), "first");
        assert_eq!(key_at(&held, 3401, Some(("too soon", 7200))).unwrap(), "first");
        assert_eq!(key_at(&held, 3600, None).unwrap_err(), "down");
        assert_eq!(key_at(&held, 3601, Some(("second", 7200))).unwrap(), "second");
    }
}
