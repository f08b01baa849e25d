//! What makes one device's compiler output differ from another's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::base::key::{Digest, FieldHasher, Key};
use crate::recipe::Options;

/// Named facts about a device, its driver and the driver's environment. Never an index, a handle or
/// a path to the driver, so machines installed from the same packages agree.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// The facts, by names that `explain` prints. A variable's name starts with `$`.
    pub facts: BTreeMap<String, String>,
    /// Options that the driver adds to every build, from the variables among the facts.
    pub driver_options: Options,
}

impl Identity {
    /// The fact that names the platform.
    pub const PLATFORM: &str = "platform";
    /// The fact that names the device.
    pub const DEVICE: &str = "device";
    /// The fact that gives the driver's version.
    pub const DRIVER: &str = "driver";

    /// One fact, or "" if there is none of that name.
    pub fn fact(&self, name: &str) -> &str {
        self.facts.get(name).map_or("", String::as_str)
    }

    /// The device's name.
    pub fn device(&self) -> &str {
        self.fact(Self::DEVICE)
    }

    /// A digest of all the facts.
    pub fn digest(&self) -> Digest {
        let mut hasher = FieldHasher::new("identity 1");
        self.facts.iter().for_each(|(name, value)| hasher.field(name, value));
        hasher.finish()
    }

    /// The key of this device's entry for the recipe whose key is `recipe`.
    pub fn key(&self, recipe: Key) -> Key {
        let mut hasher = FieldHasher::new("entry 1");
        hasher.field("recipe", recipe.0.0);
        hasher.field("identity", self.digest().0);
        Key(hasher.finish())
    }

    /// Whether `other` is the same device and driver, whatever the variables are.
    pub fn same_driver(&self, other: &Self) -> bool {
        let fixed = |fact: &(&String, &String)| !fact.0.starts_with('$');
        self.facts.iter().filter(fixed).eq(other.facts.iter().filter(fixed))
    }
}
