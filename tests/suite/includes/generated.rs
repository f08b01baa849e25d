//! Seeded header trees, checked against a real preprocessor in each order of search.
//!
//! `CLSTASH_TEST_SEEDS` sets how many trees each test makes.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use fastrand::Rng;
use tempfile::TempDir;

use super::support::{ORDERS, Program, decode, encode, found, is_clang, preprocess_staged};

const DIRECTORIES: [&str; 5] = ["work", "i", "j", "i/sub", "j/sub"];
const HEADERS: usize = 4;
const MACROS: &str = "-DQUOTE(x)=#x -DSTR(x)=QUOTE(x) -DCAT(a,b)=a##b";

#[derive(Clone, Debug)]
struct Plan {
    source: String,
    search: Vec<&'static str>,
    files: BTreeMap<String, String>,
}

impl Plan {
    /// A header includes only those with higher numbers, and each directory's version of it is one
    /// of two texts, so that identical and differing copies are both common.
    fn new(rng: &mut Rng, absolute: bool) -> Self {
        let mut files = BTreeMap::new();
        for number in 0..HEADERS {
            let texts = [(); 2].map(|()| text(rng, number + 1, absolute));
            for directory in DIRECTORIES {
                if rng.bool() {
                    files.insert(format!("{directory}/h{number}.h"), texts[rng.usize(..2)].clone());
                }
            }
        }
        let mut search = vec!["-I $ROOT/i", "-I../j", "-I ../i/sub", "-I$ROOT/work"];
        rng.shuffle(&mut search);
        search.truncate(rng.usize(2..=4));
        Self { source: text(rng, 0, absolute) + &text(rng, 0, absolute), search, files }
    }

    /// Moves, copies or removes a header, or reorders the search.
    fn disturb(&mut self, rng: &mut Rng) {
        let number = rng.usize(..HEADERS);
        let [from, to] = [(); 2].map(|()| format!("{}/h{number}.h", DIRECTORIES[rng.usize(..5)]));
        let text = match rng.u8(..4) {
            0 => return rng.shuffle(&mut self.search),
            1 => return drop(self.files.remove(&from)),
            2 => self.files.remove(&from),
            _ => self.files.get(&from).cloned(),
        };
        self.files.extend(text.map(|text| (to, text)));
    }

    fn write(&self) -> Program {
        let program =
            Program::new(&self.source, &format!("{MACROS} {}", self.search.join(" ")), &[]);
        DIRECTORIES.iter().for_each(|directory| program.write(&format!("{directory}/keep"), ""));
        self.files.iter().for_each(|(name, text)| program.write(name, text));
        program
    }
}

fn text(rng: &mut Rng, lowest: usize, absolute: bool) -> String {
    let mut lines = Vec::new();
    // GCC takes two files with the same text and time for one, so only Clang can judge `once`.
    if lowest > 0 && rng.u8(..8) == 0 && is_clang() {
        lines.push("#pragma once".to_owned());
    }
    for _ in 0..if lowest < HEADERS { rng.usize(1..3) } else { 0 } {
        let number = rng.usize(lowest..HEADERS);
        let places = ["", "", "", "sub/", "../j/", "$ROOT/i/"];
        let place = places[rng.usize(..5 + usize::from(absolute))];
        let operand = match rng.u8(..6) {
            0 | 1 => format!("\"{place}h{number}.h\""),
            2 => format!("<{place}h{number}.h>"),
            3 => format!("STR({place}CAT(h, {number}).h)"),
            4 => format!("\"{place}h\\\n{number}.h\""),
            _ => {
                let name = format!("NAME{}", rng.u32(..));
                lines.push(format!("#define {name} STR({place}h{number}.h)"));
                name
            }
        };
        let hash = ["#", "  # ", "/* ' */ #/**/", "%:", "#\\\n"][rng.usize(..5)];
        let next = if lowest > 0 && rng.u8(..16) == 0 { "_next" } else { "" };
        lines.push(format!("#if __has_include{next}({operand})"));
        lines.push(format!("{hash}include{next} {operand} // \""));
        lines.push(format!("#else\nabsent{number}\n#endif"));
    }
    lines.push(format!("word{} __LINE__ \"/*\"\n", rng.u32(..)));
    lines.join("\n").replace('\n', if rng.bool() { "\n" } else { "\r\n" })
}

pub fn seeds(default: u64) -> Range<u64> {
    0..std::env::var("CLSTASH_TEST_SEEDS").map_or(default, |count| count.parse().unwrap())
}

#[test]
fn every_file_that_the_preprocessor_reads_is_found() {
    let mut read = 0;
    for seed in seeds(24) {
        let plan = Plan::new(&mut Rng::with_seed(seed), true);
        let program = plan.write();
        let found = found(&program.scan().unwrap());
        for order in ORDERS {
            let listed = program.preprocess(order).unwrap().read;
            assert!(listed.is_subset(&found), "seed {seed}, {order:?}: {plan:#?}");
            read += listed.len();
        }
    }
    assert!(read > 100, "the trees are too bare to show anything");
}

#[test]
fn trees_with_one_fingerprint_preprocess_alike() {
    let mut compared = 0;
    for seed in seeds(10) {
        let mut rng = Rng::with_seed(seed);
        let mut plan = Plan::new(&mut rng, false);
        let mut groups: HashMap<_, Vec<Plan>> = HashMap::new();
        for _ in 0..40 {
            let group = groups.entry(plan.write().fingerprint()).or_default();
            if group
                .iter()
                .all(|known| (&known.files, &known.search) != (&plan.files, &plan.search))
            {
                group.push(plan.clone());
            }
            plan.disturb(&mut rng);
        }
        for group in groups.values().filter(|group| group.len() > 1) {
            let order = ORDERS[group.len() % ORDERS.len()];
            let [first, last] = [&group[0], &group[group.len() - 1]];
            let output = |plan: &Plan| plan.write().preprocess(order).unwrap().text;
            assert_eq!(output(first), output(last), "seed {seed}, {order:?}: {first:#?} {last:#?}");
            compared += 1;
        }
    }
    assert!(compared > 20, "too few trees share a fingerprint to show anything");
}

#[test]
fn a_deleted_tree_replays_from_its_record() {
    for seed in seeds(24) {
        let plan = Plan::new(&mut Rng::with_seed(seed), seed % 2 == 0);
        let (program, order) = (plan.write(), ORDERS[seed as usize % ORDERS.len()]);
        let expected = program.preprocess(order).unwrap().text;
        let headers = decode(&encode(&program.scan().unwrap().for_record(program.unit()))).unwrap();
        program.delete();
        let scratch = TempDir::new().unwrap();
        let staged = headers.stage(program.unit(), scratch.path());
        let staged = staged.unwrap_or_else(|error| panic!("seed {seed}: {error}: {plan:#?}"));
        assert_eq!(preprocess_staged(&staged, order), Some(expected), "seed {seed}: {plan:#?}");
    }
}
