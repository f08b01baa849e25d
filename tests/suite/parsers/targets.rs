//! The bodies of the fuzz targets in `fuzz/`. Each says whether its input was accepted.

use std::path::Path;

use clstash::Config;
use clstash::testing::base::key::{Digest, Key};
use clstash::testing::config::TomlFile;
use clstash::testing::object::entry::{Entry, Meta};
use clstash::testing::object::envelope::Envelope;
use clstash::testing::object::{Kind, ObjectId, entry, envelope};
use clstash::testing::recipe::includes::{Compiler, EmbeddedHeader, Headers, Unit};
use clstash::testing::recipe::{Options, Recipe};
use clstash::testing::store::journal;

/// The input as a stored object; then, since no mutation keeps a checksum, as the contents of one.
pub fn envelope(input: &[u8]) -> bool {
    let any = Key(Digest::default());
    for kind in Kind::ALL {
        let id = ObjectId { kind, key: any };
        let mut framed = envelope::seal(id, &[]);
        framed.truncate(framed.len() - 16);
        framed.extend(input);
        let length = framed.len() as u64 + 16;
        framed[10..18].copy_from_slice(&length.to_le_bytes());
        for bytes in [input, &envelope::with_checksum(framed)] {
            let _ = entry::verify(id, bytes);
            let _ = Envelope::open(id, bytes).map(|it| (it.message(), it.signature()));
        }
    }
    let body = envelope::with_checksum(input.to_vec());
    let record = [&b"\0clj"[..], &(body.len() as u32).to_le_bytes(), &body].concat();
    journal::read(&record).for_each(|(event, _)| journal::Totals::default().count(&event));
    entry_contents(input) | recipe_contents(input)
}

/// The input is a `Meta`, and then the answers.
fn entry_contents(input: &[u8]) -> bool {
    let Ok(meta) = envelope::decode::<Meta>(input) else { return false };
    let answers = input.get(envelope::encode(&meta).len()..).unwrap_or_default();
    let key = meta.description.key();
    let sealed = envelope::seal(ObjectId::entry(key), &[input, answers, b"log", b"binary", b""]);
    let entry = Entry::open(key, sealed).expect("it is sealed under its own key");
    assert_eq!(entry.binary(), b"binary");
    let other =
        clstash::testing::recipe::explain::Description { recipe: key, ..meta.description.clone() };
    assert_eq!(other.explain([&meta.description]).nearest, Some(key));
    entry.artifact().is_ok()
}

fn recipe_contents(input: &[u8]) -> bool {
    let Ok(recipe) = envelope::decode::<Recipe>(input) else { return false };
    let key = recipe.key();
    let _ = recipe.headers().map(Headers::sought);
    let opened = Recipe::open(key, &recipe.seal(key));
    assert_eq!(opened.is_ok(), recipe.headers().is_some());
    opened.is_ok()
}

/// Accepted means that a program with these options can be cached.
pub fn options(input: &[u8]) -> bool {
    let options = Options::new(input);
    // Moving a manifest's paths must leave the key that the application will look for.
    assert_eq!(options.relative_to(Path::new("/base")).keyed(), options.keyed());
    let compiler = &Compiler { options: options.clone(), ..Compiler::default() };
    let unit = Unit { source: b"", options: &options, compiler, embedded: &[] };
    Headers::scan(unit, Some(Path::new(NOWHERE))).is_ok()
}

const NOWHERE: &str = "/nonexistent/clstash";

/// Form feeds part the input into options, a source, and the headers `a.h` and `sub/b.h`.
pub fn includes(input: &[u8]) -> bool {
    let mut parts = input.splitn(4, |byte| *byte == b'\x0c');
    let mut next = || parts.next().unwrap_or_default();
    let (options, source) = (Options::new(next()), next());
    let embedded =
        ["a.h", "sub/b.h"].map(|name| EmbeddedHeader { name: name.into(), text: next().into() });
    let compiler = &Compiler::default();
    let unit = Unit { source, options: &options, compiler, embedded: &embedded };
    let Ok(headers) = Headers::scan(unit, Some(Path::new(NOWHERE))) else { return false };
    let recorded: Headers = envelope::decode(&envelope::encode(&headers)).expect("it was a scan's");
    assert_eq!(recorded.fingerprint(), headers.fingerprint());
    assert_eq!(recorded.sought(), headers.sought());
    true
}

/// The input as a manifest and as a configuration file, in a directory that has a `Cargo.toml`.
pub fn manifest(input: &[u8]) -> bool {
    let Ok(file) = TomlFile::new(Path::new("clstash.toml"), input) else { return false };
    let programs = clstash::testing::cli::warm::manifest::parse(&file, &Options::new("-w"));
    assert!(programs.iter().all(|programs| programs.len() <= 10_000));
    programs.is_ok() | Config::default().apply_file(&file).is_ok()
}
