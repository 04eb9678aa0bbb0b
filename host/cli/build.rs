//! Lists the files that `operon new` copies, so that none can be forgotten.

use std::{env, fmt::Write, fs, path::Path};

use walkdir::{DirEntry, WalkDir};

const FOLDERS: [&str; 6] =
    ["plugins/starters", "plugins/sdk", "plugins/sdk-go", "plugins/sdk-python", "plugins/sdk-typescript", "wit"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (root, mut list) = (Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../.."), String::new());
    for folder in FOLDERS {
        println!("cargo::rerun-if-changed=../../{folder}");
        for entry in WalkDir::new(root.join(folder)).sort_by_file_name().into_iter().filter_entry(is_source) {
            let path = entry?.into_path();
            if path.is_file() {
                writeln!(list, "({:?}, include_str!({path:?})),", path.strip_prefix(&root)?)?;
            }
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("sources.rs"), format!("&[{list}]"))?)
}

fn is_source(entry: &DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    !(name.starts_with('.') || name.ends_with(".wasm") || ["__pycache__", "node_modules", "target"].contains(&&*name))
}
