//! Results, on stdout.

use std::io::{self, Write};

use anyhow::Result;
use operon_admin::yaml::to_yaml;
use serde_json::Value;

pub fn line(text: impl std::fmt::Display) -> Result<()> {
    Ok(writeln!(io::stdout(), "{text}")?)
}

pub fn yaml<'a>(objects: impl IntoIterator<Item = &'a Value>) -> Result<()> {
    for (at, object) in objects.into_iter().enumerate() {
        let separator = if at == 0 { "" } else { "---\n" };
        write!(io::stdout(), "{separator}{}", to_yaml(object)?)?;
    }
    Ok(())
}

pub fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
}
