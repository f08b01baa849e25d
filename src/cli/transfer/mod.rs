//! Moves objects between a cache and a bundle or a remote.

pub mod apps;
mod intake;
mod outgoing;
pub mod sync;

use std::collections::BTreeSet;
use std::fmt::Display;

pub use intake::Intake;
pub(crate) use intake::reason;
pub use outgoing::Outgoing;
use serde::Serialize;

use self::apps::Apps;
use crate::base::error::Result;
use crate::base::log;
use crate::object::profile::Profile;
use crate::object::startup::Startup;
use crate::object::{Kind, ObjectId, merge};
use crate::recipe::Recipe;
use crate::recipe::explain::Description;
use crate::recipe::identity::Identity;
use crate::store::LocalStore;

/// Says whether a device is one of those wanted.
pub type DeviceTest = Box<dyn Fn(&Identity) -> bool + Sync>;

/// Which objects a command is about. The default is all of them.
#[derive(Default)]
pub struct Filter {
    /// Only entries for these devices.
    pub devices: Option<DeviceTest>,
    /// Only programs whose names hold one of these, in any case.
    pub programs: Vec<String>,
    /// Only programs in the profiles of these applications.
    pub apps: Vec<String>,
    /// No recipes, and no source text in entries.
    pub binaries_only: bool,
}

impl Filter {
    fn takes_program(&self, name: &str) -> bool {
        let name = name.to_lowercase();
        self.programs.is_empty() || self.programs.iter().any(|it| name.contains(&it.to_lowercase()))
    }

    fn takes_entry(&self, apps: &Apps, entry: &Description) -> bool {
        apps.build(entry.recipe)
            && self.takes_program(&entry.name)
            && self.takes_device(&entry.identity)
    }

    fn takes_device(&self, identity: &Identity) -> bool {
        self.devices.as_ref().is_none_or(|is_wanted| is_wanted(identity))
    }

    fn takes_recipe(&self, apps: &Apps, id: ObjectId, bytes: &[u8]) -> bool {
        let has_name = || Recipe::open(id.key, bytes).is_ok_and(|it| self.takes_program(&it.name));
        apps.build(id.key) && (self.programs.is_empty() || has_name())
    }

    /// Programs that are chosen by name alone come with no profile.
    fn takes_profile(&self, id: ObjectId) -> bool {
        if self.apps.is_empty() {
            return self.programs.is_empty();
        }
        self.apps.iter().any(|app| Profile::id(app) == id)
    }

    /// Whether it takes the object `id`, going by these bytes or this start of them. What it can't
    /// tell of an entry, it takes.
    fn takes(&self, apps: &Apps, id: ObjectId, bytes: &[u8]) -> bool {
        match id.kind {
            Kind::Entry => {
                merge::meta(bytes).is_none_or(|it| self.takes_entry(apps, &it.description))
            }
            Kind::Recipe => self.takes_recipe(apps, id, bytes),
            Kind::Profile => self.takes_profile(id),
            Kind::Startup => {
                Startup::open(id, bytes).is_ok_and(|it| self.takes_device(&it.identity))
            }
        }
    }

    fn kinds(&self) -> impl Iterator<Item = Kind> {
        Kind::ALL.into_iter().filter(|kind| *kind != Kind::Recipe || !self.binaries_only)
    }

    fn is_narrow(&self) -> bool {
        self.devices.is_some() || !self.programs.is_empty() || !self.apps.is_empty()
    }

    /// The objects in `store` that it takes, in order: entries; their recipes and, unless it names
    /// devices, recipes that have no entry yet; and, if there are any of those, extras.
    pub fn select(&self, store: &dyn LocalStore) -> Result<BTreeSet<ObjectId>> {
        let _held = store.hold()?;
        let apps = Apps::read(&[store], &self.apps)?;
        let all: BTreeSet<_> = store.list_all()?.into_iter().map(|object| object.id).collect();
        let mut taken = if self.is_narrow() { BTreeSet::new() } else { all.clone() };
        for &id in all.iter().filter(|_| self.is_narrow()) {
            let Some(bytes) = store.get(id)? else { continue };
            match id.kind {
                Kind::Entry => {
                    let entry = merge::meta(&bytes).map(|meta| meta.description);
                    if let Some(entry) = entry.filter(|entry| self.takes_entry(&apps, entry)) {
                        taken.extend([id, ObjectId::recipe(entry.recipe)]);
                    }
                }
                Kind::Recipe if self.devices.is_some() => {}
                _ if self.takes(&apps, id, &bytes) => drop(taken.insert(id)),
                _ => {}
            }
        }
        taken.retain(|id| all.contains(id) && self.kinds().any(|kind| kind == id.kind));
        if taken.iter().all(|id| id.kind.is_extra()) {
            taken.clear();
        }
        Ok(taken)
    }
}

/// What a command moved.
#[derive(Debug, Default, Serialize)]
pub struct Tally {
    /// Entries copied.
    pub entries: usize,
    /// Recipes copied.
    pub recipes: usize,
    /// Their size, uncompressed.
    pub bytes: u64,
    /// Profiles copied.
    pub profiles: usize,
    /// Sets of start-up files copied.
    pub startup_files: usize,
    /// Entries and recipes that the other side had already.
    pub present: usize,
    /// Entries and recipes that were not copied, though they should have been.
    pub refused: Vec<Refusal>,
}

/// An object that was not copied.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Refusal {
    /// Its name, such as `entries/KEY`.
    pub object: String,
    /// Why.
    pub reason: String,
}

/// What became of one object.
pub enum CopyOutcome {
    /// This many bytes were copied.
    Copied(usize),
    /// The other side's copy stays.
    Present,
    /// It is not wanted, or has gone.
    PassedOver,
    /// It can't be copied, for this reason.
    Refused(String),
}

impl CopyOutcome {
    pub(crate) fn refused(reason: impl Display) -> Self {
        Self::Refused(reason.to_string())
    }
}

impl Tally {
    pub(crate) fn add(&mut self, id: ObjectId, outcome: CopyOutcome) {
        match (outcome, id.kind) {
            (CopyOutcome::Copied(size), Kind::Entry) => {
                self.entries += 1;
                self.bytes += size as u64;
            }
            (CopyOutcome::Copied(size), Kind::Recipe) => {
                self.recipes += 1;
                self.bytes += size as u64;
            }
            (CopyOutcome::Copied(_), Kind::Profile) => self.profiles += 1,
            (CopyOutcome::Copied(_), Kind::Startup) => self.startup_files += 1,
            (CopyOutcome::Refused(reason), kind) if kind.is_extra() => {
                log::warn(format_args!("{id} is left out: {reason}"));
            }
            (CopyOutcome::Refused(reason), _) => {
                self.refused.push(Refusal { object: id.to_string(), reason });
            }
            (CopyOutcome::Present, kind) if !kind.is_extra() => self.present += 1,
            (CopyOutcome::Present | CopyOutcome::PassedOver, _) => {}
        }
    }
}

/// Told after each object how many are done, and how many there are.
pub type Progress<'a> = &'a (dyn Fn(usize, usize) + Sync);
