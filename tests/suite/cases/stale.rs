//! A hit behaves as a source build would now.

use std::fs::{self, File};

use clstash::{BypassReason, Outcome};

use crate::common::app::source;
use crate::common::fake::{Fake, unshare_flags};
use crate::common::{Driver, Run, Sandbox, assert_has, fixture};
use crate::includes::packages;

fn deep_edit_is_noticed(sandbox: &Sandbox) {
    let program = source("#include \"outer.h\"", "V");
    let options = format!("-I {}", sandbox.path("kernels").display());
    sandbox.write("kernels/outer.h", "#include \"deep/inner.h\"\n");
    let inner = sandbox.write("kernels/deep/inner.h", "#define V 1\n");
    let time = inner.metadata().unwrap().modified().unwrap();
    sandbox.build(&program, &options).missed(1, "no entry is for this program");
    sandbox.build(&program, &options).hit(1);
    fs::write(&inner, "#define V 2\n").unwrap();
    File::open(&inner).unwrap().set_modified(time).unwrap();
    sandbox.build(&program, &options).missed(2, "kernels/deep/inner.h changed");
}

#[test]
fn an_edit_two_includes_deep_misses_though_size_and_time_are_kept() {
    Sandbox::each_store().for_each(|sandbox| deep_edit_is_noticed(&sandbox));
}

#[test]
fn an_edit_two_includes_deep_misses_on_rusticl() {
    Sandbox::each_store().for_each(|it| deep_edit_is_noticed(&it.driver(Driver::Rusticl)));
}

#[test]
fn a_header_that_intels_runtime_finds_through_its_own_option_is_never_stale() {
    let sandbox = Sandbox::new().driver(Driver::IntelCpu);
    let program = source("#include \"v.h\"", "V");
    let option = format!("-s {}", sandbox.write("sub/k.cl", &program).display());
    for value in [1, 2] {
        sandbox.write("sub/v.h", format!("#define V {value}\n"));
        let reply = sandbox.build(&program, &option);
        assert_eq!(reply.value, value);
        assert_eq!(reply.outcome, Outcome::Bypass(BypassReason::UncertainOption(option.clone())));
    }
}

#[test]
fn a_header_in_a_system_directory_is_cached_and_followed_until_it_is_deleted() {
    for driver in [Driver::IntelCpu, Driver::Rusticl] {
        let sandbox = Sandbox::new().driver(driver);
        let script = r#"mount --bind site /usr/local/include && exec "$@""#;
        let app = sandbox.app(&source("#include <site.h>", "V"), "-I unused");
        let build =
            || sandbox.through(&["unshare", unshare_flags(), "sh", "-c", script, "sh"], &app);
        sandbox.write("site/site.h", "#define V 1\n");
        build().ok().reply().missed(1, "no entry");
        build().ok().reply().hit(1);
        let header = sandbox.write("site/site.h", "#define V 2\n");
        build().ok().reply().missed(2, "/usr/local/include/site.h changed");
        fs::remove_file(header).unwrap();
        assert_has(&build().exits(1).stderr, "site.h");
    }
}

#[test]
fn a_header_that_mesas_own_cache_overlooks_is_cached_only_with_that_cache_off() {
    let sandbox = Sandbox::new().driver(Driver::Rusticl);
    sandbox.write("v.h", "#define V 1\n");
    let mut app = sandbox.app(&source("#include \"v.h\"", "V"), "");
    assert_has(&app.ok().reply().outcome.to_string(), "own cache overlooks edits to headers");
    assert_eq!(sandbox.entries(), []);
    app.env("MESA_SHADER_CACHE_DISABLE", "true").ok().reply().missed(1, "no entry");
}

/// The fake driver builds anything, as would one that looks where clstash doesn't know to.
#[test]
fn a_program_that_builds_though_its_header_is_not_found_is_a_bypass() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.fake_build("#include <nowhere.h>\n");
    assert!(outcome.is_bypass());
    assert_has(&outcome.to_string(), "nowhere.h is not found");
    assert_eq!(sandbox.entries(), []);
}

#[test]
fn a_file_that_inline_assembly_reads_is_never_stale() {
    let sandbox = Sandbox::new();
    let assembly = r#"int v; __asm__(".byte 0xb8\n.incbin \"blob\"" : "=a"(v));"#;
    let program = format!("kernel void k(global int *out) {{ {assembly} out[0] = v; }}");
    for value in [1, 2] {
        sandbox.write("blob", i32::to_le_bytes(value));
        let reply = sandbox.build(&program, "");
        assert!(reply.value == value && reply.outcome.is_bypass(), "{reply:?}");
    }
}

