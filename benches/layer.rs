//! What the layer costs an application that goes on running: for each enqueue, and in memory.
//!
//! Run it with `scripts/bench layer --help`.

#[path = "../tests/common/mod.rs"]
mod common;
#[path = "../tests/programs/mod.rs"]
mod programs;
mod statistics;

use std::process::Command;

use clap::Parser;
use common::{Driver, Run, Sandbox};
use programs::Line;
use statistics::medians;

#[derive(Parser)]
struct Arguments {
    /// The driver to measure
    #[arg(long, default_value = "pocl", value_parser = ["pocl", "pocl7", "nvidia"])]
    driver: String,
    /// How many samples the enqueue loop's time is the median of
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u16).range(1..))]
    samples: u16,
    /// Cargo gives this
    #[arg(long, hide = true)]
    bench: bool,
}

const ENQUEUES: &str = "20000";

fn main() {
    let arguments = Arguments::parse();
    let sandbox = || {
        Sandbox::new().driver(match &*arguments.driver {
            "pocl" => Driver::Pocl,
            "pocl7" => Driver::Pocl7,
            _ => Driver::Nvidia,
        })
    };
    println!("{}", sandbox().clstash(["devices"]).ok().stdout);
    enqueue_loop(&sandbox(), arguments.samples);
    cycles(&sandbox());
}

/// The numbers that follow `label` in what `command` prints.
fn printed(command: &mut Command, label: &str) -> Vec<f64> {
    let stdout = command.ok().stdout;
    stdout.lines().filter_map(|line| line.strip_prefix(label)?.trim().parse().ok()).collect()
}

fn millis(mut command: Command) -> f64 {
    printed(&mut command, "millis")[0]
}

fn hit(sandbox: &Sandbox, line: &Line) -> Command {
    sandbox.under_run(&["--require-hits"], line)
}

/// The application, set to build and launch a kernel that does next to nothing, and then `more`.
fn app(sandbox: &Sandbox, more: &[&str]) -> Line {
    let source = common::app::source("", "1");
    sandbox.program("app", &[&["source", &source, "build", "", "launch", "1"], more].concat())
}

fn enqueue_loop(sandbox: &Sandbox, samples: u16) {
    sandbox.cached(&app(sandbox, &[]));
    let line = app(sandbox, &["enqueue", ENQUEUES]);
    // Builds are not timed here, so the driver may keep them.
    let timed = |mut command: Command| {
        command.envs(["POCL_CACHE_DIR", "CUDA_CACHE_PATH"].map(|it| (it, sandbox.path("driver"))));
        millis(command)
    };
    let native = || timed(sandbox.native(&line));
    let [native, layered, again] =
        medians(samples, || [native(), timed(hit(sandbox, &line)), native()]);
    println!(
        "\n{ENQUEUES} enqueues: {native:.1} ms natively, {layered:.1} ms under run, {:.3} times as long. \
         Natively once more: {:.3}",
        layered / native,
        again / native
    );
}

fn cycles(sandbox: &Sandbox) {
    sandbox.cached(&app(sandbox, &[]));
    // The first set fills the layer's record of its latest builds.
    let line = app(sandbox, &["cycles", "5000", "cycles", "10000"]);
    let [before, after] = printed(&mut hit(sandbox, &line), "heap")[..] else {
        panic!("the application prints its heap after each set of cycles");
    };
    println!(
        "Heap after 5,000 create, build, launch and release cycles: {before} bytes. \
         After 10,000 more: {after} bytes, {:.4} times as much",
        after / before
    );
}
