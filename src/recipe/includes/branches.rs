//! The branches of one text's conditionals, and which of them a compiler may enter.

use std::ops::Range;

use super::tokens::line_tokens;
use crate::base::outcome::BypassReason;

/// What texts do that bears on the whole program.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traits {
    /// A file's path can reach the binary.
    pub paths: bool,
    /// One file included twice differs from two copies of it, as with `#pragma once`.
    pub once: bool,
    /// A search resumes where another ended, as with `#include_next`.
    pub resumes: bool,
    /// Some macro pastes tokens.
    pub pastes: bool,
    /// Some identifier is the beginning of a built-in word.
    pub beginnings: bool,
    /// A list of dependencies may leave a file out: one that is tested for, or a system header.
    pub unlisted: bool,
}

impl Traits {
    pub fn add(&mut self, other: Self) {
        self.paths |= other.paths;
        self.once |= other.once;
        self.resumes |= other.resumes;
        self.pastes |= other.pastes;
        self.beginnings |= other.beginnings;
        self.unlisted |= other.unlisted;
    }
}

/// The lines from one `#if`, `#elif` or `#else` to the next, less the branches nested in them.
#[derive(Default)]
pub struct Branch {
    pub traits: Traits,
    /// Why a program that enters this branch can't be cached.
    pub bypass: Option<Box<BypassReason>>,
    /// The branch that holds this one. A text's outermost lines have none, and no condition.
    parent: Option<usize>,
    /// The branch before it in the same conditional.
    previous: Option<usize>,
    /// Where its condition lies in [`Branches::conditions`].
    condition: Range<usize>,
}

/// How far a compiler may get at one branch.
#[derive(Clone, Copy, Default)]
pub struct Reach {
    pub entered: bool,
    /// Its condition may be false, and those before it too.
    passed_over: bool,
}

impl Reach {
    const ANYWHERE: Self = Self { entered: true, passed_over: true };
}

/// Every branch comes after its parent and its predecessor.
#[derive(Default)]
pub struct Branches {
    pub all: Vec<Branch>,
    conditions: Vec<u8>,
    /// The branch that the lexer is in.
    current: usize,
    /// The branch that the `#elif` or `#else` being lexed has ended.
    ended: Option<usize>,
    /// A compiler may see other conditionals than these, so none of them rules anything out.
    doubtful: bool,
}

impl Branches {
    pub fn start_text(&mut self) {
        self.current = self.all.len();
        self.all.push(Branch::default());
    }

    pub fn end_text(&mut self) {
        self.doubtful |= self.all[self.current].parent.is_some();
    }

    pub fn doubt(&mut self) {
        self.doubtful = true;
    }

    pub fn current_index(&self) -> usize {
        self.current
    }

    pub fn current(&mut self) -> &mut Branch {
        &mut self.all[self.current]
    }

    /// Takes note of a conditional directive's name. The rest of its line belongs to the branch
    /// around the conditional.
    pub fn start_directive(&mut self, name: &[u8]) {
        self.ended = None;
        if name.starts_with(b"if") {
            return;
        }
        match self.all[self.current].parent {
            Some(parent) => self.ended = Some(std::mem::replace(&mut self.current, parent)),
            None => self.doubtful = true,
        }
    }

    /// Opens the branch, if any, that a conditional directive leads into.
    pub fn end_directive(&mut self, name: &[u8], operand: &[u8]) {
        // Compilers ignore whatever follows the name, where a condition would not.
        let is_one_name = || line_tokens(operand, 0).count() == 1;
        let condition: [&[u8]; 2] = match name {
            b"if" | b"elif" => [operand, b""],
            b"ifdef" if is_one_name() => [b"defined ", operand],
            b"ifndef" if is_one_name() => [b"!defined ", operand],
            b"else" => [b"1", b""],
            b"endif" => return,
            // An empty condition is never certain. Nor is `#elifdef`, which older compilers skip.
            _ => [b"", b""],
        };
        let start = self.conditions.len();
        condition.iter().for_each(|part| self.conditions.extend_from_slice(part));
        self.all.push(Branch {
            parent: Some(self.current),
            previous: self.ended,
            condition: start..self.conditions.len(),
            ..Branch::default()
        });
        self.current = self.all.len() - 1;
    }

    pub fn enter_all(&self) -> Vec<Reach> {
        vec![Reach::ANYWHERE; self.all.len()]
    }

    /// Widens `known` to all that a compiler may reach, given what is certain of each condition.
    pub fn reach(
        &self,
        known: &[Reach],
        mut truth: impl FnMut(&[u8]) -> Result<Option<bool>, BypassReason>,
    ) -> Result<Vec<Reach>, BypassReason> {
        if self.doubtful {
            return Ok(self.enter_all());
        }
        let mut reach = known.to_vec();
        for (index, branch) in self.all.iter().enumerate() {
            let Some(parent) = branch.parent else {
                reach[index] = Reach::ANYWHERE;
                continue;
            };
            let is_tested = match branch.previous {
                Some(previous) => reach[previous].passed_over,
                None => reach[parent].entered,
            };
            let here = &mut reach[index];
            if is_tested && !(here.entered && here.passed_over) {
                let truth = truth(&self.conditions[branch.condition.clone()])?;
                here.entered |= truth != Some(false);
                here.passed_over |= truth != Some(true);
            }
        }
        Ok(reach)
    }

    /// Which branches every compiler enters, given what is certain of each one's condition.
    pub fn surely_entered(&self, truth: impl Fn(usize, &[u8]) -> Option<bool>) -> Vec<bool> {
        let mut entered = vec![false; self.all.len()];
        let mut passed_over = entered.clone();
        // The outermost lines of the first reading. Not every compiler has the later readings.
        entered[0] = true;
        for (index, branch) in self.all.iter().enumerate() {
            let is_tested = match (branch.previous, branch.parent) {
                (Some(previous), _) => passed_over[previous],
                (None, Some(parent)) => entered[parent],
                (None, None) => false,
            };
            if is_tested {
                let truth = truth(index, &self.conditions[branch.condition.clone()]);
                entered[index] = truth == Some(true);
                passed_over[index] = truth == Some(false);
            }
        }
        entered
    }
}

pub fn is_conditional(directive: &[u8]) -> bool {
    matches!(
        directive,
        b"if" | b"ifdef" | b"ifndef" | b"elif" | b"elifdef" | b"elifndef" | b"else" | b"endif"
    )
}
