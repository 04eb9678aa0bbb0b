//! Served kinds in Kubernetes' own roles.

use operon_core::install::tenants::EDITABLE;

use super::*;

#[tokio::test]
async fn a_kind_joins_the_usual_roles_and_one_that_reaches_further_only_by_the_admins_choice() {
    let (mut world, _host) = World::serving(&[]).await;
    world.run_pods().await;
    world.k("create namespace shop").await;
    let [admin, editor, viewer] =
        [world.member("admin", "shop").await, world.member("edit", "shop").await, world.member("view", "shop").await];
    for (who, answer, question) in [
        (&admin, "yes", "create dotnetapps -n shop"),
        (&editor, "yes", "delete dotnetapps -n shop"),
        (&editor, "yes", "patch dotnetapps --subresource=scale -n shop"),
        (&editor, "no", "patch dotnetapps --subresource=status -n shop"),
        (&editor, "no", "patch previews --subresource=status -n shop"),
        (&admin, "no", "list dotnetapps -n default"),
        (&admin, "no", "get plugins"),
        (&viewer, "no", "patch dotnetapps -n shop"),
        (&viewer, "no", "get previews -n shop"),
    ] {
        world.comes_to(who, answer, question).await;
    }
    for resource in EDITABLE {
        world.comes_to(&editor, "yes", &format!("create {resource} -n shop")).await;
    }

    let site = ["install", "builtin:template", "--config", &sample("templates/site"), "--wait"];
    let installed = world.operon(&site).await;
    assert!(!installed.stderr.contains("selfService"), "{}", installed.stderr);
    assert_has(&installed.ok(), &["+ edit    sites.web.operon.dev: create", "+ view    sites.web.operon.dev: get"]);
    world.comes_to(&editor, "yes", "create sites -n shop").await;

    world.patch(&Kind::PLUGIN, "site", json!({ "spec": { "grants": { "namespaces": ["*"] } } })).await;
    assert_has(&world.event("site", "OpenToEditors").await, &["operon grant site"]);
    let hello = std::fs::read_to_string(sample("site")).unwrap().replace("namespace: default", "namespace: shop");
    let edit = format!("diff -f {}", world.file("site.yaml", hello));
    assert_has(&editor.operon(&edit).await.failed(), &["only an admin can preview it"]);
    let granted = world.operon(&["grant", "site"]).await;
    assert_has(&granted.stderr, &["its grants reach beyond", "--set grants.selfService=true", "operon:site:edit"]);
    assert_has(&granted.ok(), &["- edit    sites.web.operon.dev"]);
    world.comes_to(&admin, "no", "create sites -n shop").await;
    world.comes_to(&viewer, "yes", "list sites -n shop").await;

    world.operon(&[&site[..], &["--set", "grants.selfService=true"]].concat()).await.ok();
    world.comes_to(&editor, "yes", "create sites -n shop").await;
    assert_has(&editor.operon(&edit).await.stdout, &["+ Deployment hello is created"]);

    // As an installation from before these roles is.
    world.k("delete clusterrole operon:dotnetapp:edit operon:dotnetapp:view").await;
    world.comes_to(&editor, "no", "create dotnetapps -n shop").await;
    world.operon(&["setup", "--no-deployment"]).await.ok();
    world.comes_to(&editor, "yes", "create dotnetapps -n shop").await;
    world.operon(&["uninstall", "site"]).await.ok();
    world.comes_to(&viewer, "no", "list sites -n shop").await;
}
