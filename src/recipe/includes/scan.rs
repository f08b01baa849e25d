//! Follows includes from a program's texts until no new header turns up.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use serde_bytes::ByteBuf;

use super::disk::Disk;
use super::flags::Flags;
use super::lexer::{Directive, Traits, Use};
use super::macros::{Macros, macro_name};
use super::tree::{CALLER_CHAINS, Lookup, Node, SOURCE, Spelling, Tree};
use super::words::Effect;
use super::{Unit, lexer, limits, lossy, tokens, words};
use crate::base::key::Digest;
use crate::base::outcome::BypassReason;
use crate::recipe::Options;
use crate::sys::headers;

type Result<T> = std::result::Result<T, BypassReason>;

pub fn scan(unit: Unit<'_>, working: Option<&Path>) -> Result<Tree> {
    let mut readings = Vec::from(Flags::read(unit.options)?);
    readings.extend(Flags::read(unit.driver_options)?);
    let texts = || std::iter::once(unit.source).chain(unit.embedded.iter().map(|h| &h.text[..]));
    limits::HEADERS.check(unit.embedded.len())?;
    limits::SOURCE_BYTES.check(texts().map(<[u8]>::len).sum())?;

    let mut scanner = Scanner::default();
    readings.chunks(CALLER_CHAINS).try_for_each(|readings| scanner.define(readings))?;
    for (index, text) in texts().enumerate() {
        let directives = scanner.lex(text)?;
        scanner.add_includer(Owner::Root(SOURCE + index), directives, 0);
    }
    if !scanner.includers.is_empty() || readings.iter().any(|flags| !flags.forced.is_empty()) {
        scanner.prepare(unit, &readings, working)?;
        scanner.follow()?;
    }
    let definitions = readings.iter().flat_map(|flags| &flags.macros).map(Vec::as_slice);
    scanner.check_pasting(texts().chain(definitions).collect())?;

    let Scanner { mut tree, traits, includers, .. } = scanner;
    (tree.once, tree.resumes) = (traits.once && !tree.nodes.is_empty(), traits.resumes);
    if includers.iter().any(Includer::uses_macros) {
        tree.driver_options = Some(unit.driver_options.clone());
    }
    let spill = Flags::paths_spill(&readings[..CALLER_CHAINS], unit.options);
    if spill || traits.paths || Flags::debug_info(&readings) {
        if let (None, Some(working)) = (tree.working, working) {
            tree.working = Some(tree.directories.len());
            tree.directories.push(headers::bytes(working).to_vec().into());
        }
        tree.paths = Some(written_paths(unit.options, spill));
    }
    Ok(tree)
}

fn written_paths(options: &Options, verbatim: bool) -> Vec<ByteBuf> {
    if verbatim {
        return vec![options.as_bytes().to_vec().into()];
    }
    options.paths().map(|(flag, path)| [flag.text(), b" ", path].concat().into()).collect()
}

#[derive(Clone, Copy)]
enum Owner {
    Root(usize),
    Node(usize),
}

/// A text that names other files.
#[derive(Clone)]
struct Includer {
    owner: Owner,
    directives: Rc<[Directive]>,
    depth: usize,
    /// How many names its directives had when they were last looked up.
    names: usize,
}

impl Includer {
    fn uses_macros(&self) -> bool {
        self.directives.iter().any(|directive| directive.uses_macros)
    }
}

/// A name to look for, and how.
struct Request<'a> {
    directive: usize,
    name: &'a [u8],
    /// The directory that is tried before any search.
    beside: Option<usize>,
    usage: Use,
    depth: usize,
}

#[derive(Default)]
struct Scanner {
    tree: Tree,
    disk: Disk,
    macros: Macros,
    traits: Traits,
    includers: Vec<Includer>,
    /// Every directory that some driver may search, in order of index.
    searched: Rc<[usize]>,
    /// Embedded headers' digests, by the last part of their names.
    embedded: HashMap<Vec<u8>, Digest>,
    /// Nodes by file and directory.
    nodes: HashMap<(usize, usize), usize>,
    followed: HashSet<usize>,
    lexed: HashMap<usize, Rc<[Directive]>>,
    directives: usize,
    places: usize,
    name_bytes: usize,
}

