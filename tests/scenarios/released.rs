//! What a release stored, answered and generated still works. tests/frozen/README.md says how that was recorded.

mod answers;
mod commands;
mod etcd;
mod projects;
mod takeover;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use crate::harness::repository;

/// A version that has a folder in tests/frozen.
#[derive(Clone, Copy)]
struct Release(&'static str);

const RELEASES: [Release; 1] = [Release("0.1.0")];

impl Release {
    fn path(self, name: &str) -> PathBuf {
        repository("tests/frozen").join(self.0).join(name)
    }

    fn lines(self, name: &str) -> Vec<String> {
        let lines: Vec<_> = fs::read_to_string(self.path(name)).unwrap().lines().map(String::from).collect();
        assert!(!lines.is_empty(), "{name} of {} is empty", self.0);
        lines
    }
}

/// Every file below a folder, by its path from there.
fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let (mut found, mut paths) = (BTreeMap::new(), vec![folder.to_owned()]);
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else {
            found.insert(path.strip_prefix(folder).unwrap().into(), fs::read(&path).unwrap());
        }
    }
    found
}
