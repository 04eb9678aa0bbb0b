//! Test cases in users' files.

use std::path::{Path, PathBuf};

use anyhow::Result;
use operon_core::json::{items, text};

use crate::input::files::{self, Document};

const SNAPSHOTS: &str = "snapshots";

pub struct Case {
    /// Its own, or else its place in its file.
    pub name: String,
    /// An error for a file that can't be read at all.
    pub(super) document: Result<Document, String>,
    pub(super) file: PathBuf,
}

impl Case {
    pub fn plugin(&self) -> Option<&str> {
        self.document.as_ref().ok()?.value["plugin"].as_str()
    }

    pub fn is_within(&self, folder: &str) -> bool {
        self.file
            .canonicalize()
            .ok()
            .zip(Path::new(folder).canonicalize().ok())
            .is_some_and(|(file, folder)| file.starts_with(folder))
    }

    /// A path that the case gives.
    pub(super) fn beside(&self, path: &str) -> PathBuf {
        self.file.with_file_name("").join(path)
    }

    pub(super) fn snapshot(&self, step: usize) -> PathBuf {
        let words = self.name.to_lowercase();
        let words: Vec<_> =
            words.split(|character: char| !character.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let (stem, step) =
            (self.file.file_stem().unwrap_or_default().to_string_lossy(), (step > 0).then(|| format!(".{step}")));
        self.beside(SNAPSHOTS).join(format!("{stem}.{}{}.yaml", words.join("-"), step.unwrap_or_default()))
    }
}

/// Every document is a case, but for Kubernetes objects, snapshots, and the files that cases name.
pub fn find(paths: &[PathBuf]) -> Result<Vec<Case>> {
    let (mut cases, mut objects) = (Vec::new(), Vec::new());
    for path in paths {
        let is_snapshot =
            |file: &PathBuf| file.strip_prefix(path).is_ok_and(|inner| inner.iter().any(|part| part == SNAPSHOTS));
        for file in files::within(path)?.into_iter().filter(|file| !is_snapshot(file)) {
            let documents = match files::documents(&file) {
                Ok(documents) => documents,
                Err(error) => {
                    cases.push(Case { name: String::new(), document: Err(format!("{error:#}")), file });
                    continue;
                }
            };
            let (others, own): (Vec<_>, Vec<_>) = documents.into_iter().partition(Document::is_object);
            objects.extend(others);
            for (at, document) in own.into_iter().enumerate() {
                let name = document.value["name"].as_str().map_or_else(|| format!("case {}", at + 1), String::from);
                cases.push(Case { name, document: Ok(document), file: file.clone() });
            }
        }
    }
    let named = |case: &Case| {
        let steps = case
            .document
            .iter()
            .flat_map(|document| [&document.value].into_iter().chain(items(&document.value["steps"])));
        let paths =
            steps.flat_map(|step| [text(&step["parent"]), text(&step["config"])]).filter(|path| !path.is_empty());
        paths.filter_map(|path| case.beside(path).canonicalize().ok()).collect::<Vec<_>>()
    };
    let inputs: Vec<_> = cases.iter().flat_map(named).collect();
    let is_input = |file: &Path| file.canonicalize().is_ok_and(|file| inputs.contains(&file));
    for object in objects.iter().filter(|object| !is_input(&object.path)) {
        eprintln!("note: {}: {} is skipped: it isn't a case", object.place(""), object.title());
    }
    cases.retain(|case| {
        case.document.as_ref().is_ok_and(|document| document.value.get("parent").is_some()) || !is_input(&case.file)
    });
    Ok(cases)
}
