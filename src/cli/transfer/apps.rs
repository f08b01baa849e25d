//! What `--app` stands for: the programs in the profiles of these applications.

use std::collections::BTreeSet;

use crate::base::error::{Error, Result};
use crate::base::key::Key;
use crate::object::profile::Profile;
use crate::object::{Kind, ObjectId};
use crate::store::{Object, Store};

/// How many names an error suggests.
const SUGGESTED: usize = 20;

/// The programs of some applications, or of all.
pub struct Apps {
    /// With none named, there is no limit.
    recipes: Option<BTreeSet<Key>>,
}

impl Apps {
    /// Reads the profiles of `names`. One of `stores` at least must have each.
    pub fn read(stores: &[&dyn Store], names: &[String]) -> Result<Self> {
        if names.is_empty() {
            return Ok(Self { recipes: None });
        }
        let mut recipes = BTreeSet::new();
        for name in names {
            let mut copies = Vec::new();
            for store in stores {
                copies.extend(read(*store, Profile::id(name))?);
            }
            if copies.is_empty() {
                return Err(unknown(stores, name));
            }
            recipes.extend(copies.iter().flat_map(Profile::recipes));
        }
        Ok(Self { recipes: Some(recipes) })
    }

    /// Whether one of them builds the recipe with this key.
    pub fn build(&self, recipe: Key) -> bool {
        self.recipes.as_ref().is_none_or(|recipes| recipes.contains(&recipe))
    }
}

/// Every sound profile in `store`, by name.
pub fn profiles(store: &dyn Store) -> Result<Vec<(Object, Profile)>> {
    let mut found = Vec::new();
    for object in store.list(Kind::Profile)? {
        found.extend(read(store, object.id)?.map(|profile| (object, profile)));
    }
    found.sort_by(|(_, one), (_, other)| one.app.cmp(&other.app));
    Ok(found)
}

fn read(store: &dyn Store, id: ObjectId) -> Result<Option<Profile>> {
    Ok(store.get(id)?.and_then(|bytes| Profile::open(id, &bytes).ok()))
}

fn unknown(stores: &[&dyn Store], name: &str) -> Error {
    let found = stores.iter().flat_map(|store| profiles(*store).unwrap_or_default());
    let names: BTreeSet<_> = found.map(|(_, profile)| format!("{:?}", profile.app)).collect();
    let others = match Vec::from_iter(names.into_iter().take(SUGGESTED)).join(", ") {
        names if names.is_empty() => "an application gets one when it builds a program".to_owned(),
        names => format!("there are profiles of {names}"),
    };
    Error::store("--app", format!("there is no profile of {name:?}; {others}"))
}