#[test]
fn a_header_for_the_host_stays_out_of_a_bundle_whose_recipe_still_builds() {
    let (here, there) = (Sandbox::new(), Sandbox::new().driver(Driver::IntelCpu));
    let prelude = "#ifndef __OPENCL_VERSION__\n#include \"host.h\"\n#endif\n#include \"v.h\"";
    let program = source(prelude, "V");
    for sandbox in [&here, &there] {
        sandbox.write("inc/host.h", "#define PASSWORD \"hunter2\"\n");
        sandbox.write("inc/v.h", "#define V 4321\n");
    }
    let here = here.driver(Driver::Rusticl);
    here.build(&program, "-I inc").missed(4321, "");
    here.json("cache export out.tar");
    let bundle = String::from_utf8_lossy(&fs::read(here.path("out.tar")).unwrap()).into_owned();
    assert!(bundle.contains("#define V 4321") && !bundle.contains("hunter2"));

    fs::remove_dir_all(here.path("inc")).unwrap();
    there.clstash(["cache", "import"]).arg(here.path("out.tar")).ok();
    there.clstash(["cache", "warm", "--recorded"]).ok();
    there.build(&program, "-I inc").hit(4321);
}

#[test]
fn a_header_that_comes_to_shadow_another_misses() {
    for sandbox in Sandbox::each_store() {
        let build = || sandbox.build(&source("#include \"v.h\"", "V"), "-I early -I late");
        sandbox.write("early/other.h", "");
        sandbox.write("late/v.h", "#define V 1\n");
        build().missed(1, "");
        sandbox.write("early/v.h", "#define V 2\n");
        build().missed(2, "early/v.h now shadows");
        sandbox.write("v.h", "#define V 3\n");
        build().missed(3, "v.h now shadows");
    }
}

#[test]
fn a_header_named_by_a_macro_or_tested_for_is_followed() {
    let prelude = "#define S(x) #x\n#define NAME(x) S(x.h)\n#include NAME(WHICH)\n\
                   #if __has_include(\"extra.h\")\n#define W 10\n#else\n#define W 0\n#endif";
    for sandbox in Sandbox::each_store() {
        let build = || sandbox.build(&source(prelude, "V + W"), "-I inc -DWHICH=named");
        sandbox.write("inc/named.h", "#define V 1\n");
        build().missed(1, "");
        sandbox.write("inc/named.h", "#define V 2\n");
        build().missed(2, "inc/named.h changed");
        sandbox.write("inc/extra.h", "");
        build().missed(12, "inc/extra.h now exists");
    }
}

#[test]
fn a_header_edited_while_the_compiler_runs_leaves_nothing_stored() {
    for sandbox in Sandbox::each_store() {
        let header = sandbox.write("v.h", "#define V 1\n");
        let program = format!("#include \"{}\"\n", header.display());
        let driver = Fake::while_compiling(move || fs::write(&header, "#define V 2\n").unwrap());
        let cache = sandbox.cache();
        assert_has(&driver.build(&cache, &program).to_string(), "v.h changed during the build");
        assert_eq!(super::local(&cache).list_all().unwrap(), []);
        sandbox.write("v.h", "#define V 1\n");
        assert!(Fake::default().build(&cache, &program).is_miss());
    }
}

#[test]
fn the_clock_and_uncertain_includes_bypass_with_their_reason() {
    for sandbox in Sandbox::each_store() {
        let dated = sandbox.build(&source("constant char day[] = __DATE__;", "sizeof day"), "");
        let reason = BypassReason::TimeMacro("__DATE__".into());
        assert_eq!((dated.outcome, dated.value), (Outcome::Bypass(reason), 12));
        assert_has(&sandbox.fake_build("char t[] = __TIME__;").to_string(), "uses __TIME__");
        let uncertain = sandbox.fake_build("#include __DRIVERS_OWN_HEADER\n");
        assert!(matches!(uncertain, Outcome::Bypass(BypassReason::UncertainInclude(_))));
        assert_eq!(sandbox.entries(), []);
    }
}

#[test]
fn another_body_another_definition_or_another_order_is_another_key() {
    for sandbox in Sandbox::each_store() {
        let key = |body, options| {
            sandbox.write("same.cl", source("", body));
            let mut check = sandbox.clstash(["explain", "same.cl", "--json", "--options", options]);
            check.ok().json()["programs"][0]["key"].as_str().unwrap().to_owned()
        };
        let keys = [
            key("N", "-DN=1"),
            key("-N", "-DN=1"),
            key("N", "-DN=2"),
            key("N", "-DN=1 -DN=2"),
            key("N", "-DN=2 -DN=1"),
        ];
        assert_eq!(std::collections::BTreeSet::from(keys.clone()).len(), keys.len());
        let first = sandbox.build(&source("", "N"), "-DN=1 -DN=2").missed(2, "");
        assert_eq!(first.key.as_ref(), Some(&keys[3]));
        sandbox.build(&source("", "N"), "-DN=2 -DN=1").missed(1, "in another order");
    }
}

