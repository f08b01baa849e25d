//! Makes a program buildable from the headers recorded for it.
//!
//! The record may come from anywhere, so nothing rests on it: what was written is scanned afresh,
//! and must have the fingerprint that the record promises.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::disk::Disk;
use super::fingerprint::fingerprint;
use super::lexer::Use;
use super::mirror::Mirror;
use super::scan::{Look, scan};
use super::tree::{FORCED, HeaderFile, Lookup, Owner, SOURCE, Tree};
use super::{Headers, Staged, Unit, lexer, limits, lossy};
use crate::base::outcome::BypassReason;
use crate::recipe::options::{Flag, Options};
use crate::sys::headers;

pub fn stage(tree: &Tree, unit: Unit<'_>, scratch: &Path) -> io::Result<Staged> {
    std::fs::create_dir_all(scratch)?;
    let directory = tree.working_directory().filter(|path| path.is_dir()).unwrap_or(scratch);
    let mut staged = Staged {
        source: unit.source.to_vec(),
        options: unit.options.clone(),
        embedded: unit.embedded.to_vec(),
        directory: directory.to_owned(),
        headers: Headers::default(),
    };
    if let Ok(Some(headers)) = scan_for(tree, unit, directory) {
        return Ok(Staged { headers, ..staged });
    }
    if tree.paths.is_some() {
        return Err(refusal("its paths reach the binary, so it builds only where it was recorded"));
    }
    if tree.driver_options.as_ref().is_some_and(|o| o.keyed() != unit.compiler.options.keyed()) {
        return Err(refusal("macros name its headers, and the driver's options have changed"));
    }

    let mirror = Mirror::create(scratch)?;
    let working = tree.working_directory().unwrap_or(Path::new("/clstash-working-directory"));
    let expected = Rewriter { recorded: tree, mirror: &mirror }.rewrite_all(&mut staged)?;
    write_headers(tree, &expected.files, &mirror)?;
    staged.directory = mirror.directory(working)?;
    staged.options = move_paths(unit.options, tree, &mirror, working);

    let Staged { source, options, embedded, directory, .. } = &staged;
    let unit = Unit { source, options, embedded, compiler: unit.compiler };
    let Some(headers) = scan_for(&expected, unit, directory).map_err(refusal)? else {
        return Err(refusal(
            "its includes would lead to other files than before, through a symbolic link, an \
             absolute path, the driver's options or its default directories",
        ));
    };
    Ok(Staged { headers, ..staged })
}

/// The headers that `unit` leads to, if they are those in `expected`, which any look may have found.
fn scan_for(
    expected: &Tree,
    unit: Unit<'_>,
    directory: &Path,
) -> Result<Option<Headers>, BypassReason> {
    let mut disk = Disk::default();
    let mut scan = |look| scan(unit, Some(directory), look, &mut disk);
    let closest = scan(Look::Closest)?;
    if fingerprint(&closest.tree) == fingerprint(&reached_part(expected, &closest.tree)) {
        return Ok(Some(closest.into()));
    }
    // Where paths reach the binary, the looks differ in how they key those.
    let matches = |look| scan(look).is_ok_and(|it| fingerprint(&it.tree) == fingerprint(expected));
    let is_same =
        !closest.uses_default_directories && [Look::Quick, Look::Close].into_iter().any(matches);
    Ok(is_same.then(|| closest.into()))
}

/// `recorded` without the lookups that `closest` has ruled out. Those may lead to withheld files.
fn reached_part(recorded: &Tree, closest: &Tree) -> Tree {
    // The two trees number their files differently.
    let text = |tree: &Tree, owner| match owner {
        Owner::Root(root) => (Some(root), None),
        Owner::Node(node) => (None, Some(tree.files[tree.nodes[node].file].digest)),
    };
    let mut reached = HashSet::new();
    for owner in closest.owners() {
        let lookups = closest.lookups_of(owner).iter();
        reached.extend(lookups.map(|it| (text(closest, owner), it.directive, it.name.clone())));
    }
    let mut part = Tree { once: closest.once, resumes: closest.resumes, ..recorded.clone() };
    for owner in recorded.owners() {
        let text = text(recorded, owner);
        part.lookups_mut(owner)
            .retain(|it| reached.contains(&(text, it.directive, it.name.clone())));
    }
    part
}

fn refusal(why: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("the program can't be built from its recorded headers: {why}"))
}

fn write_headers(tree: &Tree, files: &[HeaderFile], mirror: &Mirror) -> io::Result<()> {
    let mut originals: HashMap<usize, PathBuf> = HashMap::new();
    let mut put = |node: usize, path: PathBuf| {
        let file = tree.nodes[node].file;
        match originals.get(&file) {
            Some(original) => mirror.link(original, &path),
            None => mirror.write(originals.entry(file).or_insert(path), files[file].text()),
        }
    };
    for index in tree.working.iter().chain(tree.chains.iter().flatten()) {
        match mirror.directory(tree.directory(*index)) {
            // A reading that keeps quotes names a directory that Windows can't have.
            Err(error) if error.kind() == io::ErrorKind::InvalidFilename => {}
            made => drop(made?),
        }
    }
    (0..tree.nodes.len()).try_for_each(|node| put(node, tree.path(node)))?;
    let roots = tree.roots.iter().map(|lookups| (tree.working, lookups));
    let nodes = tree.nodes.iter().map(|node| (Some(node.directory), &node.lookups));
    for (beside, lookups) in roots.chain(nodes) {
        for lookup in lookups.iter().filter(|lookup| !lookup.is_absolute()) {
            for &(directory, node) in beside.zip(lookup.direct).iter().chain(&lookup.searched) {
                put(node, tree.directory(directory).join(headers::path(&lookup.name)))?;
            }
        }
    }
    Ok(())
}

