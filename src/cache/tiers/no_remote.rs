//! What takes the remote's place in a build without the `remote` feature.

use crate::base::error::Result;
use crate::base::outcome::MissReason;
use crate::config::Config;
use crate::object::ObjectId;
use crate::object::signing::Trust;

/// There is never one.
pub(super) enum RemoteTier {}

impl RemoteTier {
    pub fn new(_: &Config) -> Result<Option<Self>> {
        Ok(None)
    }

    pub fn is_paused(&self) -> bool {
        match *self {}
    }

    pub fn has_to_fetch_keys(&self) -> bool {
        match *self {}
    }

    pub fn fetch(&self, _: &Trust, _: ObjectId) -> Result<Vec<u8>, MissReason> {
        match *self {}
    }

    pub fn fetch_early(&self, _: &Trust, _: ObjectId, _: usize) -> Option<Vec<u8>> {
        match *self {}
    }

    pub fn write(&self, _: &Trust, _: ObjectId, _: &[u8]) -> Result<(), String> {
        match *self {}
    }
}