impl Scanner {
    /// Takes in the `-D` and `-U` of every reading of one string of options.
    fn define(&mut self, readings: &[Flags]) -> Result<()> {
        let mut distinct: Vec<_> = readings.iter().map(|flags| &flags.macros).collect();
        distinct.dedup();
        let mut readings_defining: HashMap<Vec<u8>, usize> = HashMap::new();
        for lines in &distinct {
            let mut defined = HashSet::new();
            for line in lines.iter() {
                self.lex(line)?;
                defined.extend(line.strip_prefix(b"#define").map(macro_name));
            }
            for name in defined {
                *readings_defining.entry(name.to_vec()).or_default() += 1;
            }
        }
        readings_defining.retain(|_, count| *count == distinct.len());
        readings_defining.keys().for_each(|name| self.macros.define_from_start(name));
        Ok(())
    }

    fn lex(&mut self, text: &[u8]) -> Result<Rc<[Directive]>> {
        let lexed = lexer::lex(text, &mut self.traits)?;
        let count = lexed.directives.len() + lexed.definitions.len();
        limits::DIRECTIVES.spend(&mut self.directives, count)?;
        self.macros.add(lexed.definitions);
        Ok(lexed.directives.into())
    }

    fn add_includer(&mut self, owner: Owner, directives: Rc<[Directive]>, depth: usize) {
        if !directives.is_empty() {
            self.includers.push(Includer { owner, directives, depth, names: 0 });
        }
    }

    /// Sets up the search, and looks up each `-include`.
    fn prepare(&mut self, unit: Unit, readings: &[Flags], working: Option<&Path>) -> Result<()> {
        let working = working.and_then(|working| std::path::absolute(working).ok());
        match &working {
            Some(path) => self.tree.working = Some(self.disk.directory(&mut self.tree, path).0),
            None => require_absolute(readings)?,
        }
        let mut spelled = HashMap::new();
        for flags in readings {
            let mut chain = Vec::new();
            for written in &flags.search {
                let path = working.as_deref().unwrap_or(Path::new("")).join(headers::path(written));
                if path.is_relative() {
                    continue;
                }
                let directory = *spelled.entry(written).or_insert_with(|| {
                    let (directory, inode) = self.disk.directory(&mut self.tree, &path);
                    let path = written.clone().into();
                    self.tree.spellings.push(Spelling { path, directory, inode });
                    directory
                });
                // Compilers, too, search a directory only where it first appears.
                if !chain.contains(&directory) {
                    chain.push(directory);
                }
            }
            self.tree.chains.push(chain);
        }
        self.searched = (0..self.tree.directories.len()).collect();
        let embedded = unit.embedded.iter();
        self.embedded =
            embedded.map(|h| (base_name(&h.name).into(), Digest::of(&h.text))).collect();

        let mut forced = Vec::new();
        for (directive, flags) in readings.iter().enumerate() {
            for name in &flags.forced {
                let (beside, usage) = (self.tree.working, Use::Include);
                forced.push(self.look_up(&Request { directive, name, beside, usage, depth: 1 })?);
            }
        }
        self.tree.roots.push(forced);
        self.tree.roots.resize(SOURCE + 1 + unit.embedded.len(), Vec::new());
        Ok(())
    }

    /// A header may define a macro that names another, so this goes round until none is new.
    fn follow(&mut self) -> Result<()> {
        let mut visited = 0;
        loop {
            let lexed = self.lexed.len();
            let mut index = 0;
            while index < self.includers.len() {
                if index >= visited || self.includers[index].uses_macros() {
                    self.visit(index)?;
                }
                index += 1;
            }
            visited = index;
            if self.lexed.len() == lexed {
                break;
            }
        }
        let directives = self.includers.iter().flat_map(|includer| includer.directives.iter());
        directives.filter(|d| d.uses_macros).try_for_each(|d| self.macros.check(&d.operand))
    }

    fn visit(&mut self, index: usize) -> Result<()> {
        let Includer { owner, directives, depth, names: known } = self.includers[index].clone();
        limits::PLACES.spend(&mut self.places, directives.len())?;
        let names = directives.iter().map(|directive| match directive.uses_macros {
            true => self.macros.names(&directive.operand),
            false => Ok(Rc::new(BTreeSet::from([directive.operand.clone()]))),
        });
        let names = names.collect::<Result<Vec<_>>>()?;
        self.includers[index].names = names.iter().map(|names| names.len()).sum();
        if self.includers[index].names == known {
            return Ok(());
        }
        let directory = match owner {
            Owner::Root(_) => None,
            Owner::Node(node) => Some(self.tree.nodes[node].directory),
        };
        let mut lookups = Vec::new();
        for (directive, names) in names.iter().enumerate() {
            for delimited in names.iter() {
                lookups.push(self.look_up(&Request {
                    directive,
                    name: &delimited[1..delimited.len() - 1],
                    beside: directory.filter(|_| delimited[0] == b'"'),
                    usage: directives[directive].usage,
                    depth: depth + 1,
                })?);
            }
        }
        match owner {
            Owner::Root(root) => self.tree.roots[root] = lookups,
            Owner::Node(node) => self.tree.nodes[node].lookups = lookups,
        }
        Ok(())
    }

