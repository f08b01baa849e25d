//! Seeded programs full of conditionals and pasting, checked against a real preprocessor: whatever
//! the scanner would cache must use no clock, no path and no header that its key lacks.

use fastrand::Rng;

use super::generated::seeds;
use super::support::{Order, Program, found, preprocess};

const NAMES: [&str; 7] = ["A", "B", "C", "D", "__OPENCL_VERSION__", "cl_khr_fp64", "__VENDOR__"];

/// What drivers of two kinds define, and words that show where the clock or a path came through.
const DRIVERS: [&str; 2] = [
    "-D__OPENCL_VERSION__=120 -Ucl_khr_fp64 -D__DATE__=clock -D__FILE__=path",
    "-D__OPENCL_VERSION__=300 -Dcl_khr_fp64 -D__VENDOR__=2 -D__DATE__=clock -D__FILE__=path",
];

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

fn condition(rng: &mut Rng, depth: usize) -> String {
    match rng.u8(..if depth == 0 { 4 } else { 8 }) {
        0 => pick(rng, &["0", "0", "1", "2", "010"]).to_owned(),
        1 => pick(rng, &NAMES).to_owned(),
        2 => format!("defined({})", pick(rng, &NAMES)),
        3 => format!("defined {}", pick(rng, &NAMES)),
        4 => format!("!{}", condition(rng, depth - 1)),
        5 => format!("({})", condition(rng, depth - 1)),
        _ => {
            let left = condition(rng, depth - 1);
            let operator = pick(rng, &["&&", "&&", "||", "||", "==", "!=", "<", ">=", "-"]);
            format!("{left} {operator} {}", condition(rng, depth - 1))
        }
    }
}

/// Lines that include only the headers from `lowest` up.
fn block(rng: &mut Rng, depth: usize, lowest: usize) -> String {
    let mut text = String::new();
    for _ in 0..rng.usize(1..4) {
        let name = pick(rng, &NAMES[..4]);
        text += &match rng.u8(..if depth == 0 { 5 } else { 9 }) {
            0 => format!("#define {name} {}", pick(rng, &["0", "1", "2", "1 || 1"])),
            1 => format!("#undef {name}"),
            2 | 3 if lowest < 6 => format!("#include \"h{}.h\"", rng.usize(lowest..6)),
            4 if depth == 0 => pick(rng, &["__DATE__", "__FILE__", "it's", "/*\n#endif */"]).into(),
            2..=4 => "text".to_owned(),
            _ => conditional(rng, depth - 1, lowest),
        };
        text += "\n";
    }
    text
}

fn conditional(rng: &mut Rng, depth: usize, lowest: usize) -> String {
    let hash = pick(rng, &["#", "#", " # ", "%:", "#\\\n", "#/**/"]);
    let mut text = match rng.u8(..4) {
        0 => format!("{hash}ifdef {}\n", pick(rng, &NAMES)),
        1 => format!("{hash}ifndef {}\n", pick(rng, &NAMES)),
        _ => format!("{hash}if {}\n", condition(rng, 2)),
    };
    text += &block(rng, depth, lowest);
    if rng.u8(..3) == 0 {
        text += &format!("{hash}elif {}\n{}", condition(rng, 2), block(rng, depth, lowest));
    }
    if rng.u8(..3) == 0 {
        text += &format!("{hash}else\n{}", block(rng, depth, lowest));
    }
    text + hash + "endif"
}

/// Checks a program that would be cached. Gives the number of drivers that accept it.
fn check(program: &Program, seed: u64) -> usize {
    let headers = program.scan().unwrap();
    let mut respelled = Program::new("", "", &[]);
    respelled.source = program.source.clone();
    respelled.working = program.working.clone();
    respelled.options = program.options.relative_to(&program.working);
    let holds_paths = respelled.fingerprint() != headers.fingerprint();

    let source = String::from_utf8_lossy(&program.source);
    let callers = String::from_utf8_lossy(program.options.as_bytes());
    let outputs = DRIVERS.iter().filter_map(|drivers| {
        let options = clstash::testing::recipe::Options::new(format!("{drivers} {callers}"));
        preprocess(&program.source, &options, &program.working, Order::Never)
    });
    let mut accepted = 0;
    for output in outputs {
        assert!(output.read.is_subset(&found(&headers)), "seed {seed}: {callers}\n{source}");
        assert!(!output.text.contains("clock"), "seed {seed}: {callers}\n{source}");
        assert!(holds_paths || !output.text.contains("path"), "seed {seed}: {callers}\n{source}");
        accepted += 1;
    }
    accepted
}

