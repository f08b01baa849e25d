//! Puts directories and files into a [`Tree`], each once, and tells whether they have changed.

use std::collections::HashMap;
use std::path::Path;

use super::limits;
use super::texts::Texts;
use super::tree::{Probe, Tree};
use crate::base::outcome::BypassReason;
use crate::sys::headers;
use crate::sys::headers::{Inode, Stamp};

#[derive(Default)]
pub struct Disk {
    directories: HashMap<Vec<u8>, (usize, Option<Inode>)>,
    directory_inodes: HashMap<Inode, usize>,
    probed: HashMap<Vec<u8>, Option<usize>>,
    /// The index of each of the tree's files, and the reverse.
    files: HashMap<Inode, usize>,
    inodes: Vec<Inode>,
    header_bytes: usize,
    path_bytes: usize,
}

impl Disk {
    /// The index of the directory at `path`, which need not exist, and its inode if it does.
    pub fn directory(&mut self, tree: &mut Tree, path: &Path) -> (usize, Option<Inode>) {
        let bytes = headers::bytes(path);
        if let Some(&known) = self.directories.get(bytes) {
            return known;
        }
        let (inode, new) = (Inode::at(path), tree.directories.len());
        let index = inode.map_or(new, |inode| *self.directory_inodes.entry(inode).or_insert(new));
        if index == new {
            tree.directories.push(bytes.to_vec().into());
        }
        self.directories.insert(bytes.to_vec(), (index, inode));
        (index, inode)
    }

    /// The index of the file at `path`, if there is one.
    pub fn file(
        &mut self,
        tree: &mut Tree,
        texts: &mut Texts,
        path: &Path,
    ) -> Result<Option<usize>, BypassReason> {
        let bytes = headers::bytes(path);
        limits::PATH_BYTES.spend(&mut self.path_bytes, bytes.len())?;
        if let Some(&known) = self.probed.get(bytes) {
            return Ok(known);
        }
        let mut probe = Probe { path: bytes.to_vec().into(), file: None, read: None };
        if let Some(header) = texts.read(path)? {
            let new = tree.files.len();
            let index = *self.files.entry(header.inode).or_insert(new);
            if index == new {
                limits::TOTAL_BYTES.spend(&mut self.header_bytes, header.file.text().len())?;
                tree.files.push(header.file);
                self.inodes.push(header.inode);
            }
            probe.file = Some(index);
            probe.read = Some((header.inode, header.stamp));
        }
        let file = probe.file;
        tree.probes.push(probe);
        self.probed.insert(bytes.to_vec(), file);
        Ok(file)
    }

    /// The inode of the tree's file with this index.
    pub fn inode(&self, file: usize) -> Inode {
        self.inodes[file]
    }
}

/// The first path that no longer leads to what `tree` holds for it.
pub fn changed(tree: &Tree) -> Option<String> {
    let differs = |probe: &&Probe| match (headers::open(headers::path(&probe.path)), probe.file) {
        (Ok(None), None) => false,
        (_, Some(file)) if tree.files[file].is_withheld => false,
        (Ok(Some((opened, metadata))), Some(file)) => {
            // The contents show an edit that the file system's clock is too coarse for.
            let text = tree.files[file].text();
            probe.read.is_some_and(|(_, stamp)| stamp != Stamp::of(&metadata))
                || metadata.len() != text.len() as u64
                || !headers::read(opened, &metadata).is_ok_and(|now| now == text)
        }
        _ => true,
    };
    if let Some(probe) = tree.probes.iter().find(differs) {
        return Some(super::lossy(&probe.path));
    }
    // Headers were tried through only one path to each directory; a link may have left the others.
    let working = tree.working_directory().unwrap_or(Path::new("/"));
    tree.spellings.iter().find_map(|spelling| {
        let path = working.join(headers::path(&spelling.path));
        (spelling.inode.is_some() && spelling.inode != Inode::at(&path))
            .then(|| path.display().to_string())
    })
}
