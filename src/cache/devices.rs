//! Turns a build for several devices into a request for each kind of device, and joins the results.

use super::request::{Request, not_reloadable};
use super::{Cache, Served, Storing};
use crate::base::error::{Error, Result};
use crate::base::key::Key;
use crate::base::outcome::BypassReason;
use crate::config::Mode;
use crate::drivers;
use crate::drivers::driver::Driver;
use crate::recipe::Recipe;
use crate::recipe::identity::Identity;

impl Cache {
    /// The request for one key, on `devices` that all have `identity`.
    pub(super) fn request<'a, D: Driver>(
        &'a self,
        driver: &'a D,
        (recipe, recipe_key): (&'a Recipe, Key),
        (devices, identity): (Vec<D::Device>, &'a Identity),
        storing: Storing,
    ) -> Request<'a, D> {
        let config = self.config();
        let needs_binary = false;
        Request { config, driver, recipe, recipe_key, identity, devices, storing, needs_binary }
    }

    /// Identifies the devices and keys the recipe.
    pub(super) fn resolve<D: Driver>(
        &self,
        driver: &D,
        recipe: &mut Recipe,
        devices: &[D::Device],
        off: bool,
    ) -> (Vec<Identity>, Result<Key, BypassReason>) {
        recipe.ensure_name();
        let mut bypass = (off || self.config().mode == Mode::Off).then_some(BypassReason::Off);
        let mut identify = |device| {
            driver.identify(device, self.config()).unwrap_or_else(|reason| {
                bypass.get_or_insert(reason);
                Identity::default()
            })
        };
        let identities: Vec<_> = devices.iter().map(|device| identify(*device)).collect();
        let bypass =
            bypass.or_else(|| identities.iter().find_map(|it| drivers::unsupported(recipe, it)));
        // The devices of a context share a platform, and so its variables.
        let key = bypass.map_or_else(|| self.key(recipe, &identities[0]), Err);
        (identities, key)
    }

    /// Follows `recipe`'s includes, unless it is a recorded one, and gives its key.
    fn key(&self, recipe: &mut Recipe, identity: &Identity) -> Result<Key, BypassReason> {
        if recipe.headers().is_none() {
            recipe.options.ignore(&self.config().ignore_options);
        }
        recipe.resolve(&drivers::compiler(identity))
    }

    /// Serves each distinct device. Gives one program for all, and whether it was loaded.
    pub(super) fn serve_all<D: Driver>(
        &self,
        driver: &D,
        recipe: &Recipe,
        recipe_key: Key,
        devices: &[D::Device],
        identities: &[Identity],
        storing: Storing,
    ) -> Result<(D::Program, bool, Vec<Served>)> {
        let config = self.config();
        let request = |index: usize| {
            let identity = &identities[index];
            let alike = devices.iter().zip(identities).filter(|(_, other)| *other == identity);
            let devices = alike.map(|(device, _)| *device).collect();
            self.request(driver, (recipe, recipe_key), (devices, identity), storing)
        };
        if identities.iter().all(|identity| *identity == identities[0]) {
            let (program, served) = self.serve(&request(0))?;
            return Ok((program, served.outcome.is_hit(), vec![served; devices.len()]));
        }

        let mut served = Vec::<Served>::new();
        let mut failure = None;
        for (index, identity) in identities.iter().enumerate() {
            if identities[..index].contains(identity) {
                served.extend(served.iter().find(|it| it.identity == *identity).cloned());
                continue;
            }
            let request = Request { needs_binary: true, ..request(index) };
            match (self.serve(&request), &mut failure) {
                (Ok((_, one)), _) => served.push(one),
                (Err(Error::Build { logs: more, .. }), Some(Error::Build { logs, .. })) => {
                    logs.extend(more)
                }
                (Err(_), Some(_)) => {}
                (Err(error), None) => failure = Some(error),
            }
        }
        if let Some(error) = failure {
            return Err(error);
        }
        let pairs: Option<Vec<_>> = (devices.iter().zip(&served))
            .map(|(device, one)| Some((*device, one.entry.as_ref()?.binaries(config).remove(0))))
            .collect();
        let refusal = match pairs.map(|pairs| driver.load(recipe, &pairs, config)) {
            Some(Ok(program)) => return Ok((program, true, served)),
            Some(Err(error)) => error.to_string(),
            None => "another device has no binary".to_owned(),
        };
        for one in served.iter_mut().filter(|one| one.outcome.is_hit()) {
            one.outcome = not_reloadable(&refusal);
        }
        Ok((driver.compile(recipe, devices)?, false, served))
    }
}
