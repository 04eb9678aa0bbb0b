//! The plugins inside the binary. `make builtins` makes these files from plugins/.

use operon_core::revision::plugin::Builtin;

pub const ALL: &[Builtin] = &[
    Builtin { name: "database", component: include_bytes!("../../../plugins/builtin/database.wasm") },
    Builtin { name: "dotnetapp", component: include_bytes!("../../../plugins/builtin/dotnetapp.wasm") },
    Builtin { name: "template", component: include_bytes!("../../../plugins/builtin/template.wasm") },
];
