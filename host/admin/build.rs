//! Unpacks the chart plugin, which is too large to keep in the repository as it is.

use std::{env, fs::File, io, path::Path};

const PACKED: &str = "../../plugins/builtin/chart.wasm.gz";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed={PACKED}");
    let mut component = File::create(Path::new(&env::var("OUT_DIR")?).join("chart.wasm"))?;
    io::copy(&mut flate2::read::GzDecoder::new(File::open(PACKED)?), &mut component)?;
    Ok(())
}
