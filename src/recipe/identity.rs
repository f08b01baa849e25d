//! What makes one device's compiler output differ from another's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::base::key::{Digest, FieldHasher, Key};
use crate::recipe::Options;

/// Named facts about a device, its driver and the driver's environment. Never an index, a handle or
/// a path to the driver, so machines installed from the same packages agree.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(from = "Stored", into = "Stored")]
pub struct Identity {
    /// The facts, by names that `explain` prints. A variable's name starts with `$`.
    pub facts: BTreeMap<String, String>,
    /// Options that the driver adds to every build, from the variables among the facts.
    pub driver_options: Options,
    /// The device's own name, where the facts name a whole class of devices. Only a label.
    pub model: Option<String>,
}

/// Identities that give the same keys are the same, whatever their labels.
impl PartialEq for Identity {
    fn eq(&self, other: &Self) -> bool {
        self.facts == other.facts && self.driver_options == other.driver_options
    }
}

impl Eq for Identity {}

/// The format has two fields, so a model follows the options after a NUL, which no option holds.
#[derive(Serialize, Deserialize)]
struct Stored {
    facts: BTreeMap<String, String>,
    options_and_model: ByteBuf,
}

impl From<Identity> for Stored {
    fn from(identity: Identity) -> Self {
        let mut parts = vec![identity.driver_options.as_bytes()];
        parts.extend(identity.model.as_deref().map(str::as_bytes));
        Self { options_and_model: parts.join(&0).into(), facts: identity.facts }
    }
}

impl From<Stored> for Identity {
    fn from(stored: Stored) -> Self {
        let mut parts = stored.options_and_model.splitn(2, |byte| *byte == 0);
        let driver_options = Options::new(parts.next().unwrap_or_default());
        let model = parts.next().map(|name| String::from_utf8_lossy(name).into_owned());
        Self { facts: stored.facts, driver_options, model }
    }
}

impl Identity {
    /// The fact that names the platform.
    pub const PLATFORM: &str = "platform";
    /// The fact that names the device, or the class of devices that are given the same code.
    pub const DEVICE: &str = "device";
    /// The fact that gives the device's version of OpenCL.
    pub const DEVICE_VERSION: &str = "device version";
    /// The fact that gives the driver's version.
    pub const DRIVER: &str = "driver";

    /// One fact, or "" if there is none of that name.
    pub fn fact(&self, name: &str) -> &str {
        self.facts.get(name).map_or("", String::as_str)
    }

    /// Adds or replaces a fact.
    pub fn set(&mut self, name: &str, value: &str) {
        self.facts.insert(name.to_owned(), value.trim().to_owned());
    }

    /// Has the device share its keys with all of `class`. Its own name stays, as a label.
    pub fn widen_to(&mut self, class: &str) {
        self.model = self.facts.insert(Self::DEVICE.to_owned(), class.to_owned());
    }

    /// The device's name.
    pub fn device(&self) -> &str {
        self.model.as_deref().unwrap_or(self.fact(Self::DEVICE))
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

    /// Whether `other` is this device and driver, whatever the variables are.
    pub fn same_driver(&self, other: &Self) -> bool {
        self.fixed_facts().eq(other.fixed_facts())
    }

    fn fixed_facts(&self) -> impl Iterator<Item = (&String, &String)> {
        self.facts.iter().filter(|(name, _)| !name.starts_with('$'))
    }
}