#[test]
fn no_branch_that_the_preprocessor_enters_is_ruled_out() {
    let mut compared = 0;
    let mut left_out = 0;
    for seed in seeds(80) {
        let rng = &mut Rng::with_seed(seed);
        // The clock under `#if 0` calls for the close look.
        let source = format!("#if 0\n__TIME__\n#endif\n{}{}", block(rng, 2, 0), block(rng, 2, 0));
        let options = pick(rng, &["", "-DA", "-DA=0 -DB=2", "-DA -DC -UA"]);
        let program = Program::new(&source, &format!("-I../i {options}"), &[]);
        (0..6).for_each(|n| program.write(&format!("i/h{n}.h"), &block(rng, 1, n + 1)));
        if program.bypass().is_none() {
            compared += check(&program, seed);
            let sought = program.sought();
            let is_left_out = |name: String| source.contains(&name) && !sought.contains(&name);
            left_out += (0..6).filter(|n| is_left_out(format!("h{n}.h"))).count();
        }
    }
    assert!(compared > 40 && left_out > 10, "too little to go by: {compared}, {left_out}");
}

const PASTERS: &str = "#define CAT(a, b) a ## b\n#define XCAT(a, b) CAT(a, b)\n\
    #define JOIN(a, b) a ## _ ## b\n#define ID(a) a\n#define CALL(f, ...) f(__VA_ARGS__)\n\
    #define ALIAS XCAT\n#define BOTH(a, b) a b\n";

/// Text that expands to `piece`, with whatever definitions it needs added to `macros`.
fn disguised(rng: &mut Rng, piece: &str, macros: &mut String) -> String {
    let number = rng.u32(..);
    match rng.u8(..7) {
        0 => format!("ID({})", disguised(rng, piece, macros)),
        way @ (1 | 2) => {
            let body = disguised(rng, piece, macros);
            *macros += &format!("#define M{number} {body}\n");
            if way == 1 { format!("M{number}") } else { format!("CAT(M, {number})") }
        }
        3 if piece.len() > 1 => pasted(rng, piece, "XCAT", macros),
        _ => piece.to_owned(),
    }
}

fn pasted(rng: &mut Rng, word: &str, callee: &str, macros: &mut String) -> String {
    let (left, right) = word.split_at(rng.usize(1..word.len()));
    let left = disguised(rng, left, macros);
    format!("{callee}({left}, {})", disguised(rng, right, macros))
}

#[test]
fn no_word_that_the_preprocessor_pastes_is_overlooked() {
    let mut compared = 0;
    let mut bypassed = 0;
    for seed in seeds(80) {
        let rng = &mut Rng::with_seed(seed);
        let mut macros = PASTERS.to_owned();
        let word = pick(rng, &["__DATE__", "__FILE__"]);
        let arguments = pasted(rng, word, "", &mut macros);
        let callee = pick(rng, &["XCAT", "ALIAS", "ID(XCAT)", "CAT(XC, AT)", "BOTH", "f", "f"]);
        let call = match rng.u8(..4) {
            0 => format!("CALL({callee}, {}", &arguments[1..]),
            1 => format!("BOTH({callee}, {arguments})"),
            2 => format!("{callee}\n{arguments}"),
            _ => format!("#define LATER {callee}{arguments}\n{}", pick(rng, &["LATER", "never"])),
        };
        let source = format!("#include <macros.h>\nJOIN(x, y) /* D, A, T and E */\n{call}\n");
        let program = Program::new(&source, "-I../i", &[("i/macros.h", &macros)]);
        match program.bypass() {
            None => compared += check(&program, seed),
            Some(_) => bypassed += 1,
        }
    }
    assert!(compared > 60 && bypassed > 10, "too little to go by: {compared}, {bypassed}");
}
