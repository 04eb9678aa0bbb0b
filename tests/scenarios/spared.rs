//! Calls that the host doesn't make, since only statuses have changed, and those that it must.

use std::fs;

use crate::harness::*;

pub const THING: Kind = Kind::known("example.com/v1", "Thing", "things", true);
const CHANGES: u64 = 16;

/// Has the Deployment `name` report one more ready pod at a time, and returns how many renders that took.
async fn renders_while_pods_come_up(world: &World, host: &Host, kind: &Kind, name: &str) -> f64 {
    let renders = async || host.metric("operon_plugin_call_duration_seconds_count", &["render"]).await;
    world.until(kind, name, is_observed).await;
    let (deployment, before) = (world.exists(&DEPLOYMENT, name).await, renders().await);
    for ready in 1..=CHANGES {
        let status = json!({ "status": {
            "observedGeneration": deployment["metadata"]["generation"],
            "replicas": CHANGES, "updatedReplicas": CHANGES, "readyReplicas": ready, "availableReplicas": ready,
        } });
        world.api.merge_status(&DEPLOYMENT, &Name::of(&deployment), &status).await.unwrap();
        let says =
            |parent: &Value| text(&condition(parent, "Ready")["message"]).contains(&format!("{ready} of {CHANGES}"));
        world.until(kind, name, |parent| if ready < CHANGES { says(parent) } else { is_ready(parent) }).await;
    }
    renders().await - before
}

pub fn workload(name: &str) -> String {
    format!(
        "apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
spec:
  replicas: {CHANGES}
  selector: {{ matchLabels: {{ app: thing }} }}
  template:
    metadata: {{ labels: {{ app: thing }} }}
    spec: {{ containers: [{{ name: app, image: thing }}] }}
"
    )
}

pub fn note(name: &str, value: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  ready: \"{value}\"\n")
}

/// `install` makes Thing a [`workload`] and a [`note`] of its ready pods, or of zero. The first status to be written, and
/// a new CRD's owner references, may each take a few renders.
async fn spares_only_what_ignores_the_status(install: impl AsyncFn(&World, bool)) {
    let (world, host) = World::serving(&["--all-at-once"]).await;
    for (name, reads_status) in [("blind", false), ("watchful", true)] {
        install(&world, reads_status).await;
        world.apply(&object(&THING, name, json!({ "spec": {} }))).await;
        let renders = renders_while_pods_come_up(&world, &host, &THING, name).await;
        assert_eq!(renders >= CHANGES as f64, reads_status, "{renders} renders");
        let noted = if reads_status { CHANGES } else { 0 };
        world.until(&CONFIG_MAP, name, |note| text(&note["data"]["ready"]).parse() == Ok(noted)).await;
    }
}

#[tokio::test]
async fn an_app_is_assessed_and_not_rendered_while_its_pods_come_up_and_is_still_repaired() {
    let (world, host) = World::serving(&[]).await;
    world.apply(&app("shop", json!({ "replicas": CHANGES }))).await;
    let renders = renders_while_pods_come_up(&world, &host, &APP, "shop").await;
    assert!(renders < CHANGES as f64 / 2.0, "{renders} renders");
    world.patch(&DEPLOYMENT, "shop", json!({ "spec": { "replicas": 1 } })).await;
    world.until(&DEPLOYMENT, "shop", |deployment| deployment["spec"]["replicas"] == CHANGES).await;
}

#[tokio::test]
async fn an_adopted_service_gets_its_ports_name_when_only_the_deployments_status_has_changed() {
    let (world, host) = World::serving(&[]).await;
    world.app("shop", json!({ "replicas": CHANGES })).await;
    let adopted = json!({
        "metadata": { "annotations": { "apps.operon.dev/port-name": "web" } },
        "spec": { "ports": [{ "name": "web", "port": 80, "targetPort": "web" }] },
    });
    world.patch(&SERVICE, "shop", adopted).await;
    world.until(&SERVICE, "shop", |service| service["spec"]["ports"][0]["targetPort"] == 8080).await;
    renders_while_pods_come_up(&world, &host, &APP, "shop").await;
    world.until(&SERVICE, "shop", |service| service["spec"]["ports"][0]["targetPort"] == "http").await;
}

#[tokio::test]
async fn a_template_is_rendered_for_a_childs_status_only_if_it_reads_that() {
    spares_only_what_ignores_the_status(async |world, reads_status| {
        let field = if reads_status { "status.readyReplicas" } else { "spec.minReadySeconds" };
        let name = "{{ metadata.name }}";
        let config = json!({
            "name": "things",
            "api": { "apiVersion": "example.com/v1", "kind": "Thing", "spec": {} },
            "children": {
                "workload": { "template": workload(name) },
                "note": { "template": note(name, &format!("{{{{ children | dig('workload.{field}', 0) }}}}")) },
            },
        });
        world.install("builtin:template", config, &["--wait"]).await.ok();
    })
    .await;
}

#[tokio::test]
async fn a_chart_is_rendered_for_a_childs_status_only_if_it_looks_that_up() {
    spares_only_what_ignores_the_status(async |world, reads_status| {
        let lookup =
            r#"{{ lookup "apps/v1" "Deployment" .Release.Namespace .Release.Name | dig "status" "readyReplicas" 0 }}"#;
        let name = "{{ .Release.Name }}";
        fs::create_dir_all(world.path("things/templates")).unwrap();
        world.file("things/Chart.yaml", "{ apiVersion: v2, name: things, version: 1.0.0 }");
        world.file("things/templates/workload.yaml", workload(name));
        world.file("things/templates/note.yaml", note(name, if reads_status { lookup } else { "0" }));
        let config = json!({ "api": { "apiVersion": "example.com/v1", "kind": "Thing" } });
        world.install(&format!("chart:{}", world.path("things")), config, &["--wait"]).await.ok();
    })
    .await;
}

#[test]
fn a_case_fails_on_an_output_that_claims_more_than_is_true() {
    let (desk, puppet) = (Desk::new(), guest("puppet"));
    for (options, words) in [
        (json!({ "settled": true }), "says `settled`, and yet the next render differs"),
        (json!({ "ignoresStatusBut": [] }), "said `ignoresStatusBut`, and yet the render changes"),
    ] {
        for (note, is_true) in [("constant", true), ("<health>", false)] {
            let mut spec = with_children(&[deployment("d", "a", json!({})), config_map("c", note)]);
            spec["options"] = options.clone();
            let steps = ["progressing", "ready"]
                .map(|state| json!({ "observed": { "d": state }, "expect": { "ready": state == "ready" } }));
            let case = json!({ "parent": { "spec": spec }, "expect": { "ready": false }, "steps": steps });
            desk.write("case.json", case.to_string());
            let said = desk.operon(&format!("test {puppet} case.json")).stdout;
            assert_has(&said, &[if is_true { "1 passed" } else { words }]);
        }
    }
}

#[test]
fn a_case_fails_on_an_assessment_that_says_it_is_settled_and_goes_on_from_its_status() {
    let (desk, puppet) = (Desk::new(), guest("puppet"));
    for (note, words) in [("constant", "1 passed"), ("<observed>", "says `settled`, and yet the next assess differs")] {
        let mut spec = with_children(&[config_map("c", "constant")]);
        (spec["assessOptions"], spec["status"]) = (json!({ "settled": true }), json!({ "note": note }));
        desk.write("case.json", json!({ "parent": { "spec": spec }, "expect": { "ready": true } }).to_string());
        assert_has(&desk.operon(&format!("test {puppet} case.json")).stdout, &[words]);
    }
}
