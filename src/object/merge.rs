//! The one rule for which of two sound copies of an object a store keeps.

use std::collections::BTreeSet;

use super::{Kind, ObjectId};
use crate::base::key::Key;
use crate::object::entry::{Meta, State};
use crate::object::envelope;
use crate::object::profile::Profile;
use crate::object::signing::{self, Standing, Trust};
use crate::recipe::{Launch, Recipe};

/// Which copy is worth more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Winner {
    /// The one that arrives.
    New,
    /// The one that is stored.
    Old,
    /// Either will do.
    Tie,
}

/// What to do with a copy that is neither better nor worse than the stored one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnTie {
    /// Leave the stored copy, so that copying back and forth comes to rest.
    Keep,
    /// Store the new one, which may have been made because the old one didn't load.
    Replace,
}

impl Winner {
    /// Whether the new copy is to be stored.
    pub fn replaces(self, on_tie: OnTie) -> bool {
        match self {
            Self::New => true,
            Self::Old => false,
            Self::Tie => on_tie == OnTie::Replace,
        }
    }
}

/// Compares a copy that arrives with the stored one, as `trust` sees them. Any signature on either
/// must have been verified. The first of these that applies decides:
///
/// 1. A signature that `trust` vouches for wins over a stored copy that nobody vouches for.
/// 2. An unsigned copy loses to a signed one, or those who trust the signer would lose the object.
/// 3. The copy that is further finished wins, or else the one with all the other's launches or
///    programs, and more.
/// 4. A signature wins over a stranger's copy that has none, and this process's own over another's,
///    so that a key can be retired.
pub fn winner(trust: &Trust, id: ObjectId, new: &[u8], old: &[u8]) -> Winner {
    let new_signer = signing::signer(new);
    let old_signer = signing::signer(old);
    let is_vouched = |copy| trust.standing(copy) == Ok(Standing::Vouched);
    let is_own = new_signer.is_some() && new_signer == trust.own_key();
    let is_signed_anew = is_own && new_signer != old_signer;
    let is_trusted = new_signer.is_some() && is_vouched(new);

    if (is_trusted || is_signed_anew) && !is_vouched(old) {
        return Winner::New;
    }
    if new_signer.is_none() && old_signer.is_some() {
        return Winner::Old;
    }
    if let (Some(new), Some(old)) = (Coverage::of(id, new), Coverage::of(id, old)) {
        if new.is_beyond(&old) {
            return Winner::New;
        }
        if old.is_beyond(&new) {
            return Winner::Old;
        }
    }
    let gains_signature = match old_signer {
        None => new_signer.is_some() && !is_vouched(old),
        Some(_) => is_signed_anew,
    };
    if gains_signature { Winner::New } else { Winner::Tie }
}

/// For two copies of a profile that each have programs which the other lacks, one with those of
/// both, as for a local store. Machines with different devices may build different programs.
pub fn union(trust: &Trust, id: ObjectId, new: &[u8], old: &[u8]) -> Option<Vec<u8>> {
    if id.kind != Kind::Profile {
        return None;
    }
    let standings = [trust.standing(new).ok()?, trust.standing(old).ok()?];
    let new = Profile::open(id, new).ok()?;
    let mut both = Profile::open(id, old).ok()?;
    let new_recipes = BTreeSet::from_iter(new.recipes());
    let old_recipes = BTreeSet::from_iter(both.recipes());
    if new_recipes.is_subset(&old_recipes) || old_recipes.is_subset(&new_recipes) {
        return None;
    }
    both.add(&new.programs);
    if standings.contains(&Standing::Unvouched) {
        return signing::marked(id, &both.seal()).ok();
    }
    Some(both.seal())
}

/// An entry's [`Meta`], if these bytes, or this start of them, hold it. Nothing is verified.
pub fn meta(entry: &[u8]) -> Option<Meta> {
    envelope::decode(envelope::first_section(entry)?).ok()
}

/// How much work a copy saves whoever loads it.
#[derive(Default, PartialEq)]
struct Coverage {
    rank: u8,
    launches: BTreeSet<Launch>,
    programs: BTreeSet<Key>,
}

impl Coverage {
    fn of(id: ObjectId, bytes: &[u8]) -> Option<Self> {
        match id.kind {
            Kind::Entry => meta(bytes).map(Self::of_entry),
            Kind::Recipe => {
                let launches = Recipe::open(id.key, bytes).ok()?.launches;
                Some(Self { launches, ..Self::default() })
            }
            Kind::Profile => {
                let programs = Profile::open(id, bytes).ok()?.recipes().collect();
                Some(Self { programs, ..Self::default() })
            }
            Kind::Startup => None,
        }
    }

    fn of_entry(meta: Meta) -> Self {
        let rank = match meta.state {
            State::Unloadable(_) => 0,
            State::Plain => 1,
            State::Kept(_) => 2,
            State::Finished => 3,
        };
        Self { rank, launches: meta.launches, ..Self::default() }
    }

    fn is_beyond(&self, other: &Self) -> bool {
        if self.rank != other.rank {
            return self.rank > other.rank;
        }
        self != other
            && self.launches.is_superset(&other.launches)
            && self.programs.is_superset(&other.programs)
    }
}
