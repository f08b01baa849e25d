//! Key files.
//!
//! ```text
//! FILE      clstash-secret-key HEX              an Ed25519 seed
//! FILE.pub  clstash-public-key HEX [comment]    any number of these
//! ```
//!
//! Blank lines and lines that start with `#` are passed over.

use std::fmt;
use std::path::Path;

use crate::base::error::{Error, Result};
use crate::base::key::Digest;

const PUBLIC: &str = "clstash-public-key";
const SECRET: &str = "clstash-secret-key";
const MAX_FILE_SIZE: u64 = 1 << 20;

/// An Ed25519 public key. Prints in hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PublicKey(pub(super) [u8; 32]);

impl PublicKey {
    /// The keys in a file, of which there is at least one.
    pub fn read_all(path: &Path) -> Result<Vec<Self>> {
        Ok(read(path, PUBLIC)?.into_iter().map(Self).collect())
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Digest(self.0).fmt(f)
    }
}

/// No error quotes the file, which may hold a secret.
fn read(path: &Path, label: &str) -> Result<Vec<[u8; 32]>> {
    let origin = format!("the key file {}", path.display());
    let (bytes, _) = crate::sys::read_regular(path, MAX_FILE_SIZE)
        .map_err(|why| Error::invalid(&origin, why))?;
    let mut keys = Vec::new();
    let text = String::from_utf8_lossy(crate::base::text::without_bom(&bytes));
    for (line, number) in text.lines().zip(1..) {
        let mut words = line.split_whitespace();
        let Some(first) = words.next().filter(|word| !word.starts_with('#')) else { continue };
        let key = words.next().and_then(|digits| digits.to_lowercase().parse::<Digest>().ok());
        let problem = match (first, key) {
            (_, Some(key)) if first == label => {
                keys.push(key.0);
                continue;
            }
            (SECRET, Some(_)) => "this is a secret key; give the .pub file".to_owned(),
            (PUBLIC, Some(_)) => "this is a public key; give the file without .pub".to_owned(),
            _ => format!("expected `{label}` and 64 hexadecimal digits, from `clstash keygen`"),
        };
        return Err(Error::invalid(format_args!("{origin}, line {number}"), problem));
    }
    if keys.is_empty() { Err(Error::invalid(origin, "it holds no key")) } else { Ok(keys) }
}

/// An Ed25519 signing key.
#[cfg(feature = "signing")]
pub struct SecretKey(pub(super) ed25519_dalek::SigningKey);

#[cfg(feature = "signing")]
impl SecretKey {
    /// The one key in a file.
    pub fn read(path: &Path) -> Result<Self> {
        match read(path, SECRET)?[..] {
            [seed] => Ok(Self(seed.into())),
            _ => Err(Error::invalid(path.display(), "it holds more than one secret key")),
        }
    }

    /// Makes a key, and writes it to `path` and its public half to `public`. Replaces no file.
    pub fn generate(path: &Path, public: &Path) -> Result<Self> {
        use std::io::{self, Write};

        use crate::base::error::IoContext;

        if let Some(taken) = [path, public].iter().find(|it| it.symlink_metadata().is_ok()) {
            return Err(Error::invalid(taken.display(), "it exists, and a key is never replaced"));
        }
        let mut seed = [0; 32];
        let random = getrandom::fill(&mut seed).map_err(|why| io::Error::other(why.to_string()));
        random.at("make a key for", path)?;
        let key = Self(seed.into());
        let mut file = crate::sys::create_private(path).at("create", path)?;
        let written = writeln!(file, "{SECRET} {}", Digest(seed)).and_then(|()| file.sync_all());
        written
            .at("write", path)
            .and_then(|()| {
                std::fs::write(public, format!("{PUBLIC} {}\n", key.public())).at("write", public)
            })
            .inspect_err(|_| drop(std::fs::remove_file(path)))?;
        Ok(key)
    }

    /// Its public half.
    pub fn public(&self) -> PublicKey {
        PublicKey(self.0.verifying_key().to_bytes())
    }
}
