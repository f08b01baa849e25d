//! Holds the order of the modules that CONTRIBUTING.md gives.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use crate::common::{files_below, repository};

/// From the ground up. A module may import only from the rows before its own.
const ORDER: [&[&str]; 11] = [
    &["base"],
    &["sys"],
    &["config"],
    &["recipe"],
    &["object"],
    &["store", "opencl"],
    &["drivers"],
    &["cache"],
    &["finish"],
    &["api"],
    &["layer", "cli"],
];

fn height(module: &str) -> Option<usize> {
    ORDER.iter().position(|row| row.contains(&module))
}

/// The first name of each path that starts with `crate::`. `crate::{a::b, c}` gives `a` and `c`.
fn imports(code: &str) -> Vec<String> {
    let is_code = |line: &&str| !line.trim_start().starts_with("//");
    let code: String = code.lines().filter(is_code).collect();
    let first_name = |path: &str| {
        path.trim().chars().take_while(|it| it.is_alphanumeric() || *it == '_').collect()
    };
    let mut found = Vec::new();
    for path in code.split("crate::").skip(1) {
        match path.strip_prefix('{') {
            Some(group) => {
                found.extend(group.split('}').next().unwrap().split(',').map(first_name))
            }
            None => found.push(first_name(path)),
        }
    }
    found
}

#[test]
fn imports_point_down() {
    let mut checked = 0;
    for module in ORDER.into_iter().flatten() {
        for file in files_below(&repository().join("src").join(module)) {
            for import in imports(&fs::read_to_string(&file).unwrap()) {
                let is_below = height(&import).is_some_and(|it| Some(it) < height(module));
                let is_allowed = is_below || import == *module || import.is_empty();
                assert!(is_allowed, "{} imports crate::{import}", file.display());
                checked += 1;
            }
        }
    }
    assert!(checked > 100, "only {checked} imports were found");
}

#[test]
fn every_module_has_its_place_and_is_private() {
    let root = fs::read_to_string(repository().join("src/lib.rs")).unwrap();
    let public: Vec<_> = root.lines().filter(|line| line.starts_with("pub mod ")).collect();
    assert_eq!(public, ["pub mod testing;"]);
    for line in root.lines() {
        if let Some(module) = line.strip_prefix("mod ") {
            assert!(height(module.trim_end_matches(';')).is_some(), "{line} is not in the order");
        }
    }
}

#[test]
fn no_module_reaches_a_sibling_through_the_crate_root() {
    let source = repository().join("src");
    for file in files_below(&source) {
        let below_root: &Path = file.strip_prefix(&source).unwrap();
        let depth = below_root.components().count() - usize::from(file.ends_with("mod.rs"));
        let to_root = format!("use {}", "super::".repeat(depth));
        let code = fs::read_to_string(&file).unwrap();
        assert!(!code.lines().any(|it| it.starts_with(&to_root)), "{}", file.display());
    }
}

/// What shows that code knows the operating system, or does what Windows does otherwise.
const OF_THE_SYSTEM: [&str; 16] = [
    "cfg(unix",
    "cfg(windows",
    "cfg!(unix",
    "cfg!(windows",
    "target_os",
    "std::os::",
    "libc::",
    "rustix::",
    "windows_sys",
    "\"/proc",
    "\"/etc",
    "LD_PRELOAD",
    "libOpenCL",
    "file.try_lock",
    "file.lock()",
    "file.unlock()",
];

/// Those of [`OF_THE_SYSTEM`] in a file, outside its comments and its tests.
fn knowledge_of_the_system(file: &Path) -> Vec<&'static str> {
    let text = fs::read_to_string(file).unwrap();
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    let code: String = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
    OF_THE_SYSTEM.into_iter().filter(|sign| code.contains(sign)).collect()
}

#[test]
fn only_sys_knows_the_operating_system() {
    let source = repository().join("src");
    let (inside, outside): (Vec<_>, Vec<_>) =
        files_below(&source).into_iter().partition(|file| file.starts_with(source.join("sys")));
    for file in outside {
        let signs = knowledge_of_the_system(&file);
        assert!(signs.is_empty(), "{} has {signs:?}", file.display());
    }
    let in_sys: Vec<_> = inside.iter().flat_map(|file| knowledge_of_the_system(file)).collect();
    assert!(in_sys.contains(&"libc::") && in_sys.contains(&"windows_sys"));
}

#[test]
fn a_types_name_has_one_meaning() {
    let mut declared = BTreeMap::new();
    for file in files_below(&repository().join("src")) {
        // These stand in for another file's types, on another system or without a feature.
        if file.ends_with("no_remote.rs") || file.iter().any(|name| name == "windows") {
            continue;
        }
        for line in fs::read_to_string(&file).unwrap().lines() {
            let mut words = line
                .split([' ', '<', '(', ':', ';'])
                .skip_while(|it| it.starts_with("pub") || it.ends_with(')'));
            if let (Some("struct" | "enum" | "trait" | "type"), Some(name)) =
                (words.next(), words.next())
                // Each command has its own arguments.
                && name != "Args"
                && let Some(other) = declared.insert(name.to_owned(), file.clone())
            {
                panic!("{name} is declared in {} and in {}", other.display(), file.display());
            }
        }
    }
    assert!(declared.len() > 200, "only {} types were found", declared.len());
}
