//! Temporary directories that don't outlast a kill for long: the next command removes them.
//!
//! ```text
//! clstash-XXXXXX/in-use     locked by the owner, and from then on not empty
//! clstash-XXXXXX/files/     what the owner keeps there
//! ```

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

const IN_USE: &str = "in-use";

/// A directory that only its user can enter, removed when dropped.
#[derive(Debug)]
pub struct Scratch {
    path: PathBuf,
    /// Before `_dir`, since Windows removes no file that is open.
    _in_use: File,
    _dir: TempDir,
}

impl Scratch {
    /// Makes one in `parent`.
    pub fn new(parent: &Path) -> io::Result<Self> {
        let dir = super::private_temp_dir(parent)?;
        let in_use = File::create_new(dir.path().join(IN_USE))?;
        // Where there are no locks the file stays empty, and so the directory is never swept.
        if super::try_lock(&in_use).is_ok() {
            in_use.set_len(1)?;
        }
        let path = dir.path().join("files");
        fs::create_dir(&path)?;
        Ok(Self { path, _in_use: in_use, _dir: dir })
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Removes those in `parent` that this user's processes have left behind.
    pub fn sweep(parent: &Path) {
        for child in fs::read_dir(parent).into_iter().flatten().flatten() {
            let is_ours = child.file_name().as_encoded_bytes().starts_with(b"clstash-");
            if is_ours && child.file_type().is_ok_and(|it| it.is_dir()) && is_left(&child.path()) {
                let _ = fs::remove_dir_all(child.path());
            }
        }
    }
}

fn is_left(dir: &Path) -> bool {
    let Some(in_use) = super::open_own_to_append(&dir.join(IN_USE)) else { return false };
    in_use.metadata().is_ok_and(|it| it.len() == 1) && super::try_lock(&in_use).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_directory_whose_owner_has_gone_is_swept() {
        let parent = tempfile::tempdir().unwrap();
        let live = Scratch::new(parent.path()).unwrap();
        let Scratch { path: left, _in_use: in_use, _dir: dir } =
            Scratch::new(parent.path()).unwrap();
        crate::sys::unlock(&in_use);
        drop((in_use, dir.keep()));
        let foreign = parent.path().join("clstash-notes");
        fs::create_dir(&foreign).unwrap();

        Scratch::sweep(parent.path());
        assert_eq!([live.path(), &left, &foreign].map(Path::exists), [true, false, true]);
    }
}
