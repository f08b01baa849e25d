//! Follows includes from a program's texts until no new header turns up.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::ffi::OsStr;
use std::path::Path;
use std::rc::Rc;

use super::branches::{Reach, Traits};
use super::compiler::Search;
use super::condition::{Knowledge, Language};
use super::disk::Disk;
use super::flags::Flags;
use super::lexer::{Directive, Lexed, Use};
use super::location::{Exposure, release_working_directory};
use super::macros::{Macros, macro_name};
use super::missing::Followed;
use super::texts::{TextOrigin, Texts};
use super::tokens::contains;
use super::tree::{CALLER_CHAINS, FORCED, Lookup, Node, Owner, SOURCE, Spelling, Tree};
use super::words::Effect;
use super::{Unit, lexer, limits, lossy, pasting};
use crate::base::key::Digest;
use crate::base::outcome::BypassReason;
use crate::sys::{self, headers};

type Result<T> = std::result::Result<T, BypassReason>;

/// How hard a scan works to rule things out. Stored keys rest on what each look finds, so each must
/// stay as it is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Look {
    /// Every branch counts, and any identifier may be pasted.
    Quick,
    /// Leaves out the branches that no compiler enters, the tokens that reach no `##`, and a
    /// working directory that no path leads through.
    Close,
    /// Also leaves out the branches for other languages. For the includes that remain, it searches
    /// the compiler's default directories.
    Closest,
}

pub struct Scanned {
    pub tree: Tree,
    pub exposure: Exposure,
    /// Whether a header was found in one of the compiler's default directories.
    pub uses_default_directories: bool,
    /// Whether a compiler's list of dependencies may leave out a file that matters.
    pub has_unlisted_dependencies: bool,
    /// An include that the compiler comes to, and that leads to no file.
    pub missing: Option<String>,
}

pub fn scan(
    unit: Unit<'_>,
    working: Option<&Path>,
    look: Look,
    texts: &mut Texts,
) -> Result<Scanned> {
    let mut readings = Vec::from(Flags::read(unit.options, working)?);
    readings.extend(Flags::read(&unit.compiler.options, working)?);
    Flags::refuse_run_on_definitions(&readings)?;
    refuse_replaced_own_headers(unit.compiler.search, &readings, working, texts)?;
    let roots = || std::iter::once(unit.source).chain(unit.embedded.iter().map(|h| &h.text[..]));
    limits::HEADERS.check(unit.embedded.len())?;
    limits::SOURCE_BYTES.check(roots().map(<[u8]>::len).sum())?;

    let mut scanner = Scanner::new(look, texts, unit);
    readings.chunks(CALLER_CHAINS).try_for_each(|readings| scanner.define(readings))?;
    for (index, text) in roots().enumerate() {
        let lexed = scanner.texts.lex(TextOrigin::Root(index), text)?;
        let entered = scanner.add_text(lexed)?;
        scanner.add_includer(Owner::Root(SOURCE + index), entered, 0);
    }
    if !scanner.includers.is_empty() || readings.iter().any(|flags| !flags.forced.is_empty()) {
        scanner.prepare(unit, &readings, working)?;
    }
    scanner.follow()?;
    let definitions = readings.iter().flat_map(|flags| &flags.macros).map(Vec::as_slice);
    scanner.check_pasting(roots().chain(definitions).collect())?;

    if scanner.entered_directives().any(|directive| directive.uses_macros) {
        scanner.tree.driver_options = Some(unit.compiler.options.clone());
    }
    let uses_default_directories = scanner.add_default_directories_if_used();
    let missing = scanner.missing_header(unit);
    let Scanner { mut tree, traits, .. } = scanner;
    tree.once = traits.once && !tree.nodes.is_empty();
    tree.resumes = traits.resumes;
    let exposure = Exposure::of(unit.options, &readings, traits.paths);
    exposure.record(&mut tree, unit.options, working);
    if look != Look::Quick && exposure == Exposure::Macros {
        release_working_directory(&mut tree);
    }
    Ok(Scanned {
        tree,
        exposure,
        uses_default_directories,
        has_unlisted_dependencies: traits.unlisted,
        missing,
    })
}

/// A text, and the branches of it that a compiler may enter.
struct Entered {
    lexed: Rc<Lexed>,
    reach: Vec<Reach>,
}

