//! Reads each header once, however many scans want it, and tells whether any has changed since.

use std::cell::OnceCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use super::lexer::{self, Lexed};
use super::limits;
use super::tree::{HeaderFile, Tree, TriedPath};
use crate::base::outcome::BypassReason;
use crate::sys::headers::{self, Inode, Stamp};

/// A file as it was read.
pub struct Snapshot {
    pub file: HeaderFile,
    pub inode: Inode,
    pub stamp: Stamp,
    lexed: OnceCell<Result<Rc<Lexed>, BypassReason>>,
}

impl Snapshot {
    fn new(file: HeaderFile, inode: Inode, stamp: Stamp) -> Rc<Self> {
        Rc::new(Self { file, inode, stamp, lexed: OnceCell::new() })
    }

    pub fn lexed(&self) -> Result<Rc<Lexed>, BypassReason> {
        self.lexed.get_or_init(|| lexer::lex(self.file.text()).map(Rc::new)).clone()
    }
}

/// The file system, as the scans of one program see it.
#[derive(Default)]
pub struct Disk {
    by_path: HashMap<Vec<u8>, Option<Rc<Snapshot>>>,
    by_inode: HashMap<Inode, Rc<Snapshot>>,
}

impl Disk {
    /// The files as the scan that made `tree` found them, whatever has become of them since.
    pub fn as_seen_by(tree: &Tree) -> Self {
        let mut disk = Self::default();
        for TriedPath { path, file, read } in &tree.tried {
            let snapshot = |(file, (inode, stamp)): (usize, _)| {
                Snapshot::new(tree.files[file].clone(), inode, stamp)
            };
            disk.by_path.insert(path.to_vec(), file.zip(*read).map(snapshot));
        }
        disk
    }

    /// The file at `path`, if there is one.
    pub fn read(&mut self, path: &Path) -> Result<Option<Rc<Snapshot>>, BypassReason> {
        if let Some(known) = self.by_path.get(headers::bytes(path)) {
            return Ok(known.clone());
        }
        let snapshot = self.open(path)?;
        self.by_path.insert(headers::bytes(path).to_vec(), snapshot.clone());
        Ok(snapshot)
    }

    fn open(&mut self, path: &Path) -> Result<Option<Rc<Snapshot>>, BypassReason> {
        let failed = |error| BypassReason::UncertainInclude(format!("{}: {error}", path.display()));
        let Some((opened, metadata)) = headers::open(path).map_err(failed)? else {
            return Ok(None);
        };
        let inode = Inode::of(&metadata);
        if let Some(known) = self.by_inode.get(&inode) {
            return Ok(Some(known.clone()));
        }
        limits::HEADER_BYTES.check(usize::try_from(metadata.len()).unwrap_or(usize::MAX))?;
        let file = HeaderFile::new(headers::read(opened, &metadata).map_err(failed)?);
        let snapshot = Snapshot::new(file, inode, Stamp::of(&metadata));
        self.by_inode.insert(inode, snapshot.clone());
        Ok(Some(snapshot))
    }
}

/// The first path that no longer leads to what `tree` holds for it.
pub fn changed(tree: &Tree) -> Option<String> {
    let differs = |tried: &&TriedPath| match (headers::open(headers::path(&tried.path)), tried.file)
    {
        (Ok(None), None) => false,
        (_, Some(file)) if tree.files[file].is_withheld => false,
        (Ok(Some((opened, metadata))), Some(file)) => {
            // The contents show an edit that the file system's clock is too coarse for.
            let text = tree.files[file].text();
            tried.read.is_some_and(|(_, stamp)| stamp != Stamp::of(&metadata))
                || metadata.len() != text.len() as u64
                || !headers::read(opened, &metadata).is_ok_and(|now| now == text)
        }
        _ => true,
    };
    if let Some(tried) = tree.tried.iter().find(differs) {
        return Some(super::lossy(&tried.path));
    }
    // Headers were tried through only one path to each directory; a link may have left the others.
    let working = tree.working_directory().unwrap_or(Path::new("/"));
    tree.spellings.iter().find_map(|spelling| {
        let path = working.join(headers::path(&spelling.path));
        (spelling.inode.is_some() && spelling.inode != Inode::at(&path))
            .then(|| path.display().to_string())
    })
}
