//! The first lines that differ between two versions of a program's source and headers.

use std::collections::HashSet;
use std::fmt;
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;
use similar::{Algorithm, DiffTag};

use crate::base::text::one_line;
use crate::recipe::includes::Headers;
use crate::recipe::{Code, Recipe, Step};

const MAX_FILES: usize = 5;
const MAX_LINES: usize = 3;
/// The most that is shown of a line, in bytes. A generated source may be one long line.
const WIDTH: usize = 100;
/// After this long, a comparison settles for a larger difference than there is.
const PATIENCE: Duration = Duration::from_millis(200);

/// The first place where a source or a header differs from the one that is cached.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ChangedLines {
    /// The header's path, or the program's name.
    pub file: String,
    /// Where the difference starts, counting from 1.
    pub line: usize,
    /// Up to three lines that were there. Long ones are cut.
    pub old: Vec<String>,
    /// Up to three lines that are there now.
    pub new: Vec<String>,
}

impl fmt::Display for ChangedLines {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, line {}:", one_line(&self.file), self.line)?;
        for (sign, lines) in [('-', &self.old), ('+', &self.new)] {
            for line in lines {
                write!(f, "\n{sign} {}", one_line(&line.replace('\t', "    ")))?;
            }
        }
        Ok(())
    }
}

/// What a program is compiled from, each text with a name for people.
#[derive(Default)]
pub struct Texts {
    /// One source, or one for each object of a link.
    pub sources: Vec<(String, Vec<u8>)>,
    /// The headers, by path.
    pub headers: Vec<(String, Vec<u8>)>,
}

impl Texts {
    /// Those that `recipe` holds.
    pub fn of(recipe: &Recipe) -> Self {
        let mut texts = Self::default();
        texts.add(recipe);
        texts
    }

    fn add(&mut self, recipe: &Recipe) {
        match &recipe.code {
            Code::Source(text) => self.sources.push((recipe.name.clone(), text.clone())),
            Code::Il { .. } => {}
            Code::Link(objects) => objects.iter().for_each(|object| self.add(object)),
        }
        if let Step::Compile(embedded) = &recipe.step {
            for header in embedded {
                let name = String::from_utf8_lossy(&header.name).into_owned();
                self.headers.push((name, header.text.clone()));
            }
        }
        for (path, text) in recipe.headers().into_iter().flat_map(Headers::files) {
            self.headers.push((path, text.to_vec()));
        }
    }

    /// Where these first differ from `old`, for the first few files that do.
    pub fn changes_since(&self, old: &Self) -> Vec<ChangedLines> {
        let sources = self.sources.iter().zip(&old.sources);
        let gone = old.headers_not_in(self);
        // The tree may have moved, so a header is known by the end of its path.
        let headers = self.headers_not_in(old).into_iter().filter_map(|new| {
            let namesakes = gone.iter().filter(|old| shared_end(&old.0, &new.0) > 0);
            Some((new, *namesakes.max_by_key(|old| shared_end(&old.0, &new.0))?))
        });
        let pairs = sources.chain(headers);
        let changes = pairs.filter_map(|((file, new), (_, old))| first_change(file, old, new));
        changes.take(MAX_FILES).collect()
    }

    fn headers_not_in(&self, other: &Self) -> Vec<&(String, Vec<u8>)> {
        let mut seen: HashSet<_> = other.headers.iter().map(|(_, text)| text).collect();
        self.headers.iter().filter(|(_, text)| seen.insert(text)).collect()
    }

    /// Whether `word` stands in any of them, be it in a comment or a longer word.
    pub fn mention(&self, word: &str) -> bool {
        let mut all = self.sources.iter().chain(&self.headers);
        all.any(|(_, text)| memchr::memmem::find(text, word.as_bytes()).is_some())
    }
}

/// How many parts at the end of two paths are the same.
fn shared_end(one: &str, other: &str) -> usize {
    let backwards = |path| Path::new(path).components().rev();
    backwards(one).zip(backwards(other)).take_while(|(one, other)| one == other).count()
}

