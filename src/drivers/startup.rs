//! Reads [start-up files](Startup) from a driver's own cache, and writes them to a new machine's.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::object::startup::{MAX_SIZE, Startup};
use crate::recipe::identity::Identity;
use crate::sys;

/// Whether the driver has yet to put anything in `dir`.
pub fn is_unused(dir: &Path) -> bool {
    match fs::read_dir(dir) {
        Ok(mut children) => children.next().is_none(),
        Err(error) => error.kind() == io::ErrorKind::NotFound,
    }
}

/// The start-up files of `identity`, which are `paths` below `dir`.
pub fn read(dir: &Path, paths: &[PathBuf], identity: &Identity) -> io::Result<Startup> {
    let mut files = BTreeMap::new();
    for path in paths {
        let below = path.strip_prefix(dir).map_err(io::Error::other)?;
        let names = Vec::from_iter(below.iter().map(|name| name.to_string_lossy()));
        let (contents, _) = sys::read_regular(path, MAX_SIZE as u64)?;
        files.insert(names.join("/"), contents.into());
    }
    Ok(Startup { identity: identity.clone(), files })
}

/// Writes the files below `dir`. Each appears whole or not at all, even after a power cut, and none
/// replaces what the driver has written meanwhile.
pub fn write(dir: &Path, startup: &Startup) -> io::Result<()> {
    let mut files = Vec::from_iter(&startup.files);
    // An index is above the files that it names, and must come after them.
    files.sort_by_key(|(path, _)| Reverse(path.matches('/').count()));
    for (path, contents) in files {
        let path = dir.join(path);
        let parent = path.parent().unwrap_or(dir);
        sys::create_private_dirs(parent)?;
        let mut file = tempfile::NamedTempFile::new_in(parent)?;
        file.write_all(contents)?;
        file.as_file().sync_data()?;
        file.persist_noclobber(&path)?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn startup(files: &[(&str, &str)]) -> Startup {
        let files = files.iter().map(|(path, text)| (path.to_string(), Vec::from(*text).into()));
        Startup { identity: Identity::default(), files: files.collect() }
    }

    #[test]
    fn what_is_written_is_read_again_and_replaces_nothing() {
        let home = tempfile::tempdir().unwrap();
        let dir = home.path().join("née/cache");
        assert!(is_unused(&dir) && is_unused(home.path()));

        let first = startup(&[("index", "one"), ("a/7/0f3e", "code")]);
        write(&dir, &first).unwrap();
        assert!(!is_unused(&dir));
        assert!(write(&dir, &startup(&[("index", "two")])).is_err());
        let paths = ["index", "a/7/0f3e"].map(|name| dir.join(name));
        assert_eq!(read(&dir, &paths, &first.identity).unwrap(), first);
    }

    #[test]
    fn the_index_is_not_written_if_a_file_that_it_names_is_not() {
        let dir = tempfile::tempdir().unwrap();
        fs::write(dir.path().join("z"), "a file where a directory is wanted").unwrap();
        assert!(write(dir.path(), &startup(&[("index", "one"), ("z/7/0f3e", "code")])).is_err());
        assert!(!dir.path().join("index").exists());
    }
}
