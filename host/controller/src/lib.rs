//! The running host: watches, queues, the Lease, and every write.

pub mod api;
pub mod cache;
mod catalog;
mod events;
mod fleet;
mod health;
mod host;
mod lease;
mod metrics;
mod options;
mod pace;
mod plugin;
pub mod preview;
mod queue;
pub mod registry;
pub mod related;
pub mod store;
pub mod watch;

pub use fleet::children_of;
pub use host::{Error, run};
pub use options::{Builtin, LeaseTiming, Options};
pub use plugin::removal::release_parents;

/// The current time as Kubernetes writes it.
fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