impl Entered {
    /// Each with its number among all of the text's directives.
    fn directives(&self) -> impl Iterator<Item = (usize, &Directive)> {
        let all = self.lexed.directives.iter().enumerate();
        all.filter(|(_, directive)| self.reach[directive.branch].entered)
    }
}

/// A text that names other files.
#[derive(Clone, Copy)]
struct Includer {
    owner: Owner,
    /// Its place in [`Scanner::entered`].
    text: usize,
    depth: usize,
    /// How many names its directives had when they were last looked up.
    names: usize,
}

/// A name to look for, and how.
struct SoughtName<'a> {
    directive: usize,
    name: &'a [u8],
    /// The directory that is tried before any search.
    beside: Option<usize>,
    usage: Use,
    depth: usize,
}

struct Scanner<'a> {
    look: Look,
    texts: &'a mut Texts,
    tree: Tree,
    disk: Disk,
    macros: Macros,
    traits: Traits,
    entered: Vec<Entered>,
    includers: Vec<Includer>,
    search: Search,
    /// See [`Knowledge`] for these three.
    options_hold: bool,
    unseen_headers: bool,
    language: Language,
    /// The working directory and those that options name, in order of index.
    searched: Rc<[usize]>,
    /// The compiler's default directories, less those above. Their indices follow.
    defaults: Rc<[usize]>,
    /// Embedded headers' digests, by the last part of their names.
    embedded: HashMap<Vec<u8>, Digest>,
    /// Nodes by file and directory.
    nodes: HashMap<(usize, usize), usize>,
    followed: HashSet<usize>,
    /// The place in `entered` of each file that is included.
    included: HashMap<usize, usize>,
    spent: Spent,
}

/// What has been used of each limit.
#[derive(Default)]
struct Spent {
    directives: usize,
    places: usize,
    name_bytes: usize,
    conditions: usize,
}

impl<'a> Scanner<'a> {
    fn new(look: Look, texts: &'a mut Texts, unit: Unit) -> Self {
        let options = [unit.options.as_bytes(), unit.compiler.options.as_bytes()];
        let may_be_cpp = options.iter().any(|it| contains(it, b"++"));
        Self {
            look,
            texts,
            tree: Tree::default(),
            disk: Disk::default(),
            macros: Macros::default(),
            traits: Traits::default(),
            entered: Vec::new(),
            includers: Vec::new(),
            search: unit.compiler.search,
            options_hold: unit.compiler.options.as_bytes().is_empty(),
            unseen_headers: false,
            language: if may_be_cpp { Language::MaybeCpp } else { Language::C },
            searched: Rc::default(),
            defaults: Rc::default(),
            embedded: HashMap::new(),
            nodes: HashMap::new(),
            followed: HashSet::new(),
            included: HashMap::new(),
            spent: Spent::default(),
        }
    }

