//! "Never stale", with names as Windows spells them.

use std::fs;

use clstash::BypassReason;
use clstash::testing::recipe::Options;
use clstash::testing::recipe::includes::{Headers, Unit};

use crate::sandbox::{Run, Sandbox, source};

fn scan(sandbox: &Sandbox, source: &[u8], options: &str) -> Result<Headers, BypassReason> {
    let (options, compiler) = (&Options::new(options), &Default::default());
    Headers::scan(Unit { source, options, compiler, embedded: &[] }, Some(&sandbox.path("")))
}

#[test]
fn an_edit_to_a_header_that_is_named_in_another_case_misses() {
    let sandbox = Sandbox::new();
    sandbox.write(r"Inc\Sub\Head.h", "#include \"..\\VALUE.H\"\r\n");
    sandbox.write(r"Inc\Value.h", "#define N 1\r\n");
    let text = source(r#"#include "sub\head.H""#, "N");
    let options = format!("-I \"{}\"", sandbox.path("INC").display());
    assert_eq!(sandbox.build(&text, &options), ("miss", 1));
    assert_eq!(sandbox.build(&text, &options), ("hit", 1));
    sandbox.write(r"inc\value.h", "#define N 2\r\n");
    assert_eq!(sandbox.build(&text, &options), ("miss", 2));
}

#[test]
fn a_new_header_that_hides_another_in_another_case_misses() {
    let sandbox = Sandbox::new();
    sandbox.write(r"late\value.h", "#define N 1\n");
    let text = source("#include <value.h>", "N");
    assert_eq!(sandbox.build(&text, r"-I early\first -I late"), ("miss", 1));
    sandbox.write(r"EARLY\FIRST\VALUE.H", "#define N 2\n");
    assert_eq!(sandbox.build(&text, r"-I early\first -I late"), ("miss", 2));
}

#[test]
fn every_spelling_of_a_directory_gives_one_key() {
    let sandbox = Sandbox::new();
    sandbox.write(r"lib\inc\value.h", "#define N 1\n");
    let key = |options: &str| scan(&sandbox, b"#include <value.h>", options).unwrap().fingerprint();
    let relative = key("-I lib/inc");
    for options in [r"-I lib\inc", r"-I.\LIB\\Inc", r"-I lib\..\lib/inc"] {
        assert_eq!(key(options), relative, "{options}");
    }
    assert_ne!(key("-I lib"), relative);

    let absolute = format!("-I \"{}\"", sandbox.path(r"lib\inc").display());
    assert_eq!(key(&absolute), key(&absolute.replace('\\', "/").to_uppercase()));
    let before = key(&absolute);
    sandbox.write(r"lib\inc\value.h", "#define N 2\n");
    assert_ne!(key(&absolute), before);
}

#[test]
fn a_header_that_is_named_with_its_drive_is_followed() {
    let sandbox = Sandbox::new();
    let text = source(&format!("#include \"{}\"", sandbox.path("value.h").display()), "N");
    for value in [1, 2] {
        sandbox.write("value.h", &format!("#define N {value}\n"));
        assert_eq!(sandbox.build(&text, ""), ("miss", value));
    }
}

#[test]
fn a_name_that_compilers_read_in_different_ways_is_a_bypass() {
    let sandbox = Sandbox::new();
    // The bytes of "é" in UTF-8 mean this in the code page of Western Europe and the Americas.
    sandbox.write("Ã©.h", "");
    let cases: [(&[u8], &str, &str); 6] = [
        (br#"#include "\a.h""#, "", "neither relative nor absolute"),
        (br#"#include "/a.h""#, "", "neither relative nor absolute"),
        (br#"#include "C:a.h""#, "", "neither relative nor absolute"),
        (b"#include <a.h>", "-I C:inc", "neither relative nor absolute"),
        (b"#include \"\xe9.h\"", "", "not UTF-8"),
        ("#include \"é.h\"".as_bytes(), "", "code page"),
    ];
    for (text, options, reason) in cases {
        let bypass = scan(&sandbox, text, options).map(drop).expect_err(reason).to_string();
        assert!(bypass.contains(reason), "{bypass}");
    }
}

#[test]
fn a_recipe_is_rebuilt_once_its_headers_have_gone() {
    let sandbox = Sandbox::new();
    let text = source(r#"#include "sub\value.h""#, "N");
    let options = format!("-I \"{}\"", sandbox.path("inc").display());
    sandbox.write(r"inc\Sub\Value.h", "#define N 4\n");
    assert_eq!(sandbox.build(&text, &options), ("miss", 4));

    fs::rename(sandbox.path("inc"), sandbox.path("away")).unwrap();
    fs::remove_dir_all(sandbox.cache().join(r"v1\entries")).unwrap();
    sandbox.clstash("cache warm --recorded").ok();
    fs::rename(sandbox.path("away"), sandbox.path("inc")).unwrap();
    assert_eq!(sandbox.build(&text, &options), ("hit", 4));
}
