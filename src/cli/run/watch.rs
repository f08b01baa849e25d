//! Notices the processes of a command that can compile past the layer, by what they have loaded.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::loader::takes_layers;
use crate::finish::WORKER_ARGUMENT;
use crate::sys::loaders::{descendants, kind_of};
use crate::sys::{LibraryKind, Process};

/// What has been seen of a command's processes.
#[derive(Default)]
pub struct Watch {
    kinds: BTreeMap<PathBuf, WatchedLibrary>,
    /// Those that had a driver when they were last seen, by id.
    with_driver: BTreeMap<u32, Sighting>,
}

#[derive(Clone, Copy, PartialEq)]
enum WatchedLibrary {
    Driver,
    Layer,
    LoaderWithoutLayers,
    Other,
}

struct Sighting {
    name: String,
    /// A forked child has it, and has not reported that.
    has_layer: bool,
    loader_without_layers: Option<PathBuf>,
}

impl Watch {
    /// Looks at every process once. Call it more often than a driver can start and compile.
    pub fn look(&mut self) {
        for Process { id, words, libraries } in descendants() {
            if words.get(1).is_some_and(|word| word == WORKER_ARGUMENT) {
                self.with_driver.remove(&id);
                continue;
            }
            let mut find = |kind| libraries.iter().find(|path| self.kind(path) == kind).cloned();
            if find(WatchedLibrary::Driver).is_some() {
                let sighting = Sighting {
                    name: words[0].clone(),
                    has_layer: find(WatchedLibrary::Layer).is_some(),
                    loader_without_layers: find(WatchedLibrary::LoaderWithoutLayers),
                };
                self.with_driver.insert(id, sighting);
            }
        }
    }

    fn kind(&mut self, library: &Path) -> WatchedLibrary {
        let name = library.file_name().unwrap_or_default().to_string_lossy();
        *self.kinds.entry(library.to_owned()).or_insert_with(|| match kind_of(library) {
            Some(LibraryKind::Driver) => WatchedLibrary::Driver,
            Some(LibraryKind::Loader) if !takes_layers(library) => {
                WatchedLibrary::LoaderWithoutLayers
            }
            Some(LibraryKind::Layer) => WatchedLibrary::Layer,
            // The layer's file may be in memory, or have been replaced.
            None if !library.exists() && name.contains("clstash") => WatchedLibrary::Layer,
            _ => WatchedLibrary::Other,
        })
    }

    /// A sentence for each that may have compiled unseen. The processes `with_layer` have reported
    /// it, if only after the last look. A loader that `is_preloaded` displaces those without layers.
    pub fn unseen(&self, with_layer: &BTreeSet<u32>, is_preloaded: bool) -> BTreeSet<String> {
        let mut problems = BTreeSet::new();
        for (id, Sighting { name, has_layer, loader_without_layers }) in &self.with_driver {
            if let (Some(loader), false) = (loader_without_layers, is_preloaded) {
                let loader = loader.display();
                problems.insert(format!(
                    "builds of {name} may have gone unseen: its loader takes no layers. To have \
                     that replaced, add --loader '{loader}'"
                ));
            } else if !has_layer && !with_layer.contains(id) {
                problems.insert(format!(
                    "builds of {name} may have gone unseen: it started a driver without the layer. \
                     It dropped OPENCL_LAYERS, or has a loader or a driver linked in"
                ));
            }
        }
        problems
    }
}
