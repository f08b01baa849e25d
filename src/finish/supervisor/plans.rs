//! The programs that a supervisor is to compile ahead, for as long as their applications run.

use std::collections::VecDeque;
use std::num::NonZero;

use crate::base::key::Key;
use crate::cache::Cache;
use crate::drivers;
use crate::finish::{Job, Origin};
use crate::object::ObjectId;
use crate::recipe::identity::Identity;
use crate::store::queue::{Plan, Queue};

/// How many programs may be compiled ahead at once. One core is the application's.
pub fn most_workers(identity: &Identity) -> usize {
    let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
    let most = drivers::of(identity).most_workers().map_or(usize::MAX, NonZero::get);
    most.min(cores - 1)
}

/// What is left of the plans for one identity. Applications take turns.
#[derive(Default)]
pub struct Plans(VecDeque<Plan>);

impl Plans {
    /// Takes up the new plans for the identity with this digest, and drops those that have lapsed.
    pub fn update(&mut self, cache: &Cache, queue: Queue, identity: Key) {
        self.0.retain(|plan| plan.application.is_running());
        for mut plan in queue.take_plans(identity) {
            if !plan.application.is_running() || most_workers(&plan.identity) == 0 {
                continue;
            }
            plan.recipes.retain(|recipe| !cache.has(ObjectId::entry(plan.identity.key(*recipe))));
            cache.fetch_recipes(plan.recipes.make_contiguous());
            self.0.push_back(plan);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    /// Whether another program may be started while `running` are being compiled ahead.
    pub fn wants_worker(&self, running: usize) -> bool {
        self.0.front().is_some_and(|plan| running < most_workers(&plan.identity))
    }

    /// The next program that has a trusted recipe, and neither an entry nor a job. With it, its key.
    pub fn next(&mut self, cache: &Cache, queue: Queue) -> Option<(Key, Job)> {
        while let Some(mut plan) = self.0.pop_front() {
            let Some(recipe) = plan.recipes.pop_front() else { continue };
            let identity = plan.identity.clone();
            self.0.push_back(plan);

            let key = identity.key(recipe);
            if queue.has(key) || cache.has(ObjectId::entry(key)) {
                continue;
            }
            if let Some(name) = cache.recipe(recipe).map(|recipe| recipe.name) {
                let origin = Origin::Recorded(recipe);
                return Some((key, Job { name, origin, identity, device: None }));
            }
        }
        None
    }
}
