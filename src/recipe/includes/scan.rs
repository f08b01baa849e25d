//! Follows includes from a program's texts until no new header turns up.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::rc::Rc;

use indexmap::IndexMap;

use super::disk::Disk;
use super::expand::Expansions;
use super::finder::Finder;
use super::flags::Flags;
use super::lexer::Use;
use super::reach::Reach;
use super::tree::{CALLER_CHAINS, FORCED, Lookup, Owner, SOURCE, Tree};
use super::words::Effect;
use super::{Unit, lexer, limits, location, pasting};
use crate::base::outcome::BypassReason;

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
    disk: &mut Disk,
) -> Result<Scanned, BypassReason> {
    let readings = Flags::of(unit, working)?;
    unit.compiler.search.refuse_replaced_own_headers(&readings, working)?;
    let mut scanner = Scanner {
        unit,
        look,
        disk,
        finder: Finder::default(),
        reach: Reach::new(unit, look),
        includers: IndexMap::new(),
        included: HashMap::new(),
        expansion_work: 0,
        directives_visited: 0,
    };
    scanner.start(&readings, working)?;
    scanner.follow()?;
    scanner.check_macro_names()?;
    scanner.check_pasting(&readings)?;
    let uses_default_directories = scanner.finder.add_defaults_if_used();
    let missing = scanner.missing_header();

    let traits = scanner.reach.traits;
    let mut tree = scanner.finder.tree;
    tree.once = traits.once && !tree.nodes.is_empty();
    tree.resumes = traits.resumes;
    location::record(&mut tree, unit.options, &readings, working, traits.paths, look);
    let has_unlisted_dependencies = traits.unlisted;
    Ok(Scanned { tree, uses_default_directories, has_unlisted_dependencies, missing })
}

/// A text whose includes are followed.
#[derive(Clone, Copy)]
pub struct Includer {
    /// Its place in [`Reach::texts`].
    pub text: usize,
    depth: usize,
}

pub struct Scanner<'a> {
    pub unit: Unit<'a>,
    look: Look,
    disk: &'a mut Disk,
    pub finder: Finder,
    pub reach: Reach,
    pub includers: IndexMap<Owner, Includer>,
    /// The place in [`Reach::texts`] of each file that is included.
    included: HashMap<usize, usize>,
    expansion_work: usize,
    directives_visited: usize,
}

