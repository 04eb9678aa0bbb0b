//! Commands that need no cluster.

use crate::harness::*;

const GREETER: &str =
    "apiVersion: apps.operon.dev/v1alpha1\nkind: DotnetApp\nmetadata:\n  name: greeter\nspec:\n  image: greeter:1\n";

fn render(plugin: &str, input: &str) -> Ran {
    Ran::with_stdin(operon().args(["render", plugin, "-f", "-", "-o", "json"]), input.as_bytes())
}

#[test]
fn render_prints_the_samples_children_as_yaml_or_as_a_list() {
    let run = |flags: &[&str]| {
        Ran::of(
            operon().args(["render", "builtin:dotnetapp", "-f"]).arg(repository("samples/greeter.yaml")).args(flags),
        )
        .ok()
    };
    let list: Value = serde_json::from_str(&run(&["-o", "json"])).unwrap();
    assert_eq!(
        [&list["apiVersion"], &list["kind"], &list["items"][0]["kind"], &list["items"][1]["kind"]],
        ["v1", "List", "Deployment", "Service"]
    );
    assert_eq!(container(&list["items"][0])["image"], "greeter-api:1.0");
    assert_eq!(
        list["items"][1]["spec"]["ports"],
        json!([{ "name": "http", "port": 80, "protocol": "TCP", "targetPort": "http" }])
    );
    assert_eq!(serde_saphyr::from_multiple::<Value>(&run(&[])).unwrap(), items(&list["items"]));
}

#[test]
fn render_skips_other_kinds_with_a_note() {
    let ran = render("builtin:dotnetapp", &format!("{}\n---\n{GREETER}", config_map("settings", "1")));
    assert_has(&ran.stderr, &["ConfigMap settings is skipped"]);
    assert_eq!(items(&serde_json::from_str::<Value>(&ran.ok()).unwrap()["items"]).len(), 2);
}

#[test]
fn bad_input_gets_an_error_that_names_the_fault() {
    for (plugin, input, expected) in [
        (
            "builtin:dotnetapp",
            GREETER.replace("image", "imgae"),
            "stdin:6: DotnetApp greeter: spec.imgae: unknown field; did you mean `image`?",
        ),
        ("builtin:dotnetapp", format!("{GREETER}  port: http\n"), "spec.port: must be a whole number"),
        ("builtin:dotnetapp", format!("{GREETER}  image: again\n"), "line 7"),
        ("builtin:dotnetapp", GREETER.replace("v1alpha1", "v2"), "apiVersion: must be apps.operon.dev/v1alpha1"),
        ("builtin:dotnetapp", "just text".into(), "isn't a Kubernetes object"),
        ("builtin:dotnetapp", String::new(), "there is no DotnetApp in stdin"),
        ("builtin:dotnet", GREETER.into(), "the choices are database, dotnetapp, template"),
        ("missing.wasm", GREETER.into(), "can't read missing.wasm"),
    ] {
        assert_has(&render(plugin, &input).failed(), &[expected]);
    }
}

#[test]
fn a_config_that_the_plugin_does_not_know_is_refused() {
    let mut command = operon();
    command.args(["render", "builtin:dotnetapp", "--config", "-", "-f"]).arg(repository("samples/greeter.yaml"));
    assert_has(
        &Ran::with_stdin(&mut command, b"catalogue: false").failed(),
        &["unknown field `catalogue`", "did you mean `catalog`?"],
    );
}

#[test]
fn timings_that_would_allow_two_leaders_and_a_missing_kubeconfig_are_refused() {
    assert_has(&Ran::of(operon().args(["run", "--renew-deadline=20s"])).failed(), &["shorter than --lease-duration"]);
    assert_has(&Ran::of(operon().arg("run")).failed(), &["/nonexistent", "operon dev"]);
}

#[test]
fn wasi_imports_get_inert_answers_that_repeat() {
    let probe = json!({ "apiVersion": "test.operon.dev/v1", "kind": "Probe", "metadata": { "name": "p" }, "spec": {} })
        .to_string();
    let (first, second) = (render(&guest("wasi-user"), &probe), render(&guest("wasi-user"), &probe));
    assert_has(&first.stderr, &["hello from stdout"]);
    assert_eq!(first.stdout, second.ok());
    let mut found = serde_json::from_str::<Value>(&first.stdout).unwrap()["items"][0]["data"].take();
    found.as_object_mut().unwrap().remove("random").unwrap();
    let expected = json!({ "printed": "true", "woken": "[0]", "seconds": "0", "variables": "0", "folders": "0", "stdin": "false", "socket": "false" });
    assert_eq!(found, expected);
}

#[test]
fn a_template_can_keep_its_own_labels_and_have_a_key_generated() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: { name: a, labels: { app.kubernetes.io/managed-by: me } }\n\
                  type: {{ 'key' if 'RSA PRIVATE KEY' in secrets.key else 'text' }}";
    let config = json!({
        "name": "keyed",
        "api": { "apiVersion": "example.com/v1", "kind": "Keyed", "spec": {} },
        "options": { "ownLabels": true },
        "secrets": { "key": { "rsaBits": 2048 } },
        "children": { "secret": { "template": secret } },
    });
    let parent = json!({ "apiVersion": "example.com/v1", "kind": "Keyed", "metadata": { "name": "a" }, "spec": {} });
    let desk = Desk::new();
    desk.write("config.json", config.to_string()).write("parent.json", parent.to_string());
    let rendered = desk.operon("render builtin:template --config config.json -f parent.json").ok();
    assert_has(&rendered, &["managed-by: me", "operon.dev/managed-by: keyed-operator", "type: key"]);
}