    /// Takes in the `-D` and `-U` of every reading of one string of options.
    fn define(&mut self, readings: &[Flags]) -> Result<()> {
        let mut distinct: Vec<_> = readings.iter().map(|flags| &flags.macros).collect();
        distinct.dedup();
        let mut readings_defining: HashMap<Vec<u8>, usize> = HashMap::new();
        for lines in &distinct {
            let mut defined = HashSet::new();
            for line in lines.iter() {
                self.add_text(Rc::new(lexer::lex(line)?))?;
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

    /// Takes in a text's branches, and gives its place in [`Self::entered`].
    fn add_text(&mut self, lexed: Rc<Lexed>) -> Result<usize> {
        let count = lexed.directives.len() + lexed.definitions.len();
        limits::DIRECTIVES.spend(&mut self.spent.directives, count)?;
        let reach = vec![Reach::default(); lexed.branches.all.len()];
        self.entered.push(Entered { lexed, reach });
        self.enter(self.entered.len() - 1)?;
        Ok(self.entered.len() - 1)
    }

    /// Takes in each branch of a text that has come within reach. Says whether any has.
    ///
    /// Branches only add meanings to macros, and so only make conditions less certain. Once no
    /// text has more to add, the branches left out are those that no compiler can enter.
    fn enter(&mut self, text: usize) -> Result<bool> {
        if self.look != Look::Quick {
            self.macros.file_pending();
        }
        let Entered { lexed, reach: before } = &self.entered[text];
        let mut work = self.spent.conditions;
        let now = match self.look {
            Look::Quick => lexed.branches.enter_all(),
            Look::Close | Look::Closest => {
                limits::CONDITION_WORK.spend(&mut work, before.len() + lexed.definitions.len())?;
                lexed.branches.reach(before, |condition| {
                    limits::CONDITION_WORK.spend(&mut work, condition.len())?;
                    Ok(self.knowledge().truth(condition))
                })?
            }
        };
        self.spent.conditions = work;
        let is_new = |branch: usize| now[branch].entered && !before[branch].entered;
        let mut any_new = false;
        for (_, branch) in lexed.branches.all.iter().enumerate().filter(|it| is_new(it.0)) {
            if let Some(reason) = &branch.bypass {
                return Err(BypassReason::clone(reason));
            }
            self.traits.add(branch.traits);
            any_new = true;
        }
        self.macros.add(lexed.definitions.iter().filter(|it| is_new(it.branch)).cloned());
        self.entered[text].reach = now;
        Ok(any_new)
    }

    fn knowledge(&self) -> Knowledge<'_> {
        Knowledge {
            macros: &self.macros,
            options_hold: self.options_hold,
            unseen_headers: self.unseen_headers,
            is_unknown_driver: self.search.is_unknown && self.look == Look::Close,
            language: (self.look == Look::Closest).then_some(self.language),
        }
    }

    fn entered_directives(&self) -> impl Iterator<Item = &Directive> {
        self.entered.iter().flat_map(Entered::directives).map(|(_, directive)| directive)
    }

    fn add_includer(&mut self, owner: Owner, text: usize, depth: usize) {
        if !self.entered[text].lexed.directives.is_empty() {
            self.includers.push(Includer { owner, text, depth, names: 0 });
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
                    refuse_partial(&path)?;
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
        if self.look == Look::Closest {
            self.prepare_default_directories(working.as_deref());
        }
        let embedded = unit.embedded.iter();
        self.embedded = embedded
            .map(|h| (sys::folded(base_name(&h.name)).into(), Digest::of(&h.text)))
            .collect();

        let mut forced = Vec::new();
        for (directive, flags) in readings.iter().enumerate() {
            for name in &flags.forced {
                let (beside, usage) = (self.tree.working, Use::Include);
                forced.push(self.look_up(&SoughtName {
                    directive,
                    name,
                    beside,
                    usage,
                    depth: 1,
                })?);
            }
        }
        self.tree.roots.push(forced);
        self.tree.roots.resize(SOURCE + 1 + unit.embedded.len(), Vec::new());
        Ok(())
    }

    fn prepare_default_directories(&mut self, working: Option<&Path>) {
        for (written, path) in self.search.directories_from(working) {
            let (directory, inode) = self.disk.directory(&mut self.tree, &path);
            let path = written.as_bytes().to_vec().into();
            self.tree.spellings.push(Spelling { path, directory, inode });
        }
        self.defaults = (self.searched.len()..self.tree.directories.len()).collect();
    }

    /// Puts the default directories after the driver's `-I`, if any header is found in them.
    fn add_default_directories_if_used(&mut self) -> bool {
        let has_a_header = |&directory: &usize| {
            self.tree.lookups().any(|lookup| lookup.node_in(directory).is_some())
        };
        if !self.defaults.iter().any(has_a_header) {
            return false;
        }
        for chain in &mut self.tree.chains[CALLER_CHAINS..] {
            chain.extend(self.defaults.iter());
        }
        true
    }

    fn missing_header(&mut self, unit: Unit) -> Option<String> {
        if self.tree.lookups().all(Lookup::is_found) {
            return None;
        }
        self.macros.file_pending();
        let lexed = |includer: &Includer| (includer.owner, &*self.entered[includer.text].lexed);
        let followed = Followed {
            tree: &self.tree,
            includers: self.includers.iter().map(lexed).collect(),
            embedded: unit.embedded.iter().map(|header| Digest::of(&header.text)).collect(),
            // To be too sure of an include costs only a bypass.
            knowledge: Knowledge {
                options_hold: true,
                unseen_headers: false,
                language: Some(self.language),
                ..self.knowledge()
            },
            search: self.search,
        };
        followed.missing_header().map(lossy)
    }

    /// A header may define a macro that names another, or that opens a branch. So this goes round
    /// until nothing is new.
    fn follow(&mut self) -> Result<()> {
        let mut visited = 0;
        loop {
            let known = self.entered.len();
            let mut index = 0;
            while index < self.includers.len() {
                if index >= visited || self.may_have_new_names(self.includers[index]) {
                    self.visit(index)?;
                }
                index += 1;
            }
            visited = index;
            if self.entered.len() == known && !self.widen()? {
                break;
            }
        }
        let mut made_by_macros = self.entered_directives().filter(|it| it.uses_macros);
        made_by_macros.try_for_each(|directive| self.macros.check(&directive.operand))
    }

    fn may_have_new_names(&self, includer: Includer) -> bool {
        let mut directives = self.entered[includer.text].directives();
        self.look != Look::Quick || directives.any(|(_, directive)| directive.uses_macros)
    }

    /// Judges the conditionals again by all that has been seen. Says whether that opened any.
    fn widen(&mut self) -> Result<bool> {
        if self.look == Look::Quick {
            return Ok(false);
        }
        if self.enter_each()? {
            return Ok(true);
        }
        // Only now can it be told that an include has no other name, which would be found.
        if self.unseen_headers || !self.includes_an_absent_header() {
            return Ok(false);
        }
        self.unseen_headers = true;
        self.enter_each()
    }

    fn enter_each(&mut self) -> Result<bool> {
        (0..self.entered.len()).try_fold(false, |any_new, text| Ok(self.enter(text)? || any_new))
    }

    fn includes_an_absent_header(&self) -> bool {
        let lacks_a_header = |includer: &Includer| {
            let lookups = self.tree.lookups_of(includer.owner);
            let found: HashSet<_> =
                lookups.iter().filter(|it| it.is_found()).map(|it| it.directive).collect();
            let mut directives = self.entered[includer.text].directives();
            directives.any(|(number, it)| it.usage == Use::Include && !found.contains(&number))
        };
        let mut forced = self.tree.roots.get(FORCED).into_iter().flatten();
        forced.any(|lookup| !lookup.is_found()) || self.includers.iter().any(lacks_a_header)
    }

    fn visit(&mut self, index: usize) -> Result<()> {
        let Includer { owner, text, depth, names: known } = self.includers[index];
        let mut wanted = Vec::new();
        for (number, directive) in self.entered[text].directives() {
            limits::PLACES.spend(&mut self.spent.places, 1)?;
            let names = match directive.uses_macros {
                true => self.macros.names(&directive.operand)?,
                false => Rc::new(BTreeSet::from([directive.operand.clone()])),
            };
            wanted.push((number, directive.usage, names));
        }
        self.includers[index].names = wanted.iter().map(|(_, _, names)| names.len()).sum();
        if self.includers[index].names == known {
            return Ok(());
        }
        let directory = match owner {
            Owner::Root(_) => None,
            Owner::Node(node) => Some(self.tree.nodes[node].directory),
        };
        let mut lookups = Vec::new();
        for (directive, usage, names) in wanted {
            for delimited in names.iter() {
                lookups.push(self.look_up(&SoughtName {
                    directive,
                    name: &delimited[1..delimited.len() - 1],
                    beside: directory.filter(|_| delimited[0] == b'"'),
                    usage,
                    depth: depth + 1,
                })?);
            }
        }
        *self.tree.lookups_mut(owner) = lookups;
        Ok(())
    }

    /// Tries every place, even after a find: which of them comes first is up to the driver.
    fn look_up(&mut self, request: &SoughtName) -> Result<Lookup> {
        limits::PLACES.spend(&mut self.spent.places, self.searched.len() + 1)?;
        limits::PATH_BYTES.spend(&mut self.spent.name_bytes, request.name.len())?;
        let mut lookup = Lookup {
            directive: request.directive,
            name: request.name.to_vec().into(),
            embedded: self.embedded.get(&*sys::folded(base_name(request.name))).copied(),
            direct: None,
            searched: Vec::new(),
        };
        let name = headers::path(request.name);
        refuse_partial(name)?;
        if lookup.is_absolute() {
            lookup.direct = self.node(name, request)?;
            return Ok(lookup);
        }
        if let Some(beside) = request.beside {
            lookup.direct = self.node(&self.tree.directory(beside).join(name), request)?;
        }
        self.search_in(&self.searched.clone(), request, &mut lookup)?;
        if self.tree.may_fall_through(&lookup, self.traits.resumes) {
            self.search_in(&self.defaults.clone(), request, &mut lookup)?;
        }
        Ok(lookup)
    }

    fn search_in(
        &mut self,
        directories: &[usize],
        request: &SoughtName,
        lookup: &mut Lookup,
    ) -> Result<()> {
        for &directory in directories {
            let path = self.tree.directory(directory).join(headers::path(request.name));
            lookup.searched.extend(self.node(&path, request)?.map(|node| (directory, node)));
        }
        Ok(())
    }

    /// The node for the file at `path`, if there is one, queued to have its own includes followed.
    fn node(&mut self, path: &Path, request: &SoughtName) -> Result<Option<usize>> {
        let Some(file) = self.disk.file(&mut self.tree, self.texts, path)? else { return Ok(None) };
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
            if !self.included.contains_key(&file) {
                let origin = TextOrigin::File(self.disk.inode(file));
                let lexed = self.texts.lex(origin, self.tree.files[file].text())?;
                let text = self.add_text(lexed)?;
                self.included.insert(file, text);
            }
            self.add_includer(Owner::Node(node), self.included[&file], request.depth);
        }
        Ok(Some(node))
    }

    /// Allows for built-in words that `##` could put together.
    fn check_pasting(&mut self, texts: Vec<&[u8]>) -> Result<()> {
        if !(self.traits.pastes && self.traits.beginnings) {
            return Ok(());
        }
        let headers = self.included.keys().map(|&file| self.tree.files[file].text());
        let spliced: Vec<_> = texts.into_iter().chain(headers).flat_map(lexer::splicings).collect();
        let texts = spliced.iter().map(|spliced| &spliced.text[..]);
        let words = match self.look {
            Look::Quick => pasting::from_any_letters(texts),
            Look::Close | Look::Closest => pasting::from_operands(texts)?,
        };
        for (word, effect) in words {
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

/// A compiler that includes a header of its own by name may find one of the program's instead.
fn refuse_replaced_own_headers(
    search: Search,
    readings: &[Flags],
    working: Option<&Path>,
    texts: &mut Texts,
) -> Result<()> {
    let working = working.unwrap_or(Path::new(""));
    for name in search.preincluded {
        let named = readings.iter().flat_map(|flags| &flags.search).map(|it| headers::path(it));
        let mut directories: Vec<_> = named.map(Path::as_os_str).collect();
        directories.dedup();
        // A driver that has the header as a file finds that before it comes to these.
        if !search.carries(name.as_bytes()) {
            directories.extend(search.directories.iter().map(OsStr::new));
        }
        for directory in directories.into_iter().chain([OsStr::new("")]) {
            let path = working.join(directory).join(name);
            if texts.read(&path)?.is_some() {
                let why = format!("the driver may read {} for a header of its own", path.display());
                return Err(BypassReason::UncertainInclude(why));
            }
        }
    }
    Ok(())
}

/// Judges by the first reading alone: those that keep quotes make every quoted path relative.
fn require_absolute(readings: &[Flags]) -> Result<()> {
    let first = readings.iter().step_by(CALLER_CHAINS);
    let mut paths = first.flat_map(|flags| flags.search.iter().chain(&flags.forced));
    match paths.find(|path| headers::path(path).is_relative()) {
        Some(path) => Err(BypassReason::UncertainInclude(format!(
            "{} is relative, and the working directory is unknown",
            lossy(path)
        ))),
        None => Ok(()),
    }
}

/// On Windows, compilers differ over a path with a drive and no root, or a root and no drive.
fn refuse_partial(path: &Path) -> Result<()> {
    if sys::is_anchored(path) && path.is_relative() {
        let problem = format!("{} is neither relative nor absolute", path.display());
        return Err(BypassReason::UncertainInclude(problem));
    }
    Ok(())
}

fn base_name(name: &[u8]) -> &[u8] {
    let separator = name.iter().rposition(|&byte| std::path::is_separator(byte.into()));
    &name[separator.map_or(0, |at| at + 1)..]
}
