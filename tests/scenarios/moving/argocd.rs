//! Argo CD's health check, run by a real Lua.

use std::{fs, process::Command};

use operon_core::json::members;

use crate::harness::*;

fn literal(value: &Value) -> String {
    match value {
        Value::Null => "nil".into(),
        Value::String(text) => format!("'{}'", text.bytes().map(|byte| format!("\\{byte:03}")).collect::<String>()),
        Value::Array(items) => format!("{{{}}}", items.iter().map(literal).collect::<Vec<_>>().join(",")),
        Value::Object(_) => format!(
            "{{{}}}",
            members(value)
                .map(|(name, inner)| format!("[{}]={},", literal(&json!(name)), literal(inner)))
                .collect::<String>()
        ),
        other => other.to_string(),
    }
}

/// Argo CD opens none of Lua's libraries but the basic functions.
pub fn health(object: &Value) -> String {
    let script = literal(&json!(repository("deploy/argocd/health.lua")));
    let program = format!(
        "print(setfenv(assert(loadfile({script})), {{ obj = {}, ipairs = ipairs }})().status)",
        literal(object)
    );
    Ran::with_stdin(Command::new("lua").arg("-"), program.as_bytes()).ok().trim().into()
}

#[test]
fn generated_argocd_settings_hold_the_script() {
    let script = fs::read_to_string(repository("deploy/argocd/health.lua")).unwrap();
    let kinds = ["operon.dev_Plugin", "apps.operon.dev_DotnetApp", "data.operon.dev_Database"];
    let data: Value =
        kinds.iter().map(|kind| (format!("resource.customizations.health.{kind}"), script.clone())).collect();
    assert_generated("deploy/argocd/argocd-cm.patch.json", &format!("{:#}\n", json!({ "data": data })));
}
