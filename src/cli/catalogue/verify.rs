//! Finds damage, and removes it.

use std::io::ErrorKind;

use serde::Serialize;

use super::Catalogue;
use crate::base::error::{Error, Result};
use crate::object::envelope::Rejection;
use crate::object::{ObjectId, entry};

/// Something that can't be loaded.
#[derive(Serialize)]
pub struct Finding {
    /// Its name, or "database" for the whole of that.
    pub object: String,
    /// What is wrong with it.
    pub problem: String,
}

/// What reading every object showed.
#[derive(Default, Serialize)]
pub struct Verification {
    /// How many are whole.
    pub sound: usize,
    /// What is of no use to anyone.
    pub damaged: Vec<Finding>,
    /// What a later release wrote.
    pub newer: Vec<Finding>,
    /// What this user may not read, or may not trust.
    pub unreadable: Vec<Finding>,
    /// Whether what was damaged has been removed.
    pub repaired: bool,
}

impl Catalogue<'_> {
    /// Checks every object as a build would. With `repair`, removes what is damaged, and the
    /// leftovers of killed processes.
    pub fn verify(&self, repair: bool) -> Result<Verification> {
        let mut found = Verification { repaired: repair, ..Verification::default() };
        match self.verify_objects(&mut found) {
            Ok(damaged) if repair => self.store.remove(&damaged)?,
            Ok(_) => {}
            Err(error) if error.is_damage() => {
                let problem = error.to_string();
                found.damaged.push(Finding { object: "database".to_owned(), problem });
                if repair {
                    self.store.clear()?;
                }
            }
            Err(error) => return Err(error),
        }
        Ok(found)
    }

    /// Gives those that are damaged.
    fn verify_objects(&self, found: &mut Verification) -> Result<Vec<ObjectId>> {
        let (_held, objects) = self.objects()?;
        let mut damaged = Vec::new();
        for id in objects.iter().map(|object| object.id) {
            let finding = |problem| Finding { object: id.to_string(), problem };
            let mut note_damage = |problem| {
                damaged.push(id);
                found.damaged.push(finding(problem));
            };
            match self.store.get(id) {
                Ok(None) => {}
                Ok(Some(bytes)) => match entry::verify(id, &bytes) {
                    Ok(()) => found.sound += 1,
                    Err(why @ Rejection::Newer(_)) => found.newer.push(finding(why.to_string())),
                    Err(why) => note_damage(why.to_string()),
                },
                Err(error) if is_no_object(&error) => note_damage(error.to_string()),
                Err(error) => found.unreadable.push(finding(error.to_string())),
            }
        }
        Ok(damaged)
    }
}

/// Whether what is under an object's name can't be one, such as a FIFO.
fn is_no_object(error: &Error) -> bool {
    let kinds = [ErrorKind::InvalidInput, ErrorKind::FileTooLarge];
    error.is_damage() || matches!(error, Error::Io { source, .. } if kinds.contains(&source.kind()))
}
