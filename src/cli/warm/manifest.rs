//! The TOML manifest: programs, each with a matrix of `-D` values.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use toml::{Spanned, Value};

use crate::base::error::Result;
use crate::config::TomlFile;
use crate::finish::{Origin, Program};
use crate::recipe::{Launch, Options};

/// The most programs that one manifest may expand to.
const MAX_PROGRAMS: usize = 10_000;

/// The most text that they may come to.
const MAX_EXPANSION: usize = 64 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Manifest {
    #[serde(default)]
    program: Vec<Spanned<ListedProgram>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListedProgram {
    name: Option<String>,
    sources: Vec<Spanned<String>>,
    #[serde(default)]
    options: String,
    #[serde(default)]
    devices: Vec<Spanned<String>>,
    #[serde(default)]
    matrix: BTreeMap<Spanned<String>, Vec<Spanned<Value>>>,
    #[serde(default)]
    launches: Vec<Spanned<ListedLaunch>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ListedLaunch {
    kernel: String,
    global: Vec<Value>,
    local: Option<Vec<Value>>,
    #[serde(default)]
    offset: Vec<usize>,
}

/// One value for each name in a matrix.
type Combination<'a> = Vec<(&'a str, &'a str)>;

/// The programs that `file` lists, with `extra` after their own options.
pub fn parse(file: &TomlFile, extra: &Options) -> Result<Vec<Program>> {
    let (mut programs, mut expansion) = (Vec::new(), 0_usize);
    for listed in file.parse::<Manifest>()?.program {
        let (at, listed) = (listed.span().start, listed.into_inner());
        let axes = axes(file, &listed)?;
        let count =
            axes.iter().fold(1_usize, |count, (_, values)| count.saturating_mul(values.len()));
        expansion = expansion.saturating_add(count.saturating_mul(listed.weight(&axes)));
        if count > MAX_PROGRAMS - programs.len() || expansion > MAX_EXPANSION {
            return Err(file.error(
                at,
                format!("the manifest expands to over {MAX_PROGRAMS} programs or 64 MiB"),
            ));
        }
        let last = listed.sources.last().ok_or_else(|| file.error(at, "`sources` is empty"))?;
        if let Some(absent) =
            listed.sources.iter().find(|it| !file.directory().join(it.get_ref()).is_file())
        {
            return Err(file.error(
                absent.span().start,
                format!("{absent} is not a file; paths start from the manifest"),
            ));
        }
        let name = listed.name.clone().filter(|it| !it.is_empty()).unwrap_or_else(|| {
            Path::new(last.get_ref()).file_name().unwrap_or_default().to_string_lossy().into_owned()
        });
        let selector = |text: &Spanned<String>| {
            text.get_ref().parse().map_err(|why| file.error(text.span().start, why))
        };
        let devices = listed.devices.iter().map(selector).collect::<Result<Vec<_>>>()?;
        for index in 0..count {
            let choice = choice(&axes, index);
            let launch = |it: &Spanned<ListedLaunch>| {
                it.get_ref().launch(&choice).map_err(|why| file.error(it.span().start, why))
            };
            let origin = Origin::Files {
                paths: listed.sources.iter().map(|path| path.get_ref().into()).collect(),
                directory: Some(Path::new(".").join(file.directory()).into()),
                options: options(&listed.options, &choice, extra),
                launches: listed.launches.iter().map(launch).collect::<Result<_>>()?,
            };
            let name = choice
                .iter()
                .fold(name.clone(), |name, (key, value)| format!("{name} {key}={value}"));
            programs.push(Program { name, origin, devices: devices.clone() });
        }
    }
    Ok(programs)
}

impl ListedProgram {
    /// About how many bytes each of its programs takes.
    fn weight(&self, axes: &[(&str, Vec<&str>)]) -> usize {
        let texts = self.sources.iter().chain(&self.devices).map(|it| it.get_ref().len());
        let launches = self.launches.iter().map(|it| it.get_ref().kernel.len());
        let matrix = axes
            .iter()
            .map(|(name, values)| name.len() + values.iter().map(|it| it.len()).max().unwrap_or(0));
        let own = self.options.len() + self.name.as_ref().map_or(0, String::len);
        own + texts.chain(launches).chain(matrix).map(|length| length + 64).sum::<usize>()
    }
}

/// The matrix in the order written, since options keep their order.
fn axes<'a>(file: &'a TomlFile, listed: &'a ListedProgram) -> Result<Vec<(&'a str, Vec<&'a str>)>> {
    let text = |value: &'a Spanned<Value>| match value.get_ref() {
        Value::String(text) if text.contains(char::is_whitespace) && text.contains('"') => {
            Err(file.error(
                value.span().start,
                "a value can't have both spaces and quotes; drivers split it",
            ))
        }
        Value::String(text) => Ok(text.as_str()),
        // As written: to the compiler, 1.0 is not 1.
        Value::Integer(_) | Value::Float(_) | Value::Boolean(_) => Ok(file.text(value.span())),
        _ => Err(file.error(value.span().start, "expected text or a number")),
    };
    let mut matrix: Vec<_> = listed.matrix.iter().collect();
    matrix.sort_by_key(|(name, _)| name.span().start);
    let axis = |(name, values): (&'a Spanned<String>, &'a Vec<_>)| {
        let is_word = name.get_ref().chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_word || name.get_ref().is_empty() || values.is_empty() {
            return Err(
                file.error(name.span().start, "expected a macro's name, with one value or more")
            );
        }
        Ok((name.get_ref().as_str(), values.iter().map(text).collect::<Result<_>>()?))
    };
    matrix.into_iter().map(axis).collect()
}