    /// Tries every place, even after a find: which of them comes first is up to the driver.
    fn look_up(&mut self, request: &Request) -> Result<Lookup> {
        limits::PLACES.spend(&mut self.places, self.searched.len() + 1)?;
        limits::PATH_BYTES.spend(&mut self.name_bytes, request.name.len())?;
        let mut lookup = Lookup {
            directive: request.directive,
            name: request.name.to_vec().into(),
            embedded: self.embedded.get(base_name(request.name)).copied(),
            direct: None,
            searched: Vec::new(),
        };
        let name = headers::path(request.name);
        if lookup.is_absolute() {
            lookup.direct = self.node(name, request)?;
            return Ok(lookup);
        }
        if let Some(beside) = request.beside {
            lookup.direct = self.node(&self.tree.directory(beside).join(name), request)?;
        }
        for &directory in self.searched.clone().iter() {
            let found = self.node(&self.tree.directory(directory).join(name), request)?;
            lookup.searched.extend(found.map(|node| (directory, node)));
        }
        Ok(lookup)
    }

    /// The node for the file at `path`, if there is one, queued to have its own includes followed.
    fn node(&mut self, path: &Path, request: &Request) -> Result<Option<usize>> {
        let Some(file) = self.disk.file(&mut self.tree, path)? else { return Ok(None) };
        let (directory, _) = self.disk.directory(&mut self.tree, path.parent().unwrap_or(path));
        let new = self.tree.nodes.len();
        let node = *self.nodes.entry((file, directory)).or_insert(new);
        if node == new {
            limits::HEADERS.check(new + 1)?;
            limits::DEPTH.check(request.depth)?;
            let name = base_name(request.name).to_vec().into();
            self.tree.nodes.push(Node { file, directory, name, lookups: Vec::new() });
        }
        if request.usage == Use::Include && self.followed.insert(node) {
            if !self.lexed.contains_key(&file) {
                let directives = self.lex(self.tree.files[file].clone().text())?;
                self.lexed.insert(file, directives);
            }
            self.add_includer(Owner::Node(node), self.lexed[&file].clone(), request.depth);
        }
        Ok(Some(node))
    }

    /// Allows for built-in words that `##` could put together from any identifiers in the program.
    fn check_pasting(&mut self, texts: Vec<&[u8]>) -> Result<()> {
        if !(self.traits.pastes && self.traits.beginnings) {
            return Ok(());
        }
        let headers = self.lexed.keys().map(|&file| self.tree.files[file].text());
        let spliced: Vec<_> = texts.into_iter().chain(headers).flat_map(lexer::splicings).collect();
        let identifiers = spliced.iter().flat_map(|s| s.text.split(|&b| !tokens::is_word_byte(b)));
        for (word, effect) in words::pasted(identifiers) {
            match effect {
                Effect::Time => return Err(BypassReason::TimeMacro(word.into())),
                Effect::Path => self.traits.paths = true,
                Effect::Pragma => self.traits.once = true,
                Effect::Test => {
                    return Err(BypassReason::UncertainInclude(format!("## may make {word}")));
                }
            }
        }
        Ok(())
    }
}

/// Judges by the first reading alone: those that keep quotes make every quoted path relative.
fn require_absolute(readings: &[Flags]) -> Result<()> {
    let first = readings.iter().step_by(CALLER_CHAINS);
    let mut paths = first.flat_map(|flags| flags.search.iter().chain(&flags.forced));
    match paths.find(|path| !path.starts_with(b"/")) {
        Some(path) => Err(BypassReason::UncertainInclude(format!(
            "{} is relative, and the working directory is unknown",
            lossy(path)
        ))),
        None => Ok(()),
    }
}

fn base_name(name: &[u8]) -> &[u8] {
    &name[memchr::memrchr(b'/', name).map_or(0, |slash| slash + 1)..]
}
