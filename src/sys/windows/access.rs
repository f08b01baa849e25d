//! Who may read and write a cache's files. A private cache has an access list of its own, and a
//! shared one has its parent's. All that is made inside inherits the cache's.
#![allow(unsafe_code)]

mod descriptor;

use std::fs::{self, File, Metadata, OpenOptions};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;
use std::ptr::null_mut;

use tempfile::NamedTempFile;
use windows_sys::Win32::Foundation::{GENERIC_ALL, GENERIC_WRITE};
use windows_sys::Win32::Storage::FileSystem::{
    CREATE_NEW, CreateDirectoryW, CreateFileW, DELETE, FILE_APPEND_DATA, FILE_ATTRIBUTE_NORMAL,
    FILE_DELETE_CHILD, FILE_FLAG_OPEN_REPARSE_POINT, FILE_SHARE_READ, FILE_WRITE_DATA, WRITE_DAC,
    WRITE_OWNER,
};

use self::descriptor::{Descriptor, EVERYONE, Grant};
pub use super::token::is_elevated;
use super::win32::{check, owned, wide_path};
use super::{files, replacing, token};

/// The rights that let their holder take all others.
const CONTROL: u32 = GENERIC_ALL | WRITE_DAC | WRITE_OWNER;

/// Those who can change any file anyway, and the stand-ins for a file's own owner.
const TRUSTED: [&str; 5] = [
    "S-1-5-18",                                                       // the system
    "S-1-5-32-544",                                                   // the administrators
    "S-1-5-80-956008885-3418522649-1831038044-1853292631-2271478464", // TrustedInstaller
    "S-1-3-0",                                                        // whoever makes a file
    "S-1-3-4",                                                        // a file's owner
];

/// Who may use the files in a cache.
#[derive(Clone, Copy, Debug)]
pub enum Access {
    /// Its user alone.
    Private,
    /// Whoever the directory above allows.
    Inherited,
}

impl Access {
    /// For a new cache.
    pub fn initial(shared: bool) -> Self {
        if shared { Self::Inherited } else { Self::Private }
    }

    /// For what goes into an existing cache.
    pub fn inside(_root: &Metadata, _shared: bool) -> Self {
        Self::Inherited
    }

    /// Makes one directory. It may exist already.
    pub fn create_dir(self, path: &Path) -> io::Result<()> {
        let created = match self {
            Self::Private => create_private_dir(path),
            Self::Inherited => fs::create_dir(path),
        };
        // For a drive's root the error is not that it exists.
        created.or_else(|error| if path.is_dir() { Ok(()) } else { Err(error) })
    }

    /// Opens a file, making it if need be. Never follows a link.
    pub fn create_file(self, path: &Path, options: &mut OpenOptions) -> io::Result<File> {
        // A file that is open only for appending can't be locked.
        options.create(true).read(true).custom_flags(FILE_FLAG_OPEN_REPARSE_POINT);
        replacing::open(path, options)
    }

    /// Does nothing: what is below has inherited its access list.
    pub fn impose_below(self, _dir: &Path) {}

    /// Always, as far as callers go: the files below a directory have its access list, so they need
    /// no care of their own.
    pub fn is_private(self) -> bool {
        true
    }
}

/// Makes a directory that only its user can enter. It must not exist yet.
pub(super) fn create_private_dir(path: &Path) -> io::Result<()> {
    let descriptor =
        if is_elevated() { Descriptor::for_administrators()? } else { Descriptor::private()? };
    let path = wide_path(path)?;
    // SAFETY: the path has a terminator, and the descriptor outlives the call.
    check(unsafe { CreateDirectoryW(path.as_ptr(), &descriptor.attributes()) })
}

/// Makes a file that only its user can read. It must not exist yet.
pub fn create_private(path: &Path) -> io::Result<File> {
    let descriptor = Descriptor::private()?;
    let path = wide_path(path)?;
    // SAFETY: the path has a terminator, the descriptor outlives the call, and the handle is new.
    let handle = unsafe {
        owned(CreateFileW(
            path.as_ptr(),
            GENERIC_WRITE,
            FILE_SHARE_READ,
            &descriptor.attributes(),
            CREATE_NEW,
            FILE_ATTRIBUTE_NORMAL,
            null_mut(),
        ))
    };
    handle.map(File::from)
}

