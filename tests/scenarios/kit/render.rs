//! `operon render`, on projects, on several parents, and beside objects that exist.

use operon_core::json;

use crate::harness::*;

const RELAY: &str = r#"name: relay
api: { apiVersion: example.com/v1, kind: Relay, spec: { properties: { port: { type: integer, default: 80 } } } }
reads:
  settings: { apiVersion: v1, kind: ConfigMap, name: '"settings"' }
children:
  service:
    template: |
      apiVersion: v1
      kind: Service
      metadata: { name: {{ metadata.name }} }
      spec: { ports: [{ port: {{ spec.port }} }] }
  address:
    waitUntil: children | dig("service.spec.clusterIP")
    template: |
      apiVersion: v1
      kind: ConfigMap
      metadata: { name: {{ metadata.name }} }
      data: { url: "{{ related.settings.data.scheme }}://{{ children.service.spec.clusterIP }}" }
"#;

fn relay(name: &str, spec: &str) -> String {
    format!("---\n{{ apiVersion: example.com/v1, kind: Relay, metadata: {{ name: '{name}' }}, spec: {{ {spec} }} }}\n")
}

#[test]
fn a_project_renders_each_parent_beside_its_own_children_and_what_it_reads() {
    let desk = Desk::new();
    desk.write("relay/template.yaml", RELAY).write("relays.yaml", relay("a", "") + &relay("b", ""));
    assert!(!desk.operon("render relay -f relays.yaml").ok().contains("url:"));

    let service = |name: &str, address: &str| merged(service(name), json!({ "spec": { "clusterIP": address } }));
    let settings = object(&Kind::CONFIG_MAP, "settings", json!({ "data": { "scheme": "tcp" } }));
    let items = [service("b", "10.0.0.2"), service("stranger", "10.0.0.9"), settings, service("a", "10.0.0.1")];
    desk.write("live.json", json!({ "apiVersion": "v1", "kind": "List", "items": items }).to_string());
    let list: Value =
        serde_json::from_str(&desk.operon("render relay -f relays.yaml --observed live.json -o json").ok()).unwrap();
    let urls = Vec::from_iter(json::items(&list["items"]).iter().filter_map(|child| child["data"]["url"].as_str()));
    assert_eq!(urls, ["tcp://10.0.0.1", "tcp://10.0.0.2"]);
}

#[test]
fn every_bad_parent_is_reported_and_no_child_is_printed() {
    let desk = Desk::new();
    let parents = [relay("a", "port: x"), relay("good", ""), relay("", ""), relay("c", "prot: 1")];
    desk.write("relay/template.yaml", RELAY).write("relays.yaml", parents.concat()).write("empty/notes.txt", "");
    let ran = desk.operon("render relay -f relays.yaml");
    assert_eq!(ran.stdout, "");
    let errors = [
        "relays.yaml:2: Relay a: spec.port",
        "relays.yaml:6: Relay: metadata.name: is required",
        "relays.yaml:8: Relay c",
    ];
    assert_has(&ran.failed(), &errors);
    assert_has(&desk.operon("render empty -f relays.yaml").failed(), &["isn't a plugin's project"]);
}

#[test]
fn a_template_has_its_parents_uid_and_its_null_values_and_is_warned_of_joined_lines() {
    let desk = Desk::new();
    let data = "data:\n        uid: {{ metadata.uid }}\n        zone: {{ values.all[0].zone or 'any' }}\n        \
        run: |\n          a{% if true %} b{% endif %}\n          c\n";
    let template =
        RELAY.replace("kind: Service", "kind: ConfigMap").replace("spec: { ports: [{ port: {{ spec.port }} }] }", data);
    desk.write("relay/template.yaml", template + "values: { all: [{ zone: null }] }").write("a.yaml", relay("a", ""));
    desk.write("relay/tests/a.yaml", "parent: { spec: {} }\nexpect: { actions: { service: create } }");
    let (rendered, tested) = (desk.operon("render relay -f a.yaml"), desk.operon("test relay"));
    for ran in [&rendered, &tested] {
        assert_has(&ran.stderr, &["children.service, line 8: a tag takes the line break"]);
    }
    assert_has(&rendered.ok(), &["uid: 00000000-0000-4000-8000-000000000000", "zone: any"]);
    tested.ok();
}

#[test]
fn a_plugin_that_attaches_is_given_its_subject_in_a_render_and_in_a_case() {
    let note = "apiVersion: v1\nkind: ConfigMap\nmetadata: { name: note }\ndata: { count: \"{{ spec.replicas }}\" }";
    let api = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "attach": "noted" });
    let subject = json!({ "metadata": { "labels": { "noted": "yes" } }, "spec": { "replicas": 7 } });
    let subject = merged(deployment("web", "web", json!({})), subject);
    let case = json!({ "parent": subject, "expect": { "children": { "note": { "data": { "count": "7" } } } } });
    let desk = Desk::new();
    desk.write(
        "t.json",
        json!({ "name": "notes", "api": api, "children": { "note": { "template": note } } }).to_string(),
    )
    .write("subject.json", subject.to_string())
    .write("case.json", case.to_string());
    assert_has(&desk.operon("render builtin:template --config t.json -f subject.json").ok(), &[r#"count: "7""#]);
    assert_has(&desk.operon("test builtin:template --config t.json case.json").stdout, &["1 passed"]);
}