fn move_paths(options: &Options, tree: &Tree, mirror: &Mirror, working: &Path) -> Options {
    options.map_paths(|flag, written| {
        let path = if flag == Flag::Search {
            let spelling = tree.spellings.iter().find(|spelling| spelling.path == written)?;
            tree.directory(spelling.directory).to_owned()
        } else {
            let mut forced = tree.roots.get(FORCED)?.iter().filter(|lookup| lookup.is_absolute());
            tree.path(forced.find(|lookup| lookup.name == written)?.direct?)
        };
        Some(mirror.option_path(&path, working))
    })
}

/// Points includes that have absolute names into the mirror.
struct Rewriter<'a> {
    recorded: &'a Tree,
    mirror: &'a Mirror,
}

impl Rewriter<'_> {
    /// Rewrites `staged`'s texts, and gives the tree that a scan of the result should find.
    fn rewrite_all(&self, staged: &mut Staged) -> io::Result<Tree> {
        let mut tree = self.recorded.clone();
        let embedded = staged.embedded.iter_mut().map(|header| &mut header.text);
        let texts = std::iter::once(&mut staged.source).chain(embedded);
        for (text, lookups) in texts.zip(tree.roots.iter_mut().skip(SOURCE)) {
            *text = self.rewrite(text, &mut [lookups])?;
        }
        let mut by_file: BTreeMap<usize, Vec<_>> = BTreeMap::new();
        for node in &mut tree.nodes {
            by_file.entry(node.file).or_default().push(&mut node.lookups);
        }
        by_file.retain(|&file, _| !self.recorded.files[file].is_withheld);
        for (file, mut lookups) in by_file {
            tree.files[file] =
                HeaderFile::new(self.rewrite(tree.files[file].text(), &mut lookups)?);
        }
        Ok(tree)
    }

    /// Rewrites one text, given its lookups from each directory that it is in, and drops from
    /// those the names that it no longer has.
    fn rewrite(&self, text: &[u8], lookups: &mut [&mut Vec<Lookup>]) -> io::Result<Vec<u8>> {
        let mut by_directive: BTreeMap<usize, Vec<&Lookup>> = BTreeMap::new();
        for lookup in lookups.iter().flat_map(|lookups| lookups.iter()) {
            by_directive.entry(lookup.directive).or_default().push(lookup);
        }
        by_directive.retain(|_, names| names.iter().any(|lookup| lookup.is_absolute()));
        if by_directive.is_empty() {
            return Ok(text.to_vec());
        }
        limits::SOURCE_BYTES.check(text.len()).map_err(refusal)?;
        let directives = lexer::lex(text).map_err(refusal)?.directives;
        let (mut kept, mut edits) = (HashMap::new(), BTreeMap::new());
        for (index, names) in by_directive {
            let directive =
                directives.get(index).ok_or_else(|| refusal("the record is damaged"))?;
            let Some(only) = only_name(&names, directive.usage) else { continue };
            let path = only.direct.map(|node| self.recorded.path(node));
            let path = self.mirror.place(path.as_deref().unwrap_or(headers::path(&only.name)));
            kept.insert(index, only.name.clone());
            edits.insert(directive.span.start, (directive.span.end, path));
        }
        for lookups in lookups {
            lookups.retain(|one| kept.get(&one.directive).is_none_or(|name| *name == one.name));
        }

        let (mut rewritten, mut copied) = (Vec::new(), 0);
        for (start, (end, path)) in edits {
            let before = text.get(copied..start).ok_or_else(|| {
                refusal(format!("trigraphs obscure `{}`", lossy(&text[start..end])))
            })?;
            rewritten.extend([before, b"\"", headers::bytes(&path), b"\""].concat());
            // Continuations stand in for the lines that the operand spanned, for `__LINE__`. Clang
            // 14 misreads a test whose `)` follows one with no space between.
            rewritten.extend(b"\\\n ".repeat(line_breaks(&text[start..end])));
            copied = end;
        }
        rewritten.extend(&text[copied..]);
        Ok(rewritten)
    }
}

/// The absolute name that a directive must have had, if that can be told. A program that built
/// did not include a header that was absent, though it may well have tested for one.
fn only_name<'a>(names: &[&'a Lookup], usage: Use) -> Option<&'a Lookup> {
    let found: Vec<_> = names.iter().copied().filter(|lookup| lookup.is_found()).collect();
    let possible = if usage == Use::Test || found.is_empty() { names } else { &found };
    let first = *possible.first()?;
    (first.is_absolute() && possible.iter().all(|other| other.name == first.name)).then_some(first)
}

fn line_breaks(text: &[u8]) -> usize {
    let ends_line = |&at: &usize| text[at] == b'\n' || text.get(at + 1) != Some(&b'\n');
    memchr::memchr2_iter(b'\n', b'\r', text).filter(ends_line).count()
}
