//! `operon render` and `install --dry-run` of a chart, with no cluster.

use std::{collections::BTreeMap, fs, path::Path};

use operon_core::json;

use super::{copy_chart, helm};
use crate::harness::*;

fn features(replacements: &[(&str, &str)]) -> Desk {
    let desk = Desk::new();
    copy_chart("tests/charts/features", &desk.path("features"), replacements);
    desk
}

fn run_helm(desk: &Desk, line: &str) -> String {
    Ran::of(helm(&desk.path(""), Path::new("/nonexistent")).args(line.split(' '))).ok()
}

fn render(desk: &Desk, arguments: &str, kind: &str, spec: Value) -> Ran {
    let parent = json!({ "apiVersion": "charts.operon.dev/v1alpha1", "kind": kind, "metadata": { "name": "shop" }, "spec": spec });
    desk.write("parent.json", parent.to_string()).operon(&format!("render {arguments} -f parent.json"))
}

/// By kind and name, without the host's marks or the namespace that the API server would fill in.
fn objects(yaml: &str) -> BTreeMap<String, Value> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(yaml).unwrap();
    let opened = documents.into_iter().flat_map(|one| one["items"].as_array().cloned().unwrap_or_else(|| vec![one]));
    let plain = |mut object: Value| {
        json::drop_nulls(&mut object);
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata
            .values_mut()
            .filter_map(Value::as_object_mut)
            .for_each(|map| map.retain(|key, _| !key.starts_with("operon.dev/")));
        metadata.retain(|name, value| *value != json!({}) && (name != "namespace" || *value != "default"));
        (format!("{} {}", object["kind"], object["metadata"]["name"]), object)
    };
    opened.map(plain).collect()
}

#[test]
fn a_chart_renders_as_helm_has_it_from_a_folder_or_an_archive_and_with_each_set_of_values() {
    let desk = features(&[]);
    let mut sets = vec![desk.write("none.yaml", "{}").path("none.yaml")];
    sets.extend(fs::read_dir(desk.path("features/ci")).unwrap().map(|entry| entry.unwrap().path()));
    let compare = |chart: &str, values: &Path| {
        let theirs = run_helm(&desk, &format!("template shop {chart} --kube-version 1.34.0 -f {}", values.display()));
        let spec = serde_saphyr::from_str(&fs::read_to_string(values).unwrap()).unwrap();
        let ours = objects(&render(&desk, &format!("chart:{chart}"), "Features", spec).ok());
        assert!(ours.len() >= 3);
        assert_eq!(ours, objects(&theirs), "{chart} with {}", values.display());
    };
    sets.iter().for_each(|values| compare("features", values));

    // As `helm dependency build` and `helm package` leave it.
    run_helm(&desk, "package features/charts/part --destination features/charts");
    fs::remove_dir_all(desk.path("features/charts/part")).unwrap();
    run_helm(&desk, "package features");
    compare("features-1.2.3+build.tgz", &sets[1]);

    run_helm(&desk, "create usual");
    let theirs = run_helm(&desk, "template shop usual --kube-version 1.34.0 --set ingress.enabled=true");
    let ours = render(&desk, "chart:usual", "Usual", json!({ "ingress": { "enabled": true } })).ok();
    assert_eq!(objects(&ours), objects(&theirs));
}

#[test]
fn values_merge_as_helms_files_do_and_no_spec_overrides_what_is_enforced() {
    let desk = features(&[]);
    let layers = [
        ("values", json!({ "name": "config", "big": null, "table": { "kept": 5, "inner": { "a": null } } })),
        ("spec", json!({ "name": "spec", "table": { "kept": 6, "dropped": 7 }, "global": { "region": "mine" } })),
        ("enforce", json!({ "table": { "dropped": null }, "global": { "region": "fixed" } })),
    ];
    layers.iter().for_each(|(name, layer)| _ = desk.write(name, layer.to_string()));
    desk.write("config.yaml", json!({ "values": layers[0].1, "enforce": layers[2].1 }).to_string());
    let ours = render(&desk, "chart:features --config config.yaml", "Features", layers[1].1.clone()).ok();
    let theirs = run_helm(&desk, "template shop features --kube-version 1.34.0 -f values -f spec -f enforce");
    assert_eq!(objects(&ours), objects(&theirs));
    assert_has(&ours, &["shop in fixed"]);

    desk.write("config.yaml", json!({ "enforce": { "added": {} } }).to_string());
    let emptied =
        render(&desk, "chart:features --config config.yaml", "Features", json!({ "added": { "more": 1 } })).ok();
    assert!(!emptied.contains("more"), "{emptied}");
}

