//! The `operon` command.

mod adoption;
mod builtins;
mod cases;
mod cluster;
mod commands;
mod diff_report;
mod files;
mod grants;
mod logging;
mod plugin_args;
mod print;
mod project;
mod registry;
mod sandbox;
mod served;
mod survey;
mod ui;

use std::process::ExitCode;

use clap::Parser;

fn main() -> ExitCode {
    let cli = commands::Cli::parse();
    let failure = cli.failure();
    match cli.run() {
        Ok(code) => code,
        // The reader, such as `head`, has all that it wants.
        Err(error) if print::is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            failure
        }
    }
}
