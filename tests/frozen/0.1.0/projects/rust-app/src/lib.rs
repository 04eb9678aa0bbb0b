//! Turns a RustApp into a Deployment.

use operon_sdk::{Api, Child, Description, Empty, Error, Input, Kind, Output, Plugin, json};

#[derive(serde::Deserialize, schemars::JsonSchema)]
pub struct Spec {
    /// The container image.
    image: String,
    /// How many pods to run.
    #[schemars(extend("default" = 1))]
    replicas: Option<u16>,
}

pub struct RustAppPlugin;
operon_sdk::export!(RustAppPlugin);

impl Plugin for RustAppPlugin {
    type Spec = Spec;
    type Status = Empty;
    type Config = Empty;

    fn describe(_: &Empty) -> Result<Description, Error> {
        let api = Api::new("example.com/v1", "RustApp", "rustapps");
        Ok(Description::new("rust-app", env!("CARGO_PKG_VERSION"), api).writes(Kind::DEPLOYMENT))
    }

    fn render(parent: &Input<Self>) -> Result<Output, Error> {
        let labels = json!({ "app": parent.metadata.name });
        let pod = json!({ "containers": [{ "name": "app", "image": parent.spec.image }] });
        let deployment = json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": { "name": parent.metadata.name },
            "spec": {
                "replicas": parent.spec.replicas,
                "selector": { "matchLabels": labels },
                "template": { "metadata": { "labels": labels }, "spec": pod },
            },
        });
        Ok(Output::new([Child::new("deployment", deployment)]))
    }
}
