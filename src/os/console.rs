//! Messages and progress on standard error: a bar on a terminal, plain lines elsewhere.

use std::fmt::Display;
use std::io::{IsTerminal, Write, stderr};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

static QUIET: AtomicBool = AtomicBool::new(false);
static ACTIVE_BAR: Mutex<Option<ProgressBar>> = Mutex::new(None);

const BAR_LENGTH: u64 = 1000;
const LOG_INTERVAL: Duration = Duration::from_secs(1);

pub fn set_quiet(quiet: bool) {
    QUIET.store(quiet, Ordering::Relaxed);
}

/// Prints a message, except under `--quiet`.
pub fn print_info(message: impl Display) {
    if !QUIET.load(Ordering::Relaxed) {
        print_message(message);
    }
}

/// Prints a message that affects the result, even under `--quiet`.
pub fn print_warning(message: impl Display) {
    print_message(format_args!("warning: {message}"));
}

/// A closed standard error is no reason to fail, so write errors are dropped.
pub fn print_message(message: impl Display) {
    let write = || drop(writeln!(stderr(), "{message}"));
    match ACTIVE_BAR.lock().unwrap().as_ref() {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// The progress of one phase. The bar disappears when this is dropped.
pub struct Progress {
    phase: String,
    bar: Option<ProgressBar>,
    last_logged: Mutex<Instant>,
}

impl Progress {
    pub fn new(phase: &str) -> Self {
        let bar = (stderr().is_terminal() && !QUIET.load(Ordering::Relaxed)).then(|| {
            let style = ProgressStyle::with_template("{prefix} [{bar:24}] {elapsed} {wide_msg}");
            ProgressBar::new(BAR_LENGTH)
                .with_style(style.expect("the template is valid").progress_chars("=> "))
                .with_prefix(phase.to_owned())
        });
        ACTIVE_BAR.lock().unwrap().clone_from(&bar);
        Self { phase: phase.to_owned(), bar, last_logged: Mutex::new(Instant::now()) }
    }

    /// `fraction` is from 0 to 1.
    pub fn update(&self, fraction: f64, message: impl Display) {
        if let Some(bar) = &self.bar {
            bar.set_position((fraction * BAR_LENGTH as f64) as u64);
            bar.set_message(message.to_string());
        } else if let Ok(mut last_logged) = self.last_logged.try_lock()
            && last_logged.elapsed() >= LOG_INTERVAL
        {
            *last_logged = Instant::now();
            print_info(format_args!("{}: {message}", self.phase));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        if let Some(bar) = &self.bar {
            bar.finish_and_clear();
            ACTIVE_BAR.lock().unwrap().take();
        }
    }
}
