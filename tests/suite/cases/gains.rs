//! Programs that once bypassed or missed for no good reason, on real drivers.

use crate::common::app::source;
use crate::common::{Driver, Run, Sandbox};

#[test]
fn what_no_compiler_comes_to_does_not_keep_a_program_out_of_the_cache() {
    let prelude = "#define JOIN(a, b) a ## _ ## b\n/* matrices A, D, E and T */\n\
        // this has to include padding\nconstant int h = 1, a = 2, s = 3, x_y = 4;\n\
        #ifdef CONFIG\n#include CONFIG\n#endif\n\
        #ifndef __OPENCL_VERSION__\n#include <stdio.h>\n#error not a kernel\n#endif\n\
        #if 0\n__DATE__\n#endif\n#include \"v.h\"";
    let program = source(prelude, "JOIN(x, y) + h + a + s + V");
    for driver in [Driver::Pocl, Driver::Rusticl, Driver::IntelCpu] {
        let sandbox = Sandbox::new().driver(driver);
        sandbox.write("inc/v.h", "#define V 10");
        let build = || sandbox.build(&program, "-I /usr/include -I inc");
        build().missed(20, "no entry");
        build().hit(20);
        sandbox.write("inc/v.h", "#define V 11");
        build().missed(21, "v.h changed");
    }
}

#[test]
fn a_program_that_names_its_files_hits_from_another_working_directory() {
    let sandbox = Sandbox::new();
    let header =
        sandbox.write("inc/v.h", "#define WHERE __FILE__\nconstant int v = sizeof(WHERE);");
    sandbox.write("elsewhere/keep", "");
    let options = format!("-I {}", sandbox.path("inc").display());
    let from = |directory| {
        let mut app = sandbox.app(&source("#include <v.h>", "v"), &options);
        app.current_dir(sandbox.path(directory)).ok().reply()
    };
    let length = header.as_os_str().len() as i32 + 1;
    from("").missed(length, "no entry");
    from("elsewhere").hit(length);
    // Here PoCL finds the header first as `./v.h`.
    from("inc").missed(6, "the headers are elsewhere");
}

#[test]
fn an_ignored_option_reaches_the_compiler_but_not_the_key() {
    let sandbox = Sandbox::new();
    let program = source("#ifndef JOB\n#error no job\n#endif", "V");
    sandbox.build(&program, "-DV=1 -DJOB=1").missed(1, "no entry");
    sandbox.build(&program, "-DV=1 -DJOB=2").missed(1, "-DJOB=1 is now -DJOB=2");

    let sandbox = Sandbox::new().env("CLSTASH_IGNORE_OPTIONS", "-DJOB=* -DSTAMP=*");
    sandbox.build(&program, "-DV=1 -DJOB=1").missed(1, "no entry");
    sandbox.build(&program, "-D JOB=2 -DV=1 -DSTAMP=now").hit(1);
    sandbox.build(&program, "-DV=2 -DJOB=3").missed(2, "-DV=1 is now -DV=2");

    // A recipe keeps its key where the setting is not made, as on a machine that warms a cache.
    let mut warm = sandbox.clstash(["cache", "warm", "--recorded", "--json"]);
    assert_eq!(warm.env_remove("CLSTASH_IGNORE_OPTIONS").ok().counts(), [2, 0, 0, 0]);
}
