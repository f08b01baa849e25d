//! Which entries are for this machine's devices, as after an upgrade some are not.

use std::collections::BTreeSet;

use crate::base::text::one_line;
use crate::recipe::explain::Description;
use crate::recipe::identity::Identity;

/// The remedy for entries that don't fit.
pub const REBUILD: &str = "`clstash cache warm --recorded` rebuilds them here from their recipes";

/// The entries that no device here can load.
pub struct Misfits {
    /// How many there are.
    pub count: usize,
    /// How many of them are of a program that has no entry which fits.
    pub unreplaced: usize,
    /// What they are for.
    devices: BTreeSet<String>,
}

/// The driver's variables don't count: the application may set others than this command has.
pub fn fits(identity: &Identity, machine: &[Identity]) -> bool {
    machine.iter().any(|device| device.same_driver(identity))
}

impl Misfits {
    /// Gives nothing if all of `entries` fit the devices of `machine`.
    pub fn among<'a>(
        entries: impl IntoIterator<Item = &'a Description>,
        machine: &[Identity],
    ) -> Option<Self> {
        let (fitting, others): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|entry| fits(&entry.identity, machine));
        let rebuilt: BTreeSet<_> = fitting.iter().map(|entry| entry.recipe).collect();
        (!others.is_empty()).then(|| Self {
            count: others.len(),
            unreplaced: others.iter().filter(|entry| !rebuilt.contains(&entry.recipe)).count(),
            devices: others.iter().map(|entry| describe(&entry.identity)).collect(),
        })
    }

    /// Says how many there are, and what for.
    pub fn problem(&self) -> String {
        let devices = Vec::from_iter(self.devices.iter().map(String::as_str)).join("; ");
        match self.count {
            1 => format!("1 entry doesn't fit this machine; it is for {devices}"),
            count => format!("{count} entries don't fit this machine; they are for {devices}"),
        }
    }

    /// Says what to do about them.
    pub fn remedy(&self) -> &'static str {
        match self.unreplaced {
            0 => {
                "all have been rebuilt, and `clstash cache prune --absent-devices` removes the old"
            }
            _ => REBUILD,
        }
    }
}

/// A device and its driver, for people to read.
pub fn describe(identity: &Identity) -> String {
    one_line(&format!("{} (driver {})", identity.device(), identity.fact(Identity::DRIVER)))
}