/// The last axis changes fastest.
fn choice<'a>(axes: &[(&'a str, Vec<&'a str>)], mut index: usize) -> Combination<'a> {
    let mut choice = Combination::new();
    for (name, values) in axes.iter().rev() {
        choice.push((name, values[index % values.len()]));
        index /= values.len();
    }
    choice.reverse();
    choice
}

fn options(own: &str, choice: &Combination, extra: &Options) -> Options {
    let mut text = own.to_owned();
    for (name, value) in choice {
        let quote = if value.contains(char::is_whitespace) { "\"" } else { "" };
        text += &format!(" -D {name}={quote}{value}{quote}");
    }
    Options::new([text.as_bytes(), b" ", extra.as_bytes()].concat().trim_ascii())
}

impl ListedLaunch {
    fn launch(&self, choice: &Combination) -> Result<Launch, &'static str> {
        let size = |value: &Value| match value {
            Value::Integer(size) => usize::try_from(*size).ok(),
            Value::String(name) => choice.iter().find(|it| it.0 == name)?.1.parse().ok(),
            _ => None,
        };
        let sizes = |values: &Vec<Value>| {
            let sizes: Option<Vec<_>> =
                values.iter().map(|it| size(it).filter(|it| *it > 0)).collect();
            sizes.ok_or("a size is a positive number, or the name of one in the matrix")
        };
        let (global, local) = (sizes(&self.global)?, self.local.as_ref().map(sizes).transpose()?);
        if !(1..=3).contains(&global.len())
            || local.as_ref().is_some_and(|it| it.len() != global.len())
        {
            return Err("`global` has one to three sizes, and `local` as many");
        }
        Ok(Launch::new(&self.kernel, &global, local.as_deref()).with_offset(&self.offset))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(body: &str) -> Result<Vec<Program>> {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/m.toml");
        let text = format!("[[program]]\nsources = ['lib.rs']\n{body}");
        parse(&TomlFile::new(&path, text.as_bytes())?, &Options::new("-w"))
    }

    #[test]
    fn the_matrix_expands_in_the_order_and_spelling_written() {
        let programs = parsed(
            "options = '-I .'\nmatrix = { Z = [8, 16], A = [1.0, 'unsigned int'] }\n\
             launches = [{ kernel = 'k', global = [64], local = ['Z'] }]",
        );
        let programs = programs.unwrap();
        let names: Vec<_> = programs.iter().map(|it| it.name.as_str()).collect();
        assert_eq!(
            names[..3],
            ["lib.rs Z=8 A=1.0", "lib.rs Z=8 A=unsigned int", "lib.rs Z=16 A=1.0"]
        );
        let Origin::Files { options, launches, .. } = &programs[3].origin else { panic!() };
        assert_eq!(*options, Options::new("-I . -D Z=16 -D A=\"unsigned int\" -w"));
        assert_eq!(*launches, [Launch::new("k", &[64], Some(&[16]))]);
    }

    #[test]
    fn each_mistake_is_named_with_its_line() {
        let huge = ('A'..='Z')
            .map(|name| format!("{name} = [1, 2, 3, 4, 5, 6, 7, 8]\n"))
            .collect::<String>();
        for (body, expected) in [
            ("\noption = ''", "line 4: unknown field `option`"),
            ("devices = ['type=fast']", "line 3: device selector"),
            ("matrix = { N = [] }", "line 3: expected a macro's name"),
            ("matrix = { 'N -w' = [1] }", "line 3: expected a macro's name"),
            ("launches = [{ kernel = 'k', global = ['N'] }]", "line 3: a size is"),
            ("[[program]]\nsources = ['absent.cl']", "line 4: absent.cl is not a file"),
            (&format!("[program.matrix]\n{huge}"), "line 1: the manifest expands to over 10000"),
        ] {
            let error = parsed(body).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
