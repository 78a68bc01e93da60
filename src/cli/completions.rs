//! `driver completions`.

use anyhow::Result;
use clap_complete::Shell;

use super::shared::print_line;

/// Print a script that lets your shell complete commands and options
#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(driver completions bash)")]
pub struct Args {
    /// The shell to write it for
    shell: Shell,
}

impl Args {
    pub fn run(self, mut driver: clap::Command) -> Result<()> {
        // The generator would panic if its writer failed.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut driver, "driver", &mut script);
        print_line(String::from_utf8(script)?.trim_end())
    }
}