#[test]
fn an_error_gives_the_charts_file_and_line() {
    let desk = features(&[]);
    for (spec, words) in [
        (
            json!({ "name": "bad" }),
            "features/templates/_helpers.tpl:4: that name is taken (included from features/templates/NOTES.txt:2)",
        ),
        (json!({ "rights": { "other": 1 } }), "features/templates/rights.yaml:7: rights needs a verb"),
        (json!({ "indent": true }), "features/templates/rights.yaml:15: what is rendered near this line isn't YAML"),
        (
            json!({ "text": "{{ .Values.a.b }}" }),
            "features/templates/everything.yaml:17: at <.Values.a.b>: nil pointer",
        ),
        (json!({ "name": null }), "spec: required: missing properties: [\"name\"] (features/values.schema.json)"),
        (json!({ "size": true }), "spec.size: type"),
        (json!({ "name": "UPPER" }), "spec.name: must match"),
        (json!({ "closed": { "b": 1 } }), "spec.closed.b"),
    ] {
        assert_has(&render(&desk, "chart:features", "Features", spec).failed(), &[words]);
    }
    for (change, words) in [
        (
            ("{{ toJson .Chart", "{{ toJsn .Chart"),
            "features/templates/everything.yaml:9: function \"toJsn\" not defined",
        ),
        (("list: [a, b]", "list: [a, b"), "features/values.yaml: line 9"),
        (("name: shared", "name: absent"), "its dependency absent isn't in charts/. Run: helm dependency build"),
        (("version: 1.2.3+build", "version: latest"), "must be like 1.2.3"),
    ] {
        assert_has(&features(&[change]).operon("install chart:features --dry-run").failed(), &[words]);
    }
    assert_has(&desk.operon("install chart:features/files --dry-run").failed(), &["has no Chart.yaml"]);
    assert_has(&desk.operon("install chart:features/Chart.yaml --dry-run").failed(), &["isn't a chart's .tgz"]);
    assert_has(&desk.operon("install chart:features/charts/shared --dry-run").failed(), &["library chart"]);
}

#[test]
fn install_prints_the_crds_and_refuses_by_name_what_is_not_supported() {
    let desk = features(&[]);
    let printed = desk.operon("install chart:features --dry-run");
    assert_has(&printed.stderr, &["CustomResourceDefinition gizmos.example.com", "--prerequisites"]);
    assert_has(&desk.operon("install chart:features --prerequisites").ok(), &["plural: gizmos"]);

    // The revision is the files' content, wherever and whenever they were written.
    assert_eq!(features(&[]).operon("install chart:features --dry-run").ok(), printed.stdout);
    let edited = features(&[("name: default", "name: edited")]);
    assert_ne!(edited.operon("install chart:features --dry-run").ok(), printed.stdout);

    let broken = features(&[("extra: []", "extra: []\nindent: true")]).operon("install chart:features --dry-run");
    assert_has(&broken.stderr, &["warning: with its default values, features/templates/rights.yaml:15"]);

    let extra = json!([
        { "apiVersion": "policy/v1beta1", "kind": "PodSecurityPolicy", "metadata": { "name": "a" } },
        { "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "a", "finalizers": ["a/b"] } },
        {
            "apiVersion": Kind::ROLE.api_version, "kind": "Role", "metadata": { "name": "a" },
            "rules": [{ "apiGroups": ["*"], "resources": ["*"], "verbs": ["*"] }],
        },
    ]);
    desk.write("config.yaml", json!({ "values": { "extra": extra } }).to_string());
    let refusal = desk.operon("install chart:features --config config.yaml --dry-run").failed();
    assert_has(
        &refusal,
        &["everything.yaml: policy/v1beta1 PodSecurityPolicy isn't", "metadata.finalizers isn't", "`escalate`"],
    );
    assert_has(
        &render(&desk, "chart:features --config config.yaml", "Features", json!({})).ok(),
        &["PodSecurityPolicy"],
    );
}

#[test]
fn a_release_that_looks_up_what_it_has_stopped_rendering_is_still_upgraded() {
    let once = r#"{{ if not (lookup "v1" "Secret" .Release.Namespace "once") }}
apiVersion: v1
kind: Secret
metadata: { name: once, annotations: { helm.sh/resource-policy: keep } }
{{ end }}"#;
    let note = "apiVersion: v1\nkind: ConfigMap\nmetadata: { name: note }\ndata: { text: {{ .Values.text }} }";
    let step = |text: &str, revision: u32| {
        let status = json!({ "release": { "revision": revision, "stage": "done" } });
        json!({ "parent": { "spec": { "text": text } }, "expect": { "ready": true, "status": status } })
    };
    let (desk, mut case) = (Desk::new(), step("first", 1));
    case["steps"] = json!([step("second", 2)]);
    desk.write("chart/Chart.yaml", "{ apiVersion: v2, name: notes, version: 1.0.0 }")
        .write("chart/templates/once.yaml", once)
        .write("chart/templates/note.yaml", note)
        .write("case.json", case.to_string());
    assert_has(&desk.operon("test chart:chart case.json").stdout, &["1 passed"]);
}
