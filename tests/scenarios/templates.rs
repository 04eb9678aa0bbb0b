//! The template plugin's samples.

use crate::harness::*;

const SITE: Kind = Kind::known("web.operon.dev/v1alpha1", "Site", "sites", true);

#[tokio::test]
async fn one_file_gives_a_site_api_whose_pods_roll_with_the_page() {
    let (mut world, _host) = World::serving(&[]).await;
    let printed =
        world.operon(&["install", "builtin:template", "--config", &sample("templates/site"), "--wait"]).await.ok();
    assert_has(&printed, &["+ plugin  ingresses.networking.k8s.io", "Plugin site created"]);
    world.run_pods().await;
    world.k(&format!("apply -f {}", sample("site"))).await;
    let message = "</h1><script>\"no\"\nkind: Secret\n{{ 7 * 7 }}";
    world.apply(&object(&SITE, "other", json!({ "spec": { "host": "no", "message": message } }))).await;
    for name in ["hello", "other"] {
        world.becomes(&SITE, name, "ChildrenReady").await;
    }
    let page = async |name| text(&world.get(&CONFIG_MAP, name).await["data"]["index.html"]).to_owned();
    assert_has(&page("hello").await, &["<h1>Hello &amp; welcome</h1>"]);
    assert_has(&page("other").await, &["&lt;script&gt;&quot;no&quot;\nkind: Secret\n{{ 7 * 7 }}</h1>"]);
    assert_eq!(world.k("get ingress other -o jsonpath={.spec.rules[0].host}").await, "no");
    assert_has(&world.k("get sites hello").await, &["http://hello.example.com", "ChildrenReady"]);

    let pods = async |name: &str| {
        world
            .list(&POD, &format!("app.kubernetes.io/name={name}"))
            .await
            .iter()
            .map(|pod| uid(pod).to_owned())
            .collect::<Vec<_>>()
    };
    let before = [pods("hello").await, pods("other").await];
    world.patch(&SITE, "hello", json!({ "spec": { "message": "Goodbye" } })).await;
    eventually("a new pod", async || when(pods("hello").await, |now| now.len() == 1 && *now != before[0])).await;
    assert_eq!(pods("other").await, before[1]);
}

#[test]
fn the_dotnetapp_template_renders_what_the_rust_plugin_does() {
    let orders: Value = serde_saphyr::from_str(&std::fs::read_to_string(sample("orders")).unwrap()).unwrap();
    let specs = [
        json!({}),
        orders["spec"].clone(),
        json!({ "replicas": 0, "port": 5000, "healthPath": "/no" }),
        json!({ "env": { "b": "no", "B": "$$ $(X)", "a.1": "", "ASPNETCORE_URLS": "http://+:1", "Z": "l1\nl2" } }),
        json!({ "envFrom": [{ "prefix": "X", "secretRef": { "name": "s", "optional": false } }], "imagePullSecrets": [{ "name": "b" }, { "name": "a" }, { "name": "b" }] }),
        json!({ "envFrom": [], "imagePullSecrets": [], "env": {}, "resources": {} }),
        json!({ "resources": { "requests": { "memory": "1Gi", "cpu": 2 } } }),
        json!({ "resources": { "limits": { "memory": "32Mi", "cpu": "10m", "example.com/gpu": 1 } } }),
    ];
    let apps: String =
        specs.into_iter().enumerate().map(|(at, spec)| format!("{}\n", app(&format!("app-{at}"), spec))).collect();
    let render =
        |args: &[&str]| Ran::with_stdin(operon().arg("render").args(args).args(["-f", "-"]), apps.as_bytes()).ok();
    assert_eq!(
        render(&["builtin:template", "--config", &sample("templates/dotnetapp")]),
        render(&["builtin:dotnetapp"])
    );
}

#[tokio::test]
async fn a_tenant_gets_a_namespace_of_its_own_and_never_one_that_exists() {
    let tenant = Kind::known("platform.operon.dev/v1alpha1", "Tenant", "tenants", false);
    let (world, _host) = World::serving(&[]).await;
    world.operon(&["install", "builtin:template", "--config", &sample("templates/tenant"), "--wait"]).await.ok();
    world.k(&format!("apply -f {}", sample("tenant"))).await;
    world.apply(&object(&tenant, "kube-system", json!({ "spec": {} }))).await;
    world.becomes(&tenant, "payments", "ChildrenReady").await;
    world.becomes(&tenant, "kube-system", "ChildConflict").await;
    let made = world
        .k("get resourcequotas,networkpolicies -A -o jsonpath={..metadata.namespace},{..hard.requests\\.cpu}")
        .await;
    assert_eq!(made, "payments payments,8");
    assert_has(&world.operon(&["capture", "tenant/payments"]).await.ok(), &["kind: NetworkPolicy", "ready: true"]);
}
