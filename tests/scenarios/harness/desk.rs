//! A scratch folder in which to run commands that need no cluster.

use std::{fs, path::PathBuf};

use tempfile::TempDir;

use super::{Ran, operon};

pub struct Desk(TempDir);

impl Desk {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// No word of `line` has a space in it.
    pub fn operon(&self, line: &str) -> Ran {
        Ran::of(operon().args(line.split(' ')).current_dir(self.0.path()))
    }
}