fn first_change(file: &str, old: &[u8], new: &[u8]) -> Option<ChangedLines> {
    let old: Vec<_> = old.split(|&byte| byte == b'\n').collect();
    let new: Vec<_> = new.split(|&byte| byte == b'\n').collect();
    let deadline = Some(Instant::now() + PATIENCE);
    let steps = similar::capture_diff_slices_deadline(Algorithm::Myers, &old, &new, deadline);
    let step = steps.into_iter().find(|step| step.tag() != DiffTag::Equal)?;
    let old = &old[step.old_range()];
    let new = &new[step.new_range()];

    let column = match (old.first(), new.first()) {
        (Some(old), Some(new)) => old.iter().zip(*new).take_while(|(a, b)| a == b).count(),
        _ => 0,
    };
    // The CR of a line's ending is shown only where it is the difference.
    let all_have_cr = old.iter().chain(new).all(|line| line.ends_with(b"\r"));
    let show = |lines: &[&[u8]]| {
        let excerpt = |(index, line): (usize, &&[u8])| {
            let line = &line[..line.len() - usize::from(all_have_cr)];
            around(line, if index == 0 { column } else { 0 })
        };
        lines.iter().take(MAX_LINES).enumerate().map(excerpt).collect()
    };
    let line = step.new_range().start + 1;
    Some(ChangedLines { file: file.to_owned(), line, old: show(old), new: show(new) })
}

/// As much of `line` as is shown, with `column` in it.
fn around(line: &[u8], column: usize) -> String {
    let start = if column < WIDTH * 3 / 4 { 0 } else { (column - WIDTH / 4).min(line.len()) };
    let end = line.len().min(start + WIDTH);
    let before = if start > 0 { "…" } else { "" };
    let after = if end < line.len() { "…" } else { "" };
    format!("{before}{}{after}", String::from_utf8_lossy(&line[start..end]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(old: &str, new: &str) -> String {
        first_change("f", old.as_bytes(), new.as_bytes()).unwrap().to_string()
    }

    #[test]
    fn only_the_first_place_that_differs_is_shown() {
        assert_eq!(shown("a\nb\nc\nd", "a\nB\nc\nD"), "f, line 2:\n- b\n+ B");
        assert_eq!(shown("a\nc", "a\nb\nc"), "f, line 2:\n+ b");
        assert_eq!(shown("a\n1\n2\n3\n4", "a"), "f, line 2:\n- 1\n- 2\n- 3");
        assert_eq!(first_change("f", b"a\n", b"a\n"), None);
    }

    #[test]
    fn line_endings_show_only_where_they_are_the_difference() {
        assert_eq!(shown("a\r\nb\r\n", "a\r\nc\r\n"), "f, line 2:\n- b\n+ c");
        assert_eq!(shown("a\n", "a\r\n"), "f, line 1:\n- a\n+ a\\r");
    }

    #[test]
    fn a_long_line_is_cut_around_the_difference() {
        let line = |middle| format!("{0}{middle}{0}", "x".repeat(5000));
        let text = shown(&line("old"), &line("new"));
        assert!(text.contains("xoldx") && text.contains("xnewx") && text.len() < 300, "{text}");
    }

    #[test]
    fn a_header_is_compared_with_its_namesake_in_a_tree_that_has_moved() {
        let texts = |headers: [(&str, &str); 2]| Texts {
            sources: Vec::new(),
            headers: headers.map(|(path, text)| (path.into(), text.into())).into(),
        };
        let old = texts([("/1/a/h.h", "a1"), ("/1/b/h.h", "b1")]);
        let changes = texts([("/2/a/h.h", "a2"), ("/2/b/h.h", "b2")]).changes_since(&old);
        let shown: Vec<_> = changes.iter().map(ChangedLines::to_string).collect();
        assert_eq!(shown, ["/2/a/h.h, line 1:\n- a1\n+ a2", "/2/b/h.h, line 1:\n- b1\n+ b2"]);
    }
}
