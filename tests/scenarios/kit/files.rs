//! Files as people have them.

use crate::harness::*;

const APP_YAML: &str =
    "apiVersion: apps.operon.dev/v1alpha1\nkind: DotnetApp\nmetadata:\n  name: a\nspec:\n  image: é:1\n";

#[test]
fn every_form_of_one_parent_renders_the_same() {
    let desk = Desk::new();
    let render = |path: &str| desk.operon(&format!("render builtin:dotnetapp -f {path}")).ok();
    desk.write("plain.yaml", APP_YAML);
    let mut live = app("a", json!({ "image": "é:1" }));
    live["status"] = json!({ "observedGeneration": 1, "conditions": [] });
    live["metadata"]["managedFields"] = json!([{ "manager": "kubectl", "fieldsV1": { "f:spec": {} } }]);
    live["metadata"]["creationTimestamp"] = "2026-01-02T03:04:05Z".into();
    let anchored = "# a comment\n---\n---\napiVersion: apps.operon.dev/v1alpha1\nkind: DotnetApp\n\
        metadata: { name: a, annotations: &x { image: é:1 } }\nspec: { <<: *x } # more\n...\n";
    let forms: [Vec<u8>; 7] = [
        APP_YAML.replace('\n', "\r\n").into(),
        format!("\u{feff}{APP_YAML}").into(),
        format!("\u{feff}{APP_YAML}").replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        anchored.into(),
        format!("{live:#}").replace("  ", "\t").into(),
        serde_saphyr::to_string(&json!({ "apiVersion": "v1", "kind": "List", "items": [service("s"), live] }))
            .unwrap()
            .into(),
        format!("{}\n{live}", config_map("c", "1")).into(),
    ];
    let expected = render("plain.yaml");
    for (at, form) in forms.iter().enumerate() {
        desk.write(&format!("{at}/deep/app.yml"), form).write(&format!("{at}/README.md"), "# Apps");
        assert_eq!(render(&at.to_string()), expected, "form {at}");
    }
}

#[test]
fn errors_give_the_file_the_line_the_field_and_what_was_meant() {
    let desk = Desk::new();
    desk.write("apps.yaml", format!("{APP_YAML}---\n{APP_YAML}  helthPath: /\n")).write("app.yaml", APP_YAML);
    assert_has(
        &desk.operon("render builtin:dotnetapp -f apps.yaml").failed(),
        &["apps.yaml:14: DotnetApp a: spec.helthPath: unknown field; did you mean `healthPath`?"],
    );
    desk.write("config.yaml", "catalog: false\nresources:\n  limts: {}\n");
    for command in
        ["render builtin:dotnetapp -f app.yaml", "inspect builtin:dotnetapp", "install builtin:dotnetapp --dry-run"]
    {
        let said = desk.operon(&format!("{command} --config config.yaml")).failed();
        assert_has(&said, &["config.yaml:3:", "resources.limts", "did you mean `limits`?"]);
    }
}

#[test]
fn oversized_deep_and_exploding_input_is_refused() {
    let desk = Desk::new();
    let layer = |at: usize| format!("l{at}: &l{at} [{}]\n", format!("*l{},", at - 1).repeat(9));
    let bomb = format!("l0: &l0 [x]\n{}", (1..30).map(layer).collect::<String>());
    for (content, words) in [
        (bomb, "alias"),
        (format!("a: {}", "[".repeat(100_000)), "deep"),
        ("{\"a\":".repeat(100_000), "deep"),
        (" ".repeat(65 << 20), "larger than 64 MiB"),
    ] {
        desk.write("bad.yaml", content);
        for command in ["render builtin:dotnetapp -f", "inspect builtin:dotnetapp --config"] {
            assert_has(&desk.operon(&format!("{command} bad.yaml")).failed(), &["bad.yaml", words]);
        }
    }
}
