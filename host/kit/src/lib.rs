//! What a cluster would do to a plugin's objects, worked out with no cluster and no I/O. The plugin's calls and the
//! plan are the host's own; this crate stands in only for the API server and for the children's controllers.

pub mod admission;
pub mod builtin;
pub mod capture;
pub mod case;
pub mod compare;
pub mod expect;
mod formats;
pub mod replay;
#[path = "../../../plugins/sdk/src/testing/stage.rs"]
mod stage;
mod store;
