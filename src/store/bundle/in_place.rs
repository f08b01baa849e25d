//! A bundle as a store that is only read.

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::UNIX_EPOCH;

use super::index::{Index, Place};
use super::source::EMBEDDED;
use super::{Reader, Source};
use crate::base::error::{Error, IoContext, Result};
use crate::base::outcome::MissReason;
use crate::base::sync::locked;
use crate::base::units::Size;
use crate::config::Config;
use crate::object::signing::Trust;
use crate::object::{Kind, ObjectId};
use crate::store::{Hold, LocalStore, Object, Root, Store};

/// Serves a bundle's objects where they lie. Nothing is read until one is asked for.
///
/// Its objects come from elsewhere, so unlike other stores it [admits](Trust::admit) each that it
/// gives. What it gives is what an import would have stored.
pub struct BundleStore {
    origin: Container,
    trust: Trust,
    limit: Size,
    /// A fault is kept too, since finding it may have taken a read of the whole.
    opened: Mutex<Option<Result<Arc<Opened>, String>>>,
}

enum Container {
    /// The file, and the rule for who may be able to write it, if there is one.
    File(PathBuf, Option<Root>),
    Embedded(&'static [u8]),
}

struct Opened {
    source: Source,
    places: Places,
    /// Where the last read ended. Without it, reading every object of a bundle that is one frame
    /// would unpack that once for each.
    cursor: Mutex<Option<Cursor>>,
}

enum Places {
    Indexed(Index),
    /// Found by reading a bundle that has no index.
    Scanned(BTreeMap<ObjectId, Place>),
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
        Self::new(Container::File(path, guard), config)
    }

    /// A bundle that is part of the executable. Fails only if a key file is wrong.
    pub fn embedded(bytes: &'static [u8], config: &Config) -> Result<Self> {
        Self::new(Container::Embedded(bytes), config)
    }

    fn new(origin: Container, config: &Config) -> Result<Self> {
        let trust = Trust::new(config)?;
        Ok(Self { origin, trust, limit: config.max_size, opened: Mutex::default() })
    }

    /// Reads all of it, and fails unless it is sound.
    pub fn verify(&self) -> Result<()> {
        Reader::new(self.origin.open()?, self.limit).verify().map(drop)
    }

    fn opened(&self) -> Result<Arc<Opened>> {
        let mut opened = locked(&self.opened);
        if matches!(&*opened, Some(Ok(open)) if open.source.is_closed()) {
            *opened = None;
        }
        let open = || Opened::new(self.origin.open()?, self.limit).map(Arc::new);
        let opened = opened.get_or_insert_with(|| open().map_err(problem_of));
        opened.clone().map_err(|problem| Error::store(&self.origin, problem))
    }

    fn only_read(&self) -> Error {
        Error::store(&self.origin, "a bundle is only read")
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

impl Container {
    fn open(&self) -> Result<Source> {
        match self {
            Self::Embedded(bytes) => Source::embedded(bytes),
            Self::File(path, guard) => {
                let file = File::open(path).at("open", path)?;
                if let Some(guard) = guard {
                    guard.check_trusted(path, &file.metadata().at("open", path)?)?;
                }
                Source::file(file, path)
            }
        }
    }
}

impl fmt::Display for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(path, _) => path.display().fmt(f),
            Self::Embedded(_) => f.write_str(EMBEDDED),
        }
    }
}

impl Opened {
    fn new(source: Source, limit: Size) -> Result<Self> {
        let places = match Index::of(&source, limit)? {
            Some(index) => Places::Indexed(index),
            None => Places::Scanned(Reader::new(source.clone(), limit).verify()?),
        };
        Ok(Self { source, places, cursor: Mutex::default() })
    }

    fn find(&self, id: ObjectId) -> Result<Option<Place>> {
        match &self.places {
            Places::Indexed(index) => index.find(id),
            Places::Scanned(places) => Ok(places.get(&id).copied()),
        }
    }

    fn all(&self) -> Result<Vec<(ObjectId, Place)>> {
        match &self.places {
            Places::Indexed(index) => index.all(),
            Places::Scanned(places) => Ok(Vec::from_iter(places.clone())),
        }
    }

    fn read(&self, Place { frame, skip, size }: Place) -> Result<Vec<u8>> {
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
        let Some(place) = opened.find(id)? else { return Ok(None) };
        match self.trust.admit(id, opened.read(place)?) {
            Ok(bytes) => Ok(Some(bytes)),
            // As a reason for a miss, this would keep the program out of the cache directory.
            Err(newer @ MissReason::NewerFormat(_)) => Err(Error::store(&self.origin, newer)),
            Err(reason) => Err(Error::Unfit { store: self.origin.to_string(), reason }),
        }
    }

    fn put(&self, _: ObjectId, _: &[u8]) -> Result<()> {
        Err(self.only_read())
    }

    fn list(&self, kind: Kind) -> Result<Vec<Object>> {
        let of_kind = self.opened()?.all()?.into_iter().filter(|(id, _)| id.kind == kind);
        Ok(of_kind.map(|(id, place)| Object { id, size: place.size, used: UNIX_EPOCH }).collect())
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
