//! The plugins inside the binary. `make builtins` makes these files from plugins/.

use operon_core::revision::plugin::Builtin;

pub const CHART: &str = "chart";

/// The largest is the last, so that looking for another by its digest never reads it.
pub static ALL: &[Builtin] = &[
    Builtin { name: "database", component: include_bytes!("../../../plugins/builtin/database.wasm") },
    Builtin { name: "dotnetapp", component: include_bytes!("../../../plugins/builtin/dotnetapp.wasm") },
    Builtin { name: "template", component: include_bytes!("../../../plugins/builtin/template.wasm") },
    Builtin { name: CHART, component: include_bytes!(concat!(env!("OUT_DIR"), "/chart.wasm")) },
];
