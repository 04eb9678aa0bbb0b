//! Write an Operon plugin: implement [`Plugin`], then call [`export!`].
//!
//! ```
//! use operon_sdk::{Api, Child, Description, Empty, Error, Input, Kind, Output, Plugin, json};
//!
//! #[derive(serde::Deserialize, schemars::JsonSchema)]
//! struct Spec {
//!     /// What the note says.
//!     text: String,
//! }
//!
//! struct Notes;
//!
//! impl Plugin for Notes {
//!     type Spec = Spec;
//!     type Status = Empty;
//!     type Config = Empty;
//!
//!     fn describe(_: &Empty) -> Result<Description, Error> {
//!         let api = Api::new("example.com/v1", "Note", "notes");
//!         Ok(Description::new("notes", "1.0.0", api).writes(Kind::CONFIG_MAP))
//!     }
//!
//!     fn render(input: &Input<Self>) -> Result<Output, Error> {
//!         let note = json!({
//!             "apiVersion": "v1",
//!             "kind": "ConfigMap",
//!             "metadata": { "name": input.metadata.name },
//!             "data": { "text": input.spec.text },
//!         });
//!         Ok(Output::new([Child::new("note", note)]))
//!     }
//! }
//!
//! operon_sdk::export!(Notes);
//! ```

mod api;
mod assessment;
mod description;
mod env;
mod guest;
mod input;
pub mod log;
mod output;
pub mod quantity;
pub mod readiness;
mod schema;

pub use api::{Api, Column};
pub use assessment::{Assessment, Health, Verdict};
pub use bindings::operon::plugin::types::Error;
pub use description::{Description, Kind};
pub use env::unexpanded;
#[doc(hidden)]
pub use guest::Exported;
pub use input::{Input, Metadata};
pub use output::{Child, Output};
pub use serde_json::{Value, json};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

/// The contract as `wit-bindgen` generates it, for a plugin that doesn't fit [`Plugin`].
pub mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "plugin",
        pub_export_macro: true,
        export_macro_name: "export_reconciler",
        default_bindings_module: "operon_sdk::bindings",
        additional_derives: [PartialEq],
    });
}

/// What a kind of resource means. Each call runs in a fresh instance, so nothing carries over between calls.
pub trait Plugin: Sized {
    /// The parent's `spec`. Doc comments become the CRD's descriptions, and serde defaults its defaults.
    type Spec: DeserializeOwned + JsonSchema;
    /// The plugin's own fields in the parent's `status`. The host adds the conditions.
    type Status: Serialize + JsonSchema + Default;
    /// The Plugin's `spec.config`.
    type Config: DeserializeOwned + JsonSchema;

    /// Checks the config, and names the API that the plugin serves and the kinds that it writes.
    fn describe(config: &Self::Config) -> Result<Description, Error>;

    /// Returns every child that the parent should have. One that is left out is deleted.
    fn render(input: &Input<Self>) -> Result<Output, Error>;

    /// Judges the children after the apply. By default the parent is as ready as its least ready child.
    fn assess(input: &Input<Self>) -> Result<Assessment<Self::Status>, Error> {
        Ok(Assessment::of_children(&input.children))
    }
}

/// A spec, status or config with no fields.
#[derive(Debug, Default, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(description = "")]
pub struct Empty {}

/// Makes a [`Plugin`] the component's export. Outside WebAssembly it does nothing, so that `cargo test` links.
#[macro_export]
macro_rules! export {
    ($plugin:ty) => {
        #[cfg(target_arch = "wasm32")]
        const _: () = {
            type OperonExport = $crate::Exported<$plugin>;
    $crate::bindings::export_reconciler!(OperonExport with_types_in $crate::bindings);
        };
    };
}
