//! Operon's decisions, as pure functions. Nothing here does I/O, so the host and the offline commands share it all.

pub mod adoption;
pub mod backoff;
pub mod blob;
pub mod catalog;
pub mod conditions;
pub mod contract;
pub mod crd;
pub mod description;
pub mod diff;
pub mod digest;
pub mod evolution;
pub mod fields;
pub mod generated;
pub mod handover;
pub mod json;
pub mod keep;
pub mod kind;
pub mod ledger;
pub mod limits;
pub mod manifests;
mod members;
pub mod names;
pub mod needs;
pub mod object;
pub mod observed;
pub mod order;
pub mod output;
mod ownership;
pub mod plan;
pub mod plugin;
pub mod problem;
pub mod program;
pub mod rbac;
pub mod redact;
pub mod rejection;
pub mod rollout;
pub mod schema;
pub mod selector;
pub mod status;
pub mod suggest;
pub mod trust;
pub mod units;

#[cfg(test)]
mod fixtures;
