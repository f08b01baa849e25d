//! A new directory that stands in for the file system's root.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Write};
use std::path::{Component, MAIN_SEPARATOR, MAIN_SEPARATOR_STR, Path, PathBuf};
use std::{fs, iter};

use crate::sys::headers;

/// It starts empty and gets no symbolic links, so a path resolved by its text stays inside.
pub struct Mirror {
    root: PathBuf,
}

impl Mirror {
    pub fn create(scratch: &Path) -> io::Result<Self> {
        let root = tempfile::Builder::new().prefix("headers").tempdir_in(scratch)?.keep();
        Ok(Self { root: std::path::absolute(root)? })
    }

    /// Where `path` is in the mirror.
    pub fn place(&self, path: &Path) -> PathBuf {
        self.steps(path).pop().unwrap_or_else(|| self.root.clone())
    }

    /// Makes the directory at `path`, and each one that the path passes through on its way.
    pub fn directory(&self, path: &Path) -> io::Result<PathBuf> {
        self.steps(path).iter().try_for_each(|step| unless_present(fs::create_dir(step), step))?;
        Ok(self.place(path))
    }

    /// Writes a file, unless one is there.
    pub fn write(&self, path: &Path, text: &[u8]) -> io::Result<()> {
        let place = self.prepare(path)?;
        let written = fs::File::create_new(&place).and_then(|mut file| file.write_all(text));
        unless_present(written, &place)
    }

    /// Makes `path` the same file as `original`, unless one is there.
    pub fn link(&self, original: &Path, path: &Path) -> io::Result<()> {
        let place = self.prepare(path)?;
        unless_present(fs::hard_link(self.place(original), &place), &place)
    }

    /// How options can name `path` for a compiler that runs in `working`. Not every driver takes a
    /// path with spaces or quotes, and a relative one avoids any that lead up to the mirror.
    pub fn option_path(&self, path: &Path, working: &Path) -> Vec<u8> {
        let (path, working) = (self.place(path), self.place(working));
        let is_awkward = |byte: &u8| byte.is_ascii_whitespace() || b"\"'\\".contains(byte);
        let absolute = with_slashes(&path);
        if !absolute.iter().any(is_awkward) {
            return absolute;
        }
        let shared = iter::zip(&path, &working).take_while(|(a, b)| a == b).count();
        let mut relative = PathBuf::from(".");
        relative.extend(working.iter().skip(shared).map(|_| ".."));
        relative.extend(path.iter().skip(shared));
        with_slashes(&relative)
    }

    fn prepare(&self, file: &Path) -> io::Result<PathBuf> {
        self.directory(file.parent().unwrap_or(file))?;
        Ok(self.place(file))
    }

    fn steps(&self, path: &Path) -> Vec<PathBuf> {
        let path = readable(path);
        let steps = path.components().scan(self.root.clone(), |place, component| {
            match component {
                Component::Prefix(drive) => descend(place, plain(drive.as_os_str()).as_ref()),
                Component::Normal(name) => descend(place, name),
                Component::ParentDir if *place != self.root => drop(place.pop()),
                _ => {}
            }
            Some(place.clone())
        });
        steps.collect()
    }
}

/// A path that was recorded on Windows is one name to any other system, until it has slashes.
fn readable(path: &Path) -> PathBuf {
    let bytes = headers::bytes(path);
    let has_drive = bytes.windows(2).take(6).any(|pair| pair == br":\");
    if MAIN_SEPARATOR == '\\' || !has_drive {
        return path.to_owned();
    }
    path.to_string_lossy().replace('\\', "/").replace(['?', ':'], "_").into()
}

/// Unlike `push`, this doesn't start afresh at a name such as `C:`.
fn descend(place: &mut PathBuf, name: &OsStr) {
    place.as_mut_os_string().extend([MAIN_SEPARATOR_STR.as_ref(), name]);
}

/// A directory's name for a drive or a share.
fn plain(drive: &OsStr) -> String {
    drive.to_string_lossy().replace(|letter: char| !letter.is_alphanumeric(), "_")
}

/// Every system takes slashes, and no reading of options takes them for escapes.
fn with_slashes(path: &Path) -> Vec<u8> {
    let slash = |&byte: &u8| if char::from(byte) == MAIN_SEPARATOR { b'/' } else { byte };
    headers::bytes(path).iter().map(slash).collect()
}

fn unless_present(result: io::Result<()>, path: &Path) -> io::Result<()> {
    result.or_else(|error| match error.kind() {
        ErrorKind::AlreadyExists => Ok(()),
        kind => Err(io::Error::new(kind, format!("{}: {error}", path.display()))),
    })
}
