//! Which entries are for this machine's devices, as after an upgrade some are not.

use std::collections::BTreeSet;

use crate::base::key::Key;
use crate::base::text::one_line;
use crate::recipe::explain::Description;
use crate::recipe::identity::Identity;

/// The remedy for entries that don't fit.
pub const REBUILD: &str = "`clstash cache warm --recorded` rebuilds them here from their recipes";

const PRUNE: &str =
    "all have been rebuilt, and `clstash cache prune --absent-devices` removes the old";

/// A tally of the entries that no device here can load.
#[derive(Default)]
pub struct Misfits {
    /// The recipe of each.
    recipes: Vec<Key>,
    /// What they are for.
    devices: BTreeSet<String>,
    /// The recipes that have an entry which fits.
    rebuilt: BTreeSet<Key>,
}

/// The driver's variables don't count: the application may set others than this command has.
pub fn fits(identity: &Identity, machine: &[Identity]) -> bool {
    machine.iter().any(|device| device.same_driver(identity))
}

impl Misfits {
    /// Counts `entry`, unless it fits a device of `machine`.
    pub fn check(&mut self, entry: &Description, machine: &[Identity]) {
        if fits(&entry.identity, machine) {
            self.rebuilt.insert(entry.recipe);
        } else {
            self.recipes.push(entry.recipe);
            self.devices.insert(describe(&entry.identity));
        }
    }

    /// Whether each one's program has another entry, which fits.
    pub fn are_replaced(&self) -> bool {
        self.recipes.iter().all(|recipe| self.rebuilt.contains(recipe))
    }

    /// Says how many there are and what for, and what to do about them, unless there are none.
    pub fn problem_and_remedy(&self) -> Option<(String, &'static str)> {
        let devices = Vec::from_iter(self.devices.iter().map(String::as_str)).join("; ");
        let problem = match self.recipes.len() {
            0 => return None,
            1 => format!("1 entry doesn't fit this machine; it is for {devices}"),
            count => format!("{count} entries don't fit this machine; they are for {devices}"),
        };
        Some((problem, if self.are_replaced() { PRUNE } else { REBUILD }))
    }
}

/// A device and its driver, for people to read.
pub fn describe(identity: &Identity) -> String {
    one_line(&format!("{} (driver {})", identity.device(), identity.fact(Identity::DRIVER)))
}
