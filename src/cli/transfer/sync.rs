//! Push and pull: copies what the other side lacks, several objects at a time.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use super::apps::Apps;
use super::{CopyOutcome, Filter, Intake, Outgoing, Progress, Tally, reason};
use crate::base::error::Result;
use crate::base::sync::locked;
use crate::object::merge::OnTie;
use crate::object::{Kind, ObjectId};
use crate::store::Store;
use crate::store::remote::{Pace, Paced, Remote};

/// Someone asked for this copy and is watching it, so a slow remote is waited for.
const LEAST_WAIT: Duration = Duration::from_secs(15);
const BYTES_PER_SECOND: u32 = 16 << 10;

/// Entries smaller than this are fetched whole, rather than looked at first.
const PEEK_ABOVE: u64 = 32 << 10;

/// How a push or a pull is run.
pub struct Transfer<'a> {
    /// The remote.
    pub remote: &'a Remote,
    /// The configured timeout. One shorter than 15 seconds counts as that.
    pub timeout: Duration,
    /// How many objects are copied at once.
    pub jobs: NonZero<usize>,
    /// Whether to compare the contents of objects that have the same size on both sides.
    pub compare: bool,
    /// Told how far it is.
    pub progress: Progress<'a>,
}

/// The remote as a command uses it, given the configured `timeout`.
pub fn patiently(remote: &Remote, timeout: Duration) -> Paced<'_> {
    let wait = timeout.max(LEAST_WAIT);
    let pace = Pace { wait, bytes_per_second: BYTES_PER_SECOND, at_most: Duration::MAX };
    remote.at(pace).retrying(2)
}

impl Transfer<'_> {
    fn paced(&self) -> Paced<'_> {
        patiently(self.remote, self.timeout)
    }

    fn list(&self, kinds: impl Iterator<Item = Kind>) -> Result<BTreeMap<ObjectId, u64>> {
        let mut sizes = BTreeMap::new();
        for kind in kinds {
            sizes.extend(self.paced().list(kind)?.iter().map(|object| (object.id, object.size)));
        }
        Ok(sizes)
    }

    /// Sends what the remote lacks, or has only unfinished, unsigned or under another key.
    pub fn push(&self, from: &Outgoing) -> Result<Tally> {
        let _held = from.store.hold()?;
        let ids = Vec::from_iter(from.filter.select(from.store)?);
        // A server that can't be listed is asked about each object. One that is down fails then.
        let kinds = from.filter.kinds().filter(|kind| !kind.is_extra());
        let listed = match self.list(kinds) {
            Err(error) if ids.is_empty() => return Err(error),
            listed => listed.ok(),
        };
        // A listing doesn't show who signed.
        let compare = self.compare || from.trust.own_key().is_some();
        self.for_each(&ids, |id| {
            let new = match from.prepare(id)? {
                Ok(new) => new,
                Err(outcome) => return Ok(outcome),
            };
            let sent = match listed.as_ref().and_then(|listed| listed.get(&id)) {
                Some(size) if *size == new.len() as u64 && !compare => false,
                // Even one that wasn't listed is asked for: it may have come since.
                _ => self.paced().offer(from.trust, id, &new, OnTie::Keep)?,
            };
            Ok(if sent { CopyOutcome::Copied(new.len()) } else { CopyOutcome::Present })
        })
    }

    /// Fetches what the cache lacks, or has only unfinished. Recipes are for any device, so the
    /// filter's devices don't apply to them.
    pub fn pull(&self, filter: &Filter, into: Intake) -> Result<Tally> {
        let listed = self.list(filter.kinds())?;
        let remote = self.paced().for_listed();
        let apps = Apps::read(&[&self.paced()], &filter.apps)?;
        let mut ids = Vec::from_iter(listed.keys().copied());
        ids.retain(|id| match id.kind {
            Kind::Recipe => apps.build(id.key),
            Kind::Profile => filter.takes_profile(*id),
            _ => true,
        });
        let mut tally = self.for_each(&ids, |id| {
            let is_wanted = |bytes: &[u8]| filter.takes(&apps, id, bytes);
            let size = listed[&id];
            let own = into.usable(id)?.ok();
            if let Some(own) = &own {
                if !is_wanted(own) {
                    return Ok(CopyOutcome::PassedOver);
                }
                // Two full profiles have much the same size.
                if own.len() as u64 == size && !self.compare && id.kind != Kind::Profile {
                    return into.keep(id).map(|()| CopyOutcome::Present);
                }
            } else if id.kind == Kind::Entry
                && filter.is_narrow()
                && size > PEEK_ABOVE
                && !remote.peek(id)?.is_some_and(|start| is_wanted(&start))
            {
                return Ok(CopyOutcome::PassedOver);
            }
            let Some(bytes) = remote.get(id)?.filter(|bytes| is_wanted(bytes)) else {
                return Ok(CopyOutcome::PassedOver);
            };
            match into.trust.admit(id, bytes) {
                Ok(new) => into.merge(id, &new),
                Err(_) if own.is_some() => into.keep(id).map(|()| CopyOutcome::Present),
                Err(why) => Ok(CopyOutcome::Refused(reason(why))),
            }
        })?;
        into.finish(&mut tally)?;
        Ok(tally)
    }

    /// Runs `copy` for each of `ids`. The first error ends it all.
    fn for_each(
        &self,
        ids: &[ObjectId],
        copy: impl Fn(ObjectId) -> Result<CopyOutcome> + Sync,
    ) -> Result<Tally> {
        let state = Mutex::new((ids.iter(), 0, Ok(Tally::default())));
        let lock = || locked(&state);
        let next = || {
            let (waiting, _, result) = &mut *lock();
            waiting.next().copied().filter(|_| result.is_ok())
        };
        let work = || {
            while let Some(id) = next() {
                let outcome = copy(id);
                let (_, done, result) = &mut *lock();
                match (outcome, &mut *result) {
                    (Ok(outcome), Ok(tally)) => tally.add(id, outcome),
                    (Err(error), Ok(_)) => *result = Err(error),
                    (_, Err(_)) => {}
                }
                *done += 1;
                (self.progress)(*done, ids.len());
            }
        };
        std::thread::scope(|scope| {
            (0..self.jobs.get().min(ids.len())).for_each(|_| drop(scope.spawn(work)));
        });
        let mut tally = state.into_inner().unwrap_or_else(PoisonError::into_inner).2?;
        tally.refused.sort();
        Ok(tally)
    }
}
