//! Lists the files that `operon new` copies, so that none can be forgotten.

use std::{env, fmt::Write, fs, io, path::Path};

const FOLDERS: [&str; 5] = ["plugins/starters", "plugins/sdk", "plugins/sdk-python", "plugins/sdk-typescript", "wit"];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (root, mut list) = (Path::new(&env::var("CARGO_MANIFEST_DIR")?).join("../.."), String::new());
    for folder in FOLDERS {
        println!("cargo::rerun-if-changed=../../{folder}");
        for file in files(&root, folder)? {
            writeln!(list, "({file:?}, include_str!({:?})),", root.join(&file))?;
        }
    }
    Ok(fs::write(Path::new(&env::var("OUT_DIR")?).join("sources.rs"), format!("&[{list}]"))?)
}

fn files(root: &Path, folder: &str) -> io::Result<Vec<String>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(root.join(folder))? {
        let name = entry?.file_name().to_string_lossy().into_owned();
        let path = format!("{folder}/{name}");
        if name.starts_with('.')
            || name.ends_with(".wasm")
            || ["__pycache__", "node_modules", "target"].contains(&name.as_str())
        {
            continue;
        }
        found.extend(if root.join(&path).is_dir() { files(root, &path)? } else { vec![path] });
    }
    found.sort();
    Ok(found)
}