impl Scanner<'_> {
    /// Takes in the options and the texts that are not on disk, and looks up each `-include`.
    fn start(&mut self, readings: &[Flags], working: Option<&Path>) -> Result<(), BypassReason> {
        let unit = self.unit;
        limits::HEADERS.check(unit.embedded.len())?;
        limits::SOURCE_BYTES.check(unit.texts().map(<[u8]>::len).sum())?;
        for readings in readings.chunks(CALLER_CHAINS) {
            self.reach.define(readings)?;
        }
        let mut names_a_file = readings.iter().any(|flags| !flags.forced.is_empty());
        for (index, text) in unit.texts().enumerate() {
            let lexed = lexer::lex(text)?;
            names_a_file |= !lexed.directives.is_empty();
            let text = self.reach.add(Rc::new(lexed))?;
            self.includers.insert(Owner::Root(SOURCE + index), Includer { text, depth: 0 });
        }
        if !names_a_file {
            return Ok(());
        }

        let Some(working) = working.and_then(|working| std::path::absolute(working).ok()) else {
            return Err(BypassReason::UncertainInclude("the working directory is unknown".into()));
        };
        let defaults = match self.look {
            Look::Closest => unit.compiler.search.directories,
            Look::Quick | Look::Close => &[],
        };
        self.finder.prepare(&working, readings, defaults, unit.embedded)?;
        self.finder.tree.roots = vec![Vec::new(); SOURCE + 1 + unit.embedded.len()];
        for (reading, flags) in readings.iter().enumerate() {
            for name in &flags.forced {
                let lookup =
                    self.look_up(reading, name, self.finder.tree.working, Use::Include, 1)?;
                self.finder.tree.roots[FORCED].push(lookup);
            }
        }
        Ok(())
    }

    /// A header may define a macro that names another, or that opens a branch. So this goes round
    /// until nothing is new.
    fn follow(&mut self) -> Result<(), BypassReason> {
        loop {
            let known = self.reach.texts.len();
            let mut index = 0;
            while let Some((&owner, &includer)) = self.includers.get_index(index) {
                self.visit(owner, includer)?;
                index += 1;
            }
            if self.reach.texts.len() > known || self.reach.widen()? {
                continue;
            }
            // Only now can it be told that an include has no other name, which would be found.
            if self.reach.knowledge.unseen_headers || !self.includes_an_absent_header() {
                return Ok(());
            }
            self.reach.knowledge.unseen_headers = true;
            if !self.reach.widen()? {
                return Ok(());
            }
        }
    }

    fn includes_an_absent_header(&self) -> bool {
        let tree = &self.finder.tree;
        let lacks_a_header = |(&owner, includer): (&Owner, &Includer)| {
            let found = tree.lookups_of(owner).iter().filter(|it| it.is_found());
            let found: HashSet<_> = found.map(|it| it.directive).collect();
            let mut directives = self.reach.texts[includer.text].directives();
            directives.any(|(number, it)| it.usage == Use::Include && !found.contains(&number))
        };
        let forced = tree.lookups_of(Owner::Root(FORCED));
        !forced.iter().all(Lookup::is_found) || self.includers.iter().any(lacks_a_header)
    }

    /// Looks up the names of one text's directives, unless none is new.
    fn visit(&mut self, owner: Owner, includer: Includer) -> Result<(), BypassReason> {
        let macros = &self.reach.knowledge.macros;
        let mut wanted = Vec::new();
        for (number, directive) in self.reach.texts[includer.text].directives() {
            limits::PLACES.spend(&mut self.directives_visited, 1)?;
            let names = match directive.uses_macros {
                true => Expansions::of(&directive.operand, macros, &mut self.expansion_work)?.names,
                false => BTreeSet::from([directive.operand.clone()]),
            };
            wanted.extend(names.into_iter().map(|name| (number, directive.usage, name)));
        }
        if wanted.len() == self.finder.tree.lookups_of(owner).len() {
            return Ok(());
        }
        let directory = match owner {
            Owner::Root(_) => None,
            Owner::Node(node) => Some(self.finder.tree.nodes[node].directory),
        };
        let mut lookups = Vec::new();
        for (number, usage, delimited) in wanted {
            let name = &delimited[1..delimited.len() - 1];
            let beside = if delimited[0] == b'"' { directory } else { None };
            lookups.push(self.look_up(number, name, beside, usage, includer.depth + 1)?);
        }
        *self.finder.tree.lookups_mut(owner) = lookups;
        Ok(())
    }

    fn look_up(
        &mut self,
        directive: usize,
        name: &[u8],
        beside: Option<usize>,
        usage: Use,
        depth: usize,
    ) -> Result<Lookup, BypassReason> {
        let mut lookup = self.finder.look_up(self.disk, directive, name, beside)?;
        // What has been found is read first, since it may resume the search.
        self.include(&lookup, usage, depth)?;
        if self.finder.tree.may_fall_through(&lookup, self.reach.traits.resumes) {
            self.finder.search_defaults(self.disk, &mut lookup)?;
            self.include(&lookup, usage, depth)?;
        }
        Ok(lookup)
    }

    /// Takes in each new header that `lookup` leads to, and queues it to be visited.
    fn include(&mut self, lookup: &Lookup, usage: Use, depth: usize) -> Result<(), BypassReason> {
        for node in lookup.nodes() {
            if usage != Use::Include || self.includers.contains_key(&Owner::Node(node)) {
                continue;
            }
            limits::DEPTH.check(depth)?;
            let file = self.finder.tree.nodes[node].file;
            let text = match self.included.get(&file) {
                Some(&text) => text,
                None => self.reach.add(self.finder.snapshot(file).lexed()?)?,
            };
            self.included.insert(file, text);
            self.includers.insert(Owner::Node(node), Includer { text, depth });
        }
        Ok(())
    }

    /// Fails unless every name that macros can give to a header has been looked up.
    fn check_macro_names(&mut self) -> Result<(), BypassReason> {
        let macros = &self.reach.knowledge.macros;
        for (_, directive) in self.reach.texts.iter().flat_map(|text| text.directives()) {
            if directive.uses_macros {
                let operand = &directive.operand;
                Expansions::of(operand, macros, &mut self.expansion_work)?.check(operand)?;
                self.finder.tree.driver_options = Some(self.unit.compiler.options.clone());
            }
        }
        Ok(())
    }

    /// Allows for built-in words that `##` could put together.
    fn check_pasting(&mut self, readings: &[Flags]) -> Result<(), BypassReason> {
        let traits = &mut self.reach.traits;
        if !(traits.pastes && traits.beginnings) {
            return Ok(());
        }
        let definitions = readings.iter().flat_map(|flags| &flags.macros).map(Vec::as_slice);
        let headers = self.included.keys().map(|&file| self.finder.tree.files[file].text());
        let texts = self.unit.texts().chain(definitions).chain(headers);
        let spliced: Vec<_> = texts.flat_map(lexer::splicings).collect();
        let texts: Vec<_> = spliced.iter().map(|spliced| &spliced.text[..]).collect();
        let words = match self.look {
            Look::Quick => pasting::from_any_letters(&texts),
            Look::Close | Look::Closest => pasting::from_operands(&texts)?,
        };
        for (word, effect) in words {
            match effect {
                Effect::Time => return Err(BypassReason::TimeMacro(word.into())),
                Effect::Path => traits.paths = true,
                Effect::Pragma => traits.once = true,
                Effect::Test => {
                    return Err(BypassReason::UncertainInclude(format!("## may make {word}")));
                }
            }
        }
        Ok(())
    }
}
