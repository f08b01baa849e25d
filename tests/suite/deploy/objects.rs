//! Objects made without a driver, for tests that only move them, and caches to keep them in.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::Duration;

use clstash::testing::object::ObjectId;
use clstash::testing::object::entry::{Artifact, Entry, Meta, State};
use clstash::testing::object::envelope::{with_checksum, without_checksum};
use clstash::testing::recipe::explain::Description;
use clstash::testing::recipe::identity::Identity;
use clstash::testing::recipe::{Code, Options, Recipe, Step};
use clstash::{Cache, Config, StoreKind};

use crate::common::{Ran, Sandbox};

#[derive(Clone, PartialEq)]
pub struct Object {
    pub id: ObjectId,
    pub bytes: Vec<u8>,
}

fn resolved(name: &str) -> Recipe {
    let mut recipe = Recipe::new(Code::Source(name.into()), Step::Build, Options::default());
    recipe.name = name.to_owned();
    recipe.resolve(&Default::default()).unwrap();
    recipe
}

pub fn recipe(name: &str) -> Object {
    let recipe = resolved(name);
    Object { id: ObjectId::recipe(recipe.key()), bytes: recipe.seal(recipe.key()) }
}

/// An entry for a device that no machine has, with a random binary of `size` bytes.
pub fn entry_in(state: State, name: &str, device: &str, size: usize) -> Object {
    let (recipe, mut identity) = (resolved(name), Identity::default());
    identity.facts.insert(Identity::DEVICE.into(), device.into());
    let description = Description::new(&recipe, recipe.key(), &identity);
    let meta = Meta { description, build_time: Duration::ZERO, state, launches: [].into() };
    let mut binary = vec![0; size];
    fastrand::Rng::with_seed(size as u64).fill(&mut binary);
    let entry = Entry::new(&meta, &Artifact { binary, ..Artifact::default() }).unwrap();
    Object { id: ObjectId::entry(entry.key()), bytes: entry.bytes().to_vec() }
}

pub fn entry(name: &str, size: usize) -> Object {
    entry_in(State::Plain, name, "Acme 1", size)
}

impl Object {
    /// With its checksum made right after `edit`, as anyone can.
    pub fn edited(&self, edit: impl FnOnce(&mut [u8])) -> Self {
        let mut body = without_checksum(&self.bytes).unwrap().to_vec();
        edit(&mut body);
        Self { id: self.id, bytes: with_checksum(body) }
    }

    /// As a later release would write it.
    pub fn newer(&self) -> Self {
        self.edited(|body| body[8] = 2)
    }

    pub fn path(&self) -> String {
        format!("/v1/{}", self.id)
    }
}

/// One of several caches in a sandbox, as another machine would have.
#[derive(Clone)]
pub struct Node<'a> {
    sandbox: &'a Sandbox,
    name: &'a str,
    variables: Vec<(&'a str, String)>,
}

impl Sandbox {
    pub fn node<'a>(&'a self, name: &'a str) -> Node<'a> {
        Node { sandbox: self, name, variables: Vec::new() }
    }
}

impl<'a> Node<'a> {
    pub fn env(&self, name: &'a str, value: impl Into<String>) -> Self {
        Self { variables: [&self.variables[..], &[(name, value.into())]].concat(), ..*self }
    }

    fn adopt(&self, mut command: Command) -> Command {
        command.env("CLSTASH_DIR", self.sandbox.path(self.name)).envs(self.variables.clone());
        command
    }

    /// `clstash` with the words of `line`.
    pub fn clstash(&self, line: &str) -> Command {
        self.adopt(self.sandbox.clstash(line.split(' ')))
    }

    pub fn app(&self, source: &str) -> Command {
        self.adopt(self.sandbox.app(source, ""))
    }

    fn cache(&self) -> Cache {
        let mut config = Config::default();
        config.dir = Some(self.sandbox.path(self.name));
        config.store =
            if self.sandbox.store() == "sled" { StoreKind::Sled } else { StoreKind::Dir };
        Cache::new(config).unwrap()
    }

    pub fn put<'b>(&self, objects: impl IntoIterator<Item = &'b Object>) -> &Self {
        let cache = self.cache();
        let (store, _held) = (cache.tiers().local().unwrap(), cache.hold().unwrap());
        objects.into_iter().for_each(|it| store.put(it.id, &it.bytes).unwrap());
        self
    }

    /// What it holds, without the marks of where it came from.
    pub fn objects(&self) -> BTreeMap<ObjectId, Object> {
        let cache = self.cache();
        let (store, _held) = (cache.tiers().local().unwrap(), cache.hold().unwrap());
        let read = |id| {
            let bytes =
                clstash::testing::object::signing::unmarked(id, store.get(id).unwrap().unwrap())
                    .unwrap();
            (id, Object { id, bytes })
        };
        store.list_all().unwrap().into_iter().map(|it| read(it.id)).collect()
    }

    pub fn has(&self, object: &Object) -> bool {
        self.objects().get(&object.id) == Some(object)
    }
}

impl Ran {
    /// Entries and recipes copied, objects already there, and objects refused.
    #[track_caller]
    pub fn moved(&self) -> [usize; 4] {
        let tally = self.json();
        let [entries, recipes, present] =
            ["entries", "recipes", "present"].map(|name| tally[name].as_u64().unwrap() as usize);
        [entries, recipes, present, tally["refused"].as_array().unwrap().len()]
    }
}
