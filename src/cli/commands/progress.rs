//! For commands that take a while: a progress bar, and Ctrl-C.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use indicatif::{ProgressBar, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};

/// The exit status after an interruption, as shells give it.
pub const INTERRUPTED: u8 = 130;

/// A bar on stderr, drawn only if that is a terminal.
pub fn bar(doing: &'static str, total: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{prefix} {pos}/{len} {bar:30} {elapsed} {wide_msg}");
    let bar = ProgressBar::new(total as u64).with_prefix(doing);
    bar.set_style(style.expect("the template is valid"));
    if !bar.is_hidden() {
        bar.enable_steady_tick(std::time::Duration::from_millis(250));
    }
    bar
}

/// A flag that Ctrl-C and SIGTERM set from now on, rather than end the process. Call this before
/// a driver is loaded: LLVM's handlers pass a signal on to whatever was there before them.
pub fn interruption() -> Arc<AtomicBool> {
    let flag = Arc::default();
    for signal in [SIGINT, SIGTERM] {
        // Failing that, the signal ends the process, and its workers with it.
        let _ = signal_hook::flag::register(signal, Arc::clone(&flag));
    }
    flag
}
