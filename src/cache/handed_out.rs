//! Knows a binary that an application was given, when it comes back to be loaded.
//!
//! Many applications keep binaries of their own, and some run nothing else. Loading the entry in
//! its place gives them the machine code or launch code that the binary lacks.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard};

use super::{Build, Cache, Storing};
use crate::base::key::{Digest, Key};
use crate::base::sync::locked_soon;
use crate::config::Mode;
use crate::drivers::driver::Driver;
use crate::recipe::{Code, Options, Recipe, Step};
use crate::store::hints::Hints;

/// For each binary that was handed out, its digest, and the keys of its recipe and its entry.
pub const HANDED_OUT: Hints = Hints { name: "handed-out", mark: b"\0clh", max_size: 1 << 20 };

/// Where a binary came from.
#[derive(Clone, Copy)]
pub struct Provenance {
    /// The key of its recipe.
    recipe: Key,
    /// The key of its entry.
    entry: Key,
    /// Whether this process has built that, and so has reported it already.
    pub is_from_this_process: bool,
}

/// The binaries that are known, by digest. The file is read at the first use.
#[derive(Default)]
pub(super) struct HandedOut(Mutex<Option<BTreeMap<Digest, Provenance>>>);

/// Applications differ on whether they keep the NUL that ends a binary which is text.
fn digest_of(binary: &[u8]) -> Digest {
    let length = binary.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    Digest::of(&binary[..length])
}

impl Cache {
    fn handed_out(&self) -> Option<MutexGuard<'_, Option<BTreeMap<Digest, Provenance>>>> {
        let mut known = locked_soon(&self.0.handed_out.0)?;
        known.get_or_insert_with(|| {
            let records = self.0.root().map(|root| HANDED_OUT.read(root)).unwrap_or_default();
            let earlier = |(digest, recipe, entry)| {
                (digest, Provenance { recipe, entry, is_from_this_process: false })
            };
            records.into_iter().map(earlier).collect()
        });
        Some(known)
    }

    /// Notes that an application has been given `binary`, of the program with these keys.
    pub(crate) fn note_handed_out(&self, binary: &[u8], recipe: Key, entry: Key) -> Option<()> {
        let digest = digest_of(binary);
        let provenance = Provenance { recipe, entry, is_from_this_process: true };
        let before = self.handed_out()?.as_mut()?.insert(digest, provenance);
        if before.is_none_or(|before| before.entry != entry) {
            HANDED_OUT.add(self.0.root()?, self.config().max_size, &[(digest, recipe, entry)]);
        }
        Some(())
    }

    /// Where `binary` came from, if it was handed out.
    pub(crate) fn provenance(&self, binary: &[u8]) -> Option<Provenance> {
        if self.config().mode == Mode::Off {
            return None;
        }
        self.handed_out()?.as_ref()?.get(&digest_of(binary)).copied()
    }

    /// Loads the entry that a binary came from, in place of a build of that binary with `options`.
    /// Gives none if the entry has gone, or might not behave as that build would.
    pub(crate) fn load_in_place_of<D: Driver>(
        &self,
        provenance: Provenance,
        options: Options,
        driver: &D,
        device: D::Device,
    ) -> Option<Build<D::Program>> {
        let config = self.config();
        let identity = &driver.identify(device, config).ok()?;
        let Provenance { recipe: recipe_key, entry: key, .. } = provenance;
        if identity.key(recipe_key) != key {
            return None;
        }
        let (entry, tier) = self.0.find(key, recipe_key).ok()?;
        let description = &entry.meta().description;
        // Other options could have the driver assemble it otherwise.
        let keyed = options.keyed();
        let words = keyed.iter().map(|word| String::from_utf8_lossy(word));
        if !keyed.is_empty() && !words.eq(description.options.iter().map(String::as_str)) {
            return None;
        }

        let mut recipe = Recipe::new(Code::Source(Vec::new()), Step::Build, options);
        recipe.name.clone_from(&description.name);
        let (program, served) = {
            let for_device = (vec![device], identity);
            let request =
                self.request(driver, (&recipe, recipe_key), for_device, Storing::InApplication);
            request.hit(&self.with_stray_launch_code(entry), tier).ok()?
        };
        Some(Build { program, loaded: true, recipe, devices: vec![served] })
    }
}
