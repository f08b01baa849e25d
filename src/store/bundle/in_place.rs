//! A bundle as a store that is only read.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::UNIX_EPOCH;

use super::index::{self, Extent};
use super::source::EMBEDDED;
use super::{BundleBytes, reader};
use crate::base::error::{Error, IoContext, Result};
use crate::base::outcome::MissReason;
use crate::base::sync::locked;
use crate::base::units::Size;
use crate::config::Config;
use crate::object::signing::Trust;
use crate::object::{Kind, ObjectId};
use crate::store::{Hold, LocalStore, Object, Root, Store};

/// Serves a bundle's objects where they are. Nothing is read until one is asked for.
///
/// Its objects come from elsewhere, so unlike other stores it [admits](Trust::admit) each that it
/// gives. What it gives is what an import would have stored.
pub struct BundleStore {
    /// What messages call it.
    name: String,
    open: Box<dyn Fn() -> Result<BundleBytes> + Send + Sync>,
    trust: Trust,
    limit: Size,
    /// A fault is kept too, since finding it may have taken a read of the whole.
    opened: Mutex<Option<Result<Arc<OpenBundle>, String>>>,
}

struct OpenBundle {
    source: BundleBytes,
    extents: BTreeMap<ObjectId, Extent>,
    /// Where the last read ended. Without it, reading every object of a bundle that is one frame
    /// would unpack that once for each.
    cursor: Mutex<Option<Cursor>>,
}

struct Cursor {
    frame: u64,
    /// How much of the frame has been unpacked.
    position: u64,
    rest: Box<dyn Read + Send>,
}

impl BundleStore {
    /// The bundle at `path`. Fails only if a key file is wrong.
    pub fn file(path: &Path, config: &Config) -> Result<Self> {
        // Without signatures, only the file's permissions guard the code in it.
        let guard = config.trusted_keys.is_empty().then(|| Root::read_only(path, config));
        // The application may change directory later.
        let path = std::path::absolute(path).at("open", path)?;
        Self::new(path.display().to_string(), config, move || {
            let file = File::open(&path).at("open", &path)?;
            if let Some(guard) = &guard {
                guard.check_trusted(&path, &file.metadata().at("open", &path)?)?;
            }
            BundleBytes::file(file, &path)
        })
    }

    /// A bundle that is part of the executable. Fails only if a key file is wrong.
    pub fn embedded(bytes: &'static [u8], config: &Config) -> Result<Self> {
        Self::new(EMBEDDED.to_owned(), config, move || BundleBytes::embedded(bytes))
    }

    fn new(
        name: String,
        config: &Config,
        open: impl Fn() -> Result<BundleBytes> + Send + Sync + 'static,
    ) -> Result<Self> {
        let trust = Trust::new(config)?;
        Ok(Self {
            name,
            open: Box::new(open),
            trust,
            limit: config.max_size,
            opened: Mutex::default(),
        })
    }

    /// Reads all of it, and fails unless it is sound.
    pub fn verify(&self) -> Result<()> {
        reader::verify(&(self.open)()?, self.limit).map(drop)
    }

    fn opened(&self) -> Result<Arc<OpenBundle>> {
        let mut opened = locked(&self.opened);
        if matches!(&*opened, Some(Ok(open)) if open.source.is_closed()) {
            *opened = None;
        }
        let open = || OpenBundle::new((self.open)()?, self.limit).map(Arc::new);
        let opened = opened.get_or_insert_with(|| open().map_err(problem_of));
        opened.clone().map_err(|problem| Error::store(&self.name, problem))
    }

    fn only_read(&self) -> Error {
        Error::store(&self.name, "a bundle is only read")
    }
}

/// What an error says of the bundle, without its name.
fn problem_of(error: Error) -> String {
    match error.into_public() {
        Error::Store { problem, .. } => problem,
        Error::Io { action, source, .. } => format!("can't {action} it: {source}"),
        other => other.to_string(),
    }
}

impl OpenBundle {
    fn new(source: BundleBytes, limit: Size) -> Result<Self> {
        let extents = match index::read(&source, limit)? {
            Some(index) => index.extents,
            None => reader::verify(&source, limit)?,
        };
        Ok(Self { source, extents, cursor: Mutex::default() })
    }

    fn read(&self, Extent { frame, skip, size }: Extent) -> Result<Vec<u8>> {
        let source = &self.source;
        if !source.is_compressed() {
            return source.read(frame + skip..frame + skip + size);
        }
        let last = locked(&self.cursor).take();
        let mut cursor = match last {
            Some(cursor) if cursor.frame == frame && cursor.position <= skip => cursor,
            _ => Cursor { frame, position: 0, rest: source.unpack(frame..source.length())? },
        };
        let bytes = cursor.read(skip, size).map_err(|error| source.unreadable(error))?;
        *locked(&self.cursor) = Some(cursor);
        Ok(bytes)
    }
}

impl Cursor {
    fn read(&mut self, start: u64, size: u64) -> io::Result<Vec<u8>> {
        io::copy(&mut self.rest.by_ref().take(start - self.position), &mut io::sink())?;
        let mut bytes = vec![0; size as usize];
        self.rest.read_exact(&mut bytes)?;
        self.position = start + size;
        Ok(bytes)
    }
}

impl Store for BundleStore {
    fn get(&self, id: ObjectId) -> Result<Option<Vec<u8>>> {
        let opened = self.opened()?;
        let Some(&extent) = opened.extents.get(&id) else { return Ok(None) };
        match self.trust.admit(id, opened.read(extent)?) {
            Ok(bytes) => Ok(Some(bytes)),
            // As a reason for a miss, this would keep the program out of the cache directory.
            Err(newer @ MissReason::NewerFormat(_)) => Err(Error::store(&self.name, newer)),
            Err(reason) => Err(Error::Unfit { store: self.name.clone(), reason }),
        }
    }

    fn put(&self, _: ObjectId, _: &[u8]) -> Result<()> {
        Err(self.only_read())
    }

    fn list(&self, kind: Kind) -> Result<Vec<Object>> {
        let opened = self.opened()?;
        let of_kind = opened.extents.iter().filter(|(id, _)| id.kind == kind);
        Ok(of_kind
            .map(|(&id, extent)| Object { id, size: extent.size, used: UNIX_EPOCH })
            .collect())
    }
}

impl LocalStore for BundleStore {
    fn touch(&self, _: &[ObjectId]) -> Result<()> {
        Ok(())
    }

    fn remove(&self, _: &[ObjectId]) -> Result<()> {
        Err(self.only_read())
    }

    fn clear(&self) -> Result<()> {
        Err(self.only_read())
    }

    fn hold(&self) -> Result<Hold> {
        Ok(Hold::NOTHING)
    }
}