/// A temporary file to be renamed to `path`. It has the access list of the file that is there, or
/// else that of an ordinary new one.
pub fn temp_file_for(path: &Path) -> io::Result<NamedTempFile> {
    let file = files::ordinary_temp_file(path.parent().unwrap_or(path))?;
    // There may be no file yet, and FAT has no lists.
    let _ = descriptor::copy_access_list(path, file.path());
    Ok(file)
}

/// Who else, administrators aside, can change the file at `path`, or what is made below it. To an
/// elevated process, its own user is somebody else.
///
/// Only an elevated process checks the directories above, since its cache is in `%ProgramData%`,
/// where any user may make one. Any other's is in its user's profile, where no other user can
/// rename a directory, but which may be reached through a link. Below a directory that others can
/// rename, a cache put in its place has the wrong owner. But the list is read by name, so one that
/// is swapped out again between a read and this check would pass.
pub fn other_writer(path: &Path, metadata: &Metadata) -> Option<String> {
    let writes = CONTROL | GENERIC_WRITE | FILE_WRITE_DATA | FILE_APPEND_DATA;
    let writes = if metadata.is_dir() { writes | FILE_DELETE_CHILD } else { writes };
    let writer = match other_with(path, |grant| grant.rights & writes != 0) {
        Ok(None) if is_elevated() => other_writer_above(path)?,
        Ok(writer) => writer?,
        // It has been evicted since it was read.
        Err(_) if !path.exists() || replacing::is_being_deleted(path) => return None,
        Err(error) => format!("whoever its access list allows, which can't be read ({error})"),
    };
    (!files::is_on_read_only_volume(path)).then_some(writer)
}

/// Never fails: an elevated process has directories of its own.
pub fn check_may_make(_path: &Path) -> io::Result<()> {
    Ok(())
}

/// Gives none: Windows has no numbered groups.
pub fn writing_group(_: &Path) -> Option<u32> {
    None
}

/// Gives false: OpenShift's arbitrary users are Linux's.
pub fn is_arbitrary_user() -> bool {
    false
}

/// Who else could make `path` lead to another file, by changing a directory above it.
pub fn other_writer_above(path: &Path) -> Option<String> {
    if let Some(link) = path.ancestors().find(|step| step.is_symlink()) {
        return Some(format!("whoever can change where {} leads", link.display()));
    }
    path.ancestors().skip(1).find_map(|dir| match rearranger(dir) {
        Ok(who) => Some(format!("{}, by way of {}", who?, dir.display())),
        Err(error) => {
            Some(format!("whoever can change {}, which is unknown ({error})", dir.display()))
        }
    })
}

/// Whether another user could rename the directory `path`, or one in it.
pub(super) fn can_be_rearranged(path: &Path) -> bool {
    !matches!(rearranger(path), Ok(None))
}

fn rearranger(dir: &Path) -> io::Result<Option<String>> {
    let is_root = dir.parent().is_none();
    let rights = CONTROL | FILE_DELETE_CHILD | if is_root { 0 } else { DELETE };
    other_with(dir, |grant| grant.rights & rights != 0 && !grant.only_below)
}

/// Somebody who is not trusted, and who owns `path` or has a grant on it that `counts`.
fn other_with(path: &Path, counts: impl Fn(&Grant) -> bool) -> io::Result<Option<String>> {
    let user = token::user()?;
    let is_other = |who: &str| (who != user || is_elevated()) && !TRUSTED.contains(&who);
    let (owner, grants) = descriptor::read(path)?;
    if is_other(&owner) {
        return Ok(Some(format!("its owner, {}", in_words(&owner))));
    }
    let other = grants.iter().find(|grant| counts(grant) && is_other(&grant.to));
    Ok(other.map(|grant| in_words(&grant.to)))
}

/// Asking Windows for a name could mean a wait for a domain controller.
fn in_words(identifier: &str) -> String {
    match identifier {
        _ if token::user().is_ok_and(|user| user == identifier) => {
            "this user without elevation".to_owned()
        }
        EVERYONE => "every user".to_owned(),
        "S-1-5-11" => "the group Authenticated Users".to_owned(),
        "S-1-5-32-545" => "the group Users".to_owned(),
        other => format!("the account {other}"),
    }
}

/// As [`other_writer`]. Users have no ids here, so none is trusted.
pub fn other_writer_than(_trusted: &[u32], path: &Path, metadata: &Metadata) -> Option<String> {
    other_writer(path, metadata)
}

/// Fails: users have no ids here.
pub fn user_id(_user: &str) -> io::Result<u32> {
    Err(io::Error::other("on Windows, access lists decide; see CLSTASH_SHARED"))
}