#[test]
fn a_moved_tree_hits_unless_its_path_reaches_the_binary() {
    for sandbox in Sandbox::each_store() {
        sandbox.write("a/inc/v.h", "#define V 1\n");
        sandbox.write("a/inc/path.h", "constant char path[] = __FILE__;\n");
        let plain = source("#include \"v.h\"", "V");
        let pathed = source("#include \"path.h\"", "sizeof path");
        let options = |tree| format!("-I {}/inc", sandbox.path(tree).display());
        sandbox.build(&plain, &options("a")).missed(1, "");
        let length = sandbox.build(&pathed, &options("a")).value;
        let debug_key = |tree| {
            let options = format!("-g {}", options(tree));
            Fake::default().build_for(&sandbox.cache(), &plain, &options, &["fake"]).devices[0]
                .key()
        };
        let before = debug_key("a");

        fs::rename(sandbox.path("a"), sandbox.path("moved")).unwrap();
        sandbox.build(&plain, &options("moved")).hit(1);
        sandbox.app(&plain, "-I inc").current_dir(sandbox.path("moved")).ok().reply().hit(1);
        sandbox.build(&pathed, &options("moved")).missed(length + 4, "headers are elsewhere");
        assert_ne!(debug_key("moved"), before);
    }
}

#[test]
fn spaces_and_accents_in_paths_work_as_without_the_cache() {
    for sandbox in Sandbox::each_store() {
        let dir = sandbox.path("mé cache/ü");
        let sandbox = sandbox.env("CLSTASH_DIR", dir).driver(Driver::Pocl7);
        let (program, options) = (source("#include \"v é.h\"", "V"), "-I \"mes en-têtes\"");
        sandbox.write("mes en-têtes/v é.h", "#define V 1\n");
        sandbox.build(&program, options).missed(1, "");
        sandbox.build(&program, options).hit(1);
        sandbox.write("mes en-têtes/v é.h", "#define V 2\n");
        sandbox.build(&program, options).missed(2, "mes en-têtes/v é.h changed");
    }
}

/// A small kernel that reaches hashcat's headers as its own do, and compiles far sooner.
#[test]
fn hashcats_kernels_are_keyed_and_its_headers_are_cached_and_followed() {
    let (sandbox, hashcat) = (Sandbox::new(), packages::hashcat());
    let original = hashcat.kernels[0].parent().unwrap();
    let headers = original.read_dir().unwrap().map(|file| file.unwrap().file_name());
    for name in headers.filter(|name| name.as_encoded_bytes().starts_with(b"inc_")) {
        sandbox.write(format!("copy/{}", name.display()), fs::read(original.join(name)).unwrap());
    }
    let copy = sandbox.path("copy");
    let options = hashcat.options.replace(original.to_str().unwrap(), copy.to_str().unwrap());
    let prelude = "#include M2S(INCLUDE_PATH/inc_vendor.h)\n#include M2S(INCLUDE_PATH/inc_types.h)";
    let program = source(prelude, "MD5M_A");
    let real_key = || {
        let mut explain = sandbox.clstash(["explain", "--json", "--options", &options]);
        let report = explain.arg(original.join("m00000_a0-pure.cl")).ok().json();
        assert_eq!(report["programs"][0]["outcome"], "miss");
        report["programs"][0]["key"].clone()
    };
    sandbox.build(&program, &options).missed(0x6745_2301, "");
    sandbox.build(&program, &options).hit(0x6745_2301);
    let before = real_key();
    let types = fs::read_to_string(copy.join("inc_types.h")).unwrap();
    sandbox.write("copy/inc_types.h", types.replace("0x67452301", "0x00000007"));
    sandbox.build(&program, &options).missed(7, "inc_types.h changed");
    assert_ne!(real_key(), before);
}

#[test]
fn a_whole_hashcat_kernel_warms_and_hits() {
    let (sandbox, hashcat) = (Sandbox::new(), packages::hashcat());
    let kernel = hashcat.kernels[0].with_file_name("m00000_a0-pure.cl");
    let warm = || {
        let arguments = ["cache", "warm", "--json", "--options", &hashcat.options];
        sandbox.clstash(arguments).arg(&kernel).ok().counts()
    };
    assert_eq!([warm(), warm()], [[0, 1, 0, 0], [1, 0, 0, 0]]);
}

/// They don't say which LLVM made them, or for which of a processor's extensions.
#[test]
fn the_first_releases_entries_never_hit_but_are_kept_and_their_recipes_rebuild() {
    let (old, new) = (Sandbox::new(), Sandbox::new());
    old.clstash(["cache", "import"]).arg(fixture("stored/v1/bundle.tar.zst")).ok();
    assert_has(&old.clstash(["cache", "list"]).ok().stdout, "edges.cl");
    old.clstash(["cache", "verify"]).ok();
    assert_eq!(old.json("cache export old.tar")["entries"], 2);
    new.clstash(["cache", "import"]).arg(old.path("old.tar")).ok();
    assert_eq!(new.entries().len(), 2);

    let mut check = new.clstash(["cache", "warm", "--check", "--json"]);
    check.arg(fixture("stored/clstash.toml"));
    assert_eq!(check.exits(1).counts(), [0, 2, 0, 0]);
    new.clstash(["cache", "warm", "--recorded"]).ok();
    assert_eq!(check.ok().counts(), [2, 0, 0, 0]);
}
