//! A driver's start-up files: what its first context leaves in its own cache, to hasten later ones.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::base::key::{FieldHasher, Key};
use crate::object::envelope::{Envelope, Rejection};
use crate::object::{Kind, ObjectId, envelope};
use crate::recipe::identity::Identity;

/// The most files. NVIDIA's driver leaves one for each architecture.
pub const MAX_FILES: usize = 16;

/// The most bytes that they may come to. NVIDIA's come to 93 kB.
pub const MAX_SIZE: usize = 8 << 20;

/// The start-up files of one identity.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Startup {
    /// The device and driver that made them.
    pub identity: Identity,
    /// The contents of each, by its path below the driver's cache, with `/` between the names.
    pub files: BTreeMap<String, ByteBuf>,
}

impl Startup {
    /// What the start-up files of `identity` are stored as.
    pub fn id(identity: &Identity) -> ObjectId {
        let mut hasher = FieldHasher::new("startup 1");
        hasher.field("identity", identity.digest().0);
        ObjectId { kind: Kind::Startup, key: Key(hasher.finish()) }
    }

    /// The bytes to store.
    pub fn seal(&self) -> Vec<u8> {
        envelope::seal(Self::id(&self.identity), &[&envelope::encode(self)])
    }

    /// Verifies and decodes what was stored as `id`.
    pub fn open(id: ObjectId, bytes: &[u8]) -> Result<Self, Rejection> {
        let malformed = |why: &str| Err(Rejection::Malformed(why.to_owned()));
        let [body] = Envelope::open(id, bytes)?.sections()?;
        if body.len() > MAX_SIZE {
            return malformed("it is larger than start-up files may be");
        }
        let startup: Self = envelope::decode(&bytes[body])?;
        if !(1..=MAX_FILES).contains(&startup.files.len()) {
            return malformed("it has no files, or too many");
        }
        if !startup.files.keys().all(|path| is_plain(path)) {
            return malformed("a file's name has more than letters and digits");
        }
        if Self::id(&startup.identity) != id {
            return Err(Rejection::WrongKey);
        }
        Ok(startup)
    }
}

/// Whether `path` stays below the directory that it is joined to, on every system.
fn is_plain(path: &str) -> bool {
    let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric());
    path.split('/').all(is_name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(device: &str, paths: &[&str]) -> Startup {
        let mut identity = Identity::default();
        identity.set(Identity::DEVICE, device);
        let files = paths.iter().map(|path| (path.to_string(), b"code".to_vec().into())).collect();
        Startup { identity, files }
    }

    fn reopened(startup: &Startup) -> Result<Startup, Rejection> {
        Startup::open(Startup::id(&startup.identity), &startup.seal())
    }

    #[test]
    fn a_path_that_could_lead_out_of_the_drivers_cache_is_refused() {
        let sound = with("A", &["index", "a/7/0f3e"]);
        assert_eq!(reopened(&sound), Ok(sound));
        for path in ["", "/etc/passwd", "../up", "a/../../up", "a//b", r"a\b", "C:x", "."] {
            assert!(
                matches!(reopened(&with("A", &[path])), Err(Rejection::Malformed(_))),
                "{path}"
            );
        }
    }

    #[test]
    fn another_devices_files_are_refused_even_in_a_sound_envelope() {
        let own = Startup::id(&with("A", &[]).identity);
        let foreign = envelope::seal(own, &[&envelope::encode(&with("B", &["index"]))]);
        assert_eq!(Startup::open(own, &foreign), Err(Rejection::WrongKey));
    }

    #[test]
    fn the_number_and_size_of_files_are_bounded() {
        let names = Vec::from_iter((0..=MAX_FILES).map(|number| number.to_string()));
        let many = with("A", &Vec::from_iter(names.iter().map(String::as_str)));
        let mut large = with("A", &[]);
        large.files.insert("index".to_owned(), vec![0; MAX_SIZE].into());
        for startup in [with("A", &[]), many, large] {
            assert!(matches!(reopened(&startup), Err(Rejection::Malformed(_))));
        }
    }
}
