//! Reads and lexes each text once, however many scans want it.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use super::lexer::{self, Lexed};
use super::limits;
use super::tree::{File, Tree};
use crate::base::outcome::BypassReason;
use crate::sys::headers::{self, Inode, Stamp};

/// Where a text comes from.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum TextOrigin {
    /// The source, and then each embedded header.
    Root(usize),
    File(Inode),
}

/// A file as it was read.
#[derive(Clone)]
pub struct Header {
    pub file: File,
    pub inode: Inode,
    pub stamp: Stamp,
}

/// The texts of one program.
#[derive(Default)]
pub struct Texts {
    by_path: HashMap<Vec<u8>, Option<Header>>,
    by_inode: HashMap<Inode, File>,
    lexed: HashMap<TextOrigin, Rc<Lexed>>,
}

impl Texts {
    /// The texts as the scan that made `tree` found them, whatever has become of them since.
    pub fn of(tree: &Tree) -> Self {
        let mut texts = Self::default();
        for probe in &tree.probes {
            let header = probe.file.zip(probe.read).map(|(file, (inode, stamp))| Header {
                file: tree.files[file].clone(),
                inode,
                stamp,
            });
            texts.by_path.insert(probe.path.to_vec(), header);
        }
        texts
    }

    /// The file at `path`, if there is one.
    pub fn read(&mut self, path: &Path) -> Result<Option<Header>, BypassReason> {
        if let Some(known) = self.by_path.get(headers::bytes(path)) {
            return Ok(known.clone());
        }
        let header = self.open(path)?;
        self.by_path.insert(headers::bytes(path).to_vec(), header.clone());
        Ok(header)
    }

    fn open(&mut self, path: &Path) -> Result<Option<Header>, BypassReason> {
        let failed = |error| BypassReason::UncertainInclude(format!("{}: {error}", path.display()));
        let Some((opened, metadata)) = headers::open(path).map_err(failed)? else {
            return Ok(None);
        };
        let inode = Inode::of(&metadata);
        let file = match self.by_inode.get(&inode) {
            Some(known) => known.clone(),
            None => {
                limits::HEADER_BYTES
                    .check(usize::try_from(metadata.len()).unwrap_or(usize::MAX))?;
                let file = File::new(headers::read(opened, &metadata).map_err(failed)?);
                self.by_inode.insert(inode, file.clone());
                file
            }
        };
        Ok(Some(Header { file, inode, stamp: Stamp::of(&metadata) }))
    }

    /// `text`, which is what `origin` holds, lexed.
    pub fn lex(&mut self, origin: TextOrigin, text: &[u8]) -> Result<Rc<Lexed>, BypassReason> {
        if let Some(known) = self.lexed.get(&origin) {
            return Ok(known.clone());
        }
        let lexed = Rc::new(lexer::lex(text)?);
        self.lexed.insert(origin, lexed.clone());
        Ok(lexed)
    }
}
