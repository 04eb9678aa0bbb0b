//! The same operator as an ordinary kube-rs `Controller`. It caches its children, and writes only what has changed.
//! It keeps no catalog, sends no Events and elects no leader.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Service};
use kube::{
    Api, Client, ResourceExt,
    api::{DynamicObject, Patch, PatchParams},
    runtime::{
        Controller, WatchStreamExt,
        controller::{Action, Config},
        reflector::{self, ObjectRef, Store},
        watcher,
    },
};
use operon_core::k8s::names;
use serde_json::json;

use crate::{
    floor,
    plane::{self, APP, AT_ONCE},
};

struct Context {
    client: Client,
    deployments: Store<Deployment>,
    services: Store<Service>,
}

pub async fn run() {
    let client = Client::try_default().await.unwrap();
    let ours = watcher::Config::default().labels(names::MANAGED_BY);
    let ((deployments, deployment_writer), (services, service_writer)) = (reflector::store(), reflector::store());
    let resource = plane::resource(&APP);
    Controller::new_with(Api::all_with(client.clone(), &resource), watcher::Config::default(), resource)
        .owns_stream(
            watcher(Api::<Deployment>::all(client.clone()), ours.clone()).reflect(deployment_writer).touched_objects(),
        )
        .owns_stream(watcher(Api::<Service>::all(client.clone()), ours).reflect(service_writer).touched_objects())
        .with_config(Config::default().concurrency(AT_ONCE as u16))
        .run(
            reconcile,
            |_, _, _| Action::requeue(Duration::from_secs(1)),
            Arc::new(Context { client, deployments, services }),
        )
        .for_each(async |_| ())
        .await;
}

async fn reconcile(app: Arc<DynamicObject>, context: Arc<Context>) -> kube::Result<Action> {
    let (name, generation, client) = (app.name_any(), app.metadata.generation.unwrap(), &context.client);
    let apps = Api::<DynamicObject>::namespaced_with(client.clone(), "default", &plane::resource(&APP));
    if app.finalizers().is_empty() {
        let patch =
            json!({ "metadata": { "resourceVersion": app.resource_version(), "finalizers": [names::FINALIZER] } });
        // As with kube-rs's own helper, the change brings the next reconcile.
        return apps.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await.map(|_| Action::await_change());
    }
    let live = context.deployments.get(&ObjectRef::new(&name).within("default"));
    let ([deployment, service], apply) =
        (floor::children(&name, &app.uid().unwrap(), &app.data["spec"]), PatchParams::apply("native").force());
    // The apps' specs don't change here, so a child that exists is taken to be current.
    if live.is_none() {
        Api::<Deployment>::default_namespaced(client.clone()).patch(&name, &apply, &Patch::Apply(deployment)).await?;
    }
    if context.services.get(&ObjectRef::new(&name).within("default")).is_none() {
        Api::<Service>::default_namespaced(client.clone()).patch(&name, &apply, &Patch::Apply(service)).await?;
    }
    let status =
        floor::status(&name, generation, live.and_then(|live| live.status.as_ref()?.ready_replicas).unwrap_or(0));
    if app.data["status"] != status {
        apps.patch_status(&name, &PatchParams::default(), &Patch::Merge(json!({ "status": status }))).await?;
    }
    Ok(Action::requeue(Duration::from_secs(120)))
}
