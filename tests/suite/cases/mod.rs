//! The ways in which program caches have failed their users, and the commands that manage this one.

mod commands;
mod damage;
mod diagnostics;
mod doctor;
mod drivers;
mod explain;
mod faults;
mod gains;
mod habits;
mod history;
mod parity;
mod processes;
mod stale;

use clstash::testing::object::{Kind, ObjectId};
use clstash::testing::store::LocalStore;
use clstash::{Cache, Config, Outcome};
use serde_json::Value;

use crate::common::app::Reply;
use crate::common::fake::Fake;
use crate::common::{Run, Sandbox, assert_has};

impl Reply {
    #[track_caller]
    fn hit(self, value: i32) -> Self {
        assert!(self.outcome.is_hit() && self.value == value, "{self:?}");
        self
    }

    #[track_caller]
    fn missed(self, value: i32, why: &str) -> Self {
        assert!(self.outcome.is_miss() && self.value == value, "{self:?}");
        assert_has(&self.explanation, why);
        self
    }
}

impl Sandbox {
    /// Its cache with other settings.
    fn cache_with(&self, change: impl FnOnce(&mut Config)) -> Cache {
        let mut config = self.cache().config().clone();
        change(&mut config);
        Cache::new(config).unwrap()
    }

    /// Builds with the fake driver, as a new process would.
    #[track_caller]
    fn fake_build(&self, source: &str) -> Outcome {
        Fake::default().build(&self.cache(), source)
    }

    /// Stores an entry of about `size` bytes.
    fn fake_entry(&self, source: &str, size: usize) -> ObjectId {
        let build = Fake::padded(size).build_for(&self.cache(), source, "", &["fake"]);
        ObjectId::entry(build.devices[0].key().unwrap())
    }

    fn entries(&self) -> Vec<ObjectId> {
        local(&self.cache()).list(Kind::Entry).unwrap().iter().map(|it| it.id).collect()
    }

    fn get(&self, id: ObjectId) -> Option<Vec<u8>> {
        local(&self.cache()).get(id).unwrap()
    }

    fn put(&self, id: ObjectId, bytes: &[u8]) {
        local(&self.cache()).put(id, bytes).unwrap();
    }

    /// Rewrites an object as a later release would have written it.
    fn make_newer(&self, id: ObjectId) -> Vec<u8> {
        let mut body = clstash::testing::object::envelope::without_checksum(&self.get(id).unwrap())
            .unwrap()
            .to_vec();
        body[8] += 1;
        let bytes = clstash::testing::object::envelope::with_checksum(body);
        self.put(id, &bytes);
        bytes
    }

    /// What a command that succeeds prints with `--json`.
    #[track_caller]
    fn json(&self, words: &str) -> Value {
        self.clstash(words.split(' ')).arg("--json").ok().json()
    }
}

fn local(cache: &Cache) -> &dyn LocalStore {
    cache.tiers().local().unwrap()
}
