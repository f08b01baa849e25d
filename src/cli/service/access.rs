//! Who may read and who may write.

use hyper::HeaderMap;
use hyper::header::AUTHORIZATION;

use crate::base::error::{Error, Result};
use crate::base::key::Digest;
use crate::config::{Config, Secret};

/// What a request may do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Right {
    Nothing,
    Read,
    Write,
}

/// Digests are compared, so the time that takes says nothing about the tokens.
pub(super) struct Tokens {
    write: Option<Digest>,
    read: Option<Digest>,
}

impl Tokens {
    pub fn new(config: &Config) -> Result<Self> {
        let digest = |name, token: &Option<Secret>| match token.as_ref().map(Secret::expose) {
            Some(text) if !crate::store::remote::is_token(text) => {
                Err(Error::invalid(name, "it must be printable ASCII, and not blank"))
            }
            text => Ok(text.map(|text| Digest::of(text.as_bytes()))),
        };
        let write = digest("CLSTASH_TOKEN", &config.token)?;
        let read = digest("CLSTASH_READ_TOKEN", &config.read_token)?;
        if read.is_some() && read == write {
            let problem = "it is the same as CLSTASH_TOKEN, so it could write";
            return Err(Error::invalid("CLSTASH_READ_TOKEN", problem));
        }
        Ok(Self { write, read })
    }

    pub fn right(&self, headers: &HeaderMap) -> Right {
        let given = headers.get(AUTHORIZATION).and_then(|it| it.to_str().ok()?.split_once(' '));
        let given = given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
        match given.map(|(_, token)| Digest::of(token.trim().as_bytes())) {
            None => Right::Nothing,
            given if given == self.write => Right::Write,
            given if given == self.read => Right::Read,
            Some(_) => Right::Nothing,
        }
    }
}

/// A token that nobody can guess.
pub fn new_token() -> Result<Secret> {
    let mut bytes = [0; 32];
    getrandom::fill(&mut bytes).map_err(|why| Error::store("the system's random numbers", why))?;
    Ok(hex::encode(bytes).into())
}
