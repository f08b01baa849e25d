//! Which of two sound copies of one object is worth more.

use std::collections::BTreeSet;

use super::{Kind, ObjectId};
use crate::object::entry::{Meta, State};
use crate::object::envelope;
use crate::recipe::{Launch, Recipe};

/// An entry's [`Meta`], if these bytes, or this start of them, hold it. Nothing is verified.
pub fn meta(entry: &[u8]) -> Option<Meta> {
    envelope::decode(envelope::first_section(entry)?).ok()
}

fn progress(id: ObjectId, bytes: &[u8]) -> Option<(u8, BTreeSet<Launch>)> {
    if id.kind == Kind::Recipe {
        return Some((0, Recipe::open(id.key, bytes).ok()?.launches));
    }
    let meta = meta(bytes)?;
    let rank = match meta.state {
        State::Unloadable(_) => 0,
        State::Plain => 1,
        State::Kept(_) => 2,
        State::Finished => 3,
    };
    Some((rank, meta.launches))
}

/// Whether `new` is further finished than `old`, or knows all its launches and more. Neither of two
/// equal copies improves on the other, so copying back and forth comes to rest.
pub fn improves(id: ObjectId, new: &[u8], old: &[u8]) -> bool {
    progress(id, new).zip(progress(id, old)).is_some_and(|(new, old)| {
        new.0 > old.0 || (new.0 == old.0 && new.1.len() > old.1.len() && new.1.is_superset(&old.1))
    })
}
