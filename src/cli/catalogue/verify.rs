//! Finds damage, and removes it.

use std::io::ErrorKind;

use super::Catalogue;
use crate::base::error::{Error, Result};
use crate::object::envelope::Rejection;
use crate::object::{ObjectId, entry};

/// Something that can't be loaded.
pub struct Finding {
    /// Which object, or `None` for the whole database.
    pub id: Option<ObjectId>,
    /// What is wrong with it.
    pub problem: String,
}

/// What reading every object showed.
#[derive(Default)]
pub struct Verification {
    /// How many are whole.
    pub sound: usize,
    /// What is of no use to anyone.
    pub damaged: Vec<Finding>,
    /// What a later release wrote.
    pub newer: Vec<Finding>,
    /// What this user may not read, or may not trust.
    pub unreadable: Vec<Finding>,
}

impl Catalogue<'_> {
    /// Checks every entry and recipe as a build would, and changes none.
    pub fn verify(&self) -> Result<Verification> {
        match self.verify_objects() {
            Err(error) if error.is_damage() => {
                let damaged = vec![Finding { id: None, problem: error.to_string() }];
                Ok(Verification { damaged, ..Verification::default() })
            }
            other => other,
        }
    }

    fn verify_objects(&self) -> Result<Verification> {
        let (mut found, (_held, objects)) = (Verification::default(), self.objects()?);
        for id in objects.iter().map(|object| object.id) {
            let verdict = self.store.get(id).map(|it| it.map(|bytes| entry::verify(id, &bytes)));
            let (list, problem) = match verdict {
                Ok(None) => continue,
                Ok(Some(Ok(()))) => {
                    found.sound += 1;
                    continue;
                }
                Ok(Some(Err(why @ Rejection::Newer(_)))) => (&mut found.newer, why.to_string()),
                Ok(Some(Err(why))) => (&mut found.damaged, why.to_string()),
                Err(error) if is_no_object(&error) => (&mut found.damaged, error.to_string()),
                Err(error) => (&mut found.unreadable, error.to_string()),
            };
            list.push(Finding { id: Some(id), problem });
        }
        Ok(found)
    }

    /// Removes what `verification` found damaged, and the leftovers of killed processes.
    pub fn repair(&self, verification: &Verification) -> Result<()> {
        match verification.damaged.iter().map(|it| it.id).collect::<Option<Vec<_>>>() {
            Some(ids) => self.store.remove(&ids),
            None => self.store.clear(),
        }
    }
}

/// Whether what lies under an object's name can't be one, such as a FIFO.
fn is_no_object(error: &Error) -> bool {
    let kinds = [ErrorKind::InvalidInput, ErrorKind::FileTooLarge];
    error.is_damage() || matches!(error, Error::Io { source, .. } if kinds.contains(&source.kind()))
}
