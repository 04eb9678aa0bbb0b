//! What any controller has: its identities, the Lease, Events, health and metrics.

pub mod accounts;
pub mod calls;
pub mod events;
pub mod health;
pub mod lease;
pub mod metrics;
pub mod own_watches;

/// The current time as Kubernetes writes it.
pub fn now() -> String {
    format!("{:.0}", jiff::Timestamp::now())
}
